"""A range function for a few series at every step, as a grid. The latest grids are kept.

A dashboard's next refresh then computes only its new steps, and those that a changed sample reaches.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import SECOND
from oncedb.execution.runtime.run import Run
from oncedb.forking import new_lock
from oncedb.metrics.directory import Mark
from oncedb.metrics.resampling.few import fill_grid
from oncedb.metrics.resampling.sliding import slide
from oncedb.metrics.resampling.slots import Windows
from oncedb.storage import StoredTable

MOST_BYTES = 32 << 20
LEAST_MEMORY = 16 * MOST_BYTES  # under a lower memory_limit, none are kept

_MOST_GRIDS = 1 << 13
_LEAST_STEPS = 16
_WORK_OF_TIME = 1 / SECOND


class Steps(NamedTuple):
    """A row for each series, and a column for each step. Nothing changes them."""

    values: Array  # anything where none is present
    present: Array


def computed(
    run: Run, windows: Windows, spend: Callable[[float], None], earlier: Steps | None = None
) -> Steps:
    """They follow the `earlier` steps. `spend` is told of the work, in samples, and may raise."""
    known = earlier.values.shape[1] if earlier else 0
    shape = len(windows.series.ids), known + windows.count
    values, present = np.empty(shape), np.empty(shape, np.uint8)
    if earlier:
        values[:, :known], present[:, :known] = earlier
    spend((windows.end - windows.opens) * _WORK_OF_TIME)  # for the blocks that it may have to open
    if (work := fill_grid(windows, values, present)) is not None:
        spend(work)
    else:
        spend(windows.samples * (1 if windows.slides else windows.count))
        slots, new = slide(run, windows, every_step=True)[0], (shape[0], windows.count)
        values[:, known:], present[:, known:] = slots.results[0].reshape(new), slots.present.reshape(new)
    return Steps(values, present.view(np.bool_))


class _Kept(NamedTuple):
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

    def steps(self, run: Run, shift: Hashable, windows: Windows, spend: Callable[[float], None]) -> Steps:
        """As `computed`. `shift` keeps the grids of one selector at several offsets apart."""
        if windows.count < _LEAST_STEPS:
            return computed(run, windows, spend)
        key = windows.series, shift, windows.calls, windows.constants.tobytes(), windows.width, windows.step
        with self._lock:
            kept = self._kept.get(key)
        valid = _still_valid(kept, windows) if kept else slice(0, 0)
        if kept and (count := valid.stop - valid.start) > 0:
            steps = Steps(kept.steps.values[:, valid], kept.steps.present[:, valid])
            if count == windows.count:
                return steps
            steps = computed(run, windows.without_first(count), spend, steps)
        else:
            steps = computed(run, windows, spend)
        with self._lock:
            self._kept.put(key, _Kept(windows.directory.mark, windows.start, steps), 9 * steps.values.size)
        return steps


def _still_valid(kept: _Kept, windows: Windows) -> slice:
    """Those of its steps that the windows begin with."""
    first, between = divmod(windows.start - kept.start, windows.step)
    count = min(kept.steps.values.shape[1] - first, windows.count)
    if between or first < 0 or count <= 0:
        return slice(0, 0)
    closes = windows.start + (count - 1) * windows.step
    since, added = windows.directory.changes(kept.samples, windows.series.span, windows.opens, closes)
    if added.size:
        since = int(added.times.min(initial=since, where=np.isin(added.series, windows.series.ids)))
    return slice(first, first + max(min(count, -((windows.start - since) // windows.step)), 0))
