"""The rows that count for a call, and how to find the nth of those within a frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from oncedb.codegen import Bool, Buffer, Int
from oncedb.execution.kernel import Kernel
from oncedb.execution.run import Late, Run
from oncedb.execution.windows.arrangement import Arrangement, Span, filled, positions_of, running_count
from oncedb.plan.expressions import Expr
from oncedb.plan.vectors import MAX_ROWS, Array, Flat


class Counted:
    """The positions where `mask` is set; None stands for all. A *rank* is an index among them."""

    def __init__(self, rows: Arrangement, mask: Late[Array | None]) -> None:
        self._rows, self.mask = rows, mask
        self.before = Late(lambda run: running_count(run, rows.rows(run), self.flags(run).__getitem__))
        self.positions = Late(lambda run: positions_of(run, rows.rows(run), self.flags(run).__getitem__))
        self.flags = Late(self._flags)

    def _flags(self, run: Run) -> Array:
        mask = self.mask(run)
        return filled(run, self._rows.rows(run), np.bool_, lambda _: True) if mask is None else mask

    def _is_all(self, kernel: Kernel) -> bool:
        return kernel.assume(lambda run: self.mask(run) is None)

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


def size_of(spans: Sequence[Span]) -> Int:
    first, *others = (end - first for first, end in spans)
    return sum(others, first).within(0, MAX_ROWS)


def counted(rows: Arrangement, present: Expr | None, condition: Expr | None) -> Counted:
    """The rows where `present` is not NULL and `condition` is true."""

    def mask(run: Run) -> Array | None:
        vectors = [rows.vector(expr)(run) for expr in (present, condition) if expr]
        tests = [vector.valid for vector in vectors if vector.valid is not None]
        if condition:
            assert isinstance(vectors[-1], Flat)
            tests.append(vectors[-1].data)
        if not tests:
            return None
        return _unless_all(
            run, rows.rows(run), lambda at: np.logical_and.reduce([test[at] for test in tests])
        )

    return Counted(rows, Late(mask))


def first_occurrences(rows: Arrangement, among: Counted, exprs: tuple[Expr, ...]) -> Late[Array]:
    return rows.first_occurrences(exprs, among.mask)


def without_repeats(rows: Arrangement, among: Counted, exprs: tuple[Expr, ...]) -> Counted:
    firsts = rows.once(first_occurrences, among, exprs)

    def mask(run: Run) -> Array | None:
        flags, first = among.flags(run), firsts(run)
        return _unless_all(
            run, len(flags), lambda at: flags[at] & (first[at] == np.arange(at.start, at.stop))
        )

    return Counted(rows, Late(mask))


def _unless_all(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array | None:
    mask = filled(run, rows, np.bool_, flags)
    return None if mask.all() else mask
