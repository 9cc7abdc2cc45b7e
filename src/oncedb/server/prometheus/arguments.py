"""The parameters of a request, from its address and its form."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import TypeVar
from urllib.parse import parse_qsl

from aiohttp import web

from oncedb.datatypes.moments import SECOND
from oncedb.deep_stack import on_deep_stack
from oncedb.errors import Error
from oncedb.metrics.times import EARLIEST, LATEST, Period, checked_grid, duration, instant, period
from oncedb.promql.syntax import Selector, Shift, parse
from oncedb.promql.timing import LOOKBACK

T = TypeVar("T")

_MOST_FIELDS = 1000
# What Prometheus's own clients send for no bound.
_UNBOUNDED = {
    "-292273086-05-16T16:47:06Z": EARLIEST,
    "292277025-08-18T07:12:54.999999999Z": LATEST,
}


class BadDataError(Error):
    """The request is at fault."""


class Arguments:
    def __init__(self, request: web.Request, body: bytes) -> None:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        try:
            texts = body.decode() if is_form else "", request.rel_url.raw_query_string
            pairs = [parse_qsl(text, errors="strict", max_num_fields=_MOST_FIELDS) for text in texts if text]
        except ValueError as error:
            raise BadDataError(f"error parsing form values: {error}") from None
        self._values: dict[str, list[str]] = {}
        for name, value in chain(*pairs):
            self._values.setdefault(name, []).append(value)

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str:
        return self._values[name][0] if name in self._values else ""

    def read(self, name: str, convert: Callable[[str, str], T]) -> T:
        try:
            return convert(name, self.text(name))
        except Error as error:
            raise invalid(name, error.message) from None

    def instant_period(self) -> Period:
        return self.read("time", lambda _, text: period(text or None, None, None, None))

    def range_period(self, most_points: int) -> Period:
        start, end, step = self.read("start", instant), self.read("end", instant), self.read("step", duration)
        if end < start:
            raise invalid("end", "end timestamp must not be before start time")
        if (end - start) // step > most_points:
            raise BadDataError(
                f"exceeded maximum resolution of {most_points:,} points per timeseries. "
                "Try decreasing the query resolution (?step=XX)"
            )
        return Period(checked_grid(start, step, (end - start) // step + 1), end, is_instant=False)

    def bound(self, name: str) -> int | None:
        """It may lie beyond the years that samples can have."""
        text = self.text(name)
        with suppress(ValueError):
            if math.isfinite(seconds := float(text)) and not EARLIEST <= seconds * SECOND <= LATEST:
                return EARLIEST if seconds < 0 else LATEST
        return None if not text else _UNBOUNDED[text] if text in _UNBOUNDED else self.read(name, instant)

    def check_lookback(self) -> None:
        """To ignore another one would give another answer than was asked for."""
        if self.text("lookback_delta") not in ("", "0") and self.read("lookback_delta", duration) != LOOKBACK:
            raise invalid("lookback_delta", f"only {LOOKBACK // SECOND} seconds is supported")

    def seconds_allowed(self, most: float) -> float:
        return min(self.read("timeout", duration) / SECOND, most) if self.text("timeout") else most

    def selectors(self) -> list[Selector]:
        try:
            trees = [on_deep_stack(parse, text) for text in self.all("match[]")]
        except Error as error:
            raise invalid("match[]", error.message) from None
        selectors = [tree for tree in trees if isinstance(tree, Selector) and tree.shift == Shift()]
        if len(selectors) < len(trees):
            raise invalid("match[]", "it must be a series selector")
        return selectors

    def limit(self, name: str = "limit") -> int | None:
        text = self.text(name) or "0"
        if not text.isdecimal() or len(text) > 18:
            raise invalid(name, "it must be a whole number, from 0 up")
        return int(text) or None


def invalid(name: str, cause: str) -> BadDataError:
    return BadDataError(f'invalid parameter "{name}": {cause}')
