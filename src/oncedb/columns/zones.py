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
from oncedb.datatypes.moments import DAY, DAYS_IN_400_YEARS, EPOCH, INFINITY, MICROSECOND, SECOND
from oncedb.datatypes.types import Kind
from oncedb.errors import InvalidInputError

_CYCLE = DAYS_IN_400_YEARS * DAY
REMEMBERED_DAYS = 262_139  # a prime, so that the zones' days lie apart
DAY_BITS, OFFSET_BITS = 28, 18
CHANGING, NO_OFFSET = 0, 1 << OFFSET_BITS - 1
_UTC_NUMBER = 24 * 60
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


def usual_name(zone: dt.tzinfo) -> str:
    """One that `find_zone` knows."""
    return zone.key if isinstance(zone, zoneinfo.ZoneInfo) else str(zone)


def _datetime(micros: int) -> dt.datetime:
    """One with the same offsets. Beyond Python's years the calendar and the rules of a zone repeat."""
    if not -2 * _CYCLE <= micros < 3 * _CYCLE:
        micros = micros % _CYCLE + (2 * _CYCLE if micros > 0 else -2 * _CYCLE)
    return EPOCH + micros * MICROSECOND


def offset_at_instant(micros: int, zone: dt.tzinfo) -> int:
    return (zone.fromutc(_datetime(micros).replace(tzinfo=zone)).utcoffset() or dt.timedelta()) // MICROSECOND


def offset_at_clock(micros: int, zone: dt.tzinfo) -> int:
    """A time that occurs twice is the later one; one that is skipped has the offset from before."""
    clock = _datetime(micros)
    return min(zone.utcoffset(clock.replace(fold=fold)) or dt.timedelta() for fold in (0, 1)) // MICROSECOND


def spelled_offset(micros: int) -> str:
    """Such as `+01` or `-03:30`."""
    clock = f"{EPOCH + abs(micros) * MICROSECOND:%H:%M:%S}"
    return ("-" if micros < 0 else "+") + clock.removesuffix(":00").removesuffix(":00")


@functools.cache
def listed_zones() -> dict[str, int]:
    """The number of each IANA name. Lower ones stand for fixed offsets, in minutes."""
    numbers = {name: 2 * _UTC_NUMBER + at for at, name in enumerate(sorted({*_names().values()}))}
    return numbers | dict.fromkeys(("UTC", "GMT"), _UTC_NUMBER)


def zone_number(zone: dt.tzinfo) -> int:
    if isinstance(zone, zoneinfo.ZoneInfo):
        return listed_zones()[zone.key]
    return _UTC_NUMBER + (zone.utcoffset(None) or dt.timedelta()) // dt.timedelta(minutes=1)


@functools.cache
def _zone_of(number: int) -> dt.tzinfo:
    if number < 2 * _UTC_NUMBER:
        return dt.timezone(dt.timedelta(minutes=number - _UTC_NUMBER))
    return zoneinfo.ZoneInfo(next(name for name, own in listed_zones().items() if own == number))


class Offsets:
    """Looked up once for each zone and day; on a day when the clocks change, for each quarter of an hour."""

    def __init__(self, offset_at: Callable[[int, dt.tzinfo], int], period: int = DAY) -> None:
        self._offset_at, self.period = offset_at, period
        self.reach = min(period << DAY_BITS - 1, 2**63) - 1  # of the moments that have a key, either way
        self.finer = Offsets(offset_at, DAY // 96) if period == DAY else None
        # Each holds a key and its offset in seconds. That is one word, so threads need no lock.
        self.recent = np.zeros(REMEMBERED_DAYS, np.int64)

    def at(self, micros: Array, zones: Array | int) -> Array:
        keys = (zones << DAY_BITS) + (micros // self.period + (1 << DAY_BITS - 1))
        entries = self.recent[keys % REMEMBERED_DAYS]
        if (unknown := entries >> OFFSET_BITS != keys).any():
            new, which = np.unique(keys[unknown], return_inverse=True)
            self.recent[new % REMEMBERED_DAYS] = found = np.array([*map(self._entry, new.tolist())])
            entries[unknown] = found[which]
        seconds = entries & (1 << OFFSET_BITS) - 1
        offsets = (seconds - NO_OFFSET) * SECOND
        changing = np.flatnonzero(seconds == CHANGING)
        if self.finer and len(changing):
            is_near = abs(micros[changing]) <= self.finer.reach
            near, changing = changing[is_near], changing[~is_near]
            offsets[near] = self.finer.at(micros[near], keys[near] >> DAY_BITS)
        if len(changing):
            rows = zip(micros[changing].tolist(), keys[changing].tolist(), strict=True)
            offsets[changing] = [self._offset_at(moment, _zone_of(key >> DAY_BITS)) for moment, key in rows]
        return np.where(abs(micros) > INFINITY[Kind.TIMESTAMP] - DAY, 0, offsets)

    def _entry(self, key: int) -> int:
        zone, number = _zone_of(key >> DAY_BITS), key % (1 << DAY_BITS) - (1 << DAY_BITS - 1)
        first, last = (self._offset_at(number * self.period + end, zone) for end in (0, self.period - 1))
        return key << OFFSET_BITS | (first // SECOND + NO_OFFSET if first == last else CHANGING)


AT_CLOCKS, AT_INSTANTS = Offsets(offset_at_clock), Offsets(offset_at_instant)


def to_utc(clocks: Array, zones: Array | int) -> Array:
    """`zones` has one `zone_number`, or that of each row; likewise in `from_utc`."""
    return np.asarray(clocks - AT_CLOCKS.at(clocks, zones))


def from_utc(instants: Array, zones: Array | int) -> Array:
    return np.asarray(instants + AT_INSTANTS.at(instants, zones))
