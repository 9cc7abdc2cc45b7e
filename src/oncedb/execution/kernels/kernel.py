"""A kernel being written, with a record of everything that it takes from the run.

Whatever shapes the code goes through `assume`; the rest is an argument. A later run that meets the
same assumptions fills in the arguments and calls the same machine code, without writing anything.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from oncedb.caching import cached_property
from oncedb.codegen import Buffer, Bytes, Code, Int, Loop, Pointer, SqlValue
from oncedb.codegen.code import MAX_COUNT
from oncedb.codegen.jit import MachineCode
from oncedb.codegen.text import MAX_LENGTH
from oncedb.columns.vectors import MAX_ROWS, Array, address, padded
from oncedb.datatypes.types import Datum, Form, Kind
from oncedb.execution.arrays.numbers import Bounds
from oncedb.execution.runtime.memory import ROWS, WORKSPACE
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import RUN, value_of
from oncedb.execution.runtime.signature import END, FIRST, WORKER, CompiledKernel, Signature
from oncedb.execution.runtime.workers import Worker
from oncedb.physical.tasks import Task
from oncedb.physical.values import Constant, Value, folded, is_present
from oncedb.plan.expressions import Expr, Literal, Parameter

T = TypeVar("T")

BLOCK = 1024  # rows that move from step to step together; a batch may run over by `SLACK`
SLACK = 64


OUTPUT = "output"  # the counter of the rows that reach the sink

_PROFILED = RUN.attr("observer").map(is_present).named("the run is profiled")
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

    def give_back(self, unused: Pointer) -> None:
        """The rest of what was taken last."""
        self._kernel.cell(self._free).store(unused)

    def rewind(self) -> None:
        self._kernel.cell(self._free).store(self._kernel.cell(self._start).load_word())

    def _grow(self, worker: Worker, size: int) -> None:
        chunks = worker.held.setdefault(self, [])
        usual = min(2 * len(chunks[-1]), 1 << 26) if chunks else 1 << 14
        chunks.append(chunk := worker.run.memory.spillable(max(size + 1, usual), np.uint8))
        worker.frame[self._start] = worker.frame[self._free] = start = address(chunk)
        worker.frame[self._end] = start + len(chunk)


class Kernel(Code):
    def __init__(self, results: Results) -> None:
        super().__init__()
        self._results: Results | None = results
        self.signature = Signature(self.new_cells(), self.new_cells())
        self.guesses: dict[Value[Any], object] = {}
        self.forecasts: dict[object, Callable[[Results], object]] = {}  # by sink: about what it will leave
        self.epilogues: list[Callable[[], None]] = []
        self.memo: dict[object, Any] = {}  # things made once per kernel, by what they were made from
        self.tabulated: dict[Expr, Value[Bounds | None]] = {}  # the bounds of values that are looked up
        self.gathers = 0  # how many SIMD gathers have been emitted
        self.work = 0.0  # about how many rows the busiest loop will see
        self.scans_in_simd = False  # that loop takes many rows at a time
        self.rows_looped = 0.0  # about how many pass, one at a time, through all the loops over batches
        self.is_in_loop = False  # it is called for each round of a recursion, or each batch of partitions
        self.row_cost = 1.0  # more if rows go through Python
        self._fuel = self.new_cells()
        self._poll = partial(_poll, self._fuel)
        self._workspace_size = 0
        self._scratch: Arena | None = None
        self._end_morsel: Loop | None = None
        self.has_cache = results[RUN].cache is not None  # a hint: results per entry may be at hand
        self._profiling = self.assume(_PROFILED)

    def finish(self) -> str:
        for epilogue in self.epilogues:
            epilogue()
        self._results = None
        self.memo.clear()
        text = super().finish()
        self.assembly.blocks.clear()
        return text

    def compiled_as(self, code: MachineCode) -> CompiledKernel:
        frame = [self.signature.constants.get(cell, 0) for cell in range(self.cells)]
        return CompiledKernel(
            self.signature, code, frame, self.requests, self.traps, self.work * self.row_cost
        )

    # What the kernel takes from the run

    def assume(self, fact: Value[T]) -> T:
        """The code is right only for runs in which the fact is what it is now."""
        value = self._read(fact)
        if not isinstance(fact, Constant):
            self.signature.assumptions[fact] = value
        return value

    def magnitude(self, count: Value[Any], least: float = 0) -> float:
        """A hint, which only speed may depend on: the code also serves runs in which it is some way off."""
        exact = max(self._read(count), least)
        hint = 2.0 ** round(math.log2(exact)) if exact > 0 else 0.0
        if not isinstance(count, Constant):
            self.assume(count.map(is_about, hint=hint, least=least))
        return hint

    def guess(self, task: Task[T], likely: Callable[[], T]) -> None:
        """For a task that proves useful only as the code is written, and so may not be finished.

        The kernel is written as if its value were `likely()`. The scheduler then runs the task, and has the
        kernel written again unless its assumptions hold.
        """
        assert self._results is not None
        if task not in self.guesses and task not in self._results.home_of(task):
            self.guesses[task] = likely()

    def _read(self, value: Value[T]) -> T:
        assert self._results is not None
        found: Any
        if not self.guesses or self.guesses.keys().isdisjoint(value.tasks):
            found = self._results[value]
        elif value.function:
            found = value.function(*map(self._read, value.inputs))
        else:
            found = self.guesses[value]
        return cast(T, found)

    def words(self, values: Value[Sequence[int]], count: int) -> int:
        """Passes `count` integers, and returns the cell of the first."""
        first = self.new_cells(count)
        if isinstance(values, Constant):
            self.signature.constants.update(enumerate(values.value, first))
        else:
            self.signature.words.append((slice(first, first + count), values))
        return first

    def integer(self, value: Value[int] | int, low: int = 0, high: int = MAX_ROWS + 1) -> Int:
        """An argument, even if it is known already: code that differs only in arguments is compiled once."""
        value = value.value if isinstance(value, Constant) else value
        width = 1 if low >= -(2**63) and high < 2**63 else 2
        if width == 2:
            cell = self.words(value.map(halves) if isinstance(value, Value) else Constant(halves(value)), 2)
        elif isinstance(value, Value):
            self.signature.integers.append((cell := self.new_cells(), value))
        else:
            self.signature.constants[cell := self.new_cells()] = value
        with self.once():
            return self.cell(cell).load_int(8 * width, low, high)

    def pointer(self, array: Value[Array | None] | Array) -> Pointer:
        """The array is held while the kernel runs, even if another thread replaces it in some cache."""
        given, cell = array.value if isinstance(array, Constant) else array, self.new_cells()
        if isinstance(given, Value):
            self.signature.addresses.append((cell, given))
        else:
            self.signature.held.append(given)
            self.signature.constants[cell] = address(given)
        return self.loaded_pointer(cell)

    def row_numbers(self, array: Value[Array | None] | Array, low: int = 0) -> Buffer:
        return Buffer(self.pointer(array), 4, low, MAX_ROWS + 1)

    def loaded_pointer(self, cell: int) -> Pointer:
        with self.once():
            return self.cell(cell).load_pointer()

    def fact_of(self, constant: Literal | Parameter, function: Callable[[Any], Any]) -> Any:
        return self.assume(folded(function, value_of(constant)))

    def string_of(
        self, constant: Literal | Parameter, function: Callable[..., bytes], **settings: Any
    ) -> Bytes:
        return self._string(folded(function, value_of(constant), **settings))

    def _string(self, value: Value[Any]) -> Bytes:
        stored = folded(stored_bytes, value)
        length = folded(len, stored)
        return Bytes(self.pointer(stored), self.integer(length, 0, self.assume(folded(longest_like, length))))

    def constant(self, expr: Literal | Parameter) -> SqlValue:
        if expr not in self.memo:
            self.memo[expr] = self._constant(expr)
        value: SqlValue = self.memo[expr]
        return value

    def _constant(self, expr: Literal | Parameter) -> SqlValue:
        type, datum = expr.type, value_of(expr)
        if isinstance(expr, Literal) and expr.value is None:
            return SqlValue.null(self, type)
        match type.form:
            case Form.TEXT:
                return SqlValue.of(type, self._string(datum))
            case Form.BOOL if isinstance(expr, Literal):
                return SqlValue.of(type, self.bool(bool(expr.value)))
            case Form.FLOAT:
                cell = self.words(folded(float_bits, datum), 1)
                with self.once():
                    return SqlValue.of(
                        type, self.cell(cell).load_float(8).resize(32 if type.kind is Kind.FLOAT else 64)
                    )
        low, high = self._read(folded(literal_range, datum))
        self.assume(folded(suits_range, datum, low=low, high=high))
        number = self.integer(datum, max(low, type.bounds[0]), min(high, type.bounds[1]))
        with self.once():
            return SqlValue.of(type, number > 0 if type.form is Form.BOOL else number)

    # Each thread's own memory

    def local(self, make: Callable[[Worker], Array]) -> Pointer:
        cell = self.new_cells()
        self.signature.setups.append(lambda worker: worker.point(cell, make(worker)))
        return self.loaded_pointer(cell)

    def local_array(
        self, count: Value[int], dtype: DTypeLike, share: float = ROWS, *, each: int = 1, zeroed: bool = False
    ) -> tuple[Pointer, int]:
        """`count` times `each` elements. With it comes the key under which a worker holds the array."""

        def allocate(worker: Worker) -> Array:
            return worker.run.memory.spillable(worker.results[count] * each, dtype, share, zeroed=zeroed)

        return self.local(allocate), self.cells - 1

    @cached_property
    def _workspace(self) -> Pointer:
        return self.local(self._new_workspace)

    def _new_workspace(self, worker: Worker) -> Array:
        return worker.run.memory.spillable(self._workspace_size, np.uint8, WORKSPACE)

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

    @contextmanager
    def own_scratch(self) -> Iterator[None]:
        """What the body frees is only what it has taken."""
        outer, self._scratch = self._scratch, None
        try:
            yield
        finally:
            self._scratch = outer

    def free_scratch(self) -> None:
        """No computed string is in use at this point."""
        if self._scratch:
            self._scratch.rewind()

    # Taking morsels, and stopping

    @contextmanager
    def morsels(self, ranges: Value[Array] | None) -> Iterator[tuple[Int, Int]]:
        """Each range that this thread wins. A morsel table starts with the next index, count and width."""
        self.signature.ranges = ranges
        table = self.loaded_pointer(self.signature.morsel_cell)
        with self.loop() as loop:
            index = table.atomic_add(1)
            loop.exit_unless(index < (table + 8).load_word())
            width = (table + 16).load_int(8, 0, 2**20)
            morsel = Buffer(table.plus((index.to_int(0, 2**31) + 1) * width, 8), 8, 0, MAX_COUNT)
            with self.loop() as self._end_morsel:
                yield morsel[FIRST], morsel[END]
                self._end_morsel.exit()
            morsel[WORKER] = self.cell(self.signature.worker_cell).load_int(8)
            for column, cell in enumerate(self.signature.output_cells, WORKER + 1):
                morsel[column] = self.cell(cell).load_int(8)

    def new_output(self) -> tuple[int, int]:
        """A cell that counts a thread's rows, and the column of the morsel table that follows it."""
        self.signature.output_cells.append(cell := self.new_cells())
        return cell, WORKER + len(self.signature.output_cells)

    def stop_early(self) -> None:
        """Ends this morsel, and lets no thread start another."""
        assert self._end_morsel
        (self.loaded_pointer(self.signature.morsel_cell) + 8).store(self.word(0))
        self._end_morsel.exit()

    def spend(self, rows: Int | int) -> None:
        """Accounts for work, so that a long kernel calls Python now and then and can be cancelled."""
        spent = self.cell(self._fuel).load_word() + rows
        self.cell(self._fuel).store(spent)
        with self.when(self.word(_FUEL) < spent, rare=True):
            self.request(self._poll)

    def count_for_profile(self, counter: object, rows: Callable[[], Int]) -> None:
        """Adds to a counter, in a run that is profiled. Other runs have no code for it."""
        if self._profiling:
            if counter not in self.signature.counters:
                self.signature.counters[counter] = self.new_cells()
            cell = self.cell(self.signature.counters[counter])
            cell.store(cell.load_word() + rows())


def is_about(count: float, hint: float, least: float) -> bool:
    return hint / _HINT_TOLERANCE <= max(count, least) <= hint * _HINT_TOLERANCE


def float_bits(value: float) -> Sequence[int]:
    return struct.unpack("q", struct.pack("d", value))


def utf8(value: Datum) -> bytes:
    assert isinstance(value, str | bytes)
    return value.encode() if isinstance(value, str) else value


def stored_bytes(value: Datum) -> Array:
    return padded(np.frombuffer(utf8(value), np.uint8))


def _poll(fuel: int, worker: Worker, amount: int) -> None:
    """Every request checks for cancellation, so this one has only to start the count again."""
    worker.frame[fuel] = 0


def halves(value: int) -> tuple[int, int]:
    return (value + 2**63) % 2**64 - 2**63, value >> 64


def literal_range(value: int) -> tuple[int, int]:
    size = max(value, ~value).bit_length()
    bits = next(bits for bits in _LITERAL_BITS if bits >= size)
    return -(1 << bits) if value < 0 else 0, (1 << bits) - 1


def suits_range(value: int, low: int, high: int) -> bool:
    """Code for a range serves smaller values too, unless its arithmetic is wider than theirs need be."""
    return low <= value <= high if high < 2**31 else literal_range(value) == (low, high)


def longest_like(length: int) -> int:
    """Short strings are compared in one step."""
    return 32 if length <= 32 else MAX_LENGTH
