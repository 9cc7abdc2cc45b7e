"""Says which steps have come due as data arrives.

A workload that reads metrics goes by their clock: the time of the newest sample. Any other goes by the
machine's.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence

from oncedb.promql.schema import SAMPLES
from oncedb.session import Session
from oncedb.workloads.schedule import Step, multiples, steps
from oncedb.workloads.tasks import Task

MOST_MISSED_STEPS = 10_000  # of one task; after a longer gap in the data, only the latest are evaluated


class Follower:
    def __init__(self, session: Session, tasks: Sequence[Task], start: int | None = None) -> None:
        """Without a `start`, each task begins at its latest step, or with the first samples to arrive."""
        self._session = session
        self._tasks = tasks
        self._reads_metrics = any(
            task.tree is not None or re.search(rf"(?i)\b{SAMPLES.name}\b", task.text) for task in tasks
        )
        self._start = start
        self._has_waited = False
        self._last: dict[Task, int] = {}
        self._seen: object = None  # the version of the database that tasks without `every` have read

    def due(self) -> Iterator[Step]:
        """Each step is given once."""
        version = self._session.snapshot().version
        if (clock := self._clock()) is None:
            self._has_waited = True
            return
        oldest, now = clock
        times = {
            task: self._repeats(task, task.every, oldest, now)
            if task.every
            else [now] * (version != self._seen)
            for task in self._tasks
        }
        self._seen = version
        for step in steps(times):
            self._last |= dict.fromkeys(step.due, step.time)
            yield step

    def _repeats(self, task: Task, every: int, oldest: int, now: int) -> Sequence[int]:
        if task in self._last:
            return multiples(every, self._last[task] + 1, now)[-MOST_MISSED_STEPS:]
        if self._start is not None:
            return multiples(every, self._start, now)
        return multiples(every, oldest if self._has_waited else now - every + 1, now)[-MOST_MISSED_STEPS:]

    def _clock(self) -> tuple[int, int] | None:
        """The first and the last time that there is data for. A sample from the future counts as present."""
        now = time.time_ns() // 1_000_000 * 1000
        if not self._reads_metrics:
            return now, now
        table = self._session.snapshot().find(SAMPLES.name)
        if table is not None and table.fields != SAMPLES.fields:
            return now, now
        bounds = table.statistics(1).bounds if table is not None and table.rows else None
        return (bounds[0], min(bounds[1], now)) if bounds else None
