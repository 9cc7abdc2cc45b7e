"""What an exchange asks of a cluster. It is all that the engine knows of one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Plan
from oncedb.plan.types import Datum
from oncedb.plan.vectors import Relation

if TYPE_CHECKING:
    from oncedb.execution.run import Run

Key = tuple[Datum, ...]


@dataclass(frozen=True)
class Errand:
    """The subplan of an exchange, and the columns that are wanted of it."""

    plan: Plan
    columns: tuple[Column, ...]
    enough: int | None
    join_filter_limit: int


@dataclass(frozen=True)
class Delivery:
    results: list[Relation]  # in the order of the keys
    tasks: int
    workers: int


class Cluster(Protocol):
    def deliver(self, run: Run, errand: Errand, sizes: Mapping[Key, int]) -> Delivery | None:
        """Runs it on the partitions with these keys and rows. None if only this process can by now."""
