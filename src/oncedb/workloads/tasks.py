"""What a workload's file asks for. Durations are microseconds."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.functions.promql.labels import NAME
from oncedb.promql.syntax import Node
from oncedb.workloads.templates import Template

ALERTS, ALERTS_FOR_STATE = "ALERTS", "ALERTS_FOR_STATE"


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """A named query. One without `every` does not repeat."""

    name: str
    place: str  # for messages: its file, line and name
    text: str
    tree: Node | None  # None for SQL
    every: int | None = None
    error: float | None = None
    takes_time: bool = False  # whether its SQL has the parameter $time
    group: str | None = None
    file: str = ""  # that of a rule
    offset: int = 0  # how long before the time of an evaluation it reads, and records


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(Task):
    limit: int = 0  # on its series or alerts; 0 for none
    labels: Mapping[str, str] = field(default_factory=dict)  # those whose values are fixed

    @property
    def writes(self) -> list[Mapping[str, str]]:
        """For each metric that it stores, the labels that all of those series have."""
        return [{**self.labels, NAME: self.name}]

    @property
    def written_labels(self) -> dict[str, str]:
        """As they are in its file."""
        return dict(self.labels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Alert(Rule):
    hold: int = 0
    keep_firing: int = 0
    templates: Mapping[str, Template] = field(default_factory=dict)  # its other labels
    annotations: Mapping[str, Template] = field(default_factory=dict)

    @property
    def writes(self) -> list[Mapping[str, str]]:
        labels = {name: value for name, value in self.labels.items() if name != "alertstate"}
        return [{**labels, "alertname": self.name, NAME: name} for name in (ALERTS, ALERTS_FOR_STATE)]

    @property
    def written_labels(self) -> dict[str, str]:
        return {**self.labels, **{name: template.text for name, template in self.templates.items()}}


def heirs_among(tasks: Sequence[Task], forerunners: Sequence[Task]) -> dict[Task, Task]:
    """For each forerunner, any task that has its kind, name and labels. Of several, the most alike."""
    likenesses: tuple[Callable[[Task], Hashable], ...] = (
        lambda task: (task.file, task.group, task.text),
        lambda task: task.text,
        lambda task: (task.file, task.group),
        lambda task: None,
    )
    heirs: dict[Task, Task] = {}
    for likeness in likenesses:
        free, taken = defaultdict[Hashable, deque[Task]](deque), set(heirs.values())
        for task in (task for task in tasks if task not in taken):
            free[_identity(task), likeness(task)].append(task)
        for task in forerunners:
            if task not in heirs and (alike := free[_identity(task), likeness(task)]):
                heirs[task] = alike.popleft()
    return heirs


def _identity(task: Task) -> tuple[object, ...]:
    return type(task), task.name, frozenset(task.written_labels.items() if isinstance(task, Rule) else ())
