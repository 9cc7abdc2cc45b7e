"""The units of time and the parts of a date: their spellings and their lengths."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches

from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.gregorian import DAY, HOUR, MINUTE, SECOND
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.types import VARCHAR

MONTHS = {"millennium": 12_000, "century": 1200, "decade": 120, "year": 12, "quarter": 3, "month": 1}
MICROS = {
    "week": 7 * DAY,
    "day": DAY,
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
    "millisecond": 1000,
    "microsecond": 1,
}
_SPELLINGS = """
    millennium millennia millenniums millenium mil mils
    century centuries cent c
    decade decades dec decs
    year years yr yrs y
    quarter quarters
    month months mon mons
    week weeks weekofyear w
    day days dayofmonth d
    hour hours hr hrs h
    minute minutes min mins m
    second seconds sec secs s
    millisecond milliseconds msec msecs msecond mseconds ms
    microsecond microseconds usec usecs usecond useconds us
    dayofweek dow weekday
    dayofyear doy
    julian jd
    isodow
    isoyear
    yearweek
    era
    epoch
"""
UNITS = {spelling: line.split()[0] for line in _SPELLINGS.splitlines() for spelling in line.split()}


def with_unit(call: Call, allowed: Collection[str]) -> Expr:
    """The call with its first argument, a constant that selects the code, in its usual spelling."""
    given = call.args[0]
    if not isinstance(given, Literal):
        raise UnsupportedError(f"{call.name} with a unit that is not a constant is not supported")
    if given.value is None:
        return Literal(None, call.type)
    unit = UNITS.get(str(given.value).lower())
    if unit is None:
        close = get_close_matches(str(given.value).lower(), UNITS, n=1)
        hint = f'Did you mean "{close[0]}"?' if close else None
        raise BindError(f'"{given.value!s}" is not a part of a date or time', hint=hint)
    if unit not in allowed:
        raise BindError(f'{call.name} cannot take the unit "{unit}" of a {call.args[1].type}')
    return Call(call.name, (Literal(unit, VARCHAR), *call.args[1:]), call.type)


def unit_of(call: Call) -> str:
    """Of a call that has been through `with_unit`."""
    given = call.args[0]
    assert isinstance(given, Literal)
    return str(given.value)
