"""The rows that count for a call, and how to find the nth of those within a frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from oncedb.codegen import Bool, Buffer, Int
from oncedb.columns.vectors import MAX_ROWS, Array, Flat, Vector
from oncedb.execution.arrays.numbers import filled, positions_of, running_count
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.sorted_rows import SortedRows, Span
from oncedb.physical.values import NOTHING, Fact, Value, is_present
from oncedb.plan.expressions import Expr


class Counted:
    """The positions where `mask` is set; None stands for all. A *rank* is an index among them."""

    def __init__(self, rows: SortedRows, mask: Value[Array | None]) -> None:
        self.mask, self.flags = mask, Fact(flags_of, RUN, mask, rows.rows)
        self.before = Fact(counted_before, RUN, self.flags)
        self.positions = Fact(counted_positions, RUN, self.flags)

    def _is_all(self, kernel: Kernel) -> bool:
        return not kernel.assume(self.mask.map(is_present))

    def includes(self, kernel: Kernel, position: Int) -> Bool:
        return (
            kernel.bool(True) if self._is_all(kernel) else Buffer(kernel.pointer(self.flags), 1)[position] > 0
        )

    def rank(self, kernel: Kernel, position: Int) -> Int:
        """How many count before `position`."""
        return position if self._is_all(kernel) else kernel.row_numbers(self.before)[position]

    def ranks(self, kernel: Kernel, spans: Sequence[Span]) -> list[Span]:
        return [(self.rank(kernel, first), self.rank(kernel, end)) for first, end in spans]

    def position(self, kernel: Kernel, rank: Int, exists: Bool) -> Int:
        safe = kernel.select(exists, rank, kernel.int(0)).within(0, MAX_ROWS)
        return safe if self._is_all(kernel) else kernel.row_numbers(self.positions)[safe]

    def nth(self, kernel: Kernel, ranks: Sequence[Span], index: Int, exists: Bool) -> Int:
        """The position of the row that has `index` others before it within `ranks`."""
        rank = ranks[0][0] + index
        for (_, end), (following, _) in pairwise(ranks):
            rank = kernel.select(rank < end, rank, rank + following - end)
        return self.position(kernel, rank, exists)


def total_size(spans: Sequence[Span]) -> Int:
    first, *others = (end - first for first, end in spans)
    return sum(others, first).within(0, MAX_ROWS)


def counted(rows: SortedRows, present: Expr | None, condition: Expr | None) -> Counted:
    """The rows where `present` is not NULL and `condition` is true."""

    values, tests = (rows.vector(expr) if expr else NOTHING for expr in (present, condition))
    return Counted(rows, Fact(mask_of, RUN, values, tests))


def first_occurrences(rows: SortedRows, among: Counted, exprs: tuple[Expr, ...]) -> Value[Array]:
    return rows.first_occurrences(exprs, among.mask)


def without_repeats(rows: SortedRows, among: Counted, exprs: tuple[Expr, ...]) -> Counted:
    firsts = rows.once(first_occurrences, among, exprs)

    return Counted(rows, Fact(mask_of_firsts, RUN, among.flags, firsts))


def flags_of(run: Run, mask: Array | None, rows: int) -> Array:
    return filled(run, rows, np.bool_, lambda _: True) if mask is None else mask


def counted_before(run: Run, flags: Array) -> Array:
    return running_count(run, len(flags), flags.__getitem__)


def counted_positions(run: Run, flags: Array) -> Array:
    return positions_of(run, len(flags), flags.__getitem__)


def mask_of(run: Run, present: Vector | None, condition: Flat | None) -> Array | None:
    tests = [each.valid for each in (present, condition) if each is not None and each.valid is not None]
    tests += [] if condition is None else [condition.data]
    if not tests:
        return None
    return _unless_all(run, len(tests[0]), lambda at: np.logical_and.reduce([test[at] for test in tests]))


def mask_of_firsts(run: Run, flags: Array, firsts: Array) -> Array | None:
    return _unless_all(run, len(flags), lambda at: flags[at] & (firsts[at] == np.arange(at.start, at.stop)))


def _unless_all(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array | None:
    mask = filled(run, rows, np.bool_, flags)
    return None if mask.all() else mask
