"""Shorthand for the expressions that PromQL's plans are made of."""

from __future__ import annotations

import math
from collections.abc import Iterable

from oncedb import functions
from oncedb.datatypes.types import BIGINT, DOUBLE, VARCHAR
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.nodes import AnyGrid

Operand = Expr | float | str

NAN = Literal(math.nan, DOUBLE)
NO_LABELS = Literal("{}", VARCHAR)


def expr(operand: Operand) -> Expr:
    """An int is a BIGINT."""
    if isinstance(operand, int | float | str):
        type = VARCHAR if isinstance(operand, str) else BIGINT if isinstance(operand, int) else DOUBLE
        return Literal(operand, type)
    return operand


def sql(name: str, *args: Operand) -> Expr:
    """A function of SQL's."""
    return functions.call(name, [expr(arg) for arg in args])


def op(name: str, *args: Operand) -> Expr:
    """One of `functions.promql`."""
    return sql(f"promql.{name}", *args)


def double(value: Expr) -> Expr:
    return functions.cast(value, DOUBLE)


def cases(*branches: tuple[Expr, Operand], otherwise: Operand) -> Expr:
    last = expr(otherwise)
    return Call("case", (*(expr(part) for branch in branches for part in branch), last), last.type)


def micros_at(grid: AnyGrid, step: Expr) -> Expr:
    return sql("+", sql("*", step, grid.step), from_origin(grid, grid.start))


def from_origin(grid: AnyGrid, micros: int | Expr) -> Expr:
    return sql("+", grid.origin, micros) if micros else grid.origin


def seconds_at(grid: AnyGrid, step: Expr) -> Expr:
    return op("/", double(micros_at(grid, step)), 1e6)


def only_labels(labels: Expr, names: Iterable[str]) -> Expr:
    return op("only_labels", labels, *kept) if (kept := sorted(names)) else NO_LABELS


def without_labels(labels: Expr, names: Iterable[str]) -> Expr:
    return op("without_labels", labels, *dropped) if (dropped := sorted(names)) else labels
