"""time_bucket: the start of the period, of a given width, that holds a date or time."""

from __future__ import annotations

from oncedb.codegen import Code, Int, SqlValue
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import BIGINT, DATE, TIME, TIMESTAMP, Kind, unpack_interval
from oncedb.errors import OutOfRangeError, UnsupportedError
from oncedb.functions import resolution
from oncedb.functions.casts import check_timestamp_range, coerce
from oncedb.functions.dates.arithmetic import checked_moment
from oncedb.functions.dates.gregorian import Interval, civil, finite, first_of_month, keeping_infinity, split
from oncedb.functions.registry import generated, rewritten, shown
from oncedb.plan.expressions import Call, Expr, Literal

_FIRST_DAY = 10_959  # Monday 2000-01-03
_FIRST_MONTH = 2000 * 12


def _floored(value: Int, origin: Int, width: Int) -> Int:
    rest = (value - origin).remainder(width)
    return value - value.code.select(rest < 0, rest + width, rest)


@generated(
    "time_bucket",
    "INTERVAL, moment -> moment",
    "INTERVAL, moment, moment -> moment",
    guarded=True,
    can_raise=True,
    about="The start of the bucket of that width. Buckets start from an origin, by default 2000-01-03 "
    "(2000-01-01 for months); or are shifted by an interval; or follow the clocks of a zone.",
)
def _time_bucket(code: Code, call: Call, packed: Int, moment: Int, origin: Int | None = None) -> SqlValue:
    type, (months, days, micros) = call.type, Interval.unpack(packed)
    width, given, done = days * DAY + micros, shown(call, packed, moment), code.junction()
    usable = (months.equals(0) & (width > 0)) | ((months > 0) & days.equals(0) & micros.equals(0))
    message = "a bucket cannot be {} wide: give a positive number of months, or a positive time"
    known = code.bool(True) if origin is None else finite(origin, type)
    code.fail_if(~usable & known, OutOfRangeError, message, given[0])
    unit = DAY if type.kind is Kind.DATE else 1
    with code.when(months > 0):
        first = code.int(_FIRST_MONTH) if origin is None else civil(split(origin, type)[0]).months
        done.arrive(
            first_of_month(_floored(civil(split(moment, type)[0]).months, first, months)) * (DAY // unit)
        )
    check_timestamp_range(code, moment, type)
    first = code.int(_FIRST_DAY * DAY) if origin is None else origin * unit
    overflows = (
        (moment * unit - first.remainder(width)).outside(*BIGINT.bounds) & finite(moment, type) & known
    )
    code.fail_if(overflows, OutOfRangeError, "overflow: time_bucket({}, {}) is out of range", *given)
    start = done.finish(_floored(moment * unit, first, width) // unit)
    with code.failing_only_if(finite(moment, type) & known):
        start = checked_moment(code, call, start, "time_bucket({}, {})", *given)
    return SqlValue(type, keeping_infinity(moment, type, start, type), known)


@rewritten("time_bucket", "INTERVAL, moment, INTERVAL -> moment")
def _shifted(call: Call) -> Expr:
    width, moment, shift = call.args
    start = resolution.call(call.name, (width, resolution.call("-", (moment, shift))))
    return coerce(resolution.call("+", (start, shift)), call.type)


@rewritten(
    "time_bucket",
    "INTERVAL, TIME -> TIME",
    "INTERVAL, TIME, TIME -> TIME",
    "INTERVAL, TIME, INTERVAL -> TIME",
)
def _of_clock(call: Call) -> Expr:
    args = [resolution.call("+", (Literal(0, DATE), arg)) if arg.type == TIME else arg for arg in call.args]
    return coerce(resolution.call(call.name, args), TIME)


@rewritten("time_bucket", "INTERVAL, TIMESTAMPTZ, VARCHAR -> TIMESTAMPTZ")
def _in_zone(call: Call) -> Expr:
    """Days and months follow the clocks; shorter widths run on evenly from the zone's own origin."""
    width, moment, zone = call.args
    if not isinstance(width, Literal):
        raise UnsupportedError(
            "time_bucket in a time zone, with a width that is not a constant, is not supported"
        )
    if unpack_interval(int(width.value or 0))[2]:
        origin = resolution.call("timezone", (zone, Literal(_FIRST_DAY * DAY, TIMESTAMP)))
        return resolution.call(call.name, (width, moment, origin))
    start = resolution.call(call.name, (width, resolution.call("timezone", (zone, moment))))
    return resolution.call("timezone", (zone, start))
