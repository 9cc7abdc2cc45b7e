"""A subquery in an expression is a dependent join, and the expression reads a column of that join."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import Expr, all_of, new_column
from oncedb.plan.nodes import Filter, Join, JoinKind, Plan, Query
from oncedb.plan.types import BOOLEAN
from oncedb.sql.context import Clause, Subqueries
from oncedb.sql.rows import one_row

_OPPOSITES = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def bind_scalar(node: exp.Expr, clause: Clause) -> Expr:
    query = _bind_columns(node, 1, clause)
    return clause.subqueries.add(query.outputs[0], Join(JoinKind.SINGLE, one_row(), query.plan))


def bind_exists(node: exp.Expr, clause: Clause) -> Expr:
    return _mark("exists", clause.inner().bind_query(node).plan, None, clause)


def bind_any(row: Sequence[Expr], operator: str, node: exp.Expr, clause: Clause) -> Expr:
    if len(row) > 1 and operator != "=":
        raise UnsupportedError("comparing a row value with a subquery is not supported, except by [NOT] IN")
    query = _bind_columns(node, len(row), clause)
    test = all_of(clause.context.call(operator, *pair) for pair in zip(row, query.outputs, strict=True))
    return _mark("any", query.plan, test, clause)


def bind_all(row: Sequence[Expr], operator: str, node: exp.Expr, clause: Clause) -> Expr:
    return functions.call("not", [bind_any(row, _OPPOSITES[operator], node, clause)])


def _bind_columns(node: exp.Expr, count: int, clause: Clause) -> Query:
    query = clause.inner().bind_query(node)
    if len(query.outputs) != count:
        raise BindError(f"the subquery returns {len(query.outputs)} columns, but must return {count}")
    return query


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
