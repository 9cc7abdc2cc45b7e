"""A range function for a few series at every step, as a grid. The latest grids are kept.

A dashboard's next refresh then computes only its new steps, and those that a changed sample reaches.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.vectors import Array
from oncedb.execution.runtime.run import Run
from oncedb.forking import new_lock
from oncedb.metrics.directory import Mark
from oncedb.metrics.resampling.sliding import slide
from oncedb.metrics.resampling.slots import Selection, Windows
from oncedb.storage import StoredTable

MOST_BYTES = 32 << 20
LEAST_MEMORY = 16 * MOST_BYTES  # under a lower memory_limit, none are kept

_MOST_GRIDS = 1 << 13
_LEAST_STEPS = 16


class Steps(NamedTuple):
    """A row for each series, and a column for each step. Nothing changes them."""

    values: Array  # anything where none is present
    present: Array


def computed(run: Run, windows: Windows) -> Steps:
    slots, shape = slide(run, windows, every_step=True)[0], (len(windows.series.ids), windows.count)
    return Steps(slots.results[0].reshape(shape), slots.present.view(np.bool_).reshape(shape))


class _Kept(NamedTuple):
    series: Selection
    samples: Mark
    start: int
    steps: Steps


class RecentSteps:
    def __init__(self) -> None:
        self._lock = new_lock()
        self._kept: BoundedCache[Hashable, _Kept] = BoundedCache(_MOST_GRIDS, MOST_BYTES)

    @staticmethod
    def of(table: StoredTable) -> RecentSteps:
        known = table.derived.get(RecentSteps) or table.derived.setdefault(RecentSteps, RecentSteps())
        assert isinstance(known, RecentSteps)
        return known

    def steps(self, selector: Hashable, windows: Windows, compute: Callable[[Windows], Steps]) -> Steps:
        if windows.count < _LEAST_STEPS:
            return compute(windows)
        key = selector, windows.calls, windows.constants.tobytes(), windows.width, windows.step
        with self._lock:
            kept = self._kept.get(key)
        valid = _still_valid(kept, windows) if kept else slice(0, 0)
        if kept and (count := valid.stop - valid.start) > 0:
            steps = Steps(kept.steps.values[:, valid], kept.steps.present[:, valid])
            if count < windows.count:
                rest = replace(
                    windows, start=windows.start + count * windows.step, count=windows.count - count
                )
                steps = Steps(*(np.concatenate(pair, 1) for pair in zip(steps, compute(rest), strict=True)))
            else:
                return steps
        else:
            steps = compute(windows)
        with self._lock:
            self._kept.put(
                key,
                _Kept(windows.series, windows.directory.mark, windows.start, steps),
                9 * steps.values.size,
            )
        return steps


def _still_valid(kept: _Kept, windows: Windows) -> slice:
    """Those of its steps that the windows begin with."""
    first, between = divmod(windows.start - kept.start, windows.step)
    count = min(kept.steps.values.shape[1] - first, windows.count)
    if between or first < 0 or count <= 0 or not np.array_equal(kept.series.ids, windows.series.ids):
        return slice(0, 0)
    closes = windows.start + (count - 1) * windows.step
    since, added = windows.directory.changes(kept.samples, kept.series.span, windows.opens, closes)
    if added.size:
        since = int(added.times.min(initial=since, where=np.isin(added.series, kept.series.ids)))
    return slice(first, first + max(min(count, -((windows.start - since) // windows.step)), 0))
