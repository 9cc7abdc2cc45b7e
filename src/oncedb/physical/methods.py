"""How each plan node was lowered, and which of the program's values stand for it. EXPLAIN reads these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oncedb.data_classes import dataclass
from oncedb.physical.tasks import Task
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column


@dataclass(frozen=True)
class NamedMethod:
    name: str


@dataclass(frozen=True)
class ScanMethod:
    row: Column  # of the source of each pipeline that scans it
    partition_count: int  # as planned
    partitions: Value[Sequence[int]] | None  # the positions of those that are read
    by_key: Value[Any] | None  # those that pass, by the key of the exchange around it


@dataclass(frozen=True)
class LinkJoinMethod:
    passing: Value[Any]  # the bitmap of the parents that pass; it is also the origin of the join's filter
    parents: int
    filters_allowed: bool
    filters_parents: bool
    few_children: bool
    is_read: bool


@dataclass(frozen=True)
class BackwardJoinMethod:
    pass


@dataclass(frozen=True)
class TableJoinMethod:
    bitmap: Value[Any]
    decision: Value[Any] | None  # whether it becomes a filter, if it can; it is also the filter's origin
    is_partitioned: bool
    reductions: Sequence[Value[Any]] = ()  # the origins of filters on the right side, by the left's keys
    sorted: Value[Any] | None = None  # its right side, if it has inequalities and a run sorts for them


@dataclass(frozen=True)
class SortMethod:
    sorts: Sequence[Task[Any]]


@dataclass(frozen=True)
class GroupMethod:
    groups: Value[Any]


@dataclass(frozen=True)
class ExchangeMethod:
    loop: Task[Any]


@dataclass(frozen=True)
class Measure:
    """A count that is shown under `name`, added up over the times that it is worked out."""

    name: str
    count: Value[int]


Method = (
    NamedMethod
    | ScanMethod
    | LinkJoinMethod
    | BackwardJoinMethod
    | TableJoinMethod
    | SortMethod
    | GroupMethod
    | ExchangeMethod
    | Measure
)
