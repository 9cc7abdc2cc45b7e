"""Aggregates of a frame's distinct values, and the most frequent of them.

Each thread counts the values in the frame that it saw last, and moves from there to the next. The distinct
values are the leaves of a tree of states, so a row that enters or leaves costs a logarithm.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Buffer, Int, Pointer, SqlValue
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.datatypes.types import BIGINT
from oncedb.execution.arrays.numbers import filled
from oncedb.execution.arrays.pieces import even_spans
from oncedb.execution.kernels.readers import Reading
from oncedb.execution.operators.window.counted import Counted, first_occurrences
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.operators.window.moving import FRAME_CELLS, changes
from oncedb.execution.operators.window.ranking import Ranking
from oncedb.execution.operators.window.states import State, arguments
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.sorted_rows import Runs, SortedRows
from oncedb.physical.values import Fact, Value
from oncedb.plan.expressions import WHOLE_PARTITION, AggregateCall, Expr, WindowCall, new_column

# A leaf's arguments, from the value's first position in the partition and its count in the frame.
_Leaf = Callable[[Int, Int], list[SqlValue]]

_COUNT = AggregateCall("count", (), BIGINT)
_MOST_FREQUENT = AggregateCall("arg_max", (new_column("count", BIGINT), new_column("first", BIGINT)), BIGINT)


def distinct_aggregate(place: CurrentRow, call: WindowCall, among: Counted) -> SqlValue:
    def leaf(first: Int, count: Int) -> list[SqlValue]:
        return arguments(place.kernel, place.rows, call.aggregate, first)

    state, tree = _slide(place, call, among, call.aggregate, leaf)
    return state.result(tree + state.size)


def distinct_quantile(
    place: CurrentRow, call: WindowCall, among: Counted, index: Callable[[Int], Int]
) -> Reading:
    """`index` says which of so many distinct values to take."""
    kernel, rows = place.kernel, place.rows
    ranking = rows.once(Ranking, among, call.order)
    state, tree = _slide(place, call, among, _COUNT, lambda _, count: [SqlValue.of(BIGINT, count)], ranking)
    size, leaves = state.count(tree + state.size), kernel.integer(rows.partitions.map(leaves_for), 1, 2**31)
    node, rest = kernel.counter(1), kernel.counter(index(size).greatest(0))
    with kernel.loop() as descent:
        descent.exit_if(node.value >= leaves)
        on_left = state.count(state.at(tree, node.value * 2))
        goes_right = rest.value >= on_left
        rest.value = kernel.select(goes_right, rest.value - on_left, rest.value)
        node.value = node.value * 2 + goes_right.to_int()
    return place.read_at(call.args[0], ranking.nth(place, None, node.value - leaves, size > 0), size > 0)


def mode(place: CurrentRow, call: WindowCall, among: Counted) -> Reading:
    """Of equally frequent values, the one that the partition has first."""
    if call.frame == WHOLE_PARTITION:
        modes = place.kernel.row_numbers(place.rows.once(_modes, among, call.args), low=-1)
        position = modes[place.partition]
        return place.read_at(call.args[0], position, position >= 0)

    def leaf(first: Int, count: Int) -> list[SqlValue]:
        return [SqlValue.of(BIGINT, number) for number in (count, first)]

    state, tree = _slide(place, call, among, _MOST_FREQUENT, leaf)
    best = state.result(tree + state.size)
    return place.read_at(call.args[0], best.ordinal(), best.valid)


def _modes(rows: SortedRows, among: Counted, args: tuple[Expr, ...]) -> Value[Array]:
    """The position of each partition's mode, or -1."""
    return Fact(modes_of, RUN, rows.once(first_occurrences, among, args), among.flags, rows.partitions)


def modes_of(run: Run, first: Array, flags: Array, partitions: Runs) -> Array:
    starts = partitions.starts
    ranks = filled(run, len(first), np.int64, lambda span: MAX_ROWS - np.arange(span.start, span.stop))
    for span in even_spans(run, len(first), 16):
        np.add.at(ranks, first[span][flags[span]], 1 << 32)

    def modes(span: slice) -> Array:
        best = np.maximum.reduceat(ranks[: starts[span.stop]], starts[span])
        return np.where(best >> 32, MAX_ROWS - (best & 0xFFFFFFFF), -1)

    return filled(run, len(starts) - 1, np.int32, modes)


def leaves_for(partitions: Runs) -> int:
    return 1 << int(np.diff(partitions.starts).max(initial=1) - 1).bit_length()


def _slide(
    place: CurrentRow,
    call: WindowCall,
    among: Counted,
    total: AggregateCall,
    leaf: _Leaf,
    ranking: Ranking | None = None,
) -> tuple[State, Pointer]:
    """Brings the tree to the current frame. Node 1 is its root, and node n has the children 2n and 2n + 1.

    The leaves are in the order of `ranking`, or else of the values' first positions.
    """
    kernel, rows = place.kernel, place.rows
    firsts = kernel.row_numbers(rows.once(first_occurrences, among, call.args))
    width = rows.partitions.map(leaves_for)
    state = State(kernel, total, leaf(firsts[place.position], firsts[place.position]))
    size, leaves = state.size, kernel.integer(width, 1, 2**31)
    counts = Buffer(kernel.local_array(width, np.int32, zeroed=True)[0], 4, 0, MAX_ROWS + 1)
    tree, _ = kernel.local_array(width, np.uint8, each=2 * size, zeroed=True)

    def change(position: Int, step: Int) -> None:
        first = firsts[position]
        theirs = CurrentRow(kernel, rows, first)
        slot = ranking.standing(theirs) if ranking else first - theirs.start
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

    with changes(place, call.frame, among, kernel.new_cells(FRAME_CELLS)) as (position, step):
        change(position, step)
    return state, tree
