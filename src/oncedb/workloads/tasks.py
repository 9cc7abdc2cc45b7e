"""What a workload's file asks for. Durations are microseconds."""

from __future__ import annotations

from collections.abc import Mapping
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
    offset: int = 0  # how long before the time of an evaluation it reads, and records


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule(Task):
    limit: int = 0  # on its series or alerts; 0 for none
    labels: Mapping[str, str] = field(default_factory=dict)  # those whose values are fixed

    @property
    def writes(self) -> list[Mapping[str, str]]:
        """For each metric that it stores, the labels that all of those series have."""
        return [{**self.labels, NAME: self.name}]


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
