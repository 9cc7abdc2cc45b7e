"""From a name and arguments to a typed call, and from a call to what is known of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from oncedb.errors import BindError, Error, InternalError, UnsupportedError
from oncedb.functions import casts
from oncedb.functions.aggregates import AGGREGATES, is_aggregate
from oncedb.functions.batches import run_batch
from oncedb.functions.coercion import Operand, as_decimal, common_type, implicit_cost, operand
from oncedb.functions.missing import is_missing
from oncedb.functions.python_functions import PYTHON_FUNCTIONS
from oncedb.functions.registry import FUNCTIONS, Function, Implementation, Overload, Traits
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.types import NULL, Form, Kind, SqlType, list_of
from oncedb.plan.vectors import Flat, Text, Vector

_CASTS = ("cast", "try_cast")
_NULL_TESTS = ("is_null", "is_not_null")  # the only functions that do not read a string they are given


def call(name: str, args: Sequence[Expr]) -> Expr:
    """The expression for a function or operator applied to `args`, with the casts that it needs."""
    function = FUNCTIONS.get(name)
    if function is None:
        raise _unknown(name)
    overload, targets = _choose(name, tuple(map(operand, args)))
    untyped = any(arg.type == NULL for arg in args)  # a bare NULL leaves a result of `?` open
    if overload.returns == NULL and overload.implementation and overload.traits.strict and untyped:
        return Literal(None, NULL)
    bound = Call(function.name, tuple(map(casts.coerce, args, targets)), overload.returns)
    return overload.bind(bound) if overload.bind else bound


def unify(exprs: Sequence[Expr], *, comparing: bool = False, equating: bool = False) -> list[Expr]:
    """The expressions, cast to their common type; `common_type` explains the options."""
    if not exprs:
        return []
    type = common_type(map(operand, exprs), comparing=comparing, equating=equating)
    return [casts.coerce(expr, type) for expr in exprs]


def is_builtin(name: str) -> bool:
    return name in FUNCTIONS or is_aggregate(name)


def _unknown(name: str) -> Error:
    if is_aggregate(name):
        return BindError(f'the aggregate function "{name}" cannot be used here')
    if is_missing(name):
        return UnsupportedError(f'the function "{name}" is not supported')
    close = get_close_matches(name, [*FUNCTIONS, *AGGREGATES], n=1)
    return BindError(
        f'function "{name}" does not exist', hint=f'Did you mean "{close[0]}"?' if close else None
    )


@functools.lru_cache(maxsize=4096)
def _choose(name: str, operands: tuple[Operand, ...]) -> tuple[Overload, tuple[SqlType, ...]]:
    """The overload that needs the cheapest casts, and the type that each argument is cast to."""
    function = FUNCTIONS[name]
    by_cost: dict[int, list[tuple[Overload, tuple[Kind | None, ...]]]] = {}
    for overload in function.overloads:
        if (kinds := overload.parameters(len(operands))) is not None:
            costs = list(map(implicit_cost, operands, kinds))
            if None not in costs:
                by_cost.setdefault(sum(filter(None, costs)), []).append((overload, kinds))
    given = f"{name}({', '.join(str(each.type) for each in operands)})"
    if not by_cost:
        raise BindError(f"no function matches {given}", hint=_candidates(function))
    (overload, kinds), *rivals = by_cost[min(by_cost)]
    if rivals and any(each.is_text_literal for each in operands):
        raise BindError(f"{given} is ambiguous", hint=_candidates(function))
    return overload, tuple(map(_target, operands, kinds))


def _target(source: Operand, kind: Kind | None) -> SqlType:
    if kind in (None, source.type.kind):
        return source.type
    if kind is Kind.LIST:
        return list_of(NULL)
    assert kind is not None
    return as_decimal(source.type) if kind is Kind.DECIMAL else SqlType(kind)


def _candidates(function: Function) -> str:
    forms = (f"({signature.split('->')[0].strip()})" for signature in function.signatures)
    return f"Add explicit casts. {function.name} takes: {', '.join(forms)}."


@functools.lru_cache(maxsize=4096)
def _declared(name: str, given: tuple[Kind, ...]) -> Overload:
    for overload in FUNCTIONS[name].overloads if name in FUNCTIONS else ():
        kinds = overload.parameters(len(given))
        if kinds is not None and all(kind in (None, got) for kind, got in zip(kinds, given, strict=True)):
            return overload
    raise InternalError(f"{name}({', '.join(kind.value for kind in given)}) is not declared")


def _overload(call: Call) -> Overload:
    if call.name not in FUNCTIONS and (own := PYTHON_FUNCTIONS.get(call.name)):
        return own.overload
    return _declared(call.name, tuple(arg.type.kind for arg in call.args))


def implementation(call: Call) -> Implementation:
    """How to compute any call but `and`, `or`, `case`, `coalesce` and `in`, which are control flow."""
    if call.name in _CASTS:
        return casts.implementation(call.args[0].type, call.type, try_=call.name == "try_cast")
    if (found := _overload(call).implementation) is None:
        raise InternalError(f"{call.name} has no implementation")
    if not found.costly and call.name not in _NULL_TESTS and any(a.type.form is Form.TEXT for a in call.args):
        return replace(found, costly=True)
    return found


def compute_batch(call: Call, args: Sequence[Vector], rows: int) -> Flat | Text:
    """A call without `emit`, in the nullable layout of `from_arrow`. An argument of one row is a constant."""
    on_batch = implementation(call).on_batch
    assert on_batch
    return run_batch(on_batch, call, args, rows)


def _traits(call: Call) -> Traits:
    if call.name in _CASTS:
        return Traits(can_raise=call.name == "cast" and casts.can_fail(call.args[0].type, call.type))
    if (
        call.name in ("//", "%")
        and isinstance(divisor := call.args[1], Literal)
        and divisor.value not in (0, -1)
    ):
        return Traits()
    return _overload(call).traits


def can_raise(expr: Expr) -> bool:
    """Whether bad data can make any part of it raise. Plain arithmetic overflow does not count."""
    return _any_part_has("can_raise", expr)


def is_volatile(expr: Expr) -> bool:
    """Whether any part of it may differ from one evaluation to the next."""
    return _any_part_has("volatile", expr)


def _any_part_has(trait: str, expr: Expr) -> bool:
    """Each call keeps the answer, since it is asked again for every level above it."""
    if not isinstance(expr, Call):
        return False
    if (known := expr.memo.get(trait)) is None:
        known = expr.memo[trait] = getattr(_traits(expr), trait) or any(
            _any_part_has(trait, arg) for arg in expr.args if isinstance(arg, Call)
        )
    return known


def is_strict(call: Call) -> bool:
    """Whether it is NULL whenever any operand is NULL."""
    return _traits(call).strict
