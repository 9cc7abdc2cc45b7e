"""One execution of a program: its inputs, its memory, and what it has worked out so far."""

from __future__ import annotations

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from oncedb.errors import InterruptError, OutOfMemoryError
from oncedb.plan import vectors
from oncedb.plan.tables import Catalog, LinkKey
from oncedb.plan.types import Datum
from oncedb.plan.vectors import Array, Relation

T = TypeVar("T", covariant=True)
U = TypeVar("U")

_LONG_CALL_ROWS = 500_000
_CHARGED_BYTES = 2048  # smaller arrays are not worth the bookkeeping


@dataclass(frozen=True)
class Options:
    threads: int
    memory_limit: int


class _Charge:
    __slots__ = ("_memory", "_size")

    def __init__(self, memory: Memory, size: int) -> None:
        memory.charge(size)
        self._memory, self._size = memory, size

    def last_as_long_as(self, holder: object) -> None:
        self._memory.charges[self] = weakref.ref(holder, self._refund)

    def _refund(self, reference: weakref.ref[object]) -> None:
        del self._memory.charges[self]
        self._memory.charge(-self._size)


class Memory:
    """The arrays that a run has allocated, held to `memory_limit`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = self.peak = 0
        self.charges: dict[_Charge, weakref.ref[object]] = {}
        self._lock = threading.RLock()  # a collected array releases its bytes at any moment

    def allocate(self, count: int, dtype: DTypeLike, *, zeroed: bool = False) -> Array:
        size = count * np.dtype(dtype).itemsize
        charge = _Charge(self, size) if size >= _CHARGED_BYTES else None
        try:
            array = vectors.allocate(count, dtype, zeroed=zeroed)
        except MemoryError:
            raise OutOfMemoryError(f"the system cannot provide {size:,} more bytes") from None
        if charge:
            charge.last_as_long_as(array.base)
        return array

    def adopt(self, relation: Relation) -> Relation:
        """Charges vectors that NumPy or Arrow allocated, for as long as the relation lives."""
        arrays = (held for vector in relation.vectors for held in vars(vector).values())
        if (size := sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))) >= _CHARGED_BYTES:
            _Charge(self, size).last_as_long_as(relation)
        return relation

    def charge(self, size: int) -> None:
        with self._lock:
            if size > 0 and self.used + size > self.limit:
                raise OutOfMemoryError(
                    f"the query needs more than memory_limit ({self.limit:,} bytes): "
                    f"it holds {self.used:,} and asked for {size:,} more",
                    hint="Raise it, as in SET memory_limit = '4GB'.",
                )
            self.used += size
            self.peak = max(self.peak, self.used)


class Run:
    def __init__(
        self,
        catalog: Catalog,
        options: Options,
        parameters: Sequence[Datum] = (),
        *,
        profile: bool = False,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self.catalog, self.options, self.parameters = catalog, options, parameters
        self.profile, self.progress = profile, progress
        self.memory = Memory(options.memory_limit)
        self.known: dict[Late[Any], Any] = {}
        self.watcher: Callable[[Late[Any], Callable[[Run], Any]], Any] | None = None  # see `revisions`
        self.tallies: Counter[tuple[object, str]] = Counter()  # (operator, what), when profiling
        self.notes: dict[object, str] = {}  # how an operator did its work, when profiling
        self.wanted_children: set[LinkKey] = set()
        self.partitions: tuple[int, int] | None = None  # of the latest exchange: those finished, and all
        self.cancelled = False

    def cancel(self) -> None:
        """From any thread."""
        self.cancelled = True

    def check(self) -> None:
        if self.cancelled:
            raise InterruptError("the query was interrupted")

    def interruptibly(self, work: Callable[[], U], rows: int) -> U:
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

    def absorb(self, other: Run) -> None:
        """Adds the counts of a run that did part of this one's work."""
        self.tallies.update(other.tallies)

    def release(self) -> None:
        """Frees intermediate results now; they may refer to the run, and would wait for the collector."""
        self.known.clear()


class Late(Generic[T]):
    """A value that each run works out once, when it is first needed: a column, a join's table, a choice.

    Operators are built from these once per plan. Asking for a pipeline's result is what runs it.
    """

    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[Run], T]) -> None:
        self._compute = compute

    def __call__(self, run: Run) -> T:
        if run.watcher:
            watched: T = run.watcher(self, self._compute)
            return watched
        known = run.known
        if self not in known:
            known[self] = self._compute(run)
        value: T = known[self]
        return value

    def map(self, function: Callable[[T], U]) -> Late[U]:
        return Late(lambda run: function(self(run)))


def fixed(value: U) -> Late[U]:
    return Late(lambda _: value)
