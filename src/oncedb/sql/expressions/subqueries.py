"""A subquery in an expression is a dependent join, and the expression reads a column of that join."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import BOOLEAN, NULL, Kind, list_of
from oncedb.errors import BindError
from oncedb.plan.expressions import Expr, Literal, all_of, any_of, new_column
from oncedb.plan.nodes import Aggregate, Compute, Filter, Join, JoinKind, Limit, Plan, Query, Sort, Unnest
from oncedb.plan.patterns import NEGATED
from oncedb.sql.building import one_row, project
from oncedb.sql.context import Aggregates, Clause, Subqueries
from oncedb.sql.conventions import CONVENTIONS
from oncedb.sql.syntax import is_query


def bind_scalar(node: exp.Expr, clause: Clause) -> Expr:
    query = _bind_columns(node, 1, clause)
    plan = Limit(query.plan, 1) if CONVENTIONS.get().any_subquery_row else query.plan
    return clause.subqueries.add(query.outputs[0], Join(JoinKind.SINGLE, one_row(), plan))


def bind_exists(node: exp.Expr, clause: Clause) -> Expr:
    return _mark("exists", clause.inner().bind_query(node).plan, None, clause)


def bind_array(node: exp.Expr, clause: Clause) -> Expr:
    """`ARRAY(query)`: its one column as a list, in the query's order."""
    query = _bind_columns(node, 1, clause)
    top = query.plan
    while isinstance(top, Limit | Compute | Filter):
        top = top.input
    aggregates = Aggregates()
    items = functions.aggregate(
        "list", query.outputs, aggregates.define, order=top.keys if isinstance(top, Sort) else ()
    )
    plan = Aggregate(query.plan, (), tuple((column, call) for call, column in aggregates.calls.items()))
    empty = functions.cast(functions.call("list_value", []), items.type)
    result = project(plan, [functions.call("coalesce", [items, empty])], ["array"])
    return clause.subqueries.add(result.outputs[0], Join(JoinKind.SINGLE, one_row(), result.plan))


def bind_any(row: Sequence[Expr], operator: str, node: exp.Expr, clause: Clause) -> Expr:
    """`node` is a query, or a list. Rows are equal or unequal as their pairs are, and ordered as structs."""
    call = clause.context.call
    query = clause.inner().bind_query(node) if is_query(node) else _elements(clause.bind(node))
    theirs: Sequence[Expr] = query.outputs
    if len(row) > 1 and len(theirs) == 1 and theirs[0].type.kind is Kind.STRUCT:
        row = [call("row", *row)]
    _require_columns(query, len(row))
    if len(row) > 1 and operator not in ("=", "<>"):
        row, theirs = [call("row", *row)], [call("row", *theirs)]
    tests = [call(operator, *pair) for pair in zip(row, theirs, strict=True)]
    return _mark("any", query.plan, any_of(tests) if operator == "<>" else all_of(tests), clause)


def bind_all(row: Sequence[Expr], operator: str, node: exp.Expr, clause: Clause) -> Expr:
    return functions.call("not", [bind_any(row, NEGATED[operator], node, clause)])


def _elements(items: Expr) -> Query:
    if items.type == NULL:
        items = Literal(None, list_of(NULL))
    if not items.type.is_list:
        raise BindError(f"ANY and ALL take a subquery or a LIST, not {items.type}")
    element = new_column("unnest", items.type.element)
    return Query(Unnest(one_row(), ((element, items),)), (element,), ("unnest",))


def _bind_columns(node: exp.Expr, count: int, clause: Clause) -> Query:
    query = clause.inner().bind_query(node)
    _require_columns(query, count)
    return query


def _require_columns(query: Query, count: int) -> None:
    if len(query.outputs) != count:
        raise BindError(f"the subquery returns {len(query.outputs)} columns, but must return {count}")


def _mark(label: str, plan: Plan, test: Expr | None, clause: Clause) -> Expr:
    mark = new_column(label, BOOLEAN)
    return clause.subqueries.add(mark, Join(JoinKind.MARK, one_row(), plan, mark=mark, test=test))


def split_conjuncts(conjuncts: Sequence[Expr], subqueries: Subqueries) -> tuple[tuple[Expr, ...], list[Expr]]:
    """Those that can be tested before any subquery runs, and the rest.

    One that can raise keeps its place after a subquery, which may be what guards it.
    """
    early: list[Expr] = []
    late: list[Expr] = []
    for conjunct in conjuncts:
        waits = any(column in subqueries.joins for column in conjunct.columns) if subqueries.joins else False
        (late if waits or (late and functions.can_raise(conjunct)) else early).append(conjunct)
    return tuple(early), late


def filtered(plan: Plan, conjuncts: Sequence[Expr], subqueries: Subqueries) -> Plan:
    """Each subquery is joined just below the first conjunct that reads it."""
    early, late = split_conjuncts(conjuncts, subqueries)
    plan = Filter(plan, early) if early else plan
    for conjunct in late:
        plan = Filter(subqueries.attach(plan, [conjunct]), (conjunct,))
    return plan
