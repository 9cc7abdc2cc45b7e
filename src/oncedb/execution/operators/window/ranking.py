"""A partition's counted rows in a second order: that of a quantile, or of ORDER BY among the arguments.

A row's *standing* is the number of its partition's counted rows that come before it in that order. For long
frames that move there is a wavelet matrix of the standings (Claude and Navarro, 2012), which finds the nth
of a frame, or counts those below a standing, in one step per bit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oncedb.codegen import Bool, Int
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.execution.arrays.numbers import filled, positions_of, running_count
from oncedb.execution.arrays.pieces import even_spans
from oncedb.execution.operators.window.counted import Counted, total_size
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.sorted_rows import Runs, SortedRows, Span, run_id, run_span
from oncedb.physical.values import Fact
from oncedb.plan.expressions import SortKey


class Ranking:
    """Where a method takes `ranks`, those are a frame's; None stands for the whole partition."""

    def __init__(self, rows: SortedRows, among: Counted, keys: tuple[SortKey, ...]) -> None:
        self._among, self.order = among, rows.once(SortedRows.reordered, keys)
        self.equal_keys = rows.runs_within(self.order, [key.expr for key in keys])
        self._sorted = Fact(counted_in_order, RUN, self.order, among.mask)
        self._standings = Fact(standings_of, RUN, self.order, rows.partitions, among.flags, among.before)
        self._levels = Fact(wavelet_matrix, RUN, self._standings, among.flags)

    def standing(self, place: CurrentRow) -> Int:
        return place.kernel.row_numbers(self._standings)[place.position]

    def ties(self, place: CurrentRow) -> Span:
        """The standings of the rows with the same keys as this one. All rows must count."""
        kernel = place.kernel
        first, end = run_span(
            kernel, self.equal_keys, run_id(kernel, self.equal_keys, place.start + self.standing(place))
        )
        return (first - place.start).within(0, MAX_ROWS), (end - place.start).within(0, MAX_ROWS)

    def nth(self, place: CurrentRow, ranks: Sequence[Span] | None, index: Int, exists: Bool) -> Int:
        """The position of the row that `index` others come before."""
        kernel = place.kernel
        standing = index = kernel.select(exists, index, kernel.int(0)).within(0, MAX_ROWS)
        if ranks:
            standing, _ = self._descend(place, ranks, lambda bit, below: below <= index)
        rank = kernel.select(exists, self._among.rank(kernel, place.start) + standing, kernel.int(0))
        return kernel.row_numbers(self._sorted)[rank]

    def count_below(self, place: CurrentRow, ranks: Sequence[Span] | None, standing: Int) -> Int:
        if not ranks:
            return standing
        return self._descend(place, ranks, lambda bit, below: (standing.word() >> bit & 1).equals(1))[1]

    def _descend(
        self, place: CurrentRow, ranks: Sequence[Span], is_set: Callable[[Int, Int], Bool]
    ) -> tuple[Int, Int]:
        """Builds a standing bit by bit; returns it, and how many of the frame are below it.

        `is_set` is given a bit's number, and how many would be below if that bit were set.
        """
        kernel, levels = place.kernel, self._levels
        stride = kernel.integer(levels.map(bytes_per_level))
        depth = kernel.integer(levels.map(len), 0, 32)
        variables = [kernel.counter(edge) for span in ranks for edge in span]
        standing, below = kernel.counter(0), kernel.counter(0)
        with kernel.count(0, depth) as step:
            level, edges = kernel.pointer(levels) + step * stride, [each.value for each in variables]
            ones = []
            for edge in edges:
                pair = level + 8 + (edge >> 6) * 16
                in_word = (pair.load_word() & kernel.low_bits(edge & 63)).count_ones()
                ones.append((pair + 8).load_int(8, 0, MAX_ROWS) + in_word)
            zeros = [edge - count for edge, count in zip(edges, ones, strict=True)]
            with_zeros = below.value + total_size(list(zip(zeros[::2], zeros[1::2], strict=True)))
            chosen = is_set(depth - 1 - step, with_zeros)
            below.value = kernel.select(chosen, with_zeros, below.value)
            standing.value = standing.value * 2 + chosen.to_int()
            for variable, zero, one in zip(variables, zeros, ones, strict=True):
                variable.value = kernel.select(chosen, level.load_int(8, 0, MAX_ROWS) + one, zero)
        return standing.value.within(0, MAX_ROWS), below.value.within(0, MAX_ROWS)


def counted_in_order(run: Run, order: Array, mask: Array | None) -> Array:
    if mask is None:
        return order
    places = positions_of(run, len(order), lambda span: mask[order[span]])
    return filled(run, len(places), np.int32, lambda span: order[places[span]])


def standings_of(run: Run, order: Array, partitions: Runs, flags: Array, before: Array) -> Array:
    ahead = running_count(run, len(order), lambda span: flags[order[span]])
    standings = run.memory.spillable(len(order), np.int32)
    for span in even_spans(run, len(order), 32):
        standings[order[span]] = ahead[span] - before[partitions.starts[partitions.ids[span]]]
    return standings


def bytes_per_level(levels: Array) -> int:
    return int(levels.shape[1]) * 8


def wavelet_matrix(run: Run, standings: Array, flags: Array) -> Array:
    """A level per bit, highest first: its zeros' count, then 64 bits and the ones before, and so on."""
    with run.memory.working(16 * len(flags)):
        return _wavelet_of(run, standings[flags])


def _wavelet_of(run: Run, values: Array) -> Array:
    depth, words = int(values.max(initial=0) + 1).bit_length(), len(values) // 64 + 1
    levels = run.memory.spillable(depth * (2 * words + 1), np.int64, zeroed=True).reshape(depth, -1)
    ones = np.zeros(64 * words, np.bool_)
    for level, bit in zip(levels, reversed(range(depth)), strict=True):
        run.check()
        is_one = np.not_equal(values & 1 << bit, 0, out=ones[: len(values)])
        level[0] = len(values) - np.count_nonzero(ones)
        level[1::2] = np.packbits(ones, bitorder="little").view(np.int64)
        level[4::2] = ones.reshape(words, 64).sum(axis=1).cumsum()[:-1]
        values = np.concatenate((values[~is_one], values[is_one]))
    return levels
