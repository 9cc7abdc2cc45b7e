"""Says which steps have come due as time passes and data arrives, and which late samples have outdated.

Live data goes by the machine's clock, a little behind it. History, whose newest sample is over a day old,
goes by that sample. A workload that reads no metrics goes by the machine's clock itself.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping, Sequence

from oncedb.datatypes.moments import SECOND
from oncedb.metrics.schema import SAMPLES
from oncedb.metrics.times import EARLIEST
from oncedb.session import Session
from oncedb.workloads.arrivals import HORIZON, Arrivals
from oncedb.workloads.reads import reads
from oncedb.workloads.schedule import Tick, multiples, steps
from oncedb.workloads.tasks import Rule, Task

MOST_MISSED_STEPS = 10_000  # of one task; after a longer gap in the data, only the latest are evaluated
DELAY = 10 * SECOND  # for samples to arrive; Prometheus sends them every 5 seconds at the latest
LONGEST_DELAY = 60 * SECOND  # while late samples keep coming
HISTORY_PAUSE = 30 * SECOND  # after which its sender may just as well be dead

_REST = 4  # after mending, this many times as long goes by before the next


def machine_time() -> int:
    return time.time_ns() // 1_000_000 * 1000


class Follower:
    def __init__(self, session: Session, tasks: Sequence[Task], start: int | None = None) -> None:
        """Without a `start`, each task begins at its latest step, or with the first samples to arrive."""
        self._session = session
        self._take_up(tasks)
        self._start = start
        self._has_looked = self._has_waited = self._is_live = False
        self._next: dict[Task, int] = {}  # the earliest time for each task's next step
        self._next_unfed: dict[Task, int] = {}  # the same by the machine's clock, while no data is live
        self._seen: object = None  # the version of the database that tasks without `every` have read
        self._arrived = machine_time()  # when samples last came
        self._backlog = EARLIEST, EARLIEST  # when late samples began to come, and when they last did
        self._outdated: int | None = None  # the earliest time that a sample has come for since mending
        self._mending_began = self._rests_until = EARLIEST
        self._asked = EARLIEST  # when `due` was last called

    def change(self, tasks: Sequence[Task], heirs: Mapping[Task, Task]) -> None:
        """An heir goes on after its forerunner's last step. Any other task begins at its latest."""
        snapshot, now = self._session.snapshot(), machine_time()
        if self._has_looked:
            self._note(self._arrivals.look(snapshot, now), now)
        self._take_up(tasks)
        if self._has_looked:
            self._arrivals.look(snapshot, now)  # so that what is there already is not taken for late
            self._has_waited = not self._arrivals.has_any
        self._next, self._next_unfed = (
            {heirs[task]: time for task, time in cursors.items() if task in heirs}
            for cursors in (self._next, self._next_unfed)
        )
        self._seen = None

    def is_current(self, task: Task, time: int) -> bool:
        """Whether it could be the task's latest step by the machine's clock, when it was found to be due."""
        return time + (task.every or 0) > self._asked - LONGEST_DELAY

    def due(self, *, patient: bool) -> tuple[Iterator[Tick], Iterator[Tick]]:
        """The steps of rules to evaluate again, before `mended` is called; and new ones, each given once.

        A `patient` caller will soon ask again, so it can wait for the rest of a backlog.
        """
        snapshot, now = self._session.snapshot(), machine_time()
        table, arrivals, self._asked = snapshot.find(SAMPLES.name), self._arrivals, now
        if not self._reads_metrics or (table is not None and table.fields != SAMPLES.fields):
            changed = self._on_change(snapshot.version, now)
            return iter(()), self._new(self._next, self._repeats(now) | changed)
        self._note(arrivals.look(snapshot, now), now)
        began, last = self._backlog
        is_draining = patient and self._is_live and now - last < DELAY
        clock = now - (LONGEST_DELAY if is_draining else DELAY) if self._is_live else arrivals.newest
        times = self._repeats(clock) if arrivals.has_any and not (is_draining and clock < began) else {}
        is_resting = patient and (now < self._rests_until or (is_draining and not any(times.values())))
        again = iter(()) if is_resting else self._again(times, now)
        changed = self._on_change(snapshot.version, arrivals.newest) if arrivals.has_any else {}
        pause = HISTORY_PAUSE if arrivals.has_any else DELAY
        if patient and not self._is_live and now - self._arrived >= pause and not any(times.values()):
            unfed = self._unfed(now - DELAY, has_table=table is not None)
            return again, self._new(self._next_unfed, unfed | changed)
        return again, self._new(self._next, times | changed)

    def mended(self, *, is_done: bool) -> None:
        """Unless it `is_done`, the steps are given again later."""
        now = machine_time()
        self._outdated = None if is_done else self._outdated
        self._rests_until = now + (_REST * (now - self._mending_began) if is_done else DELAY)

    def _take_up(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._reads_metrics = any(
            task.tree is not None or re.search(rf"(?i)\b{SAMPLES.name}\b", task.text) for task in tasks
        )
        lags = [read.lag for task in tasks for read in reads(task) if read.lag is not None]
        self._ahead = -sum(lag for lag in lags if lag < 0)  # how far a step may read past its own time
        self._arrivals = Arrivals(tasks)

    def _note(self, earliest: int | None, now: int) -> None:
        arrivals, is_first, self._has_looked = self._arrivals, not self._has_looked, True
        if not self._is_live and arrivals.newest >= now - HORIZON:
            self._is_live = True
            self._next |= self._next_unfed
        if is_first:
            self._has_waited = not arrivals.has_any
            earliest = arrivals.newest  # if that is not fresh, its senders may be about to send a backlog
        elif earliest is not None:
            self._outdated = earliest if self._outdated is None else min(earliest, self._outdated)
        if earliest is not None:
            self._arrived = now
            if earliest < now - DELAY:
                began, last = self._backlog
                self._backlog = began if now - last < DELAY else now, now

    def _repeats(self, clock: int) -> dict[Task, Sequence[int]]:
        times: dict[Task, Sequence[int]] = {}
        for task, every in ((task, task.every) for task in self._tasks if task.every):
            if task not in self._next and self._start is not None:
                times[task] = multiples(every, self._start, clock)
                continue
            first = self._arrivals.oldest if self._has_waited else clock - every + 1
            times[task] = multiples(every, self._next.get(task, first), clock)[-MOST_MISSED_STEPS:]
        return times

    def _unfed(self, clock: int, *, has_table: bool) -> dict[Task, Sequence[int]]:
        """The present's steps, so that a rule can tell that nothing is being sent."""
        times: dict[Task, Sequence[int]] = {}
        for task in self._tasks if self._start is None or self._start <= clock else ():
            if task.every and (has_table or task.tree is not None):
                first = self._next_unfed.get(task, clock - task.every + 1)
                times[task] = multiples(task.every, first, clock)[-MOST_MISSED_STEPS:]
        return times

    def _on_change(self, version: object, now: int) -> dict[Task, Sequence[int]]:
        has_changed, self._seen = version != self._seen, version
        return {task: [now] for task in self._tasks if has_changed and not task.every}

    def _again(self, coming: Mapping[Task, Sequence[int]], now: int) -> Iterator[Tick]:
        """From the earliest late sample up to each rule's next step."""
        if self._outdated is None:
            return iter(())
        first = max(self._outdated - self._ahead, EARLIEST if self._start is None else self._start)
        ends = self._next | {task: times[0] for task, times in coming.items() if times}
        times: dict[Task, range] = {
            task: multiples(task.every, first, ends[task] - 1)[-MOST_MISSED_STEPS:]
            for task in self._tasks
            if isinstance(task, Rule) and task.every and task in ends
        }
        self._mending_began = now
        if not any(times.values()):
            self._outdated = None
        return steps(times)

    def _new(self, cursors: dict[Task, int], times: Mapping[Task, Sequence[int]]) -> Iterator[Tick]:
        for step in steps({task: times[task] for task in self._tasks if task in times}):
            cursors |= dict.fromkeys(step.due, step.time + 1)
            yield step
