"""What an exchange asks of a cluster. It is all that the engine knows of one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from oncedb.columns.vectors import Relation
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Plan

if TYPE_CHECKING:
    from oncedb.execution.runtime.run import Run

PartitionKey = tuple[Datum, ...]
PartitionsByKey = Mapping[PartitionKey, Mapping[int, int]]  # each partition's position, and its rows


@dataclass(frozen=True)
class RemotePlan:
    """The subplan of an exchange, and the columns that are wanted of it."""

    plan: Plan
    columns: tuple[Column, ...]
    enough: int | None
    join_filter_limit: int


@dataclass(frozen=True)
class RemoteResults:
    results: list[Relation]  # in the order of the keys
    tasks: int
    workers: int


class Cluster(Protocol):
    def execute(self, run: Run, plan: RemotePlan, sizes: Mapping[PartitionKey, int]) -> RemoteResults | None:
        """Runs it on the partitions with these keys and rows. None if only this process can by now."""
