"""A kernel that is a plain parallel loop, for operators that fill arrays of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar, cast

from numpy.typing import DTypeLike

from oncedb.codegen import Int
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.batch import Batch, Downstream, Flow
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import Finish, FusedPipeline, Source, Stream
from oncedb.execution.kernels.row_scan import whole
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.runtime.run import Run
from oncedb.physical.tasks import Task
from oncedb.physical.values import Value, exceeds
from oncedb.plan.expressions import Column

T = TypeVar("T")
Body = Callable[[Kernel, Int], Value[T]]

_MUCH_WORK = 1 << 15  # rows


def parallel_for(
    label: str,
    count: Value[int],
    body: Body[T],
    needs: Iterable[Value[Any]],
    *,
    rows: Value[int] | None = None,
    parallel: bool = True,
) -> Task[T]:
    """Runs `body`, which reads `needs`, for each index below `count`. `body` returns the array that it fills.

    `rows` is the amount of work, if that is not `count`. Unless `parallel`, the indexes come in order.
    """
    scope = Scope()
    source = _Indexes(label, scope.carry(count), count, rows or count, body, tuple(needs))
    return FusedPipeline(Stream(source, scope), _Filled(source), parallel=parallel)


@dataclass(eq=False)
class _Indexes(Source, Generic[T]):
    label: str
    row: Column
    indexes: Value[int]
    rows: Value[int]
    body: Body[T]
    reads: Sequence[Value[Any]]

    def needs(self) -> Iterable[Value[Any]]:
        return self.indexes, self.rows, *self.reads

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        if kernel.assume(self.rows.map(exceeds, limit=_MUCH_WORK - 1)):
            kernel.work = kernel.magnitude(self.rows)
        with kernel.morsels(self.indexes.map(whole)) as (first, end):
            with kernel.count(first.within(0, MAX_ROWS), end.within(0, MAX_ROWS)) as index:
                kernel.memo[self] = self.body(kernel, index)
            count = (end - first).within(0, MAX_ROWS)
            kernel.spend(count)
            downstream(Batch(kernel, scope, count, Flow(0, 0), lambda _, at: first + at, kernel.bool(True)))


@dataclass(frozen=True)
class _Filled(Generic[T]):
    source: _Indexes[T]
    label: str = "fill"

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return ()

    def emit(self, batch: Batch) -> Finish[T]:
        filled: Value[T] = batch.kernel.memo[self.source]
        return lambda outcome: cast(T, outcome.results[filled])


def new_array(run: Run, count: int, dtype: DTypeLike, each: int = 1) -> Array:
    """The function of a fact: an array for a loop to fill."""
    return run.memory.spillable(count * each, dtype)
