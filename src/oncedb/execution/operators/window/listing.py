"""`list` and `string_agg` over frames. Rows that follow one another with the same frame share a value."""

from __future__ import annotations

import numpy as np

from oncedb.codegen import Int
from oncedb.columns import nested
from oncedb.columns.arrow import from_arrow, to_arrow
from oncedb.columns.gathering import take, to_text
from oncedb.columns.sizes import size_of, text_size
from oncedb.columns.vectors import Array, Coded, Entries, Lists, Vector, padded
from oncedb.execution.arrays.pieces import COPIES
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.operators.window.counted import Counted, first_occurrences
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.operators.window.frames import frame_spans
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.execution.structures.sorted_rows import Runs, SortedRows, runs_of
from oncedb.loading import pa, pc
from oncedb.physical.tasks import Action
from oncedb.physical.values import NOTHING, Fact, Value
from oncedb.plan.expressions import WHOLE_PARTITION, Frame, Literal, WindowCall

_BYTES_PER_MEMBER = 64  # of the arrays that hold a frame's rows while its value is made


def listed(rows: SortedRows, call: WindowCall, among: Counted, distinct: bool) -> Value[Vector]:
    """The call's value at each position."""
    frames, values = rows.once(_frames, call.frame), rows.vector(call.args[0])
    firsts = rows.once(first_occurrences, among, call.args) if distinct else NOTHING
    order = rows.once(SortedRows.reordered, call.order) if call.order else NOTHING
    return Action(
        "list frames", _listed, frames, values, among.before, among.positions, firsts, order, call=call
    )


def _listed(
    run: Run,
    frames: tuple[Array, Array],
    values: Vector,
    before: Array,
    positions: Array,
    firsts: Array | None,
    order: Array | None,
    call: WindowCall,
) -> Vector:
    ids, edges = frames
    ranks = before[edges]
    starts, lengths = ranks[:, ::2].ravel(), (ranks[:, 1::2] - ranks[:, ::2]).ravel()
    offsets = nested.offsets_of(lengths.astype(np.int64))
    width = size_of(values, spelled=True) // max(len(ids), 1)
    run.memory.charge(size := int(offsets[-1]) * (_BYTES_PER_MEMBER + COPIES * width))
    members = positions[np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)]
    offsets = offsets[:: edges.shape[1] // 2]
    if firsts is not None or order is not None:
        owners = np.arange(len(edges)).repeat(np.diff(offsets))
        if firsts is not None:
            kept = np.sort(np.unique(owners << 32 | firsts[members], return_index=True)[1])
            members, owners, offsets = members[kept], owners[kept], kept.searchsorted(offsets)
        if order is not None:
            members = members[np.argsort(owners << 32 | np.argsort(order)[members])]
    entries = _joined(call, np.ascontiguousarray(offsets), take(values, members))
    run.memory.charge(text_size(entries) - size)
    return Coded(call.type, ids, entries, padded(np.diff(offsets)[ids] > 0, np.uint8), distinct=False)


def _joined(call: WindowCall, offsets: Array, members: Vector) -> Entries:
    if call.name == "list" and call.type.has_child_columns:
        return Lists(call.type, padded(offsets), members)
    if call.name == "list":
        return nested.lists(offsets, members)
    separator = call.args[1]
    assert isinstance(separator, Literal)
    lists = pa.LargeListArray.from_arrays(offsets, to_arrow(to_text(members)).cast(pa.large_string()))
    return to_text(
        from_arrow(pc.binary_join(lists, pa.scalar(separator.value or "", pa.large_string())), call.type)
    )


def _frames(rows: SortedRows, frame: Frame) -> Value[tuple[Array, Array]]:
    """Which frame each position has, and for each frame the first and end of each of its spans."""
    if frame == WHOLE_PARTITION:
        return rows.partitions.map(partitions_as_frames)

    def body(kernel: Kernel, position: Int) -> Value[Array]:
        edges = [edge for span in frame_spans(CurrentRow(kernel, rows, position), frame) for edge in span]
        table = Fact(edge_table, RUN, rows.rows, width=len(edges))
        for index, edge in enumerate(edges):
            kernel.row_numbers(table)[position * len(edges) + index] = edge
        return table

    return Fact(distinct_frames, RUN, parallel_for("window frames", rows.rows, body, rows.needs))


def partitions_as_frames(runs: Runs) -> tuple[Array, Array]:
    return runs.ids, np.column_stack((runs.starts[:-1], runs.starts[1:]))


def edge_table(run: Run, rows: int, width: int) -> Array:
    return run.memory.spillable(rows * width, np.int32).reshape(-1, width)


def distinct_frames(run: Run, edges: Array) -> tuple[Array, Array]:
    with run.memory.working(5 * edges.nbytes):
        begins = np.count_nonzero(np.diff(edges, axis=0, prepend=-1), axis=1) > 0
        return runs_of(run, ~begins).ids, edges[begins]
