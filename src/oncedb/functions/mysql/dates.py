"""MySQL's spellings of dates and times, and its eight ways to number weeks."""

from __future__ import annotations

import datetime as dt
import re

from oncedb.codegen import Code, Int
from oncedb.datatypes.moments import DAY, EPOCH, HOUR, MICROSECOND, MINUTE, SECOND
from oncedb.datatypes.types import TIMESTAMP
from oncedb.errors import ConversionError
from oncedb.functions.batches import array_of, by_array, by_row, matches
from oncedb.functions.dates.gregorian import civil, first_of_month
from oncedb.functions.mysql.folding import folded
from oncedb.functions.registry import generated
from oncedb.loading import pa
from oncedb.plan.expressions import Call, CastLiteral, Expr, Literal

_PLAIN = r"[1-9]\d{3}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?"
_MARK = r"[!-/:-@\[-`{-~]"
_ZONE = r" ?(?:Z|([-+])(\d\d)(?::(\d\d))?)?"
_MOMENTS = (
    rf"(\d{{1,4}}){_MARK}(\d\d?){_MARK}(\d\d?)"
    rf"(?:(?:T| +)(\d\d?)(?:{_MARK}(\d\d?)(?:{_MARK}(\d\d?)(?:\.(\d*))?)?)?)?{_ZONE}",
    rf"(\d{{4}}|\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)(?:\.(\d*))?)?{_ZONE}",
)
_DURATIONS = (
    r"-?(?:(\d\d?) )?(\d{1,3}):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d*))?)?",
    r"-?()(\d{0,3}?)([0-5]?\d)??([0-5]?\d)(?:\.(\d*))?",
)


def _fields(patterns: tuple[str, ...], text: str) -> tuple[str, ...]:
    found = (re.fullmatch(pattern, text.strip(), re.ASCII) for pattern in patterns)
    return next((each.groups("") for each in found if each), ())


def _micros(fraction: str) -> int:
    return (int(fraction[:7].ljust(7, "0")) + 5) // 10


def _read_moment(text: str) -> int | None:
    if not (fields := _fields(_MOMENTS, text)):
        return None
    year, month, day, hour, minute, second = (int(field or 0) for field in fields[:6])
    fraction, sign, *zone = fields[6:]
    if len(fields[0]) == 2:
        year += 2000 if year < 70 else 1900
    try:
        moment = dt.datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
    ahead = int(zone[0] or 0) * HOUR + int(zone[1] or 0) * MINUTE
    return (moment - EPOCH) // MICROSECOND + _micros(fraction) + (ahead if sign == "-" else -ahead)


def _bind_moment(call: Call) -> Expr:
    """Without the cost of a batch, since an INSERT may have thousands."""
    text = call.args[0].value if isinstance(call.args[0], Literal) else None
    moment = _read_moment(text) if isinstance(text, str) else None
    return folded(call) if moment is None else CastLiteral(moment, TIMESTAMP)


@by_array("mysql.moment", "VARCHAR, BOOLEAN -> TIMESTAMP", bind=_bind_moment, can_raise=True)
def _moment(texts: pa.Array, strict: bool) -> pa.Array:
    """Text that is no date is NULL, or if `strict` an error."""

    def read(text: str | None) -> int | None:
        moment = None if text is None else _read_moment(text)
        if strict and moment is None and text is not None:
            raise ConversionError(f"cannot read {text[:80]!r} as a date", hint="Write YYYY-MM-DD [HH:MM:SS].")
        return moment

    if not matches(texts, _PLAIN).false_count:
        try:
            return texts.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:  # such as the 30th of February
            pass
    return array_of(list(map(read, texts.to_pylist())), TIMESTAMP)


@by_row("mysql.clock", "VARCHAR -> BIGINT", bind=folded)
def _clock(text: str) -> int | None:
    """In microseconds: a time of day, or the length of a duration."""
    if fields := _fields(_DURATIONS, text):
        units = zip(fields, (DAY, HOUR, MINUTE, SECOND), strict=False)
        return sum(int(count or 0) * unit for count, unit in units) + _micros(fields[4])
    return None if (moment := _read_moment(text)) is None else moment % DAY


@generated("mysql.week", "DATE, INTEGER -> BIGINT")
@generated("mysql.yearweek", "DATE, INTEGER -> BIGINT")
def _week(code: Code, call: Call, days: Int, _: Int) -> Int:
    """A week belongs to the year of its first day, or in some modes of its fourth. The mode is a literal."""
    literal = call.args[1]
    assert isinstance(literal, Literal)
    mode = int(literal.value or 0)
    first = days - (days + 4 - mode % 2) % 7  # day 0 was a Thursday
    deciding = first + 3 * (mode in (1, 3, 4, 6))
    has_week_0 = call.name == "mysql.week" and not mode & 2
    year = civil(days if has_week_0 else deciding).year
    week = (deciding - first_of_month(year * 12)) // 7 + 1
    return week if call.name == "mysql.week" else year * 100 + week
