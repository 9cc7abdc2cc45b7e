"""A pipeline: a source, steps and a sink, fused into one kernel when it is about to run."""

from __future__ import annotations

import ctypes
import itertools
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np

from oncedb.codegen.code import DONE, FIRST_TRAP, TRAP_VALUES
from oncedb.codegen.jit import MachineCode, compile_kernel, note_use
from oncedb.errors import Error, InternalError, InterruptError
from oncedb.execution.allocators import give_back_freed_memory
from oncedb.execution.batch import Batch, Downstream
from oncedb.execution.kernel import END, FIRST, WORKER, Kernel, Pieces
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Scope
from oncedb.execution.selection import Condition, Select
from oncedb.execution.workers import POOL, Team, Worker
from oncedb.plan.datum import show
from oncedb.plan.expressions import Column
from oncedb.plan.types import Datum, Form, Kind, SqlType
from oncedb.plan.vectors import Array, Relation

T = TypeVar("T", covariant=True)

_MAX_VARIANTS = 8
_MORSELS_PER_THREAD = 16
_LEAST_MORSEL_WORK = 16_000
_MOST_MORSEL_ROWS = 1 << 21
_MOST_MORSELS = 1 << 16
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


@dataclass(frozen=True)
class Outcome:
    """What a kernel left: its workers, and the morsel table that says who did what, in source order."""

    run: Run
    workers: list[Worker]
    morsels: Array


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
        kernel = variant.kernel
        cells = [0] * kernel.cells
        for target, values in kernel.arguments:
            cells[target] = values(run)
        if kernel.pieces:
            pieces = self._counting(run, kernel.pieces(run))
            while True:
                started = time.perf_counter()
                outcome = _run_pieces(run, variant, cells, itertools.islice(pieces, size))
                yield self._finish(variant, outcome, started)
                if size is None or len(outcome.morsels) < size:
                    return
        assert kernel.ranges
        ranges = _morsels(kernel.ranges(run), kernel, run)
        for first in range(0, max(len(ranges), 1), size or len(ranges) or 1):
            started, wave = time.perf_counter(), ranges[first : size and first + size]
            threads = run.options.threads if self._parallel else 1
            yield self._finish(variant, _run_ranges(run, variant, cells, wave, threads), started)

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

        stream.source.emit(kernel, stream.scope, stream.conditions, lambda batch: proceed(0, batch))
        (finish,) = finishers
        text = kernel.finish()
        code = compile_kernel(text, optimize=kernel.work >= _OPTIMIZED_AT_ONCE_FROM)
        later = not code.optimized and kernel.work >= _OPTIMIZED_FROM
        return _Variant(kernel, code, finish, text if later else None)


def _morsels(ranges: Array, kernel: Kernel, run: Run) -> Array:
    """The source's ranges, cut into enough pieces to keep the threads evenly busy."""
    rows = int((ranges[:, 1] - ranges[:, 0]).sum()) if len(ranges) != 1 else int(ranges[0, 1] - ranges[0, 0])
    if not rows:
        return ranges[:0]
    work = max(kernel.work * kernel.row_cost, 1)
    pieces = min(run.options.threads * _MORSELS_PER_THREAD, int(work // _LEAST_MORSEL_WORK))
    size = -(-rows // min(max(pieces, rows // _MOST_MORSEL_ROWS, 1), _MOST_MORSELS))
    size = -(-size // 64) * 64 if size > 256 else size
    if len(ranges) == 1:
        first, end = ranges[0].tolist()
        cut = [(start, min(start + size, end)) for start in range(first, end, size)]
    else:
        cut = [(at, min(at + size, end)) for first, end in ranges.tolist() for at in range(first, end, size)]
    morsels = np.array(cut, np.int64)
    return kernel.align(run, morsels) if kernel.align else morsels


def _morsel_table(ranges: Array, kernel: Kernel) -> Array:
    table = np.empty((len(ranges) + 1, _table_width(kernel)), np.int64)
    table[0, 0], table[0, 1], table[0, 2] = 0, len(ranges), table.shape[1]
    table[1:, FIRST : END + 1] = ranges
    table[1:, WORKER] = -1
    return table


def _table_width(kernel: Kernel) -> int:
    return WORKER + 1 + len(kernel.output_cells)


def _start_worker(team: Team, kernel: Kernel, cells: list[int], number: int) -> Worker:
    worker = Worker(team.run, number, cells)
    worker.frame[kernel.worker_cell] = number
    for setup in kernel.setups:
        setup(worker)
    team.workers.append(worker)
    return worker


def _run_ranges(run: Run, variant: _Variant[T], cells: list[int], ranges: Array, threads: int) -> Outcome:
    team, table = Team(run), _morsel_table(ranges, variant.kernel)
    if progress := run.progress:
        team.report = lambda: progress(min(int(table[0, 0]) / max(len(ranges), 1), 1.0))

    def work(number: int) -> None:
        if number == 0 or table[0, 0] < table[0, 1]:
            _call(variant, _start_worker(team, variant.kernel, cells, number), team, table)

    POOL.run(work, min(threads, len(ranges)), team)
    return Outcome(run, team.workers, table[1:])


def _run_pieces(
    run: Run, variant: _Variant[T], cells: list[int], pieces: Iterator[Callable[[], Relation]]
) -> Outcome:
    team, lock, tables = Team(run), threading.Lock(), list[Array]()
    stopped = threading.Event()

    def work(number: int) -> None:
        worker = None if number else _start_worker(team, variant.kernel, cells, number)
        while team.failure is None and not stopped.is_set():
            run.check()
            with lock:
                if (read := next(pieces, None)) is None:
                    return
                tables.append(table := _morsel_table(np.zeros((1, 2), np.int64), variant.kernel))
            worker = worker or _start_worker(team, variant.kernel, cells, number)
            give_back_freed_memory(run.memory.limit)
            piece = read()
            table[1, END] = piece.rows
            for position, cell in variant.kernel.piece_cells.items():
                for offset, word in enumerate(piece.vectors[position].arguments):
                    worker.frame[cell + offset] = word
            _call(variant, worker, team, table)
            if not table[0, 1]:
                stopped.set()

    POOL.run(work, run.options.threads, team)
    done = np.array([table[1] for table in tables], np.int64)
    return Outcome(run, team.workers, done.reshape(-1, _table_width(variant.kernel)))


def _call(variant: _Variant[T], worker: Worker, team: Team, table: Array) -> None:
    kernel = variant.kernel
    worker.point(kernel.morsel_cell, table)
    status = worker.call(variant.code.call, kernel.requests, team)
    if status == DONE:
        return
    table[0, 1] = 0
    raise (
        _trapped(kernel, worker, status)
        if status >= FIRST_TRAP
        else team.failure or InterruptError("interrupted")
    )


def _trapped(kernel: Kernel, worker: Worker, status: int) -> Error:
    if status - FIRST_TRAP >= len(kernel.traps):
        return InternalError(f"a kernel returned the unknown status {status}")
    trap, cells = kernel.traps[status - FIRST_TRAP], worker.frame[TRAP_VALUES:].tobytes()
    values = (show(_spilled(cells[16 * n : 16 * n + 16], type), type) for n, type in enumerate(trap.types))
    return trap.error(trap.message.format(*values) if trap.types else trap.message)


def _spilled(cells: bytes, type: SqlType) -> Datum:
    """The inverse of `SqlValue.spill`."""
    if type.form is Form.FLOAT:
        return float(struct.unpack_from("d", cells)[0])
    if type.form is Form.TEXT:
        start, length = struct.unpack("qq", cells)
        text = ctypes.string_at(start, min(length, 200))
        return text.decode(errors="ignore") if type.kind is Kind.VARCHAR else text
    number = int.from_bytes(cells, "little", signed=True)
    return bool(number) if type.form is Form.BOOL else number
