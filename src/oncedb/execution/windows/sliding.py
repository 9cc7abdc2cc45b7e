"""Aggregates of a frame's distinct values, and the most frequent of them.

Each thread counts the values in the frame that it saw last, and moves from there to the next. The distinct
values are the leaves of a tree of states, so a row that enters or leaves costs a logarithm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oncedb.codegen import Buffer, Int, SqlValue
from oncedb.execution.readers import Reading
from oncedb.execution.run import Late, Run
from oncedb.execution.windows.arrangement import Arrangement, Place, Span, row_numbers, run_id, run_start
from oncedb.execution.windows.counted import Counted, first_occurrences
from oncedb.execution.windows.frames import frame_spans
from oncedb.execution.windows.states import State, arguments
from oncedb.plan.expressions import WHOLE_PARTITION, AggregateCall, Expr, WindowCall, new_column
from oncedb.plan.types import BIGINT
from oncedb.plan.vectors import MAX_ROWS, Array

# A leaf's arguments, from the value's first position in the partition and its count in the frame.
_Leaf = Callable[[Int, Int], list[SqlValue]]

_MOST_FREQUENT = AggregateCall("arg_max", (new_column("count", BIGINT), new_column("first", BIGINT)), BIGINT)


def distinct_aggregate(place: Place, call: WindowCall, among: Counted) -> SqlValue:
    def leaf(first: Int, count: Int) -> list[SqlValue]:
        return arguments(place.kernel, place.rows, call.aggregate, first)

    return _slide(place, call, among, call.aggregate, leaf)


def mode(place: Place, call: WindowCall, among: Counted) -> Reading:
    """Of equally frequent values, the one that the partition has first."""
    if call.frame == WHOLE_PARTITION:
        modes = place.kernel.row_numbers(place.rows.once(_modes, among, call.args), low=-1)
        position = modes[place.partition]
        return place.read_at(call.args[0], position, position >= 0)

    def leaf(first: Int, count: Int) -> list[SqlValue]:
        return [SqlValue.of(BIGINT, number) for number in (count, first)]

    best = _slide(place, call, among, _MOST_FREQUENT, leaf)
    return place.read_at(call.args[0], best.ordinal(), best.valid)


def _modes(rows: Arrangement, among: Counted, args: tuple[Expr, ...]) -> Late[Array]:
    """The position of each partition's mode, or -1."""
    firsts = rows.once(first_occurrences, among, args)

    def compute(run: Run) -> Array:
        counts = np.bincount(firsts(run)[among.flags(run)], minlength=rows.rows(run))
        best = np.maximum.reduceat(
            counts << 32 | MAX_ROWS - np.arange(len(counts)), rows.partitions(run).starts[:-1]
        )
        return row_numbers(run, np.where(best >> 32, MAX_ROWS - (best & 0xFFFFFFFF), -1))

    return Late(compute)


def _leaves(rows: Arrangement) -> Late[int]:
    return rows.partitions.map(lambda runs: 1 << int(np.diff(runs.starts).max(initial=1) - 1).bit_length())


def _slide(place: Place, call: WindowCall, among: Counted, total: AggregateCall, leaf: _Leaf) -> SqlValue:
    kernel, rows = place.kernel, place.rows
    firsts, width = kernel.row_numbers(rows.once(first_occurrences, among, call.args)), rows.once(_leaves)
    state = State(kernel, total, leaf(firsts[place.position], firsts[place.position]))
    size, leaves = state.size, kernel.integer(width, 1, 2**31)
    counts = Buffer(
        kernel.local(lambda w: w.run.memory.allocate(width(w.run), np.int32, zeroed=True)), 4, 0, MAX_ROWS + 1
    )
    tree = kernel.local(lambda w: w.run.memory.allocate(2 * width(w.run) * size, np.uint8, zeroed=True))

    def change(position: Int, step: Int) -> None:
        first = firsts[position]
        slot = first - run_start(kernel, rows.partitions, run_id(kernel, rows.partitions, position))
        before = counts[slot]
        counts[slot] = count = (before + step).within(0, MAX_ROWS + 1)
        with kernel.when(kernel.bool(total is _MOST_FREQUENT) | before.equals(0) | count.equals(0)):
            node = kernel.counter(leaves + slot)
            state.clear(state.at(tree, node.value))
            state.add(state.at(tree, node.value), leaf(first, count), count > 0)
            with kernel.loop() as rising:
                node.value = parent = node.value >> 1
                rising.exit_if(parent.equals(0))
                state.copy(state.at(tree, parent), state.at(tree, parent * 2))
                state.merge(state.at(tree, parent), state.at(tree, parent * 2 + 1))

    moves, count = _moves(place, frame_spans(place, call.frame))
    with kernel.count(0, kernel.int(count)) as move:
        step = kernel.select(move < count // 2, kernel.int(-1), kernel.int(1))
        with kernel.count(moves[move * 2], moves[move * 2 + 1]) as position:
            kernel.spend(1)
            with kernel.when(among.includes(kernel, position)):
                change(position, step)
    return state.result(state.at(tree, kernel.int(1)))


def _moves(place: Place, spans: Sequence[Span]) -> tuple[Buffer, int]:
    """The spans that have left this thread's frame, then as many that have entered it, and their number."""
    kernel = place.kernel
    seen = Buffer(kernel.cell(kernel.new_cells(2 * len(spans))), 8, 0, MAX_ROWS + 1)
    old = [(seen[2 * k], seen[2 * k + 1]) for k in range(len(spans))]
    edges = [
        edge
        for ours, theirs in ((old, spans), (spans, old))
        for (first, end), (other_first, other_end) in zip(ours, theirs, strict=True)
        for edge in (first, end.least(other_first), first.greatest(other_end), end)
    ]
    moves = Buffer(kernel.stack(8 * len(edges)), 8, 0, MAX_ROWS + 1)
    for index, edge in enumerate(edges):
        moves[index] = edge
    for index, edge in enumerate(edge for span in spans for edge in span):
        seen[index] = edge
    return moves, len(edges) // 2
