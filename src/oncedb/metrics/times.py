"""Instants and durations as callers give them. They become microseconds, in whole milliseconds."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from numbers import Real

from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import EPOCH_UTC, SECOND
from oncedb.errors import InvalidInputError
from oncedb.plan.nodes import Grid

EARLIEST, LATEST = -62_135_596_800 * SECOND, 253_402_300_799 * SECOND  # the years 1 to 9999
MOST_STEPS = 2**31 - 2

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_DURATION_PART = r"([0-9]+)(ms|[smhdwy])"
DURATION = re.compile(f"(?:{_DURATION_PART})+")


def whole_milliseconds(micros: int) -> int:
    return (micros + 500) // 1000 * 1000


@dataclass(frozen=True)
class Period:
    """When a query is evaluated."""

    grid: Grid
    end: int  # what `@ end()` means; it may lie past the last step
    is_instant: bool


def period(time: object, start: object, end: object, step: object) -> Period:
    """With no argument at all, the present instant."""
    if start is None and end is None and step is None:
        at = instant("time", datetime.now(UTC) if time is None else time)
        return Period(Grid(at, SECOND, 1), at, is_instant=True)
    if time is not None or start is None or end is None or step is None:
        raise InvalidInputError("a PromQL query takes either time, or all of start, end and step")
    first, last, interval = instant("start", start), instant("end", end), duration("step", step)
    if last < first:
        raise InvalidInputError("end is before start")
    return Period(checked_grid(first, interval, (last - first) // interval + 1), last, is_instant=False)


def checked_grid(start: int, step: int, count: int) -> Grid:
    if count > MOST_STEPS:
        raise InvalidInputError(f"the query would take {count:,} steps", hint="Use a longer step.")
    return Grid(start, step, count)


def instant(name: str, given: object) -> int:
    """A datetime without a zone is in UTC."""
    value = given
    if isinstance(given, str) and (value := _number(given)) is None:
        with suppress(ValueError):
            value = datetime.fromisoformat(given)
    if isinstance(value, datetime):
        value = ((value if value.tzinfo else value.replace(tzinfo=UTC)) - EPOCH_UTC).total_seconds()
    if (micros := _micros(value)) is None or micros < EARLIEST:
        raise InvalidInputError(
            f"{name} must be Unix seconds or a date and time before the year 10000: {given!r}"
        )
    return micros


def duration(name: str, given: object) -> int:
    value = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(given, str) and DURATION.fullmatch(given):
        value = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_DURATION_PART, given))
    elif isinstance(given, str):
        value = _number(given)
    if (micros := _micros(value)) is None or micros <= 0:
        raise InvalidInputError(f"{name} must be seconds or a duration such as '5m', from 1ms up: {given!r}")
    return micros


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _micros(seconds: object) -> int | None:
    if isinstance(seconds, Real) and not isinstance(seconds, bool):
        with suppress(ValueError, OverflowError):  # it is not finite
            micros = round(float(seconds) * 1000) * 1000
            return micros if micros <= LATEST else None
    return None
