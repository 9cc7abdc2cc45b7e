"""Functions that take a unit of time: date_part and its short forms, date_trunc and date_diff."""

from __future__ import annotations

from collections.abc import Callable

from oncedb.codegen import Code, Float, Int, SqlValue
from oncedb.datatypes.moments import DAY, HOUR, INFINITY, MINUTE, SECOND
from oncedb.datatypes.types import BIGINT, DATE, DOUBLE, VARCHAR, Kind
from oncedb.errors import BindError, OutOfRangeError
from oncedb.functions import resolution
from oncedb.functions.arithmetic import checked
from oncedb.functions.casts import divide_rounding
from oncedb.functions.dates.arithmetic import checked_moment
from oncedb.functions.dates.gregorian import (
    Interval,
    add_months,
    civil,
    finite,
    first_of_month,
    keeping_infinity,
    split,
    weekday,
)
from oncedb.functions.dates.intervals import pack_checked
from oncedb.functions.dates.unit_arguments import unit_of, with_unit
from oncedb.functions.dates.units import MICROS, MONTHS, UNITS
from oncedb.functions.nested.structs import constant_names, pack_struct, unless_null
from oncedb.functions.registry import declare, generated, rewritten
from oncedb.plan.expressions import Call, Expr, Literal

_JULIAN_DAY_OF_1970 = 2_440_588
_SECONDS_IN_DAY = DAY // SECOND


def _day_of_year(date: Int) -> Int:
    return (date - first_of_month(civil(date).year * 12) + 1).within(1, 366)


def _thursday(date: Int) -> Int:
    """An ISO week belongs to the year that holds its Thursday."""
    return date - weekday(date) + 3


def _week(date: Int) -> Int:
    return (_day_of_year(_thursday(date)) + 6) // 7


def _year_and_week(date: Int) -> Int:
    year, week = civil(_thursday(date)).year, _week(date)
    return year * 100 + date.code.select(year > 0, week, -week)


def _ordinal_period(date: Int, years: int) -> Int:
    """The first century is the years 1 to 100, and the one before it is number -1."""
    year = civil(date).year
    return date.code.select(year > 0, (year - 1).quotient(years) + 1, year.quotient(years) - 1)


_OF_DATE: dict[str, Callable[[Int], Int]] = {
    "millennium": lambda date: _ordinal_period(date, 1000),
    "century": lambda date: _ordinal_period(date, 100),
    "decade": lambda date: civil(date).year.quotient(10),
    "year": lambda date: civil(date).year,
    "quarter": lambda date: (civil(date).month + 2) // 3,
    "month": lambda date: civil(date).month,
    "day": lambda date: civil(date).day,
    "week": _week,
    "dayofweek": lambda date: (date + 4) % 7,
    "isodow": lambda date: weekday(date) + 1,
    "dayofyear": _day_of_year,
    "isoyear": lambda date: civil(_thursday(date)).year,
    "yearweek": _year_and_week,
    "era": lambda date: (civil(date).year > 0).to_int(),
}
_OF_CLOCK: dict[str, Callable[[Int], Int]] = {
    "hour": lambda micros: micros.quotient(HOUR),
    "minute": lambda micros: micros.remainder(HOUR).quotient(MINUTE),
    "second": lambda micros: micros.remainder(MINUTE).quotient(SECOND),
    "millisecond": lambda micros: micros.remainder(MINUTE).quotient(1000),
    "microsecond": lambda micros: micros.remainder(MINUTE),
}
_OF_ZONE = ("timezone", "timezone_hour", "timezone_minute")  # all 0, in UTC
_FRACTIONAL = ("epoch", "julian")
_PARTS = frozenset(UNITS.values())
_PARTS_BY_KIND = {
    Kind.DATE: _PARTS - {*_OF_ZONE},
    Kind.TIME: {*_OF_CLOCK, *_OF_ZONE, "epoch"},
    Kind.INTERVAL: {*MONTHS, "day", *_OF_CLOCK, "epoch"},
}


def _bind_part(call: Call) -> Expr:
    bound = with_unit(call, _PARTS_BY_KIND.get(call.args[1].type.kind, _PARTS))
    if isinstance(bound, Call) and bound.name == call.name and unit_of(bound) in _FRACTIONAL:
        return Call(call.name, bound.args, DOUBLE)
    return bound


@generated(
    "date_part datepart",
    "VARCHAR, moment -> BIGINT",
    bind=_bind_part,
    costly=True,
    about="The named part of a date, time or interval.",
)
def _part_of_moment(code: Code, call: Call, name: object, moment: Int) -> SqlValue:
    unit, type = unit_of(call), call.args[1].type
    date, clock = split(moment, type)
    part: Int | Float
    if unit == "epoch":
        part = (date * _SECONDS_IN_DAY).to_float() if type.kind is Kind.DATE else _seconds(moment)
    elif unit in _OF_ZONE:
        part = code.int(0)
    elif unit == "julian":
        part = (date + _JULIAN_DAY_OF_1970).to_float() + clock.to_float() / float(DAY)
    else:
        part = _OF_DATE[unit](date) if unit in _OF_DATE else _OF_CLOCK[unit](clock)
    return SqlValue(call.type, part, finite(moment, type))


def _seconds(micros: Int) -> Float:
    return micros.to_float() / float(SECOND)


@generated("date_part", "VARCHAR, TIME -> BIGINT", bind=_bind_part)
def _part_of_time(code: Code, call: Call, name: object, clock: Int) -> Int | Float:
    if unit_of(call) in _OF_ZONE:
        return code.int(0)
    return _seconds(clock) if unit_of(call) == "epoch" else _OF_CLOCK[unit_of(call)](clock)


@generated("date_part", "VARCHAR, INTERVAL -> BIGINT", bind=_bind_part)
def _part_of_interval(code: Code, call: Call, name: object, packed: Int) -> Int | Float:
    months, days, micros = Interval.unpack(packed)
    match unit := unit_of(call):
        case "epoch":  # a year is 365.25 days, and any other month 30
            quarter_days = months.quotient(12) * 1461 + (months.remainder(12) * 30 + days) * 4
            return (quarter_days * (_SECONDS_IN_DAY // 4)).to_float() + _seconds(micros)
        case "quarter":
            return months.remainder(12).quotient(3) + 1
        case "month":
            return months.remainder(12)
        case "day":
            return days
    return months.quotient(MONTHS[unit]) if unit in MONTHS else _OF_CLOCK[unit](micros)


@rewritten("date_part", "LIST, ANY -> STRUCT")
def _several_parts(call: Call) -> Expr:
    given, moment = call.args
    names = constant_names(given)
    if not names:
        raise BindError("date_part needs a constant list of one or more parts")
    parts = [resolution.call(call.name, (Literal(name, VARCHAR), moment)) for name in names]
    return unless_null(moment, pack_struct(names, parts))


@rewritten(
    "nanosecond", "moment -> BIGINT", "TIME -> BIGINT", "INTERVAL -> BIGINT", about="Within the minute."
)
def _nanosecond(call: Call) -> Expr:
    return resolution.call("*", (resolution.call("microsecond", call.args), Literal(1000, BIGINT)))


def _short_form(unit: str, *aliases: str) -> None:
    result = DOUBLE if unit in _FRACTIONAL else BIGINT
    takes = ["timestamp", *(kind.name for kind, parts in _PARTS_BY_KIND.items() if unit in parts)]
    declare(
        " ".join((unit, *aliases)),
        *(f"{kind} -> {result}" for kind in takes),
        bind=lambda call: resolution.call("date_part", (Literal(unit, VARCHAR), *call.args)),
        about=f"Short for date_part('{unit}', ...).",
    )


for _unit in sorted(_PARTS):
    _short_form(
        _unit, *{"day": ["dayofmonth"], "dayofweek": ["weekday"], "week": ["weekofyear"]}.get(_unit, [])
    )


_SPANS = ("moment -> BIGINT", "TIME -> BIGINT", "INTERVAL -> BIGINT")


@generated("epoch_ms", *_SPANS, about="Milliseconds since 1970, or the timestamp at so many.")
@generated("epoch_us", *_SPANS, about="Microseconds since 1970.")
@generated("epoch_ns", *_SPANS, about="Nanoseconds since 1970.")
def _since_epoch(code: Code, call: Call, moment: Int) -> SqlValue:
    type = call.args[0].type
    micros = moment * DAY if type.kind is Kind.DATE else moment
    if type.kind is Kind.INTERVAL:
        micros = SqlValue.of(type, moment).ordinal()
    if call.name == "epoch_ms":
        cut = Interval.unpack(moment).micros if type.kind is Kind.INTERVAL else moment
        count = divide_rounding(micros if type.kind in INFINITY else micros - cut.remainder(1000), 1000)
    else:
        count = micros * (1000 if call.name == "epoch_ns" else 1)
    with code.failing_only_if(is_finite := finite(moment, type)):
        return SqlValue(call.type, checked(code, call, count, moment), is_finite)


def _bind_boundaries(call: Call) -> Expr:
    return with_unit(call, {*MONTHS, *MICROS, "isoyear"}, coarse=True)


def _period(date: Int, unit: str) -> Int:
    """The number of the year, month or the like that holds a date."""
    if unit == "isoyear":
        return civil(_thursday(date)).year
    if MONTHS[unit] < 12:
        return civil(date).months // MONTHS[unit]
    return civil(date).year.quotient(MONTHS[unit] // 12)


@generated(
    "date_trunc datetrunc",
    "VARCHAR, DATE -> TIMESTAMP",
    "VARCHAR, timestamp -> timestamp",
    bind=_bind_boundaries,
    costly=True,
    about="The start of the year, month, week, hour or other unit.",
)
def _date_trunc(code: Code, call: Call, name: object, moment: Int) -> Int:
    unit, type = unit_of(call), call.args[1].type
    date, clock = split(moment, type)
    if unit in MONTHS:
        start = first_of_month(_period(date, unit) * MONTHS[unit]) * DAY
    elif unit in ("week", "isoyear"):
        start = (date - weekday(date) - ((_week(date) - 1) * 7 if unit == "isoyear" else 0)) * DAY
    else:
        start = date * DAY + clock // MICROS[unit] * MICROS[unit]
    with code.failing_only_if(finite(moment, type)):
        start = checked_moment(code, call, start, f"the {unit} of {{}}", SqlValue.of(type, moment))
    return keeping_infinity(moment, type, start, call.type)


@generated("date_trunc", "VARCHAR, INTERVAL -> INTERVAL", bind=_bind_boundaries)
def _truncate_interval(code: Code, call: Call, name: object, packed: Int) -> Int:
    unit, (months, days, micros), none = unit_of(call), Interval.unpack(packed), code.int(0)
    if unit not in MICROS:
        parts = Interval(months - months.remainder(MONTHS.get(unit, 12)), none, none)
    elif MICROS[unit] >= DAY:
        parts = Interval(months, days - days.remainder(MICROS[unit] // DAY), none)
    else:
        parts = Interval(months, days, micros - micros.remainder(MICROS[unit]))
    return pack_checked(code, parts, "{}", SqlValue.of(call.type, packed))


@rewritten("date_diff", "VARCHAR, TIME, TIME -> BIGINT")
@rewritten("date_sub", "VARCHAR, TIME, TIME -> BIGINT")
def _between_times(call: Call) -> Expr:
    with_unit(call, _OF_CLOCK, coarse=True)  # only to refuse any other unit
    unit, *clocks = call.args
    return resolution.call(
        call.name, (unit, *(resolution.call("+", (Literal(0, DATE), clock)) for clock in clocks))
    )


def _counted(code: Code, call: Call, count: Int, start: Int, end: Int) -> SqlValue:
    type = call.args[1].type
    given = SqlValue.of(type, start), SqlValue.of(type, end)
    with code.failing_only_if(both := finite(start, type) & finite(end, type)):
        message = f"overflow: too many {unit_of(call)}s from {{}} to {{}}"
        return SqlValue(call.type, code.fit(count, call.type, OutOfRangeError, message, *given), both)


@generated(
    "date_diff datediff",
    "VARCHAR, moment, moment -> BIGINT",
    bind=_bind_boundaries,
    costly=True,
    about="How many boundaries of the unit lie between a start and an end; for weeks, whole weeks.",
)
def _date_diff(code: Code, call: Call, name: object, start: Int, end: Int) -> SqlValue:
    unit, type = unit_of(call), call.args[1].type

    def position(moment: Int) -> Int:
        date = split(moment, type)[0]
        if unit == "quarter":
            return civil(date).months.quotient(3)
        if unit not in MICROS:
            return _period(date, unit)
        if MICROS[unit] >= DAY:
            return date
        return date * (DAY // MICROS[unit]) if type.kind is Kind.DATE else moment // MICROS[unit]

    count = position(end) - position(start)
    return _counted(code, call, count.quotient(7) if unit == "week" else count, start, end)


@generated(
    "date_sub datesub",
    "VARCHAR, moment, moment -> BIGINT",
    bind=_bind_boundaries,
    costly=True,
    about="How many whole units lie between a start and an end.",
)
def _date_sub(code: Code, call: Call, name: object, start: Int, end: Int) -> SqlValue:
    unit, type = unit_of(call), call.args[1].type
    (first, first_clock), (last, last_clock) = split(start.least(end), type), split(start.greatest(end), type)
    if unit not in MICROS:
        months = civil(last).months - civil(first).months
        short = (add_months(first, months) - last) * DAY > last_clock - first_clock
        count = (months - short.to_int()).quotient(MONTHS.get(unit, 12))
    else:
        count = ((last - first) * DAY + last_clock - first_clock).quotient(MICROS[unit])
    return _counted(code, call, code.select(end < start, -count, count), start, end)
