"""What came of one query at one time."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from oncedb.errors import Error
from oncedb.result import Result
from oncedb.session.answers import Answer
from oncedb.workloads.documents import at_place
from oncedb.workloads.rules import Alerts
from oncedb.workloads.tasks import Task

Outcome = Callable[[], Answer] | Error  # an answer is put together only if it is asked for


class Details(NamedTuple):
    """What a server tells of an evaluation, besides its outcome."""

    seconds: float  # its share of the time that its stage took
    alerts: Alerts | None  # of a rule that was evaluated, even if they could not be stored


class Evaluation:
    """One query or rule of a workload, at one time."""

    __slots__ = ("_details", "_outcome", "_result", "_task", "_time")

    def __init__(self, task: Task, time: int, outcome: Outcome, details: Details) -> None:
        self._details = details
        self._task = task
        self._time = time
        self._outcome = at_place(outcome, task.place) if isinstance(outcome, Error) else outcome
        self._result: Result | None = None

    @property
    def name(self) -> str:
        """Of the query, the recorded metric or the alert. Rules may share a name."""
        return self._task.name

    @property
    def group(self) -> str | None:
        """That of a rule."""
        return self._task.group

    @property
    def time(self) -> datetime:
        """In UTC, without a zone, like the timestamps of a result."""
        return datetime(1970, 1, 1) + timedelta(microseconds=self._time)

    @property
    def error(self) -> Error | None:
        return self._outcome if isinstance(self._outcome, Error) else None

    @property
    def result(self) -> Result:
        """Raises the error, if it failed."""
        if self._result is None:
            self._result = Result(answer_of(self))
        return self._result

    def __repr__(self) -> str:
        return f"<Evaluation of {self.name!r} at {self.time}{', failed' if self.error else ''}>"


def task_of(evaluation: Evaluation) -> Task:
    return evaluation._task


def details_of(evaluation: Evaluation) -> Details:
    return evaluation._details


def answer_of(evaluation: Evaluation) -> Answer:
    if isinstance(evaluation._outcome, Error):
        raise evaluation._outcome
    return evaluation._outcome()
