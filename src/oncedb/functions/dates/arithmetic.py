"""Making dates and timestamps, moving them, and the distances between them. The time zone is UTC."""

from __future__ import annotations

import numpy as np

from oncedb.codegen import Bool, Code, Float, Int, SqlValue
from oncedb.columns.vectors import INT128, Flat
from oncedb.datatypes.moments import DAY, HOUR, INFINITY, MINUTE, SECOND
from oncedb.datatypes.types import BIGINT, Kind
from oncedb.errors import ConversionError, OutOfRangeError
from oncedb.functions import resolution
from oncedb.functions.batches import by_vector, data_of, only_where
from oncedb.functions.casts import check_timestamp_range, coerce
from oncedb.functions.dates.calendar_arrays import Dates
from oncedb.functions.dates.gregorian import (
    Interval,
    add_months,
    civil,
    finite,
    first_of_month,
    keeping_infinity,
    split,
)
from oncedb.functions.dates.intervals import pack_checked, swapped, whole_micros
from oncedb.functions.nested.structs import struct_field
from oncedb.functions.registry import Values, declare, generated, rewritten, shown
from oncedb.plan.expressions import Call, Expr


def checked_moment(code: Code, call: Call, result: Int, what: str, *values: SqlValue) -> Int:
    """`result`, if it is a finite value of the call's type."""
    limit = INFINITY[call.type.kind] - 1
    message = f"overflow: {what} is out of range for {call.type}"
    code.fail_if(result.outside(-limit, limit), OutOfRangeError, message, *values)
    return result.within(-limit, limit)


def _moved(code: Code, call: Call, start: Int, amount: Int, result: Int) -> Int:
    """The result of an operator that moves `start`, which stays as it is if it is infinite."""
    source = call.args[0].type
    with code.failing_only_if(finite(start, source)):
        result = checked_moment(code, call, result, f"{{}} {call.name} {{}}", *shown(call, start, amount))
    return keeping_infinity(start, source, result, call.type)


def _signed(call: Call, amount: Int) -> Int:
    return amount if call.name == "+" else -amount


@generated("+", "DATE, INTEGER -> DATE")
@generated("-", "DATE, INTEGER -> DATE")
def _add_days(code: Code, call: Call, date: Int, days: Int) -> Int:
    return _moved(code, call, date, days, date + _signed(call, days))


_WITH_INTERVAL = ("DATE, INTERVAL -> TIMESTAMP", "timestamp, INTERVAL -> timestamp")


@generated("+", *_WITH_INTERVAL, costly=True)
@generated("-", *_WITH_INTERVAL, costly=True)
def _add_interval(code: Code, call: Call, moment: Int, packed: Int) -> Int:
    months, days, micros = (_signed(call, part) for part in Interval.unpack(packed))
    check_timestamp_range(code, moment, call.args[0].type)
    date, clock = split(moment, call.args[0].type)
    if months.constant != 0:
        done = code.junction()
        with code.when(months.equals(0)):
            done.arrive(date)
        date = done.finish(add_months(date, months))
    return _moved(code, call, moment, packed, (date + days) * DAY + clock + micros)


@generated("+", "DATE, TIME -> TIMESTAMP")
def _at_time(code: Code, call: Call, date: Int, clock: Int) -> Int:
    return _moved(code, call, date, clock, date * DAY + clock)


@generated("+", "TIME, INTERVAL -> TIME")
@generated("-", "TIME, INTERVAL -> TIME")
def _move_clock(code: Code, call: Call, clock: Int, packed: Int) -> Int:
    return (clock % DAY + _signed(call, Interval.unpack(packed).micros.remainder(DAY))) % DAY


declare(
    "+",
    "INTEGER, DATE -> DATE",
    "TIME, DATE -> TIMESTAMP",
    "INTERVAL, DATE -> TIMESTAMP",
    "INTERVAL, timestamp -> timestamp",
    "INTERVAL, TIME -> TIME",
    bind=swapped,
)


@rewritten("date_add", "ANY, ANY -> ?", about="A date or timestamp plus an interval.")
def _date_add(call: Call) -> Expr:
    return resolution.call("+", call.args)


@generated("-", "DATE, DATE -> BIGINT")
def _days_between(code: Code, call: Call, a: Int, b: Int) -> Int:
    return a - b


@generated("-", "timestamp, timestamp -> INTERVAL")
def _time_between(code: Code, call: Call, a: Int, b: Int) -> Int:
    type, given = call.args[0].type, shown(call, a, b)
    code.fail_if(~(finite(a, type) & finite(b, type)), OutOfRangeError, "{} - {} is not finite", *given)
    micros = a - b
    parts = Interval(code.int(0), micros.quotient(DAY), micros.remainder(DAY))
    return pack_checked(code, parts, "{} - {}", *given)


@generated("isfinite", "moment -> BOOLEAN")
@generated("isinf", "moment -> BOOLEAN")
def _test_infinity(code: Code, call: Call, moment: Int) -> Bool:
    is_finite = finite(moment, call.args[0].type)
    return is_finite if call.name == "isfinite" else ~is_finite


@generated("last_day", "DATE -> DATE", "timestamp -> DATE", costly=True, about="The last day of the month.")
def _last_day(code: Code, call: Call, moment: Int) -> SqlValue:
    type = call.args[0].type
    last = first_of_month(civil(split(moment, type)[0]).months + 1) - 1
    with code.failing_only_if(is_finite := finite(moment, type)):
        return SqlValue(
            call.type, checked_moment(code, call, last, "last_day({})", *shown(call, moment)), is_finite
        )


def _date(code: Code, given: list[SqlValue], year: Int, month: Int, day: Int) -> Int:
    months = year.within(-(2**31), 2**31) * 12 + month.within(1, 12) - 1
    date = first_of_month(months) + day.within(1, 31) - 1
    wrong = year.outside(-(2**31), 2**31) | month.outside(1, 12) | day.outside(1, 31)
    code.fail_if(
        wrong | (date >= first_of_month(months + 1)), ConversionError, "{}-{}-{} is not a date", *given
    )
    return date


def _clock(code: Code, given: list[SqlValue], hour: Int, minute: Int, seconds: Float) -> Int:
    wrong = hour.outside(0, 24) | minute.outside(0, 59) | ~((seconds >= 0) & (seconds <= 60))
    micros = (seconds * float(SECOND)).apply("round").to_int(0, MINUTE)
    clock = hour.within(0, 24) * HOUR + minute.within(0, 59) * MINUTE + micros
    code.fail_if(wrong | (clock > DAY), ConversionError, "{}:{}:{} is not a time", *given)
    return clock.within(0, DAY)


@generated(
    "make_date",
    "BIGINT, BIGINT, BIGINT -> DATE",
    costly=True,
    can_raise=True,
    about="From a year, month and day.",
)
def _make_date(code: Code, call: Call, year: Int, month: Int, day: Int) -> Int:
    given = shown(call, year, month, day)
    return checked_moment(code, call, _date(code, given, year, month, day), "{}-{}-{}", *given)


@generated(
    "make_time",
    "BIGINT, BIGINT, DOUBLE -> TIME",
    costly=True,
    can_raise=True,
    about="From hours, minutes and seconds.",
)
def _make_time(code: Code, call: Call, hour: Int, minute: Int, seconds: Float) -> Int:
    return _clock(code, shown(call, hour, minute, seconds), hour, minute, seconds)


@rewritten(
    "make_timestamp",
    "BIGINT, BIGINT, BIGINT, BIGINT, BIGINT, DOUBLE -> TIMESTAMP",
    about="From a year, month, day, hours, minutes and seconds, or from microseconds since 1970.",
)
def _make_timestamp(call: Call) -> Expr:
    parts = resolution.call("make_date", call.args[:3]), resolution.call("make_time", call.args[3:])
    return resolution.call("+", parts)


@generated("make_date", "INTEGER -> DATE")
def _days_since_epoch(code: Code, call: Call, days: Int) -> Int:
    return days.greatest(-INFINITY[Kind.DATE])


@generated("make_timestamp", "BIGINT -> TIMESTAMP")
@generated("make_timestamp_ms", "BIGINT -> TIMESTAMP", about="From milliseconds since 1970.")
@generated("epoch_ms", "BIGINT -> TIMESTAMP")
def _since_epoch(code: Code, call: Call, count: Int) -> Int:
    result = count * 1000 if call.name.endswith("_ms") else count
    return checked_moment(code, call, result, f"{call.name}({{}})", *shown(call, count))


@generated("to_timestamp", "DOUBLE -> TIMESTAMPTZ", can_raise=True, about="From seconds since 1970.")
def _to_timestamp(code: Code, call: Call, seconds: Float) -> Int:
    return whole_micros(code, seconds * float(SECOND), "to_timestamp({})", *shown(call, seconds))


@by_vector(
    "age", "timestamp, timestamp -> INTERVAL", about="The first less the second, in months, days and time."
)
def _age(call: Call, end: Values, start: Values) -> Values:
    """A day that is borrowed from the months comes from the month of the earlier one."""
    a, b = data_of(end), data_of(start)
    late, early, sign = np.maximum(a, b), np.minimum(a, b), np.where(a < b, -1, 1)
    last, first = Dates(late // DAY), Dates(early // DAY)
    borrowed, micros = np.divmod(late % DAY - early % DAY, DAY)
    days = last.day - first.day + borrowed
    months, days = last.months - first.months - (days < 0), days + (days < 0) * first.days_in_month
    packed = np.empty(len(a), INT128)
    packed["low"], packed["high"] = (days * sign << 32) | (months * sign & 0xFFFFFFFF), micros * sign
    return only_where(Flat(call.type, packed), np.maximum(late, -early) < INFINITY[Kind.TIMESTAMP])


@rewritten("days_in_month", "moment -> BIGINT", about="The number of days in the month.")
def _days_in_month(call: Call) -> Expr:
    return resolution.call("day", [resolution.call("last_day", call.args)])


@rewritten("make_date", "STRUCT -> DATE")
def _make_date_of_fields(call: Call) -> Expr:
    (fields,) = call.args
    return resolution.call(
        call.name, [coerce(struct_field(fields, part), BIGINT) for part in ("year", "month", "day")]
    )
