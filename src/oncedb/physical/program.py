"""A whole program: the values that are a query's results, and through them every task."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from oncedb.columns.tables import LinkKey
from oncedb.columns.vectors import Relation
from oncedb.data_classes import dataclass
from oncedb.physical.methods import Method
from oncedb.physical.tasks import Chunks, Task
from oncedb.physical.values import Value, tasks_of
from oncedb.plan.nodes import Plan


@dataclass(frozen=True, eq=False)
class Program:
    results: Sequence[Value[Relation]]  # one for each query that was planned together
    methods: Mapping[Plan, Sequence[Method]]
    wanted_children: frozenset[LinkKey]  # links that it would follow backward, if they had the index

    @property
    def tasks(self) -> list[Task[Any]]:
        """Each after those that it waits for, or may run."""
        return in_order(self.results)


def in_order(values: Iterable[Value[Any]]) -> list[Task[Any]]:
    listed: dict[Task[Any], None] = {}
    pending = [(task, False) for task in reversed(tasks_of(values))]
    while pending:
        task, is_ready = pending.pop()
        if is_ready:
            listed[task] = None
        elif task not in listed:
            before = task.whole.tasks if isinstance(task, Chunks) else task.waits_for
            pending.append((task, True))
            pending += ((each, False) for each in reversed((*before, *tasks_of(task.may_run))))
    return list(listed)
