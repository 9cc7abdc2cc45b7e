"""One SELECT, up to its ORDER BY.

Every clause is first bound over the rows of FROM, with aggregates and subqueries as columns still to
be made. Only then is it known whether the query aggregates; if so, what comes after GROUP BY is
translated to read the groups.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError
from oncedb.plan.expressions import Column, Expr, SortKey, operands
from oncedb.plan.nodes import Aggregate, Query, Sort
from oncedb.sql.context import Aggregates, Clause, Environment
from oncedb.sql.from_clause import bind_from
from oncedb.sql.grouping import KeySet, bind_grouping_sets, group
from oncedb.sql.ordering import bind_order
from oncedb.sql.rows import fresh, project
from oncedb.sql.scalars import bind_condition
from oncedb.sql.select_list import bind_select_list
from oncedb.sql.subqueries import filtered
from oncedb.sql.syntax import only, span_of, unsupported

_CLAUSES = "with_", "distinct", "expressions", "from_", "joins", "where", "group", "having", "order"


def bind_select(node: exp.Select, environment: Environment) -> Query:
    only(node, *_CLAUSES, "limit", "offset")
    distinct = node.args.get("distinct")
    if distinct and distinct.args.get("on"):
        raise unsupported(distinct, "DISTINCT ON")

    scope = bind_from(node, environment)
    aggregates = Aggregates()
    clause = Clause("SELECT", environment, scope, aggregates=aggregates)
    items, aliases = bind_select_list(node.expressions, clause)
    clause = replace(clause, aliases=aliases)
    plan, subqueries = scope.plan, clause.subqueries

    if where := node.args.get("where"):
        condition = bind_condition(where.this, replace(clause, name="WHERE", aggregates=None))
        if aggregates.columns and subqueries.reads([condition]) & aggregates.columns:
            raise BindError("aggregates are not allowed in WHERE", span=span_of(where))
        plan = filtered(plan, operands("and", condition), subqueries)
    sets: list[KeySet] = []
    if group_by := node.args.get("group"):
        sets = bind_grouping_sets(
            group_by, items, replace(clause, name="GROUP BY", aggregates=None), aggregates
        )
    having = None
    if having_node := node.args.get("having"):
        grouped = frozenset[Expr]().union(*sets)
        having = bind_condition(having_node.this, replace(clause, name="HAVING", grouped=grouped))
    order = bind_order(node.args["order"], items, clause) if node.args.get("order") else []

    exprs = [item.expr for item in items]
    if sets or having or aggregates.columns:
        plan, groups = group(plan, sets or [()], aggregates, subqueries)
        subqueries = groups.above
        exprs = [groups.item(expr) for expr in exprs]
        order = [replace(key, expr=groups.item(key.expr)) for key in order]
        if having:
            plan = filtered(plan, operands("and", groups.translate(having)), subqueries)

    plan = subqueries.attach(plan, (*exprs, *(key.expr for key in order)))
    query = project(plan, exprs, [item.name for item in items])
    if order:
        outputs = dict(zip(exprs[::-1], query.outputs[::-1], strict=True))
        order = [replace(key, expr=outputs.get(key.expr, key.expr)) for key in order]
    if distinct:
        query, order = _distinct(query, order)
    return replace(query, plan=Sort(query.plan, tuple(order))) if order else query


def _distinct(query: Query, order: Sequence[SortKey]) -> tuple[Query, list[SortKey]]:
    """A sort key that is not an output takes its value from any one of the rows that were merged."""
    keys: dict[Expr, Column] = {column: fresh(column) for column in query.outputs}
    extras = Aggregates()
    order = [
        replace(key, expr=keys.get(key.expr) or functions.aggregate("any_value", [key.expr], extras.define))
        for key in order
    ]
    calls = tuple((column, call) for call, column in extras.calls.items())
    plan = Aggregate(query.plan, tuple((column, expr) for expr, column in keys.items()), calls)
    return Query(plan, tuple(keys.values()), query.names), order
