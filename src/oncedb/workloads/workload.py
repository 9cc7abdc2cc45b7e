"""A workload as its users see it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from datetime import UTC, datetime

from oncedb.errors import InvalidInputError
from oncedb.explain.page import joined_pages
from oncedb.formats import plan_text
from oncedb.metrics.times import instant
from oncedb.session import Session
from oncedb.workloads.evaluating import Evaluator
from oncedb.workloads.evaluation import Evaluation
from oncedb.workloads.live import POLL_SECONDS, Live
from oncedb.workloads.reading import read_tasks
from oncedb.workloads.schedule import Tick, multiples, steps
from oncedb.workloads.tasks import Rule, Task

_Time = float | datetime | str


class Workload:
    """From `Connection.workload`. For one thread at a time.

    A query that fails does not raise: its evaluation has the error, and the others go on.
    """

    def __init__(self, session: Session, source: str | os.PathLike[str]) -> None:
        self._session = session
        self._tasks = read_tasks([source], session)
        self._evaluator = Evaluator(session, self._tasks)
        self._live: Live | None = None

    def run(self, time: _Time | None = None) -> list[Evaluation]:
        """Evaluates everything once, at `time` (by default, now)."""
        self._check_writable()
        return list(self._evaluator.evaluate([self._step(time)]))

    def replay(self, start: _Time, end: _Time) -> list[Evaluation]:
        """Evaluates each query at every multiple of its interval from `start` to `end`.

        One that has no interval is evaluated once, at `end`.
        """
        return list(replayed(self, start, end))

    def catch_up(self, start: _Time | None = None) -> list[Evaluation]:
        """Evaluates whatever has come due since the last call, or since `start`."""
        return list(self._following(start).caught_up(patient=False))

    def follow(self, start: _Time | None = None, stop: threading.Event | None = None) -> Iterator[Evaluation]:
        """Catches up as time passes and data arrives, from any process, until `stop` is set."""
        self._following(start)
        return self._followed(stop or threading.Event())

    def explain(self, time: _Time | None = None, *, html: bool = False) -> str:
        """What `run` would share and why, and the plan of each stage; as text, or as a page."""
        if not (batches := self._evaluator.batches(self._step(time))):
            raise InvalidInputError("the workload has no query to explain")
        plans = {
            f"Stage {number} of {len(batches)}": plan_text(self._session.explain_batch(batch, html=html))
            for number, batch in enumerate(batches, 1)
        }
        if html:
            return joined_pages("Workload plan", plans)
        return "\n\n".join(f"== {title} ==\n{plan.rstrip()}" for title, plan in plans.items())

    def _step(self, time: _Time | None) -> Tick:
        return Tick(instant("time", datetime.now(UTC) if time is None else time), self._tasks)

    def _following(self, start: _Time | None) -> Live:
        self._check_writable()
        if self._live is None or start is not None:
            first = None if start is None else instant("start", start)
            self._live = Live(self._session, self._evaluator, first)
        return self._live

    def _followed(self, stop: threading.Event) -> Iterator[Evaluation]:
        while not stop.is_set():
            for evaluation in self._following(None).caught_up(patient=True):
                yield evaluation
                if stop.is_set():
                    return
            stop.wait(POLL_SECONDS)

    def _check_writable(self) -> None:
        rule = next((task for task in self._tasks if isinstance(task, Rule)), None)
        if rule and self._session.check_open().database.read_only:
            raise InvalidInputError(f"{rule.place}: a rule stores series, but the database is read-only")


def replayed(workload: Workload, start: _Time, end: _Time) -> Iterator[Evaluation]:
    """`Workload.replay`, with no more than a stretch of steps in memory."""
    first, last = instant("start", start), instant("end", end)
    if last < first:
        raise InvalidInputError("end is before start")
    workload._check_writable()
    times = {task: multiples(task.every, first, last) if task.every else [last] for task in workload._tasks}
    return workload._evaluator.evaluate(steps(times))


def tasks_of(workload: Workload) -> list[Task]:
    return workload._tasks
