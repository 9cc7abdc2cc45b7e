"""Casts and functions of TIMESTAMPTZ in a zone other than UTC, as those of what its clocks show."""

from __future__ import annotations

from oncedb.codegen import Code, Int
from oncedb.datatypes.moments import DAY, INFINITY
from oncedb.datatypes.types import BIGINT, INTERVAL, TIMESTAMP, TIMESTAMPTZ, VARCHAR, Kind, SqlType
from oncedb.functions import resolution
from oncedb.functions.casts import coerce
from oncedb.functions.dates.connection_zone import binding_in
from oncedb.functions.dates.unit_arguments import unit_of
from oncedb.functions.dates.units import MICROS
from oncedb.functions.registry import generated
from oncedb.plan.expressions import Call, Expr, Literal

_OF_CLOCKS = "date_part", "date_diff", "date_sub", "last_day", "monthname", "dayname", "age"
_MOMENTS = {*INFINITY, Kind.TIME}


@generated("calendar_part", "INTERVAL -> INTERVAL")
def _calendar_part(code: Code, call: Call, packed: Int) -> Int:
    """Its months and days, whose lengths vary."""
    return packed & 2**64 - 1


def _call(name: str, *args: Expr | int) -> Expr:
    return resolution.call(name, [Literal(arg, BIGINT) if isinstance(arg, int) else arg for arg in args])


def _lacks_days(interval: Expr) -> Expr:
    return _call("=", _call("calendar_part", interval), Literal(0, INTERVAL))


def _micros_between(start: Expr, end: Expr) -> Expr:
    return _call("-", _call("epoch_us", end), _call("epoch_us", start))


def _shifted(instant: Expr, start: Expr, end: Expr) -> Expr:
    """By the time from `start` to `end`, which are infinite if it is."""
    return _call("+", instant, _call("to_microseconds", _call("coalesce", _micros_between(start, end), 0)))


class LocalTime:
    def __init__(self, zone: str) -> None:
        self._zone = zone

    def cast(self, value: Expr, type: SqlType, name: str) -> Expr:
        with binding_in("UTC"):
            if value.type == TIMESTAMPTZ and type.kind in _MOMENTS:
                return coerce(self._turned(value), type, name)
            if type == TIMESTAMPTZ and value.type.kind in INFINITY:
                return self._turned(coerce(value, TIMESTAMP, name))
            return coerce(coerce(self._zoned(value), type.in_zone(self._zone), name), type)

    def call(self, call: Call) -> Expr:
        """Of a call that was bound as in UTC. It may be one that this has given."""
        with binding_in("UTC"):
            if call.name in ("strftime", "to_json"):
                return Call(call.name, tuple(map(self._zoned, call.args)), call.type)
            return self._of_instants(call) if any(arg.type == TIMESTAMPTZ for arg in call.args) else call

    def _of_instants(self, call: Call) -> Expr:
        clocks = [self._turned(arg) if arg.type == TIMESTAMPTZ else arg for arg in call.args]
        unit = unit_of(call) if call.name in ("date_part", "date_trunc", "date_diff", "date_sub") else ""
        is_short = MICROS.get(unit, DAY) < DAY  # and so the same length when the clocks change
        match call.name, call.args:
            case "date_part", _ if unit == "epoch":
                return call
            case "date_part", (_, instant) if unit.startswith("timezone"):
                seconds = _call("//", _micros_between(instant, clocks[1]), 1_000_000)
                hours, minutes = _call("//", seconds, 3600), _call("//", _call("%", seconds, 3600), 60)
                return {"timezone_hour": hours, "timezone_minute": minutes}.get(unit, seconds)
            case "date_trunc", (_, instant) if is_short and unit != "hour":
                return _shifted(instant, clocks[1], _call(call.name, *clocks))
            case "date_trunc", _:
                return self._turned(_call(call.name, *clocks))
            case "date_diff", (name, *ends) if is_short:
                starts = (self.call(Call("date_trunc", (name, end), end.type)) for end in ends)
                return _call("date_sub", name, *starts)
            case "date_sub", _ if is_short:
                return call
            case "+" | "-", (instant, interval) if interval.type == INTERVAL:
                return self._moved(instant, call.name, interval)
            case "+", (interval, instant):
                return self._moved(instant, call.name, interval)
            case "-", (end, start):
                backward = _call("negate", self._elapsed(end, start))
                return _call("case", _call("<", end, start), backward, self._elapsed(start, end))
            case "range" | "generate_series", (_, _, step):
                by_calendar = self.cast(_call(call.name, *clocks), call.type, "cast")
                return _call("case", _lacks_days(step), call, by_calendar)
        return _call(call.name, *clocks) if call.name in _OF_CLOCKS else call

    def _moved(self, instant: Expr, sign: str, interval: Expr) -> Expr:
        """Months and days keep the time of day. The rest is added after them, or subtracted before."""
        days = _call("calendar_part", interval)
        rest = _call("-", interval, days)
        start = instant if sign == "+" else _call("-", instant, rest)
        wanted = _call(sign, clock := self._turned(start), days)
        shifted = _shifted(start, clock, wanted)  # which keeps its offset, if that time occurs twice
        fits = _call("=", self._turned(shifted), wanted)
        end = _call("case", _lacks_days(interval), start, fits, shifted, self._turned(wanted))
        return _call("+", end, rest) if sign == "+" else end

    def _elapsed(self, start: Expr, end: Expr) -> Expr:
        days = _call("calendar_part", _call("-", self._turned(end), self._turned(start)))
        return _call("+", days, _call("to_microseconds", _micros_between(self._moved(start, "+", days), end)))

    def _turned(self, moment: Expr) -> Expr:
        """What the clocks show at an instant, or the instant at which they show a time."""
        return _call("timezone", Literal(self._zone, VARCHAR), moment)

    def _zoned(self, value: Expr) -> Expr:
        return coerce(value, value.type.in_zone(self._zone))
