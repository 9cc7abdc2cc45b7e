"""A kernel that is a plain parallel loop, for operators that fill arrays of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from oncedb.codegen import Int
from oncedb.execution.batch import Batch, Downstream, Flow
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.morsels import Outcome
from oncedb.execution.pipeline import Pipeline, Stream
from oncedb.execution.row_scan import whole
from oncedb.execution.run import Late, Run, fixed
from oncedb.execution.scope import Scope
from oncedb.execution.selection import Condition
from oncedb.plan.vectors import MAX_ROWS

T = TypeVar("T")
Body = Callable[[Kernel, Int], Getter[T]]

_MUCH_WORK = 1 << 15  # rows
_OPTIMIZED_WORK = 20_000  # enough to be compiled with care, and too little for a second thread


def sweep(
    label: str, count: Getter[int], body: Body[T], *, rows: Getter[int] | None = None, parallel: bool = True
) -> Late[T]:
    """Runs `body` for each index below `count`. `body` returns how to get the result, once all have run.

    `rows` is the amount of work, if that is not `count`. Unless `parallel`, the indexes come in order.
    """
    scope = Scope()
    source = _Indexes(scope, label, count, rows or count, body)
    return Pipeline(Stream(source, scope), _Result(source), parallel=parallel).result


class Routine(Generic[T]):
    """A sweep that belongs to no plan: its code is generated once, and each call hands it a job."""

    def __init__(self, label: str, body: Callable[[Kernel, Getter[T], Int], None]) -> None:
        call = self._call = fixed(None)  # only a key, under which a run holds the job, the count and the work

        def emit(kernel: Kernel, index: Int) -> Getter[None]:
            body(kernel, lambda run: run.known[call][0], index)
            kernel.work = max(kernel.work, _OPTIMIZED_WORK)
            return lambda _: None

        scope = Scope()
        source = _Indexes(scope, label, lambda run: run.known[call][1], lambda run: run.known[call][2], emit)
        self._pipeline = Pipeline(Stream(source, scope), _Result(source))

    def __call__(self, run: Run, job: T, count: int, work: int) -> None:
        """Runs the body for each index below `count`. `work` is about how many rows that comes to."""
        if count:
            run.known[self._call] = job, count, work
            try:
                next(self._pipeline.waves(run, None))
            finally:
                del run.known[self._call]


class _Indexes(Generic[T]):
    def __init__(
        self, scope: Scope, label: str, count: Getter[int], rows: Getter[int], body: Body[T]
    ) -> None:
        self.label, self.row = label, scope.carry(count)
        self._count, self._rows, self._body = count, rows, body

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        if kernel.assume(lambda run: self._rows(run) >= _MUCH_WORK):
            kernel.work = kernel.magnitude(self._rows)
        with kernel.morsels(lambda run: whole(self._count(run))) as (first, end):
            with kernel.count(first.within(0, MAX_ROWS), end.within(0, MAX_ROWS)) as index:
                kernel.memo[self] = self._body(kernel, index)
            count = (end - first).within(0, MAX_ROWS)
            kernel.spend(count)
            downstream(
                Batch(
                    kernel, scope, count, Flow(0, 0), lambda _, position: first + position, kernel.bool(True)
                )
            )


class _Result(Generic[T]):
    label = "fill"

    def __init__(self, source: _Indexes[T]) -> None:
        self._source = source

    def emit(self, batch: Batch) -> Callable[[Outcome], T]:
        result: Getter[T] = batch.kernel.memo[self._source]
        return lambda outcome: result(outcome.run)
