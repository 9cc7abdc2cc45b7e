"""Comparisons, tests for NULL, and the greatest and least of several values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from oncedb.codegen import Bool, Code, SqlValue, all_valid, choose
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import operand
from oncedb.functions.nested.equality import comparable
from oncedb.functions.registry import declare, emitted, typing_only
from oncedb.functions.resolution import unify
from oncedb.functions.traits import LOGIC, Traits
from oncedb.loading import deferred
from oncedb.plan.expressions import Call, Expr, Literal

if TYPE_CHECKING:
    from oncedb.functions.nested import union_casts
else:
    union_casts = deferred("oncedb.functions.nested.union_casts")

_PAIR = "ANY, ANY -> BOOLEAN"
_TWO_VALUED = Traits(never_null=True, total=True)


def _bind_equality(call: Call) -> Expr:
    first, *others = call.args
    if first.type.labels and all(operand(other).is_text_literal for other in others):
        labels = [coerce(other, first.type) for other in others]
        if all(isinstance(label, Literal) for label in labels):  # positions are quicker to compare than texts
            return _comparing(call, [first, *labels])
    return _comparing(call, unify(call.args, comparing=True, equating=True))


def _bind_order(call: Call) -> Expr:
    return _comparing(call, unify(call.args, comparing=True))


def _comparing(call: Call, args: Sequence[Expr]) -> Expr:
    args = tuple(comparable(arg) if arg.type.is_nested else arg for arg in args)
    if args[0].type.is_union and call.name != "is_not_distinct":
        return union_casts.compared(call.name, args)
    return Call(call.name, args, call.type)


@typing_only
def bind_to_common_type(call: Call) -> Call:
    args = tuple(unify(call.args))
    return Call(call.name, args, args[0].type)


def _comparison(names: str, about: str, test: Callable[[SqlValue, SqlValue], Bool]) -> None:
    def emit(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
        return SqlValue(call.type, test(*args), all_valid(code, args))

    bind = _bind_equality if names.split()[0] in ("=", "<>") else _bind_order
    emitted(names, _PAIR, bind=bind, traits=LOGIC, about=about)(emit)


_comparison("= ==", "Equal. NaN equals NaN.", lambda a, b: a.equals(b))
_comparison("<> !=", "Not equal.", lambda a, b: ~a.equals(b))
_comparison("<", "Less. NaN is the greatest number; strings compare by bytes.", lambda a, b: a.less(b))
_comparison("<=", "Less or equal.", lambda a, b: ~b.less(a))
_comparison(">", "Greater.", lambda a, b: b.less(a))
_comparison(">=", "Greater or equal.", lambda a, b: ~a.less(b))

declare(
    "in",
    "ANY, ANY... -> BOOLEAN",
    bind=_bind_equality,
    strict=False,
    traits=replace(LOGIC, lazy=True),
    about="Equal to any of the rest.",
)


@emitted(
    "is_not_distinct",
    _PAIR,
    bind=_bind_equality,
    strict=False,
    traits=_TWO_VALUED,
    about="Equal, or both NULL.",
)
def _is_not_distinct(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    return SqlValue.boolean(args[0].is_not_distinct(args[1]))


@emitted("is_null", "ANY -> BOOLEAN", strict=False, traits=_TWO_VALUED, about="Whether the value is NULL.")
def _is_null(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    return SqlValue.boolean(~args[0].valid)


@emitted(
    "is_not_null", "ANY -> BOOLEAN", strict=False, traits=_TWO_VALUED, about="Whether the value is not NULL."
)
def _is_not_null(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    return SqlValue.boolean(args[0].valid)


@emitted(
    "greatest", "ANY... -> ?", bind=bind_to_common_type, strict=False, about="The greatest; skips NULLs."
)
@emitted("least", "ANY... -> ?", bind=bind_to_common_type, strict=False, about="The least; skips NULLs.")
def _extreme(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    best, *others = args
    for other in others:
        better = best.less(other) if call.name == "greatest" else other.less(best)
        chosen = choose((better & other.valid) | ~best.valid, other, best)
        best = SqlValue(call.type, chosen.data, best.valid | other.valid)
    return best
