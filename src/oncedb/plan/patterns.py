"""Shapes of expression that the optimizer, the sharing rule and the executor all look for."""

from __future__ import annotations

from typing import TypeGuard

from oncedb.datatypes.types import Form
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter, WindowCall
from oncedb.plan.nodes import Filter, Window

# Each comparison, and the one that says the same of its operands the other way round.
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Each test, and its NOT. NaN has a place in the order of floats, so these hold for every type.
NEGATED = {"=": "<>", "<": ">=", ">": "<=", "is_null": "is_not_null"}
NEGATED |= {opposite: name for name, opposite in NEGATED.items()}
_RANKS = ("row_number", "rank", "dense_rank")


def is_call(expr: Expr, name: str) -> TypeGuard[Call]:
    return isinstance(expr, Call) and expr.name == name


def is_connective(expr: Expr) -> bool:
    """Whether it is an AND or an OR."""
    return isinstance(expr, Call) and expr.name in ("and", "or")


def case_results(case: Call) -> tuple[Expr, ...]:
    """What follows each THEN, and the ELSE."""
    return (*case.args[1::2], case.args[-1])


def is_row_number(call: WindowCall) -> bool:
    """Whether it numbers the rows of each partition in the window's own order."""
    return call.name == "row_number" and not call.order


def is_constant(expr: Expr) -> bool:
    return isinstance(expr, Literal | Parameter)


def column_test(expr: Expr) -> tuple[Column, str, tuple[Expr, ...]] | None:
    """The column, operator and constants of `column < constant`, `column IN (constants)` and the like."""
    if isinstance(expr, Call) and (expr.name in MIRRORED or expr.name == "in"):
        first, rest = expr.args[0], expr.args[1:]
        if isinstance(first, Column) and all(map(is_constant, rest)):
            return first, expr.name, rest
        if expr.name != "in" and isinstance(rest[0], Column) and is_constant(first):
            return rest[0], MIRRORED[expr.name], (first,)
    return None


def unwidened(expr: Expr) -> Expr:
    """`expr` without casts that leave the machine value as it is."""
    while isinstance(expr, Call) and expr.name == "cast":
        source, target = expr.args[0].type, expr.type
        exact = all(type.is_numeric and type.form is Form.INT for type in (source, target))
        if not exact or source.scale != target.scale or not target.holds(source):
            break
        expr = expr.args[0]
    return expr


def last_rank(node: Filter) -> int | None:
    """The last rank that can pass, if the window below works out only a rank and the filter bounds it."""
    match node.input:
        case Window(calls=((rank, call),)) if call.name in _RANKS:
            for test in map(column_test, node.conjuncts):
                match test:
                    case (column, "<=" | "=" | "<" as sign, (Literal(int(last)),)) if column == rank:
                        return max(last - (sign == "<"), 0)
    return None
