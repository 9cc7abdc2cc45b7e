"""OVER clauses, and the nodes that compute a SELECT's window functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sqlglot import exp

from oncedb.datatypes.types import BIGINT
from oncedb.errors import ParseError
from oncedb.functions import as_key, as_keys
from oncedb.plan.expressions import (
    Bound,
    Column,
    Edge,
    Exclusion,
    Expr,
    Frame,
    FrameUnit,
    SortKey,
    WindowCall,
    new_column,
)
from oncedb.plan.nodes import Plan, Window
from oncedb.plan.traversal import expressions, map_expressions
from oncedb.sql.context import Clause, Subqueries, Windows
from oncedb.sql.syntax import sort_key, span_of, unsupported, window_definition


def bind_over(node: exp.Window, clause: Clause) -> tuple[tuple[Expr, ...], tuple[SortKey, ...], Frame | None]:
    partition, order, frame = window_definition(node)
    if any(isinstance(key.this, exp.Var) for key in order):
        raise ParseError("a window cannot have ORDER BY ALL", span=span_of(node))
    keys = tuple(sort_key(key, clause.bind(key.this)) for key in order)
    return tuple(map(clause.bind, partition)), keys, _frame(frame, clause) if frame else None


def _frame(node: exp.Expr, clause: Clause) -> Frame:
    def bound(key: str) -> Bound:
        value, side = node.args.get(key) or "CURRENT ROW", node.text(f"{key}_side").upper()
        if (value == "CURRENT ROW") == bool(side):
            raise ParseError("a frame's end is CURRENT ROW, or is PRECEDING or FOLLOWING", span=span_of(node))
        if isinstance(value, str):
            return Bound(Edge(f"{value} {side}".strip()))
        return Bound(Edge(side), clause.bind(value))

    excluded = node.text("exclude").upper() or Exclusion.NO_OTHERS.value
    if excluded not in (exclusion.value for exclusion in Exclusion):
        raise unsupported(node, f"EXCLUDE {excluded}")
    return Frame(FrameUnit(node.text("kind").upper()), bound("start"), bound("end"), Exclusion(excluded))


def windowed(plan: Plan, windows: Windows, subqueries: Subqueries, translate: Callable[[Expr], Expr]) -> Plan:
    """Windows without keys come first, since they see the rows in the order of their input."""
    for (partition, order), calls in sorted(windows.calls.items(), key=lambda item: any(item[0])):
        node = Window(plan, partition, order, tuple((column, call) for call, column in calls.items()))
        translated = map_expressions(node, translate)
        assert isinstance(translated, Window)
        plan = subqueries.attach(plan, expressions(translated))
        plan = _window(plan, translated.partition, translated.order, *translated.calls)
    return plan


def numbered(
    plan: Plan, partition: Sequence[Expr] = (), order: Sequence[SortKey] = ()
) -> tuple[Plan, Column]:
    """Each row with its position in its partition, from 1."""
    number = new_column("row_number", BIGINT)
    return _window(plan, partition, order, (number, WindowCall("row_number", (), BIGINT))), number


def _window(
    plan: Plan, partition: Sequence[Expr], order: Sequence[SortKey], *calls: tuple[Column, WindowCall]
) -> Window:
    return Window(plan, tuple(map(as_key, partition)), as_keys(order), calls)
