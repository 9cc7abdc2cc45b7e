"""Sets of integers as a bit each: how they are made, and how generated code tests them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from oncedb.codegen import Bool, Int, Word, simd
from oncedb.columns.vectors import MAX_ROWS, Array, round_range
from oncedb.data_classes import dataclass
from oncedb.execution.arrays.key_sets import Bitmap
from oncedb.execution.arrays.numbers import Bounds
from oncedb.execution.kernels.batch import Batch
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import Finish
from oncedb.execution.kernels.scope import Carried, Scope
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.workers import Worker
from oncedb.physical.values import Value, is_zero
from oncedb.plan.expressions import Column, Expr

_ALWAYS_WORTHWHILE = 1 << 23
_BITS_PER_KEY = 512


def extent_for(run: Run, bounds: Bounds | None, keys: float) -> tuple[int, int] | None:
    """The `low` and `span` of a bitmap for about this many keys, unless it would be too sparse or large."""
    if bounds is None or max(-bounds[0], bounds[1]) >= 2**62:
        return None
    low, high = bounds
    low = 0 if 0 <= low <= high // 8 + 64 else low  # which spares a subtraction
    worthwhile = min(max(_ALWAYS_WORTHWHILE, _BITS_PER_KEY * keys), MAX_ROWS, run.memory.limit // 2)
    return (low, high - low + 1) if high - low < worthwhile else None


def bit_position(kernel: Kernel, extent: Value[tuple[int, int] | None], number: Int) -> Int:
    """Where `number` is in a bitmap of this extent; its spare bit if outside."""
    if extent not in kernel.memo:
        least, greatest = kernel.assume(extent.item(0).map(range_around))
        low = kernel.integer(extent.item(0), least, greatest) if least or greatest else 0
        kernel.memo[extent] = low, kernel.integer(extent.item(1))
    low, span = kernel.memo[extent]
    return simd.at_most(number - low, span)


def range_around(number: int) -> Bounds:
    return round_range(number, number)


@dataclass(frozen=True)
class BitmapAccess:
    """Generated code's way to a bitmap, in a kernel that assumes that there is one."""

    bitmap: Value[Bitmap | None]

    def contains(self, kernel: Kernel, number: Int) -> Bool:
        words = kernel.pointer(self.bitmap.attr("words"))
        kernel.gathers += number.lanes > 1
        return simd.test_bit(words, bit_position(kernel, self.bitmap.attr("extent"), number)) > 0

    def rank(self, kernel: Kernel, number: Int) -> tuple[Int, Bool]:
        """How many members are less than `number`, and whether it is one."""
        position = bit_position(kernel, self.bitmap.attr("extent"), number)
        word = self.word(kernel, position)
        before = kernel.row_numbers(self.bitmap.attr("ranks"))[position >> 6]
        below = (word & ((kernel.word(1) << (position & 63)) - 1)).count_ones()
        return (before + below).within(0, MAX_ROWS), ((word >> (position & 63)) & 1).equals(1)

    def word(self, kernel: Kernel, position: Int) -> Word:
        """The word that holds a bit."""
        return (kernel.pointer(self.bitmap.attr("words")) + (position >> 6) * 8).load_word()


class BuildBitmap:
    """A sink that gives the set of an expression's values, all of which lie within the extent."""

    label = "bitmap"

    def __init__(self, expr: Expr, extent: Value[tuple[int, int] | None]) -> None:
        self._expr, self._extent = expr, extent

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return self._extent, *scope.needs([self._expr])

    def _allocate(self, worker: Worker) -> Array:
        size = worker.results[self._extent][1] // 64 + 1
        words = worker.held[self] = worker.run.memory.spillable(size, np.uint64, TABLES, zeroed=True)
        return words

    def emit(self, batch: Batch) -> Finish[Bitmap]:
        kernel = batch.kernel
        words = kernel.local(self._allocate)
        column = batch.scope.resolve(self._expr)
        own_rows = isinstance(column, Column) and isinstance(batch.scope.bindings[column], Carried)
        if own_rows and batch.divert_masks and kernel.assume(self._extent.item(0).map(is_zero)):
            batch.divert_masks(lambda first, mask: (at := words + (first >> 3)).store(at.load_word() | mask))
            return self._finish
        with batch.rows([self._expr]) as (_, row):
            number, valid = row.number(self._expr)
            position = bit_position(kernel, self._extent, number)
            word = words + (position >> 6) * 8
            word.store(word.load_word() | (valid.to_int().word() << (position & 63)))
        return self._finish

    def _finish(self, outcome: Outcome) -> Bitmap:
        low, span = outcome.results[self._extent]
        words, *others = (worker.held[self] for worker in outcome.workers)
        for other in others:
            words |= other
        return Bitmap(low, span, words)
