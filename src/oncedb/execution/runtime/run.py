"""One execution of a program: its inputs, its memory, and the flag that cancels it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from oncedb.columns.tables import Catalog, LinkKey, Table, TableRef
from oncedb.datatypes.types import Datum
from oncedb.errors import InterruptError
from oncedb.execution.runtime.entry_cache import EntryCache
from oncedb.execution.runtime.memory import Memory, Resources
from oncedb.physical.values import Constant, Fact, Given, Value
from oncedb.plan.expressions import Literal, Parameter

if TYPE_CHECKING:
    from oncedb.execution.runtime.observer import Observer
    from oncedb.execution.runtime.remote import Cluster

T = TypeVar("T")

_LONG_CALL_ROWS = 500_000


class Run:
    def __init__(
        self,
        catalog: Catalog,
        resources: Resources,
        parameters: Sequence[Datum] = (),
        *,
        observer: Observer | None = None,
        progress: Callable[[float], None] | None = None,
        cluster: Cluster | None = None,
        cache: EntryCache | None = None,
    ) -> None:
        self.catalog, self.resources, self.parameters = catalog, resources, parameters
        self.observer, self.progress, self.cluster, self.cache = observer, progress, cluster, cache
        self.memory = Memory(resources)
        self.wanted_children: set[LinkKey] = set()  # links that it would have followed backward
        self.partitions: tuple[int, int] | None = None  # of the latest exchange: those finished, and all
        self.spilled_ranges = 0  # how many its sorts have been cut into, for want of memory
        self.compiling = 0.0  # the seconds that it has spent on writing and compiling kernels
        self.cancelled = False
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """So far, besides compiling."""
        return time.perf_counter() - self._started - self.compiling

    def cancel(self) -> None:
        """From any thread."""
        self.cancelled = True

    def check(self) -> None:
        if self.cancelled:
            raise InterruptError("the query was interrupted")

    def interruptibly(self, work: Callable[[], T], rows: int) -> T:
        """For library calls that cannot be cancelled: if long, they run on a thread that can be abandoned."""
        if rows < _LONG_CALL_ROWS:
            return work()
        pool = ThreadPoolExecutor(1, "oncedb")
        future = pool.submit(work)
        pool.shutdown(wait=False)
        while not wait([future], timeout=0.05).done:
            self.check()
        return future.result()

    def finished_partitions(self, count: int) -> None:
        if self.partitions:
            self.partitions = self.partitions[0] + count, self.partitions[1]


class PartialRun(Run):
    """Part of a run's work, on some of its threads and in its memory. It can be cancelled by itself."""

    def __init__(self, whole: Run, threads: int, is_cancelled: Callable[[], bool]) -> None:
        resources = replace(whole.resources, threads=threads)
        super().__init__(whole.catalog, resources, whole.parameters, observer=whole.observer)
        self.memory, self._whole, self._is_cancelled = whole.memory, whole, is_cancelled

    def check(self) -> None:
        self.cancelled |= self._is_cancelled()
        super().check()
        self._whole.check()


RUN: Value[Run] = Given("run")
CATALOG: Value[Catalog] = RUN.attr("catalog")
_PARAMETERS = RUN.attr("parameters")


def table_named(ref: TableRef) -> Value[Any]:
    return Fact(table_in, CATALOG, ref=ref).named(ref.name)


def table_in(catalog: Catalog, ref: TableRef) -> Table:
    return catalog.table(ref)


def value_of(expr: Literal | Parameter) -> Value[Any]:
    return Constant(expr.value) if isinstance(expr, Literal) else _PARAMETERS.item(expr.index)
