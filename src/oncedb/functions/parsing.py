"""The values that texts spell. Each parser gives None for a text that it does not accept."""

from __future__ import annotations

import datetime as dt
import math
import re
import uuid
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from oncedb.columns.zones import find_zone, offset_at_clock
from oncedb.datatypes.moments import DAY, DAYS_IN_400_YEARS, HOUR, INFINITY, MINUTE, SECOND, STEPS
from oncedb.datatypes.types import (
    TIMESTAMP,
    TIMESTAMPTZ,
    Datum,
    Kind,
    SqlType,
    pack_interval,
    pack_zoned_time,
)
from oncedb.functions.dates.units import MICROS, MONTHS, UNITS
from oncedb.loading import deferred

if TYPE_CHECKING:
    from oncedb.functions.nested import json_text
else:
    json_text = deferred("oncedb.functions.nested.json_text")

# Patterns are compiled when first used, by `_match`.
_SPACE = " \t\n\r\f\v"
_DIGITS = r"\d+(?:_\d+)*"
_NUMBER = rf"([-+]?)(?=\.?\d)({_DIGITS})?(?:\.({_DIGITS})?)?(?:e([-+]?\d{{1,9}}))?"
_DATE = r"(?P<year>-?\d{1,7})(?P<mark>[-/\\ ])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?P<bc> \([Bb][Cc]\))?"
# Whatever is left out of a clock counts as 0, provided that nothing follows.
_CLOCK = (
    r"(?P<hour>\d{1,9}):(?:(?P<minute>\d\d?)(?::(?:(?P<second>\d\d?+)(?:\.(?P<fraction>\d*))?|END)|END)|END)"
)
_OFFSET = r"(?P<offset>[-+]\d\d(?::?\d\d(?::\d\d)?)?)"
_ZONE = rf"(?:(?P<utc>Z)|{_OFFSET}| (?P<zone>[\w/+:-]*))?"
_MOMENT = rf"\s*{_DATE}(?:[T ]\s*{_CLOCK.replace('END', '(?![0-9.:])')}{_ZONE}\s*)?"
_TIME = _CLOCK.replace("END", r"\Z")
_SPECIAL = r"\s*(?P<minus>-?)(?i:(?:infinity|(?P<epoch>epoch))\s*|inf)"
_AMOUNT = r"(?P<count>-?\d{1,19}(?:\.\d{0,30})?)(?!:)\s*(?P<unit>[a-z]*)"
_INTERVAL_PART = rf"\s*(?:(?P<minus>-?){_TIME}.*|{_AMOUNT})"
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_EPOCH = dt.date(1970, 1, 1).toordinal()


def parse(text: str, type: SqlType) -> Datum:
    return _PARSERS.get(type.kind, _exact)(text, type)


def _match(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text.strip(_SPACE), re.ASCII | re.IGNORECASE)


def _exact(text: str, type: SqlType) -> int | None:
    """An integer or a decimal; halves are rounded away from zero."""
    if type.is_integer and _exactly(r"(?i)\s*(0x[0-9a-f]+(_[0-9a-f]+)*|0b[01]+(_[01]+)*)", text):
        value = int(text, 0)
    elif match := _match(_NUMBER, text):
        sign, whole, fraction, exponent = (part.replace("_", "") for part in match.groups(""))
        digits = (whole + fraction).lstrip("0")
        kept = len(digits) - len(fraction) + int(exponent or 0) + type.scale if digits else 0
        if kept > 39 or (sign == "-" and digits and type.bounds[0] == 0):
            return None
        value = (int(digits[: kept + 1].ljust(kept + 1, "0")) + 5) // 10 if kept >= 0 else 0
        value = -value if sign == "-" else value
    else:
        return None
    return value if type.bounds[0] <= value <= type.bounds[1] else None


def _float(text: str, type: SqlType) -> float | None:
    if not _match(rf"{_NUMBER}|[-+]?(inf|infinity|nan)", text):
        return None
    number = float(text)
    if type.kind is Kind.DOUBLE:
        return number
    may_be_halfway = number and (math.frexp(number)[0] * 2**25).is_integer()  # between two FLOATs
    if may_be_halfway and (side := Decimal(text).compare(Decimal.from_float(number))):
        number = math.nextafter(number, math.inf * int(side))
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _blob(text: str, type: SqlType) -> bytes | None:
    if not re.fullmatch(r"(?:[\x00-\x5b\x5d-\x7f]|\\x[0-9a-fA-F]{2})*", text):
        return None
    return text.encode().decode("unicode_escape").encode("latin-1")


def _days(match: re.Match[str]) -> int | None:
    year = int(match["year"])
    if match["bc"] and year < 1:
        return None
    cycles, year = divmod((1 - year if match["bc"] else year) - 1, 400)  # Python's years are 1 to 9999
    try:
        date = dt.date(year + 1, int(match["month"]), int(match["day"]))
    except ValueError:
        return None
    return date.toordinal() - _EPOCH + cycles * DAYS_IN_400_YEARS


def _clock(match: re.Match[str], limit: float = DAY) -> int | None:
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    micros = (
        hour * HOUR + minute * MINUTE + second * SECOND + int((match["fraction"] or "").ljust(6, "0")[:6])
    )
    return micros if minute < 60 and second < 60 and micros <= limit else None


def _exactly(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.ASCII | re.DOTALL)


def _offset(match: re.Match[str], clock: int, default: str) -> int | None:
    """How far the text's zone, or else the `default`, is ahead of UTC."""
    if name := match["zone"] or ("" if match["offset"] or match["utc"] else default):
        zone = find_zone(name)
        return None if zone is None else offset_at_clock(clock, zone)
    digits = (match["offset"] or "+").replace(":", "").ljust(7, "0")
    offset = int(digits[1:3]) * HOUR + int(digits[3:5]) * MINUTE + int(digits[5:]) * SECOND
    return -offset if digits[0] == "-" else offset


def _moment(text: str, type: SqlType) -> int | None:
    """A date or a timestamp. A zone or an offset from UTC counts only in a TIMESTAMPTZ."""
    infinity = INFINITY[type.kind]
    if special := _exactly(_SPECIAL, text):
        return 0 if special["epoch"] else -infinity if special["minus"] else infinity
    if (match := _exactly(_MOMENT, text.rstrip(_SPACE) if type.kind is Kind.DATE else text)) is None:
        return None
    days, micros = _days(match), _clock(match)
    if days is None or micros is None:
        return None
    value = days if type.kind is Kind.DATE else days * DAY + micros
    offset = _offset(match, value, type.zone) if type.kind is Kind.TIMESTAMPTZ else 0
    if offset is None or (type.kind is not Kind.DATE and days * DAY <= -infinity):
        return None
    return value - offset if abs(value - offset) < infinity else None


def _coarse_moment(text: str, type: SqlType) -> int | None:
    """Halves go away from 1970."""
    micros, step = _moment(text, TIMESTAMP), STEPS[type.kind]
    if micros is None or abs(micros) == INFINITY[type.kind]:
        return micros
    rounded = _rounded(Fraction(micros, step)) * step
    return rounded if abs(rounded) < INFINITY[type.kind] else None


def _fine_moment(text: str, type: SqlType) -> int | None:
    micros = _moment(text, TIMESTAMP)
    if micros is None or abs(micros) == INFINITY[type.kind]:
        return micros
    finer = re.search(r"\.\d{6}(\d{1,3})", text)
    nanos = micros * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0)
    return nanos if abs(nanos) < INFINITY[type.kind] else None


def _uuid(text: str, type: SqlType) -> str | None:
    digits = (text[1:-1] if text[:1] + text[-1:] == "{}" else text).replace("-", "")
    return str(uuid.UUID(digits)) if _exactly("[0-9a-fA-F]{32}", digits) else None


def _time(text: str, type: SqlType) -> int | None:
    if match := _exactly(rf"\s*{_TIME}\s*{_OFFSET}?\s*", text):
        return _clock(match)
    moment = _moment(text, TIMESTAMP)
    return None if moment is None or abs(moment) == INFINITY[Kind.TIMESTAMP] else moment % DAY


def _zoned_time(text: str, type: SqlType) -> int | None:
    """Without an offset it is in UTC. So is the time of a whole timestamp."""
    if (micros := _time(text, type)) is None:
        return None
    if not _exactly(rf"\s*{_TIME}\s*{_OFFSET}?\s*", text):
        instant = _moment(text, TIMESTAMPTZ)
        return None if instant is None else pack_zoned_time(instant % DAY, 0)
    found = re.search(r"([-+])(\d\d):?(\d\d)?:?(\d\d)?\s*$", text)
    sign, hours, minutes, seconds = found.groups("0") if found else "+000"
    offset = int(hours) * 3600 + int(minutes) * 60 + int(seconds)
    return pack_zoned_time(micros, -offset if sign == "-" else offset) if offset < 16 * 3600 else None


def _bits(text: str, type: SqlType) -> str | None:
    if _exactly("x[0-9a-fA-F]+", text):
        return f"{int(text[1:], 16):0{4 * len(text) - 4}b}"
    return text if _exactly("[01]+", text) else None


def _interval(text: str, type: SqlType) -> int | None:
    text = text.removeprefix("@").strip(_SPACE).lower()
    sign = -1 if text.endswith(" ago") else 1
    text = text.removesuffix(" ago")
    pattern, position, total = re.compile(_INTERVAL_PART, re.ASCII), 0, [0, 0, 0]
    while position < len(text) or not position:
        match = pattern.match(text, position)
        if match is None or (parts := _interval_part(match)) is None:
            return None
        position, total = match.end(), [a + sign * b for a, b in zip(total, parts, strict=True)]
    return checked_interval(*total)


def checked_interval(months: int, days: int, micros: int) -> int | None:
    fits = all(-limit <= part < limit for part, limit in ((months, 2**31), (days, 2**31), (micros, 2**63)))
    return pack_interval(months, days, micros) if fits else None


def _interval_part(match: re.Match[str]) -> tuple[int, int, int] | None:
    """A fraction of a unit goes to the next smaller part, and no further."""
    if match["count"] is None:
        micros = _clock(match, math.inf)
        return None if micros is None else (0, 0, -micros if match["minus"] else micros)
    count = Fraction(match["count"].rstrip("."))
    unit = UNITS.get(match["unit"]) if match.group() != match.string or match["unit"] else "second"
    if unit in MONTHS:
        months = count * MONTHS[unit]
        days = (months - int(months)) * 30
        if MONTHS[unit] >= 12:
            return _rounded(months), 0, 0
        if unit == "quarter":
            return int(months), _rounded(days), 0
        return int(months), int(days), _rounded((days - int(days)) * DAY)
    if unit not in MICROS:
        return None
    whole_days = int(count * MICROS[unit] / DAY) if MICROS[unit] >= DAY else 0
    rest = count * MICROS[unit] - whole_days * DAY
    return 0, whole_days, int(rest) if unit == "microsecond" else _rounded(rest)


def _rounded(number: Fraction) -> int:
    return int(number + Fraction(1 if number > 0 else -1, 2))


_PARSERS: dict[Kind, Callable[[str, SqlType], Datum]] = {
    Kind.NULL: lambda text, type: None,
    Kind.BOOLEAN: lambda text, type: _BOOLEANS.get(text.lower()),
    Kind.FLOAT: _float,
    Kind.DOUBLE: _float,
    Kind.BLOB: _blob,
    Kind.DATE: _moment,
    Kind.TIME: _time,
    Kind.TIMESTAMP: _moment,
    Kind.TIMESTAMPTZ: _moment,
    Kind.INTERVAL: _interval,
    Kind.VARCHAR: lambda text, type: text,
    Kind.JSON: lambda text, type: text if json_text.is_valid(text) else None,
    Kind.BIT: _bits,
    Kind.TIMETZ: _zoned_time,
    Kind.UUID: _uuid,
    Kind.ENUM: lambda text, type: type.positions.get(text),
    Kind.TIMESTAMP_S: _coarse_moment,
    Kind.TIMESTAMP_MS: _coarse_moment,
    Kind.TIMESTAMP_NS: _fine_moment,
}
