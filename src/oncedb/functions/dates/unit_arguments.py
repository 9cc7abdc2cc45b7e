"""The first argument of date_part and its kin: a unit, which selects the code to generate."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches

from oncedb.datatypes.types import VARCHAR
from oncedb.errors import BindError, Error, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_row
from oncedb.functions.dates.units import UNITS
from oncedb.plan.expressions import Call, Expr, Literal, Parameter

_COUNTED_IN = dict.fromkeys(("dayofweek", "isodow", "dayofyear", "julian"), "day") | {
    "yearweek": "week",
    "epoch": "second",
}


def _unit(spelling: object, error: type[Error]) -> str:
    if (unit := UNITS.get(str(spelling).lower())) is None:
        close = get_close_matches(str(spelling).lower(), UNITS, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else None
        raise error(f'"{spelling!s}" is not a part of a date or time', hint=hint)
    return unit


@by_row("__unit", "VARCHAR, VARCHAR -> VARCHAR", can_raise=True)
def _usual_spelling(spelling: str, allowed: str) -> str:
    if (unit := _unit(spelling, InvalidInputError)) not in allowed.split():
        raise InvalidInputError(f'the unit "{unit}" cannot be used here')
    return unit


def for_each_unit(call: Call, allowed: Collection[str]) -> Expr:
    """A call whose unit differs from row to row, as a choice among calls with constant units."""
    given, *others = call.args
    if isinstance(given, Parameter):
        raise BindError(f"{call.name} needs the value of its unit")  # which the binder then gives
    unit = resolution.call("__unit", (given, Literal(" ".join(sorted(allowed)), VARCHAR)))
    branches: list[Expr] = []
    for name in (Literal(name, VARCHAR) for name in sorted(allowed)):
        branches += resolution.call("=", (unit, name)), resolution.call(call.name, (name, *others))
    return resolution.call("case", branches)


def with_unit(call: Call, allowed: Collection[str], *, coarse: bool = False) -> Expr:
    """The call with its first argument, which selects the code, in its usual spelling.

    If `coarse`, a part such as the day of the week stands for the unit in which it changes.
    """
    given, stand_ins = call.args[0], _COUNTED_IN if coarse else {}
    if not isinstance(given, Literal):
        return for_each_unit(call, {*allowed, *(part for part, unit in stand_ins.items() if unit in allowed)})
    if given.value is None:
        return Literal(None, call.type)
    unit = _unit(given.value, BindError)
    if (unit := stand_ins.get(unit, unit)) not in allowed:
        raise BindError(f'{call.name} cannot take the unit "{unit}" of a {call.args[1].type}')
    return Call(call.name, (Literal(unit, VARCHAR), *call.args[1:]), call.type)


def unit_of(call: Call) -> str:
    """Of a call that has been through `with_unit`."""
    given = call.args[0]
    assert isinstance(given, Literal)
    return str(given.value)
