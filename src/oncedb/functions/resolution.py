"""From a name and arguments to a typed call, and from a call to what is known of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from oncedb.columns.vectors import Flat, Text, Vector
from oncedb.datatypes.types import NULL, Form, Kind, SqlType, list_of, map_of
from oncedb.errors import BindError, Error, InternalError, UnsupportedError
from oncedb.functions import casts
from oncedb.functions.aggregates.basic import AGGREGATES, is_aggregate
from oncedb.functions.batches import run_batch
from oncedb.functions.coercion import Operand, as_decimal, common_type, implicit_cost, operand
from oncedb.functions.dates.connection_zone import ZONE
from oncedb.functions.families import all_functions, find_function
from oncedb.functions.missing import is_missing
from oncedb.functions.python_functions import PYTHON_FUNCTIONS
from oncedb.functions.registry import TYPING_BINDS, VARIABLE, VARIABLES, Function, Implementation, Overload
from oncedb.functions.text import collations
from oncedb.functions.traits import NO_TRAITS, OverloadTraits, Traits
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.patterns import unwidened
from oncedb.plan.tracing import checked

_NO_VARIABLES = frozenset[int]()
_CASTS = ("cast", "try_cast")
_HELD_AS: dict[Kind | None, Kind] = {Kind.MAP: Kind.LIST, Kind.ARRAY: Kind.LIST}
_CAST_TRAITS = Traits(null_only_from_null=True)
_TAKING_LIMITED = (
    *("=", "<>", "<", "<=", ">", ">=", "in", "is_not_distinct", "is_null", "is_not_null", "typeof"),
    *("case", "coalesce", "if", "nullif", "row", "list_value", "list_extract", "list_slice"),
    *("struct_extract", "union_tag", "union_extract", "bitstring", "get_bit", "set_bit", "bit_position"),
)
_NULL_TESTS = ("is_null", "is_not_null")  # the only functions that do not read a string they are given


def call(name: str, args: Sequence[Expr]) -> Expr:
    """The expression for a function or operator applied to `args`, with the casts that it needs."""
    function = find_function(name)
    if function is None:
        raise _unknown(name)
    for arg in args:
        if arg.type.is_limited and function.name not in _TAKING_LIMITED:
            raise UnsupportedError(f"{name} of {arg.type} is not supported")
    overload, targets = _choose(name, tuple(map(operand, args)))
    untyped = any(arg.type == NULL for arg in args)  # a bare NULL leaves a result of `?` open
    if overload.returns == NULL and overload.implementation and overload.traits.strict and untyped:
        return Literal(None, NULL)
    bound = Call(function.name, tuple(map(casts.coerce, args, targets)), overload.returns)
    if function.name in collations.COMPARING and name != "prefix":  # which alone goes by bytes in DuckDB
        bound = _by_collation(bound)
    elif function.name in collations.CHOOSING and collations.folding(
        bound.args[: 1 if "list" in name else None]
    ):
        raise UnsupportedError(f"{name} of texts with a collation is not supported")
    result = overload.bind(bound) if overload.bind else bound
    if (zone := ZONE.get()) and isinstance(result, Call) and result not in args:
        return casts.local(zone).call(result)
    return result


def _by_collation(call: Call) -> Call:
    """Text that is compared with another type is cast, not folded. Nor is an escape character folded."""
    count = 2 if "like" in call.name else len(call.args)
    compared = call.args[:count]
    if not (collation := collations.folding(compared)):
        return call
    if call.name != "hash" and not all(
        arg.type == NULL or arg.type.includes(Kind.VARCHAR) for arg in compared
    ):
        return call
    return replace(call, args=(*(collations.folded(arg, collation) for arg in compared), *call.args[count:]))


def unify(exprs: Sequence[Expr], *, comparing: bool = False, equating: bool = False) -> list[Expr]:
    """The expressions, cast to their common type; `common_type` explains the options."""
    if not exprs:
        return []
    type = common_type(map(operand, exprs), comparing=comparing, equating=equating)
    return [casts.coerce(expr, type) for expr in exprs]


def is_builtin(name: str) -> bool:
    return find_function(name) is not None or is_aggregate(name)


def _unknown(name: str) -> Error:
    if is_aggregate(name):
        return BindError(f'the aggregate function "{name}" cannot be used here')
    if is_missing(name):
        return UnsupportedError(f'the function "{name}" is not supported')
    close = get_close_matches(name, [*all_functions(), *AGGREGATES], n=1)
    return BindError(
        f'function "{name}" does not exist', hint=f'Did you mean "{close[0]}"?' if close else None
    )


@functools.lru_cache(maxsize=4096)
def _choose(name: str, operands: tuple[Operand, ...]) -> tuple[Overload, tuple[SqlType, ...]]:
    """The overload that needs the cheapest casts, and the type that each argument is cast to."""
    function = find_function(name)
    assert function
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
    if kind in (None, source.type.named_kind):
        return source.type
    if kind in (Kind.LIST, Kind.ARRAY):
        return source.type.as_list if source.type.size else list_of(NULL)
    if kind is Kind.MAP:
        return map_of(NULL, NULL)
    assert kind is not None
    return as_decimal(source.type) if kind is Kind.DECIMAL else SqlType(kind)


def _candidates(function: Function) -> str:
    forms = (f"({signature.split('->')[0].strip()})" for signature in function.signatures)
    return f"Add explicit casts. {function.name} takes: {', '.join(forms)}."


@functools.lru_cache(maxsize=4096)
def _declared(name: str, given: tuple[Kind, ...]) -> Overload:
    function = find_function(name)
    for overload in function.overloads if function else ():
        kinds = overload.parameters(len(given))
        if kinds is not None and all(
            _HELD_AS.get(kind, kind) in (None, got) for kind, got in zip(kinds, given, strict=True)
        ):
            return overload
    raise InternalError(f"{name}({', '.join(kind.value for kind in given)}) is not declared")


def _overload(call: Call) -> Overload:
    if not find_function(call.name) and (own := PYTHON_FUNCTIONS.get(call.name)):
        return own.overload
    return _declared(call.name, tuple(arg.type.kind for arg in call.args))


def implementation(call: Call) -> Implementation:
    """How to compute any call but the lazy ones, which are control flow."""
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


def traits_of(call: Call) -> Traits:
    if call.name in _CASTS:
        return _CAST_TRAITS if call.name == "cast" else NO_TRAITS
    function = find_function(call.name)
    return function.traits if function else NO_TRAITS


def takes_any_constant(call: Call) -> bool:
    """Whether nothing in the way it is bound or computed requires a literal among its operands."""
    traits = traits_of(call)
    if call.name in _CASTS or traits.total or traits.overflows or traits.lazy:
        return True
    return (bind := _overload(call).bind) is None or bind in TYPING_BINDS


def never_fails(call: Call) -> bool:
    """Whether no values of its operands can make it raise, not even by overflow."""
    if call.name == "cast":
        return unwidened(call) is not call or (
            call.type.form is Form.FLOAT and call.args[0].type.form is Form.INT
        )
    return traits_of(call).total and not _overload_traits(call).can_raise


def _overload_traits(call: Call) -> OverloadTraits:
    if call.name in _CASTS:
        return OverloadTraits(can_raise=call.name == "cast" and casts.can_fail(call.args[0].type, call.type))
    if (
        call.name in ("//", "%")
        and isinstance(divisor := call.args[1], Literal)
        and checked(_is_safe_divisor, [divisor])
    ):
        return OverloadTraits()
    return _overload(call).traits


def _is_safe_divisor(value: object) -> bool:
    return value not in (0, -1)


def can_raise(expr: Expr) -> bool:
    """Whether bad data can make any part of it raise. Plain arithmetic overflow does not count."""
    return _any_part_has("can_raise", expr)


def is_volatile(expr: Expr) -> bool:
    """Whether it may differ from one evaluation to the next, as a part of a lambda's body does."""
    return isinstance(expr, Call) and (draws(expr) or bool(free_variables(expr)))


def draws(expr: Expr) -> bool:
    """Whether it may differ even for the same values of lambdas' variables."""
    return _any_part_has("volatile", expr)


def free_variables(expr: Expr) -> frozenset[int]:
    """The numbers of those that it reads, and that a lambda around it binds."""
    if not isinstance(expr, Call):
        return _NO_VARIABLES
    found: frozenset[int] | None = expr.memo.get("variables")
    if found is None:
        found = _NO_VARIABLES.union(*map(free_variables, expr.args))
        if expr.name == VARIABLE:
            found = frozenset((_number(expr.args[0]),))
        elif found and traits_of(expr).binds:
            first = _number(expr.args[1])
            found = found.difference(range(first, first + VARIABLES))
        expr.memo["variables"] = found
    return found


def _number(expr: Expr) -> int:
    assert isinstance(expr, Literal) and isinstance(expr.value, int)
    return expr.value


def _any_part_has(trait: str, expr: Expr) -> bool:
    """Each call keeps the answer, since it is asked again for every level above it."""
    if not isinstance(expr, Call):
        return False
    if (known := expr.memo.get(trait)) is None:
        known = expr.memo[trait] = getattr(_overload_traits(expr), trait) or any(
            _any_part_has(trait, arg) for arg in expr.args if isinstance(arg, Call)
        )
    return known


def is_strict(call: Call) -> bool:
    """Whether it is NULL whenever any operand is NULL."""
    return _overload_traits(call).strict
