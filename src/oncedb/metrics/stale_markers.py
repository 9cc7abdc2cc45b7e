"""Finds the stale markers in a dump of promtool's, which writes them as it does any other NaN."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import SECOND
from oncedb.functions.promql.numbers import STALE_BITS
from oncedb.metrics.samples import NO_SAMPLES, Samples, joined, taken
from oncedb.metrics.times import EARLIEST

_USUAL_STEP = 60 * SECOND  # Prometheus's default, for a series that is too short to show its own
_AHEAD = 2  # how many samples after a NaN bear on it; of those before it, one does


class StaleMarkers:
    """Is given one dump's samples, series after series, and gives each back once it knows what it is.

    Prometheus writes one marker where a series stops. So a NaN is taken for a marker if
    (1) it follows a number, and no NaN follows it; or
    (2) its series then misses a step, while the dump goes on.
    """

    def __init__(self) -> None:
        self._context = NO_SAMPLES  # the last sample that was judged, if there is one
        self._waiting = NO_SAMPLES  # those after it
        self._latest = EARLIEST
        # The NaNs that end their series, and for each the time that the dump must pass for (2) to hold.
        self._endings, self._deadlines = NO_SAMPLES, NO_SAMPLES.times

    def add(self, more: Samples, is_last: bool = False) -> Samples:
        samples = joined([self._context, self._waiting, more])
        first, count = len(self._context.times), len(samples.times)
        end = count if is_last else max(count - _AHEAD, first)
        self._context = taken(samples, slice(max(end - 1, 0), end))
        self._waiting = taken(samples, slice(end, count))
        self._latest = int(samples.times.max(initial=self._latest))

        nans = first + np.flatnonzero(np.isnan(samples.values[first:end]))
        is_marker, is_open, deadlines = _judged(samples, nans)
        self._endings = joined([self._endings, taken(samples, nans[is_open])])
        self._deadlines = np.append(self._deadlines, deadlines[is_open])
        is_settled = np.zeros(count, np.bool_)
        is_settled[first:end] = True
        is_settled[nans[is_open]] = False
        return joined([taken(_marked(samples, nans[is_marker]), is_settled), self._settled_endings(is_last)])

    def _settled_endings(self, is_last: bool) -> Samples:
        """What is kept back is at most a sample of each series that lasts to the dump's end."""
        has_stopped = self._deadlines < self._latest
        is_settled, endings = has_stopped | is_last, _marked(self._endings, has_stopped)
        self._endings, self._deadlines = taken(endings, ~is_settled), self._deadlines[~is_settled]
        return taken(endings, is_settled)


def _judged(samples: Samples, nans: Array) -> tuple[Array, Array, Array]:
    """For each NaN: whether it is a marker, whether the dump's end decides that, and its deadline."""

    def neighbour(distance: int) -> tuple[Array, Array, Array]:
        """Whether the series has a sample there, whether that is a NaN, and its time."""
        at = np.clip(nans + distance, 0, len(samples.times) - 1)
        exists = (at == nans + distance) & (samples.series[at] == samples.series[nans])
        return exists, exists & np.isnan(samples.values[at]), samples.times[at]

    has_previous, follows_nan, previous = neighbour(-1)
    has_next, precedes_nan, following = neighbour(1)
    has_second, _, second = neighbour(_AHEAD)
    times = samples.times[nans]
    steps = np.select([has_previous, has_second], [times - previous, second - following], _USUAL_STEP)
    deadlines = times + steps * 3 // 2
    is_marker = has_previous & ~follows_nan & ~precedes_nan  # (1)
    is_marker |= has_next & (following > deadlines)  # (2)
    return is_marker, ~is_marker & ~has_next, deadlines


def _marked(samples: Samples, which: Array) -> Samples:
    values = samples.values.copy()
    values.view(np.int64)[which] = STALE_BITS
    return replace(samples, values=values)
