"""One SELECT, up to its ORDER BY.

Every clause is first bound over the rows of FROM, with aggregates, window functions, unnested elements
and subqueries as columns still to be made. Only then is it known whether the query aggregates; if so,
what comes after GROUP BY is translated to read the groups.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import BIGINT, BOOLEAN
from oncedb.errors import BindError
from oncedb.plan.expressions import Call, Column, Expr, Literal, SortKey, all_of, fresh, operands
from oncedb.plan.nodes import Filter, Plan, Query, Sort
from oncedb.sql.building import grouped, project
from oncedb.sql.context import Aggregates, Clause, Environment, Unnests, Windows
from oncedb.sql.expressions.stars import each
from oncedb.sql.expressions.subqueries import filtered
from oncedb.sql.expressions.unnesting import with_unnests
from oncedb.sql.expressions.windows import numbered, windowed
from oncedb.sql.queries.from_clause import bind_from
from oncedb.sql.queries.grouping import KeySet, bind_grouping_sets, group
from oncedb.sql.queries.ordering import bind_key, bind_order
from oncedb.sql.queries.samples import sampled
from oncedb.sql.queries.select_list import bind_select_list
from oncedb.sql.syntax import only, pointing_at, span_of

_CLAUSES = (
    "with_",
    "distinct",
    "expressions",
    "from_",
    "joins",
    "where",
    "group",
    "having",
    "windows",
    "qualify",
    "sample",
)


def bind_select(node: exp.Select, environment: Environment) -> Query:
    only(node, *_CLAUSES, "order", "limit", "offset")
    scope = sampled(bind_from(node, environment), node, environment)
    aggregates, windows, unnests = Aggregates(), Windows(), Unnests()
    select = Clause("SELECT", environment, scope, aggregates=aggregates, windows=windows, unnests=unnests)
    items, aliases = bind_select_list(node.expressions, select)
    select = replace(select, aliases=aliases)
    plan, subqueries = scope.plan, select.subqueries

    def condition(key: str, clause: Clause) -> Expr | None:
        if not (part := node.args.get(key)):
            return None
        clause = replace(clause, name=key.upper(), unnests=None)
        expr = _condition(part.this, clause)
        clause.refuse_later_columns([expr], select, span_of(part))
        return expr

    if where := condition("where", replace(select, aggregates=None, windows=None)):
        plan = filtered(plan, operands("and", where), subqueries)
    group_by = node.args.get("group")
    sets: list[KeySet] = bind_grouping_sets(group_by, items, select) if group_by else []
    keys = frozenset[Expr]().union(*sets)
    having = condition("having", replace(select, grouped=keys, windows=None))
    if having and group_by and group_by.args.get("all"):  # which takes in the columns of HAVING too
        sets = [(*(sets[0] if sets else ()), *_ungrouped(having, keys, plan))]
    qualify = condition("qualify", select)
    if qualify and not windows.calls:
        raise BindError(
            "QUALIFY needs a window function, in it or in SELECT", span=span_of(node.args["qualify"])
        )
    order = bind_order(node.args["order"], items, select) if node.args.get("order") else []
    distinct = node.args.get("distinct")
    on = distinct and distinct.args.get("on")
    unique = [
        expr for key in (on.expressions if on else ()) for expr in bind_key(key, items, select, "DISTINCT ON")
    ]

    exprs = [item.expr for item in items]
    lists = set(unnests.columns.values())
    translate: Callable[[Expr], Expr] = _unchanged
    if having and environment.context.mysql and not sets and not aggregates.columns:  # it only filters
        plan = filtered(plan, operands("and", having), subqueries)
    elif sets or having or aggregates.columns:
        early = _unnested_by(keys, select)
        plan = with_unnests(plan, early, unnests, subqueries, translate)
        plan, groups = group(plan, sets or [()], aggregates, subqueries)
        subqueries, translate, lists = groups.above, groups.translate, lists - early
        exprs, unique = [groups.item(expr) for expr in exprs], [groups.item(expr) for expr in unique]
        order = [replace(key, expr=groups.item(key.expr)) for key in order]
        if having:
            plan = filtered(plan, operands("and", translate(having)), subqueries)
    plan = windowed(plan, windows, subqueries, translate)
    if qualify:
        plan = filtered(plan, operands("and", translate(qualify)), subqueries)
    plan = with_unnests(plan, lists, unnests, subqueries, translate)

    plan = subqueries.attach(plan, (*exprs, *unique, *(key.expr for key in order)))
    query = project(plan, exprs, [item.name for item in items])
    outputs = dict(zip(exprs[::-1], query.outputs[::-1], strict=True)) if order or unique else {}
    order = [replace(key, expr=outputs.get(key.expr, key.expr)) for key in order]
    if unique:
        query = _first_of_each(query, [outputs.get(expr, expr) for expr in unique], order)
    elif distinct:
        query, order = _distinct(query, order)
    return replace(query, plan=Sort(query.plan, functions.as_keys(order))) if order else query


def _unchanged(expr: Expr) -> Expr:
    return expr


def _condition(node: exp.Expr, clause: Clause) -> Expr:
    """With COLUMNS, it must hold for each of them."""
    exprs = each(node, clause)
    with pointing_at(node):
        return all_of(
            expr if expr.type == BOOLEAN else clause.context.convert(expr, BOOLEAN) for expr in exprs
        )


def _ungrouped(expr: Expr, keys: Set[Expr], plan: Plan) -> list[Expr]:
    if expr in keys:
        return []
    if isinstance(expr, Call):
        return [column for arg in expr.args for column in _ungrouped(arg, keys, plan)]
    return [expr] if expr in plan.columns else []


def _unnested_by(keys: Set[Expr], select: Clause) -> set[Column]:
    """The UNNESTs that GROUP BY reads, which must come before it."""
    lists = {column: expr for (expr, _), column in select.unnests.columns.items()} if select.unnests else {}
    found: set[Column] = set()
    while lists and (
        more := select.subqueries.reads([*keys, *map(lists.__getitem__, found)]) & lists.keys() - found
    ):
        found |= more
    clause = replace(select, name="GROUP BY", aggregates=None, windows=None)
    clause.refuse_later_columns(map(lists.__getitem__, found), select)
    return found


def _first_of_each(query: Query, keys: Sequence[Expr], order: Sequence[SortKey]) -> Query:
    plan, number = numbered(query.plan, keys, [key for key in order if key.expr not in keys])
    return replace(query, plan=Filter(plan, (functions.call("=", [number, Literal(1, BIGINT)]),)))


def _distinct(query: Query, order: Sequence[SortKey]) -> tuple[Query, list[SortKey]]:
    """A sort key that is not an output takes its value from any one of the rows that were merged."""
    keys: dict[Expr, Column] = {column: fresh(column) for column in query.outputs}
    extras = Aggregates()
    order = [
        replace(key, expr=keys.get(key.expr) or functions.aggregate("any_value", [key.expr], extras.define))
        for key in order
    ]
    calls = tuple((column, call) for call, column in extras.calls.items())
    plan = grouped(query.plan, ((column, expr) for expr, column in keys.items()), calls)
    return Query(plan, tuple(keys.values()), query.names), order
