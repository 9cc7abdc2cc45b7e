"""Running a kernel: its rows are cut into morsels, which threads take in turn."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator

import numpy as np

from oncedb.codegen.code import DONE, FIRST_TRAP, TRAP_VALUES
from oncedb.columns.datum import show
from oncedb.columns.vectors import Array, Nested, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum, Form, SqlType
from oncedb.errors import Error, InternalError, InterruptError
from oncedb.execution.runtime.allocators import give_back_freed_memory
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.signature import END, FIRST, WORKER, CompiledKernel, Signature
from oncedb.execution.runtime.workers import POOL, Team, Worker

_MORSELS_PER_THREAD = 16
_LEAST_MORSEL_WORK = 16_000
_MOST_MORSEL_ROWS = 1 << 21
_MOST_MORSELS = 1 << 16


@dataclass(frozen=True)
class Outcome:
    """What a kernel left: its workers, and the morsel table that says who did what, in source order."""

    run: Run
    results: Results
    workers: list[Worker]
    morsels: Array
    skipped: int = 0  # pieces of a streamed table


def call_in_chunks(
    run: Run, results: Results, kernel: CompiledKernel, cells: list[int], threads: int, size: int | None
) -> Iterator[Outcome]:
    """An outcome for each `size` morsels in turn, or one for all; at least one."""
    signature = kernel.signature
    if signature.pieces:
        pieces = iter(results[signature.pieces])
        while True:
            yield (outcome := _run_pieces(run, results, kernel, cells, pieces, size))
            if size is None or len(outcome.morsels) < size:
                return
    assert signature.ranges
    morsels = _cut(results[signature.ranges], kernel.work, run.resources.threads)
    if signature.align and len(morsels):
        morsels = results[signature.align](morsels)
    for first in range(0, max(len(morsels), 1), size or len(morsels) or 1):
        yield _run_ranges(run, results, kernel, cells, morsels[first : size and first + size], threads)


def _cut(ranges: Array, work: float, threads: int) -> Array:
    """The source's ranges, cut into enough morsels to keep the threads evenly busy."""
    rows = int((ranges[:, 1] - ranges[:, 0]).sum()) if len(ranges) != 1 else int(ranges[0, 1] - ranges[0, 0])
    if not rows:
        return ranges[:0]
    wanted = min(threads * _MORSELS_PER_THREAD, int(max(work, 1) // _LEAST_MORSEL_WORK))
    size = -(-rows // min(max(wanted, rows // _MOST_MORSEL_ROWS, 1), _MOST_MORSELS))
    size = -(-size // 64) * 64 if size > 256 else size
    if len(ranges) == 1:
        first, end = ranges[0].tolist()
        cut = [(start, min(start + size, end)) for start in range(first, end, size)]
    else:
        cut = [(at, min(at + size, end)) for first, end in ranges.tolist() for at in range(first, end, size)]
    return np.array(cut, np.int64)


def _morsel_table(ranges: Array, signature: Signature) -> Array:
    table = np.empty((len(ranges) + 1, _table_width(signature)), np.int64)
    table[0, 0], table[0, 1], table[0, 2] = 0, len(ranges), table.shape[1]
    table[1:, FIRST : END + 1] = ranges
    table[1:, WORKER] = -1
    return table


def _table_width(signature: Signature) -> int:
    return WORKER + 1 + len(signature.output_cells)


def _start_worker(
    team: Team, results: Results, signature: Signature, cells: list[int], number: int
) -> Worker:
    worker = Worker(team.run, results, number, cells)
    worker.frame[signature.worker_cell] = number
    for setup in signature.setups:
        setup(worker)
    team.workers.append(worker)
    return worker


def _run_ranges(
    run: Run, results: Results, kernel: CompiledKernel, cells: list[int], ranges: Array, threads: int
) -> Outcome:
    team, table = Team(run), _morsel_table(ranges, kernel.signature)
    if progress := run.progress:
        team.report = lambda: progress(min(int(table[0, 0]) / max(len(ranges), 1), 1.0))

    def work(number: int) -> None:
        if number == 0 or table[0, 0] < table[0, 1]:
            _call(kernel, _start_worker(team, results, kernel.signature, cells, number), team, table)

    POOL.run(work, min(threads, len(ranges)), team)
    return Outcome(run, results, team.workers, table[1:])


def _run_pieces(
    run: Run,
    results: Results,
    kernel: CompiledKernel,
    cells: list[int],
    pieces: Iterator[Callable[[], Relation] | None],
    most: int | None,
) -> Outcome:
    team, lock, tables, signature = Team(run), threading.Lock(), list[Array](), kernel.signature
    stopped, skipped = threading.Event(), 0

    def next_piece() -> Callable[[], Relation] | None:
        nonlocal skipped
        for read in pieces if len(tables) != most else ():
            if read:
                return read
            skipped += 1
        return None

    def work(number: int) -> None:
        worker = None if number else _start_worker(team, results, signature, cells, number)
        while team.failure is None and not stopped.is_set():
            run.check()
            with lock:
                if (read := next_piece()) is None:
                    return
                tables.append(table := _morsel_table(np.zeros((1, 2), np.int64), signature))
            worker = worker or _start_worker(team, results, signature, cells, number)
            give_back_freed_memory(run.memory.limit)
            piece = read()
            table[1, END] = piece.rows
            for path, cell in signature.piece_cells.items():
                for offset, word in enumerate(_vector_at(piece, path).arguments):
                    worker.frame[cell + offset] = word
            _call(kernel, worker, team, table)
            if not table[0, 1]:
                stopped.set()

    POOL.run(work, run.resources.threads, team)
    done = np.array([table[1] for table in tables], np.int64)
    return Outcome(run, results, team.workers, done.reshape(-1, _table_width(signature)), skipped)


def _vector_at(piece: Relation, path: tuple[int, ...]) -> Vector:
    vector = piece.vectors[path[0]]
    for position in path[1:]:
        assert isinstance(vector, Nested)
        vector = vector.members[position]
    return vector


def _call(kernel: CompiledKernel, worker: Worker, team: Team, table: Array) -> None:
    worker.point(kernel.signature.morsel_cell, table)
    status = worker.call(kernel.code.call, kernel.requests, team)
    if status == DONE:
        return
    table[0, 1] = 0
    raise (
        _trapped(kernel, worker, status)
        if status >= FIRST_TRAP
        else team.failure or InterruptError("interrupted")
    )


def _trapped(kernel: CompiledKernel, worker: Worker, status: int) -> Error:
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
        return text.decode(errors="ignore") if type.is_text else text
    number = int.from_bytes(cells, "little", signed=True)
    return bool(number) if type.form is Form.BOOL else number
