"""Named time zones, and the conversion between their clocks and UTC."""

from __future__ import annotations

import datetime as dt
import functools
import re
import zoneinfo
from collections.abc import Callable
from difflib import get_close_matches

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import DAY, DAYS_IN_400_YEARS, EPOCH, INFINITY, MICROSECOND
from oncedb.datatypes.types import Kind
from oncedb.errors import InvalidInputError

_CYCLE = DAYS_IN_400_YEARS * DAY
# Abbreviations that ICU, and so DuckDB, takes for the name of a zone.
_ABBREVIATIONS = {
    "aet": "Australia/Sydney",
    "ast": "America/Anchorage",
    "bst": "Asia/Dhaka",
    "cst": "America/Chicago",
    "ect": "Europe/Paris",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
    "nst": "Pacific/Auckland",
    "pst": "America/Los_Angeles",
}


@functools.cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}} | _ABBREVIATIONS


@functools.lru_cache(maxsize=1024)
def find_zone(name: str) -> dt.tzinfo | None:
    """By its IANA name in any case, or as an offset: UTC+3 is three hours ahead."""
    if name.upper() in ("UTC", "GMT"):
        return dt.UTC
    if found := re.fullmatch(
        r"(?:UTC|GMT)([-+])([01]?\d|2[0-3])(?::?([0-5]\d))?", name, re.IGNORECASE | re.ASCII
    ):
        offset = dt.timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return dt.timezone(-offset if found[1] == "-" else offset)
    return zoneinfo.ZoneInfo(_names()[name.lower()]) if name.lower() in _names() else None


def zone_named(name: str) -> dt.tzinfo:
    if (zone := find_zone(name)) is None:
        close = get_close_matches(name.lower(), _names(), n=1)
        hint = f'Did you mean "{_names()[close[0]]}"?' if close else None
        raise InvalidInputError(f'"{name}" is not a time zone', hint=hint)
    return zone


def _datetime(micros: int) -> dt.datetime:
    """One with the same offsets. Beyond Python's years the calendar and the rules of a zone repeat."""
    if not -2 * _CYCLE <= micros < 3 * _CYCLE:
        micros = micros % _CYCLE + (2 * _CYCLE if micros > 0 else -2 * _CYCLE)
    return EPOCH + micros * MICROSECOND


def _offset_at_instant(micros: int, zone: dt.tzinfo) -> int:
    return (zone.fromutc(_datetime(micros).replace(tzinfo=zone)).utcoffset() or dt.timedelta()) // MICROSECOND


def offset_at_clock(micros: int, zone: dt.tzinfo) -> int:
    """A time that occurs twice is the later one; one that is skipped has the offset from before."""
    clock = _datetime(micros)
    return min(zone.utcoffset(clock.replace(fold=fold)) or dt.timedelta() for fold in (0, 1)) // MICROSECOND


def _offsets(micros: Array, zone: dt.tzinfo, offset_at: Callable[[int, dt.tzinfo], int]) -> Array:
    """Looked up once for each day, and for each row only on a day when the clocks change."""
    days, day_of_row = np.unique(micros // DAY, return_inverse=True)
    first, last = (
        np.array([offset_at(day * DAY + end, zone) for day in days.tolist()], np.int64) for end in (0, DAY)
    )
    offsets, changing = first[day_of_row], (first != last)[day_of_row]
    offsets[changing] = [offset_at(moment, zone) for moment in micros[changing].tolist()]
    return np.where(abs(micros) > INFINITY[Kind.TIMESTAMP] - DAY, 0, offsets)


def to_utc(clocks: Array, zone: dt.tzinfo) -> Array:
    return np.asarray(clocks - _offsets(clocks, zone, offset_at_clock))


def from_utc(instants: Array, zone: dt.tzinfo) -> Array:
    return np.asarray(instants + _offsets(instants, zone, _offset_at_instant))
