"""A kernel being generated for one run, with a record of everything it takes from that run.

Whatever shapes the code goes through `assume`; the rest is an argument. A later run that meets the
same assumptions fills in the arguments and calls the same machine code, without generating anything.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from oncedb.codegen import Buffer, Bytes, Code, Int, Loop, Pointer, SqlValue
from oncedb.codegen.code import MAX_COUNT
from oncedb.codegen.text import MAX_LENGTH
from oncedb.execution.memory import WORKSPACE
from oncedb.execution.run import Late, Run
from oncedb.execution.workers import Worker
from oncedb.plan.expressions import Expr, Literal, Parameter
from oncedb.plan.types import Datum, Form, Kind
from oncedb.plan.vectors import MAX_ROWS, Array, Relation, address, padded

T = TypeVar("T")
Getter = Callable[[Run], T]
Pieces = Iterator[Callable[[], Relation] | None]

BLOCK = 1024  # rows that move from step to step together; a batch may run over by `SLACK`
SLACK = 64

# The columns of a morsel table. The kernel fills in the worker, and its outputs' counts, after each morsel.
FIRST, END, WORKER = range(3)

_FUEL = 1 << 20  # rows of work between two calls to Python, where Ctrl-C is noticed
_HINT_TOLERANCE = 3
_LITERAL_BITS = (7, 15, 23, 31, 47, 63, 127)


class Arena:
    """A thread's memory for strings, in chunks that live as long as its worker."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._start = kernel.new_cells(3)
        self._free, self._end = self._start + 1, self._start + 2

    def take(self, size: Int) -> Pointer:
        kernel = self._kernel
        free = kernel.cell(self._free)
        with kernel.when(~(free.load_word() + size < kernel.cell(self._end).load_word()), rare=True):
            kernel.request(self._grow, size)
        start = free.load_pointer()
        free.store(start + size)
        return start

    def keep(self, text: Bytes) -> Bytes:
        return text.copy_to(self.take(text.length))

    def rewind(self) -> None:
        self._kernel.cell(self._free).store(self._kernel.cell(self._start).load_word())

    def _grow(self, worker: Worker, size: int) -> None:
        chunks = worker.held.setdefault(self, [])
        usual = min(2 * len(chunks[-1]), 1 << 26) if chunks else 1 << 14
        chunks.append(chunk := worker.run.memory.spillable(max(size + 1, usual), np.uint8))
        worker.frame[self._start] = worker.frame[self._free] = start = address(chunk)
        worker.frame[self._end] = start + len(chunk)


class Kernel(Code):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run: Run | None = run
        self.assumptions: list[tuple[Getter[object], object]] = []
        self.arguments: list[tuple[slice, Getter[Sequence[int]]]] = []
        self.arrays: list[tuple[int, Getter[Array | None]]] = []  # arguments that are passed by address
        self.setups: list[Callable[[Worker], None]] = []
        self.tallies: dict[tuple[object, str], int] = {}
        self.epilogues: list[Callable[[], None]] = []
        self.memo: dict[object, Any] = {}  # things made once per kernel, by what they were made from
        self.tabulated: dict[
            Expr, Late[tuple[int, int] | None]
        ] = {}  # the bounds of values that are looked up
        self.gathers = 0  # how many SIMD gathers have been emitted

        # Set by the source: row ranges, or the pieces of a streamed table and the cells for their vectors.
        self.ranges: Getter[Array] | None = None
        self.pieces: Getter[Pieces] | None = None
        self.piece_cells: dict[int, int] = {}
        self.align: Callable[[Run, Array], Array] | None = None  # moves the ends of morsels
        self.work = 0.0  # about how many rows the busiest loop will see
        self.row_cost = 1.0  # more if rows go through Python

        self.morsel_cell, self.worker_cell, self._fuel = (self.new_cells() for _ in range(3))
        self.output_cells: list[int] = []
        self._workspace_size = 0
        self._workspace = self.local(
            lambda worker: worker.run.memory.spillable(self._workspace_size, np.uint8, WORKSPACE)
        )
        self._scratch: Arena | None = None
        self._end_morsel: Loop | None = None
        self.keeps = run.kept is not None  # a hint: results for each entry of a dictionary may be at hand
        self._profiling = self.assume(lambda run: run.profile)

    def finish(self) -> str:
        for epilogue in self.epilogues:
            epilogue()
        self.run = None
        self.memo.clear()
        text = super().finish()
        self.assembly.blocks.clear()
        return text

    @contextmanager
    def frame_for(self, run: Run) -> Iterator[list[int]]:
        """The cells that each worker starts with. The addresses in them are valid inside the block."""
        cells, held = [0] * self.cells, list[Array | None]()
        try:
            for target, values in self.arguments:
                cells[target] = values(run)
            for cell, array in self.arrays:
                held.append(array(run))
                cells[cell] = address(held[-1])
            yield cells
        finally:
            held.clear()  # or an error's traceback would keep them

    # What the kernel takes from the run

    def assume(self, fact: Getter[T]) -> T:
        assert self.run
        value = fact(self.run)
        self.assumptions.append((fact, value))
        return value

    def magnitude(self, count: Getter[float]) -> float:
        """A hint, which only speed may depend on: the code also serves runs in which it is some way off."""
        assert self.run
        hint = 2.0 ** round(math.log2(exact)) if (exact := count(self.run)) > 0 else 0.0
        self.assume(lambda run: hint / _HINT_TOLERANCE <= count(run) <= hint * _HINT_TOLERANCE)
        return hint

    def words(self, values: Getter[Sequence[int]], count: int) -> int:
        """Passes `count` integers, and returns the cell of the first."""
        first = self.new_cells(count)
        self.arguments.append((slice(first, first + count), values))
        return first

    def integer(self, value: Getter[int], low: int = 0, high: int = MAX_ROWS + 1) -> Int:
        width = 1 if low >= -(2**63) and high < 2**63 else 2
        cell = self.words(
            (lambda run: (value(run),)) if width == 1 else lambda run: _halves(value(run)), width
        )
        with self.once():
            return self.cell(cell).load_int(8 * width, low, high)

    def pointer(self, array: Getter[Array | None]) -> Pointer:
        """The array is held while the kernel runs, even if another thread replaces it in some cache."""
        self.arrays.append((cell := self.new_cells(), array))
        return self.loaded_pointer(cell)

    def row_numbers(self, array: Getter[Array | None], low: int = 0) -> Buffer:
        return Buffer(self.pointer(array), 4, low, MAX_ROWS + 1)

    def loaded_pointer(self, cell: int) -> Pointer:
        with self.once():
            return self.cell(cell).load_pointer()

    def string_argument(self, value: bytes) -> Bytes:
        stored = _stored(value)
        return self._string(lambda _: stored, 32 if len(value) <= 32 else MAX_LENGTH)

    def _string(self, stored: Getter[Array], longest: int) -> Bytes:
        return Bytes(self.pointer(stored), self.integer(lambda run: len(stored(run)), 0, longest))

    def constant(self, expr: Literal | Parameter) -> SqlValue:
        if expr not in self.memo:
            self.memo[expr] = self._constant(expr)
        value: SqlValue = self.memo[expr]
        return value

    def _constant(self, expr: Literal | Parameter) -> SqlValue:
        type, datum = expr.type, constant_getter(expr)
        if isinstance(expr, Literal) and expr.value is None:
            return SqlValue.null(self, type)
        match type.form:
            case Form.TEXT if isinstance(expr, Literal):
                return SqlValue.of(type, self.string_argument(utf8(expr.value)))
            case Form.TEXT:
                return SqlValue.of(
                    type, self._string(Late(lambda run: _stored(utf8(datum(run)))), MAX_LENGTH)
                )
            case Form.BOOL if isinstance(expr, Literal):
                return SqlValue.of(type, self.bool(bool(expr.value)))
            case Form.FLOAT:
                cell = self.words(lambda run: struct.unpack("q", struct.pack("d", datum(run))), 1)
                with self.once():
                    return SqlValue.of(
                        type, self.cell(cell).load_float(8).resize(32 if type.kind is Kind.FLOAT else 64)
                    )
        low, high = self.assume(lambda run: _literal_range(datum(run)))
        number = self.integer(datum, max(low, type.bounds[0]), min(high, type.bounds[1]))
        with self.once():
            return SqlValue.of(type, number > 0 if type.form is Form.BOOL else number)

    # Each thread's own memory

    def local(self, make: Callable[[Worker], Array]) -> Pointer:
        cell = self.new_cells()
        self.setups.append(lambda worker: worker.point(cell, make(worker)))
        return self.loaded_pointer(cell)

    def buffer(self, low: int = 0, high: int = MAX_ROWS + 1) -> Buffer:
        """Room for an integer per row of a batch."""
        width = 4 if -(2**31) <= low <= high < 2**31 else 8
        with self.once():
            start = self._workspace + self._workspace_size
        self._workspace_size += (BLOCK + 2 * SLACK) * width
        return Buffer(start, width, low, high)

    def _take_scratch(self, size: Int) -> Pointer:
        self._scratch = self._scratch or Arena(self)
        return self._scratch.take(size)

    def free_scratch(self) -> None:
        """No computed string is in use at this point."""
        if self._scratch:
            self._scratch.rewind()

    # Taking morsels, and stopping

    @contextmanager
    def morsels(self, ranges: Getter[Array] | None) -> Iterator[tuple[Int, Int]]:
        """Each range that this thread wins. A morsel table starts with the next index, count and width."""
        self.ranges = ranges
        table = self.loaded_pointer(self.morsel_cell)
        with self.loop() as loop:
            index = table.atomic_add(1)
            loop.exit_if(~(index < (table + 8).load_word()))
            width = (table + 16).load_int(8, 0, 2**20)
            morsel = Buffer(table + (index.to_int(0, 2**31) + 1) * width * 8, 8, 0, MAX_COUNT)
            with self.loop() as self._end_morsel:
                yield morsel[FIRST], morsel[END]
                self._end_morsel.exit()
            morsel[WORKER] = self.cell(self.worker_cell).load_int(8)
            for column, cell in enumerate(self.output_cells, WORKER + 1):
                morsel[column] = self.cell(cell).load_int(8)

    def new_output(self) -> tuple[int, int]:
        """A cell that counts a thread's rows, and the column of the morsel table that follows it."""
        self.output_cells.append(cell := self.new_cells())
        return cell, WORKER + len(self.output_cells)

    def stop_early(self) -> None:
        """Ends this morsel, and lets no thread start another."""
        assert self._end_morsel
        (self.loaded_pointer(self.morsel_cell) + 8).store(self.word(0))
        self._end_morsel.exit()

    def spend(self, rows: Int | int) -> None:
        """Accounts for work, so that a long kernel calls Python now and then and can be cancelled."""
        spent = self.cell(self._fuel).load_word() + rows
        self.cell(self._fuel).store(spent)
        with self.when(self.word(_FUEL) < spent, rare=True):
            self.cell(self._fuel).store(self.word(0))
            self.request(_poll)

    def tally(self, operator: object, what: str, amount: Callable[[], Int]) -> None:
        """Adds to a count that EXPLAIN ANALYZE shows; other runs have no code for it."""
        if self._profiling:
            if (operator, what) not in self.tallies:
                self.tallies[operator, what] = self.new_cells()
            cell = self.cell(self.tallies[operator, what])
            cell.store(cell.load_word() + amount())


def constant_getter(expr: Literal | Parameter) -> Getter[Any]:
    return (lambda _: expr.value) if isinstance(expr, Literal) else lambda run: run.parameters[expr.index]


def utf8(value: Datum) -> bytes:
    assert isinstance(value, str | bytes)
    return value.encode() if isinstance(value, str) else value


def _stored(value: bytes) -> Array:
    return padded(np.frombuffer(value, np.uint8))


def _poll(worker: Worker, amount: int) -> None:
    """Every request checks for cancellation, so this one has nothing more to do."""


def _halves(value: int) -> tuple[int, int]:
    return (value + 2**63) % 2**64 - 2**63, value >> 64


def _literal_range(value: int) -> tuple[int, int]:
    size = max(value, ~value).bit_length()
    bits = next(bits for bits in _LITERAL_BITS if bits >= size)
    return -(1 << bits) if value < 0 else 0, (1 << bits) - 1
