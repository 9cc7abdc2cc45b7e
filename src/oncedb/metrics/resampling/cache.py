"""What a workload keeps from one evaluation to the next. A plain query has none of it."""

from __future__ import annotations

from collections.abc import Hashable

from oncedb.execution.runtime.entry_cache import EntryCache
from oncedb.execution.runtime.run import Run
from oncedb.metrics.resampling.chains import Chain
from oncedb.metrics.resampling.slots import Selection


class WorkloadCache(EntryCache):
    """The dictionaries that it keeps are its selections' label sets. A part is checked before it is used."""

    def __init__(self) -> None:
        super().__init__(lasting={b"{}"})  # the empty label set
        self.chains: dict[Hashable, Chain] = {}
        self.selections: dict[Hashable, tuple[Hashable, Selection]] = {}  # with the state of their table
        self.samples_read = 0

    @property
    def size(self) -> int:
        """The bytes that panes take."""
        return sum(chain.records.nbytes for chain in self.chains.values())


def cache_of(run: Run) -> WorkloadCache | None:
    return run.cache if isinstance(run.cache, WorkloadCache) else None
