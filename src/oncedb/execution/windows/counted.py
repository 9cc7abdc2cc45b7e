"""The rows that count for a call, and how to find the nth of those within a frame."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from oncedb.codegen import Bool, Buffer, Int
from oncedb.execution.kernel import Kernel
from oncedb.execution.run import Late, Run
from oncedb.execution.windows.arrangement import Arrangement, Span, row_numbers
from oncedb.plan.expressions import Expr
from oncedb.plan.vectors import MAX_ROWS, Array, Flat


class Counted:
    """The positions where `mask` is set; None stands for all. A *rank* is an index among them."""

    def __init__(self, rows: Arrangement, mask: Late[Array | None]) -> None:
        self._rows, self.mask = rows, mask
        self.before = Late(self._count)
        self.positions = Late(lambda run: row_numbers(run, np.flatnonzero(self.flags(run))))

    def flags(self, run: Run) -> Array:
        mask = self.mask(run)
        return np.ones(self._rows.rows(run), np.bool_) if mask is None else mask

    def _count(self, run: Run) -> Array:
        before = run.memory.allocate(self._rows.rows(run) + 1, np.int32, zeroed=True)
        np.cumsum(self.flags(run), dtype=np.int32, out=before[1:])
        return before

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
        return _unless_all(run, np.logical_and.reduce(tests)) if tests else None

    return Counted(rows, Late(mask))


def first_occurrences(rows: Arrangement, among: Counted, exprs: tuple[Expr, ...]) -> Late[Array]:
    return rows.first_occurrences(exprs, among.mask)


def without_repeats(rows: Arrangement, among: Counted, exprs: tuple[Expr, ...]) -> Counted:
    firsts = rows.once(first_occurrences, among, exprs)
    return Counted(
        rows,
        Late(lambda run: _unless_all(run, among.flags(run) & (firsts(run) == np.arange(rows.rows(run))))),
    )


def _unless_all(run: Run, flags: Array) -> Array | None:
    if flags.all():
        return None
    mask = run.memory.allocate(len(flags), np.bool_)
    mask[:] = flags
    return mask
