"""One execution of a program: its inputs, its memory, and what it has worked out so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

from oncedb.errors import InterruptError
from oncedb.execution.kept import Kept
from oncedb.execution.memory import Memory, Options
from oncedb.plan.nodes import Join
from oncedb.plan.tables import Catalog, LinkKey
from oncedb.plan.types import Datum

T = TypeVar("T", covariant=True)
U = TypeVar("U")

_LONG_CALL_ROWS = 500_000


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
        self.memory = Memory(options)
        self.known: dict[Late[Any], Any] = {}
        self.watcher: Callable[[Late[Any], Callable[[Run], Any]], Any] | None = None  # see `revisions`
        self.tallies: Counter[tuple[object, str]] = Counter()  # (operator, what), when profiling
        self.notes: dict[object, str] = {}  # how an operator did its work, when profiling
        self.wanted_children: set[LinkKey] = set()
        self.partitions: tuple[int, int] | None = None  # of the latest exchange: those finished, and all
        self.partitioned: frozenset[Join] = frozenset()  # the joins that proved too large for memory
        self.kept: Kept | None = None  # in a workload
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

    def consume(self, late: Late[U]) -> U:
        """The value, for its only reader: the run does not keep it."""
        value = late(self)
        if not self.watcher:
            self.known.pop(late, None)
        return value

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
