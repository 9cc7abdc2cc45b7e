"""Making intervals, and arithmetic on them. Months, days and microseconds are kept apart."""

from __future__ import annotations

import math

from oncedb.codegen import Code, Float, Int, SqlValue
from oncedb.columns.datum import show
from oncedb.datatypes.moments import DAY, SECOND
from oncedb.datatypes.types import BIGINT, INTEGER, INTERVAL, unpack_interval
from oncedb.errors import OutOfRangeError
from oncedb.functions import resolution
from oncedb.functions.batches import by_row
from oncedb.functions.dates.gregorian import Interval
from oncedb.functions.dates.units import MICROS, MONTHS
from oncedb.functions.parsing import checked_interval
from oncedb.functions.registry import generated, rewritten, shown
from oncedb.plan.expressions import Call, Expr

_SECONDS_IN_DAY = DAY // SECOND


def pack_checked(code: Code, parts: Interval, what: str, *values: SqlValue) -> Int:
    message = f"overflow: {what} is out of range for INTERVAL"
    fitted = (
        code.fit(part, type, OutOfRangeError, message, *values)
        for part, type in zip(parts, (INTEGER, INTEGER, BIGINT), strict=True)
    )
    return Interval(*fitted).pack()


def whole_micros(code: Code, micros: Float, what: str, *values: SqlValue) -> Int:
    rounded = micros.apply("roundeven")
    code.fail_if(~(abs(rounded) < 2.0**63), OutOfRangeError, f"overflow: {what} is out of range", *values)
    return rounded.to_int(*BIGINT.bounds)


def _constructor(unit: str, plural: str) -> None:
    signature = f"{'DOUBLE' if unit in ('second', 'millisecond') else 'BIGINT'} -> INTERVAL"

    @generated(f"to_{plural}", signature, about=f"An interval of so many {plural}.")
    def body(code: Code, call: Call, count: Int | Float) -> Int:
        none, what, given = code.int(0), f"{{}} {plural}", shown(call, count)
        if isinstance(count, Float):
            parts = Interval(none, none, whole_micros(code, count * float(MICROS[unit]), what, *given))
        elif unit in MONTHS:
            parts = Interval(count * MONTHS[unit], none, none)
        elif MICROS[unit] >= DAY:
            parts = Interval(none, count * (MICROS[unit] // DAY), none)
        else:
            parts = Interval(none, none, count * MICROS[unit])
        return pack_checked(code, parts, what, *given)


for _unit in (*MONTHS, *MICROS):
    _constructor(_unit, {"millennium": "millennia", "century": "centuries"}.get(_unit, f"{_unit}s"))


@generated("+", "INTERVAL, INTERVAL -> INTERVAL")
@generated("-", "INTERVAL, INTERVAL -> INTERVAL")
def _add_or_subtract(code: Code, call: Call, a: Int, b: Int) -> Int:
    pairs = zip(Interval.unpack(a), Interval.unpack(b), strict=True)
    parts = Interval(*(x + y if call.name == "+" else x - y for x, y in pairs))
    return pack_checked(code, parts, f"{{}} {call.name} {{}}", *shown(call, a, b))


@generated("negate", "INTERVAL -> INTERVAL")
def _negate(code: Code, call: Call, x: Int) -> Int:
    return pack_checked(code, Interval(*(-part for part in Interval.unpack(x))), "-({})", *shown(call, x))


@generated("normalized_interval", "INTERVAL -> INTERVAL", about="With under 30 days, and under 24 hours.")
def _normalized(code: Code, call: Call, x: Int) -> Int:
    length = SqlValue.of(INTERVAL, x).ordinal()
    months = (length // (30 * DAY)).greatest(INTEGER.bounds[0]).least(INTEGER.bounds[1])
    rest = length - months * (30 * DAY)
    days = (rest // DAY).greatest(INTEGER.bounds[0]).least(INTEGER.bounds[1])
    return pack_checked(code, Interval(months, days, rest - days * DAY), "{}", *shown(call, x))


@generated("*", "INTERVAL, BIGINT -> INTERVAL")
def _multiply(code: Code, call: Call, x: Int, factor: Int) -> Int:
    parts = Interval(*(part * factor for part in Interval.unpack(x)))
    return pack_checked(code, parts, "{} * {}", *shown(call, x, factor))


@rewritten("*", "BIGINT, INTERVAL -> INTERVAL", "DOUBLE, INTERVAL -> INTERVAL")
def swapped(call: Call) -> Expr:
    return resolution.call(call.name, call.args[::-1])


def _to_six_places(number: float) -> float:
    return round(number * SECOND) / SECOND


def _scaled(packed: int, spelled: str, factor: float, divisor: float) -> int:
    """Fractions of a month become days, at 30 to the month, and fractions of a day become time."""
    months, days, micros = (part * factor / divisor for part in unpack_interval(packed))
    result = None
    if all(abs(part) < 2.0**64 for part in (months, days, micros)):
        spare_days = _to_six_places(math.modf(months)[0] * 30)
        spare_seconds = _to_six_places((math.modf(days)[0] + math.modf(spare_days)[0]) * _SECONDS_IN_DAY)
        carried = int(spare_seconds / _SECONDS_IN_DAY)
        micros += (spare_seconds - carried * _SECONDS_IN_DAY) * SECOND
        result = checked_interval(int(months), int(days) + int(spare_days) + carried, round(micros))
    if result is None:
        raise OutOfRangeError(f"overflow: {show(packed, INTERVAL)} {spelled} is out of range for INTERVAL")
    return result


@by_row("*", "INTERVAL, DOUBLE -> INTERVAL")
def _multiply_by_fraction(packed: int, factor: float) -> int:
    return _scaled(packed, f"* {factor}", factor, 1.0)


@by_row("/", "INTERVAL, DOUBLE -> INTERVAL", can_raise=True)
def _divide(packed: int, divisor: float) -> int:
    if divisor == 0:
        raise OutOfRangeError(f"division by zero: {show(packed, INTERVAL)} / 0")
    return _scaled(packed, f"/ {divisor}", 1.0, divisor)
