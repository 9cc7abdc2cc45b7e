"""A pipeline: a source, steps and a sink, fused into one kernel when it is about to run."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

from oncedb.codegen import Int
from oncedb.codegen.jit import MachineCode, compile_kernel, note_use
from oncedb.errors import InternalError
from oncedb.execution.batch import Batch, Downstream
from oncedb.execution.kernel import END, FIRST, WORKER, Kernel, Pieces
from oncedb.execution.morsels import Outcome, cut_morsels, run_pieces, run_ranges
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Scope
from oncedb.execution.selection import Condition, Select
from oncedb.plan.expressions import Column
from oncedb.plan.vectors import Relation

T = TypeVar("T", covariant=True)

_MAX_VARIANTS = 8
# Rows of work that repay the slower compile: over many runs, and in a single one.
_OPTIMIZED_FROM = 20_000
_OPTIMIZED_AT_ONCE_FROM = 12_000_000


class Source(Protocol):
    label: str
    row: Column  # the carried number of each row

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        """Opens `kernel.morsels`, and passes on the rows that meet the conditions."""


class Step(Protocol):
    def emit(self, batch: Batch, downstream: Downstream) -> None:
        """Calls `downstream` exactly once."""


class Sink(Protocol[T]):
    @property
    def label(self) -> str: ...

    def emit(self, batch: Batch) -> Callable[[Outcome], T]:
        """Consumes a batch, and returns how to make the result from what the workers hold."""


@dataclass(eq=False)
class Stream:
    """A pipeline that has no sink yet."""

    source: Source
    scope: Scope
    conditions: list[Condition] = field(default_factory=list)  # those that the source applies
    steps: list[Step] = field(default_factory=list)

    def fork(self) -> Stream:
        """A copy that can be extended without changing this one."""
        steps = [Select([*step.conditions]) if isinstance(step, Select) else step for step in self.steps]
        return Stream(self.source, self.scope, [*self.conditions], steps)

    def require(self, condition: Condition) -> None:
        if not self.steps:
            self.conditions.append(condition)
        elif isinstance(last := self.steps[-1], Select):
            last.conditions.append(condition)
        else:
            self.steps.append(Select([condition]))


@dataclass(frozen=True)
class _Variant(Generic[T]):
    kernel: Kernel
    code: MachineCode
    finish: Callable[[Outcome], T]
    text: str | None  # if the code is to be optimized later

    def fits(self, run: Run) -> bool:
        return all(fact(run) == value for fact, value in self.kernel.assumptions)


class Pipeline(Generic[T]):
    def __init__(self, stream: Stream, sink: Sink[T], *, parallel: bool = True) -> None:
        self.stream, self.sink, self._parallel = stream.fork(), sink, parallel
        self._variants: list[_Variant[T]] = []
        self.result: Late[T] = Late(lambda run: next(self.waves(run, None)))

    def waves(self, run: Run, size: int | None) -> Iterator[T]:
        """A result for each `size` morsels in turn, or one for all; at least one."""
        variant = self._variant(run)
        if variant.text:
            note_use(variant.code, variant.text)
        with variant.kernel.frame_for(run) as cells:
            yield from self._waves(run, size, variant, cells)

    def _waves(self, run: Run, size: int | None, variant: _Variant[T], cells: list[int]) -> Iterator[T]:
        kernel = variant.kernel
        if kernel.pieces:
            pieces = self._counting(run, kernel.pieces(run))
            while True:
                started = time.perf_counter()
                outcome = run_pieces(run, kernel, variant.code, cells, itertools.islice(pieces, size))
                yield self._finish(variant, outcome, started)
                if size is None or len(outcome.morsels) < size:
                    return
        assert kernel.ranges
        ranges = cut_morsels(kernel.ranges(run), kernel, run)
        for first in range(0, max(len(ranges), 1), size or len(ranges) or 1):
            started, wave = time.perf_counter(), ranges[first : size and first + size]
            threads = run.options.threads if self._parallel else 1
            yield self._finish(variant, run_ranges(run, kernel, variant.code, cells, wave, threads), started)

    def _counting(self, run: Run, pieces: Pieces) -> Iterator[Callable[[], Relation]]:
        for piece in pieces:
            run.tallies[self.stream.source, "pieces"] += 1
            if piece is None:
                run.tallies[self.stream.source, "pieces skipped"] += 1
            else:
                yield piece

    def _finish(self, variant: _Variant[T], outcome: Outcome, started: float) -> T:
        result, run = variant.finish(outcome), outcome.run
        if run.profile:
            run.tallies[self, "run µs"] += int((time.perf_counter() - started) * 1e6)
            done = outcome.morsels[outcome.morsels[:, WORKER] >= 0]
            run.tallies[self.stream.source, "rows read"] += int((done[:, END] - done[:, FIRST]).sum())
            for (owner, what), cell in variant.kernel.tallies.items():
                key = self if owner is variant.kernel else owner, what
                run.tallies[key] += sum(worker.frame[cell] for worker in outcome.workers)
        return result

    def _variant(self, run: Run) -> _Variant[T]:
        run.check()
        for variant in self._variants:
            if variant.fits(run):
                return variant
        started, nested = time.perf_counter(), run.tallies.copy() if run.profile else None
        variant = self._generate(run)
        self._variants = [variant, *self._variants[: _MAX_VARIANTS - 1]]
        if nested is not None:  # generating ran the pipelines that this one depends on
            others = sum(
                amount for (_, what), amount in (run.tallies - nested).items() if what.endswith("µs")
            )
            run.tallies[self, "compile µs"] += int((time.perf_counter() - started) * 1e6) - others
        return variant

    def _generate(self, run: Run) -> _Variant[T]:
        kernel, stream = Kernel(run), self.stream
        finishers: list[Callable[[Outcome], T]] = []

        def proceed(position: int, batch: Batch) -> None:
            kernel.work = max(kernel.work, batch.flow.expected)
            if position < len(stream.steps):
                stream.steps[position].emit(batch, lambda output: proceed(position + 1, output))
            else:
                kernel.tally(kernel, "rows", lambda: batch.count)
                finishers.append(self.sink.emit(batch))

        def begin(batch: Batch) -> None:
            def read(column: Column, position: Int) -> Int:
                if column != stream.source.row:
                    raise InternalError("a row number is read outside the loop that it belongs to")
                return batch.read(column, position)

            proceed(0, replace(batch, read=read))

        stream.source.emit(kernel, stream.scope, stream.conditions, begin)
        (finish,) = finishers
        text = kernel.finish()
        code = compile_kernel(text, optimize=kernel.work >= _OPTIMIZED_AT_ONCE_FROM)
        later = not code.optimized and kernel.work >= _OPTIMIZED_FROM
        return _Variant(kernel, code, finish, text if later else None)
