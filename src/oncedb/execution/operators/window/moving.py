"""Following a frame from the one that a thread saw last, and keeping a short frame's rows in order so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from oncedb.codegen import Buffer, Int
from oncedb.columns.vectors import MAX_ROWS
from oncedb.datatypes.types import Datum
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.operators.window.counted import Counted
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.operators.window.frames import frame_spans
from oncedb.execution.operators.window.ranking import Ranking
from oncedb.execution.runtime.memory import WORKSPACE
from oncedb.execution.structures.sorted_rows import Span
from oncedb.physical.values import Constant
from oncedb.plan.expressions import Edge, Frame, FrameUnit, Literal, Parameter

FRAME_CELLS = 6  # the edges of up to three spans
_SHORT_OFFSET = 1024  # rows. Moving so many standings costs less than a search of the wavelet matrix


@contextmanager
def changes(place: CurrentRow, frame: Frame, among: Counted, cell: int) -> Iterator[tuple[Int, Int]]:
    """Each counted position that has left the frame, with -1, and then each that has entered it, with 1.

    The cells from `cell` on hold the frame that was seen last.
    """
    kernel = place.kernel
    moves, count = _moves(place, frame_spans(place, frame), cell)
    with kernel.count(0, kernel.int(count)) as move:
        step = kernel.select(move < count // 2, kernel.int(-1), kernel.int(1))
        with kernel.count(moves[move * 2], moves[move * 2 + 1]) as position:
            kernel.spend(1)
            with kernel.when(among.includes(kernel, position)):
                yield position, step


def _moves(place: CurrentRow, spans: Sequence[Span], cell: int) -> tuple[Buffer, int]:
    """The spans that have left this thread's frame, then as many that have entered it, and their number."""
    kernel = place.kernel
    seen = Buffer(kernel.cell(cell), 8, 0, MAX_ROWS + 1)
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


def is_short(kernel: Kernel, frame: Frame) -> bool:
    return frame.unit is FrameUnit.ROWS and all(
        bound.edge is Edge.CURRENT_ROW
        or (isinstance(bound.offset, Literal | Parameter) and kernel.fact_of(bound.offset, is_short_offset))
        for bound in (frame.start, frame.end)
    )


def is_short_offset(offset: Datum) -> bool:
    return isinstance(offset, int) and offset <= _SHORT_OFFSET


def sorted_standings(place: CurrentRow, frame: Frame, among: Counted, ranking: Ranking) -> Buffer:
    """Those of the counted rows of a frame that `is_short`. Calls with that frame and order share them."""
    kernel, key = place.kernel, (sorted_standings, frame, ranking)
    if key not in kernel.memo:
        room = kernel.local_array(Constant(2 * _SHORT_OFFSET + 2), np.int32, WORKSPACE, zeroed=True)[1]
        kernel.memo[key] = room, kernel.new_cells(FRAME_CELLS), kernel.new_cells()
    room, seen, size_cell = kernel.memo[key]
    standings = Buffer(kernel.cell(room).load_pointer(), 4, 0, MAX_ROWS + 1)
    with changes(place, frame, among, seen) as (position, step):
        standing = ranking.standing(CurrentRow(kernel, place.rows, position))
        size = kernel.cell(size_cell).load_int(8, 0, MAX_ROWS)
        at, leaves = _place_among(standings, size, standing), (step < 0).to_int()
        following = (size - at - leaves).within(0, MAX_ROWS)
        standings.address(at + 1 - leaves).move_from(standings.address(at + leaves), following * 4)
        with kernel.when(step > 0):
            standings[at] = standing
        kernel.cell(size_cell).store_int(8, size + step)
    return standings


def _place_among(standings: Buffer, size: Int, standing: Int) -> Int:
    """How many are below it."""
    code = size.code
    first, end = code.counter(0), code.counter(size)
    with code.loop() as search:
        search.exit_if(first.value >= end.value)
        middle = (first.value + end.value) >> 1
        is_below = standings[middle] < standing
        first.value = code.select(is_below, middle + 1, first.value)
        end.value = code.select(is_below, end.value, middle)
    return first.value
