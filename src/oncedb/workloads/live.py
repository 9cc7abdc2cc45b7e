"""A workload that follows the data, and whose tasks can be exchanged while it does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from oncedb.errors import FileError
from oncedb.session import Session
from oncedb.workloads.evaluating import Evaluator
from oncedb.workloads.evaluation import Evaluation, task_of
from oncedb.workloads.following import Follower
from oncedb.workloads.tasks import Task

POLL_SECONDS = 0.1

_FAR_BEHIND = 16  # steps; a follower that is nearer keeps to its plans and panes for one step


class Live:
    def __init__(self, session: Session, evaluator: Evaluator, start: int | None = None) -> None:
        self._evaluator = evaluator
        self._follower = Follower(session, evaluator.tasks, start)
        self._catching_up: Iterator[Evaluation] = iter(())
        self._is_new = True  # whether the next steps may be some that an earlier run has stored

    def caught_up(self, *, patient: bool) -> Iterator[Evaluation]:
        """It begins with whatever was left of the last time."""
        left, new = self._catching_up, self._due(patient=patient)
        for self._catching_up in (left, new):
            while evaluation := next(self._catching_up, None):
                yield evaluation

    def is_current(self, task: Task, time: int) -> bool:
        """Whether a step that has just been given tells of the present, and not of history."""
        return self._follower.is_current(task, time)

    def change(self, tasks: Sequence[Task], heirs: Mapping[Task, Task]) -> None:
        """Once it has caught up. An heir goes on from where its forerunner is, and the other rules end."""
        successor = self._evaluator.succeeded(tasks, heirs)
        self._follower.change(tasks, heirs)
        self._evaluator = successor

    def _due(self, *, patient: bool) -> Iterator[Evaluation]:
        """Of the steps that are evaluated again, only each rule's first failure is given."""
        again, new = self._follower.due(patient=patient)
        if first := next(again, None):
            failures: dict[Task, Evaluation] = {}
            for evaluation in self._evaluator.evaluate(chain([first], again)):
                if evaluation.error:
                    failures.setdefault(task_of(evaluation), evaluation)
            self._follower.mended(is_done=not any(isinstance(e.error, FileError) for e in failures.values()))
            yield from failures.values()
        for evaluation in self._evaluator.evaluate(new, _FAR_BEHIND, replaces=self._is_new):
            self._is_new = False
            yield evaluation
