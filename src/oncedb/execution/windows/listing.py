"""`list` and `string_agg` over frames. Rows that follow one another with the same frame share a value."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.codegen import Int
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.run import Late, Run
from oncedb.execution.spilling.pieces import COPIES
from oncedb.execution.sweeps import sweep
from oncedb.execution.windows.arrangement import Arrangement, Place, Runs
from oncedb.execution.windows.counted import Counted, first_occurrences
from oncedb.execution.windows.frames import frame_spans
from oncedb.plan import nested
from oncedb.plan.arrow import from_arrow, to_arrow
from oncedb.plan.expressions import WHOLE_PARTITION, Frame, Literal, WindowCall
from oncedb.plan.gathering import take, to_text
from oncedb.plan.sizes import size_of
from oncedb.plan.vectors import Array, Coded, Text, Vector, padded

_BYTES_PER_MEMBER = 64  # of the arrays that hold a frame's rows while its value is made


def listed(rows: Arrangement, call: WindowCall, among: Counted, distinct: bool) -> Late[Vector]:
    """The call's value at each position."""
    frames, values = rows.once(_frames, call.frame), rows.vector(call.args[0])
    firsts = rows.once(first_occurrences, among, call.args) if distinct else None
    order = rows.once(Arrangement.reordered, call.order) if call.order else None

    def compute(run: Run) -> Vector:
        ids, edges = frames(run)
        ranks = among.before(run)[edges]
        starts, lengths = ranks[:, ::2].ravel(), (ranks[:, 1::2] - ranks[:, ::2]).ravel()
        offsets = nested.offsets_of(lengths.astype(np.int64))
        width = size_of(values(run), spelled=True) // max(len(ids), 1)
        run.memory.charge(size := int(offsets[-1]) * (_BYTES_PER_MEMBER + COPIES * width))
        members = among.positions(run)[np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)]
        offsets = offsets[:: edges.shape[1] // 2]
        if firsts or order:
            owners = np.arange(len(edges)).repeat(np.diff(offsets))
            if firsts:
                kept = np.sort(np.unique(owners << 32 | firsts(run)[members], return_index=True)[1])
                members, owners, offsets = members[kept], owners[kept], kept.searchsorted(offsets)
            if order:
                members = members[np.argsort(owners << 32 | np.argsort(order(run))[members])]
        entries = _joined(call, np.ascontiguousarray(offsets), take(values(run), members))
        run.memory.charge(len(entries.data) - size)
        return Coded(call.type, ids, entries, padded(np.diff(offsets)[ids] > 0, np.uint8), distinct=False)

    return Late(compute)


def _joined(call: WindowCall, offsets: Array, members: Vector) -> Text:
    if call.name == "list":
        return nested.lists(offsets, members)
    separator = call.args[1]
    assert isinstance(separator, Literal)
    lists = pa.LargeListArray.from_arrays(offsets, to_arrow(to_text(members)).cast(pa.large_string()))
    return to_text(
        from_arrow(pc.binary_join(lists, pa.scalar(separator.value or "", pa.large_string())), call.type)
    )


def _frames(rows: Arrangement, frame: Frame) -> Late[tuple[Array, Array]]:
    """Which frame each position has, and for each frame the first and end of each of its spans."""
    if frame == WHOLE_PARTITION:
        return rows.partitions.map(
            lambda runs: (runs.ids, np.column_stack((runs.starts[:-1], runs.starts[1:])))
        )

    def body(kernel: Kernel, position: Int) -> Getter[Array]:
        edges = [edge for span in frame_spans(Place(kernel, rows, position), frame) for edge in span]
        width = len(edges)
        table = Late(lambda run: run.memory.spillable(rows.rows(run) * width, np.int32).reshape(-1, width))
        for index, edge in enumerate(edges):
            kernel.row_numbers(table)[position * width + index] = edge
        return table

    table = sweep("window frames", rows.rows, body)

    def distinct(run: Run) -> tuple[Array, Array]:
        with run.memory.working(5 * table(run).nbytes):
            begins = np.count_nonzero(np.diff(table(run), axis=0, prepend=-1), axis=1) > 0
            return Runs.beginning_at(run, ~begins).ids, table(run)[begins]

    return Late(distinct)
