"""Sets of integers as a bit each: how they are made, and how generated code tests them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncedb.codegen import Bool, Int, Word, simd
from oncedb.execution.batch import Batch
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.memory import TABLES
from oncedb.execution.morsels import Outcome
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Bounds, Carried
from oncedb.execution.workers import Worker
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.vectors import MAX_ROWS, Array, Packed, allocate, round_range

_ALWAYS_WORTHWHILE = 1 << 23
_BITS_PER_KEY = 512
_TELLING_HITS = 5


@dataclass(frozen=True, eq=False)
class Bitmap:
    """Bit `n` stands for `low + n`. Bit `span` exists, and is clear."""

    low: int
    span: int
    words: Array

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.words).sum(dtype=np.int64))

    @cached_property
    def ranks(self) -> Array:
        """For each word, the number of bits set before it."""
        ranks = allocate(len(self.words), np.int32)
        ranks[0] = 0
        np.bitwise_count(self.words[:-1]).cumsum(dtype=np.int32, out=ranks[1:])
        return ranks

    def share_of(self, link: Packed) -> float:
        """About what share of a link's children have their parent here. Many parents may have none."""
        places = np.minimum((link.sample - self.low).view(np.uint64), self.span)
        hits = np.count_nonzero((self.words[places >> 6] >> (places & 63)) & 1)
        even, size = self.count / max(link.limit, 1), max(len(places), 1)
        return float(hits / size) if hits >= _TELLING_HITS else min(even, _TELLING_HITS / size)

    def bounds(self) -> Bounds | None:
        """Wide by up to a word at each end."""
        occupied = self.words != 0
        first, last = int(occupied.argmax()), len(occupied) - 1 - int(occupied[::-1].argmax())
        return self.low + 64 * first, self.low + 64 * last + 63

    def values(self) -> Array:
        occupied = np.flatnonzero(self.words)
        bits = np.flatnonzero(np.unpackbits(self.words[occupied].view(np.uint8), bitorder="little"))
        values: Array = (occupied[bits >> 6] << 6) + (bits & 63) + self.low
        return values


def extent_for(run: Run, bounds: Bounds | None, keys: float) -> tuple[int, int] | None:
    """The `low` and `span` of a bitmap for about this many keys, unless it would be too sparse or large."""
    if bounds is None or max(-bounds[0], bounds[1]) >= 2**62:
        return None
    low, high = bounds
    low = 0 if 0 <= low <= high // 8 + 64 else low  # which spares a subtraction
    worthwhile = min(max(_ALWAYS_WORTHWHILE, _BITS_PER_KEY * keys), MAX_ROWS, run.memory.limit // 2)
    return (low, high - low + 1) if high - low < worthwhile else None


def bit_position(kernel: Kernel, extent: Getter[tuple[int, int]], number: Int) -> Int:
    """Where `number` is in a bitmap of this extent; its spare bit if outside."""
    if extent not in kernel.memo:
        least, greatest = kernel.assume(lambda run: round_range(low := extent(run)[0], low))
        low = kernel.integer(lambda run: extent(run)[0], least, greatest) if least or greatest else 0
        kernel.memo[extent] = low, kernel.integer(lambda run: extent(run)[1])
    low, span = kernel.memo[extent]
    return simd.at_most(number - low, span)


class BitmapAccess:
    """Generated code's way to a bitmap that some run will have."""

    def __init__(self, bitmap: Getter[Bitmap | None]) -> None:
        self._maybe = bitmap

    def get(self, run: Run) -> Bitmap:
        bitmap = self._maybe(run)
        assert bitmap
        return bitmap

    def _extent(self, run: Run) -> tuple[int, int]:
        bitmap = self.get(run)
        return bitmap.low, bitmap.span

    def contains(self, kernel: Kernel, number: Int) -> Bool:
        words = kernel.pointer(lambda run: self.get(run).words)
        kernel.gathers += number.lanes > 1
        return simd.test_bit(words, bit_position(kernel, self._extent, number)) > 0

    def rank(self, kernel: Kernel, number: Int) -> tuple[Int, Bool]:
        """How many members are less than `number`, and whether it is one."""
        position = bit_position(kernel, self._extent, number)
        word = self.word(kernel, position)
        before = kernel.row_numbers(lambda run: self.get(run).ranks)[position >> 6]
        below = (word & ((kernel.word(1) << (position & 63)) - 1)).count_ones()
        return (before + below).within(0, MAX_ROWS), ((word >> (position & 63)) & 1).equals(1)

    def word(self, kernel: Kernel, position: Int) -> Word:
        """The word that holds a bit."""
        return (kernel.pointer(lambda run: self.get(run).words) + (position >> 6) * 8).load_word()


class Mark:
    """A sink that gives the set of an expression's values, all of which lie within the extent."""

    label = "bitmap"

    def __init__(self, expr: Expr, extent: Late[tuple[int, int] | None]) -> None:
        self._expr, self._maybe = expr, extent

    def _extent(self, run: Run) -> tuple[int, int]:
        extent = self._maybe(run)
        assert extent
        return extent

    def _allocate(self, worker: Worker) -> Array:
        run = worker.run
        words = worker.held[self] = run.memory.spillable(
            self._extent(run)[1] // 64 + 1, np.uint64, TABLES, zeroed=True
        )
        return words

    def emit(self, batch: Batch) -> Callable[[Outcome], Bitmap]:
        kernel = batch.kernel
        words = kernel.local(self._allocate)
        column = batch.scope.resolve(self._expr)
        own_rows = isinstance(column, Column) and isinstance(batch.scope.bindings[column], Carried)
        if own_rows and batch.divert_masks and kernel.assume(lambda run: self._extent(run)[0] == 0):
            batch.divert_masks(lambda first, mask: (at := words + (first >> 3)).store(at.load_word() | mask))
            return self._finish
        with batch.rows([self._expr]) as (_, row):
            number, valid = row.number(self._expr)
            position = bit_position(kernel, self._extent, number)
            word = words + (position >> 6) * 8
            word.store(word.load_word() | (valid.to_int().word() << (position & 63)))
        return self._finish

    def _finish(self, outcome: Outcome) -> Bitmap:
        low, span = self._extent(outcome.run)
        words, *others = (worker.held[self] for worker in outcome.workers)
        for other in others:
            words |= other
        return Bitmap(low, span, words)
