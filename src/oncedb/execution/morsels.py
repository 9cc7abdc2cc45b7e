"""Running a kernel: its rows are cut into morsels, which threads take in turn."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from oncedb.codegen.code import DONE, FIRST_TRAP, TRAP_VALUES
from oncedb.codegen.jit import MachineCode
from oncedb.errors import Error, InternalError, InterruptError
from oncedb.execution.allocators import give_back_freed_memory
from oncedb.execution.kernel import END, FIRST, WORKER, Kernel
from oncedb.execution.run import Run
from oncedb.execution.workers import POOL, Team, Worker
from oncedb.plan.datum import show
from oncedb.plan.types import Datum, Form, Kind, SqlType
from oncedb.plan.vectors import Array, Relation

_MORSELS_PER_THREAD = 16
_LEAST_MORSEL_WORK = 16_000
_MOST_MORSEL_ROWS = 1 << 21
_MOST_MORSELS = 1 << 16


@dataclass(frozen=True)
class Outcome:
    """What a kernel left: its workers, and the morsel table that says who did what, in source order."""

    run: Run
    workers: list[Worker]
    morsels: Array


def cut_morsels(ranges: Array, kernel: Kernel, run: Run) -> Array:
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


def run_ranges(
    run: Run, kernel: Kernel, code: MachineCode, cells: list[int], ranges: Array, threads: int
) -> Outcome:
    team, table = Team(run), _morsel_table(ranges, kernel)
    if progress := run.progress:
        team.report = lambda: progress(min(int(table[0, 0]) / max(len(ranges), 1), 1.0))

    def work(number: int) -> None:
        if number == 0 or table[0, 0] < table[0, 1]:
            _call(kernel, code, _start_worker(team, kernel, cells, number), team, table)

    POOL.run(work, min(threads, len(ranges)), team)
    return Outcome(run, team.workers, table[1:])


def run_pieces(
    run: Run, kernel: Kernel, code: MachineCode, cells: list[int], pieces: Iterator[Callable[[], Relation]]
) -> Outcome:
    team, lock, tables = Team(run), threading.Lock(), list[Array]()
    stopped = threading.Event()

    def work(number: int) -> None:
        worker = None if number else _start_worker(team, kernel, cells, number)
        while team.failure is None and not stopped.is_set():
            run.check()
            with lock:
                if (read := next(pieces, None)) is None:
                    return
                tables.append(table := _morsel_table(np.zeros((1, 2), np.int64), kernel))
            worker = worker or _start_worker(team, kernel, cells, number)
            give_back_freed_memory(run.memory.limit)
            piece = read()
            table[1, END] = piece.rows
            for position, cell in kernel.piece_cells.items():
                for offset, word in enumerate(piece.vectors[position].arguments):
                    worker.frame[cell + offset] = word
            _call(kernel, code, worker, team, table)
            if not table[0, 1]:
                stopped.set()

    POOL.run(work, run.options.threads, team)
    done = np.array([table[1] for table in tables], np.int64)
    return Outcome(run, team.workers, done.reshape(-1, _table_width(kernel)))


def _call(kernel: Kernel, code: MachineCode, worker: Worker, team: Team, table: Array) -> None:
    worker.point(kernel.morsel_cell, table)
    status = worker.call(code.call, kernel.requests, team)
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
