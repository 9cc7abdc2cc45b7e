"""Lists each parent's children, from a link."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Buffer, Int, simd
from oncedb.columns.tables import Children, Link
from oncedb.columns.vectors import MAX_ROWS, Array, Packed
from oncedb.execution.arrays.pieces import in_spans
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.runtime.memory import LASTING, TABLES
from oncedb.execution.runtime.run import Run
from oncedb.execution.scheduler import compute
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.physical.values import NOTHING, Constant, Value

_LEAST_CHUNK = 1 << 16  # rows
_ROWS_PER_COUNT = 2  # at least, since each chunk of rows has a count for every parent


def lasting_row_numbers(run: Run, count: int) -> Array:
    return run.memory.spillable(count, np.int32, LASTING)


def build_children(run: Run, link: Link) -> Children:
    packed = link.parents
    ends = run.memory.spillable(packed.limit + 2, np.int32, LASTING, zeroed=True)
    if not packed.ascending:
        return _scattered(run, packed, ends)

    def mark_end(kernel: Kernel, chunk: Int, row: Int) -> None:
        parent, is_last = _parent(kernel, packed, row), (row + 1).equals(kernel.integer(packed.rows))
        with kernel.when(is_last | ~parent.equals(_parent(kernel, packed, row + 1))):
            kernel.row_numbers(ends)[parent + 1] = row + 1

    _for_each(run, packed, packed.rows // _LEAST_CHUNK + 1, mark_end)
    return Children(np.maximum.accumulate(ends, out=ends)[:-1], None)


def _scattered(run: Run, packed: Packed, ends: Array) -> Children:
    """A counting sort. Each chunk of rows has a count for each parent, and then its next child's place."""
    stride = packed.limit + 1
    chunks = max(min(run.resources.threads, packed.rows // max(_LEAST_CHUNK, _ROWS_PER_COUNT * stride)), 1)
    cursors = run.memory.spillable(chunks * stride, np.int32, TABLES, zeroed=True)
    by_chunk, rows = cursors.reshape(chunks, stride), lasting_row_numbers(run, packed.rows)

    def advance(kernel: Kernel, chunk: Int, row: Int) -> Int:
        own = Buffer(kernel.pointer(cursors).plus(chunk * kernel.integer(stride), 4), 4, 0, MAX_ROWS)
        place = own[parent := _parent(kernel, packed, row)]
        own[parent] = place + 1
        return place

    def place(kernel: Kernel, chunk: Int, row: Int) -> None:
        kernel.row_numbers(rows)[advance(kernel, chunk, row)] = row

    def find_places(span: slice) -> None:
        free = ends[span].copy()
        for counts in by_chunk[:, span]:
            counts[:], free = free, free + counts

    _for_each(run, packed, chunks, advance)
    in_spans(run, stride, 4, lambda span: by_chunk[:, span].sum(axis=0, dtype=np.int32, out=ends[1:][span]))
    ends.cumsum(dtype=np.int32, out=ends)
    in_spans(run, stride, 12, find_places)
    _for_each(run, packed, chunks, place)
    return Children(ends[:-1], rows[: ends[-2]])


def _parent(kernel: Kernel, packed: Packed, row: Int) -> Int:
    return simd.unpack(kernel.pointer(packed.data), packed.bits, row)


def _for_each(run: Run, packed: Packed, chunks: int, act: Callable[[Kernel, Int, Int], object]) -> None:
    """Within a chunk the rows come in order."""

    def body(kernel: Kernel, chunk: Int) -> Value[None]:
        size, rows = kernel.integer(-(-packed.rows // chunks)), kernel.integer(packed.rows)
        first, end = (at.least(rows).within(0, MAX_ROWS) for at in (chunk * size, (chunk + 1) * size))
        with kernel.count(first, end) as row:
            act(kernel, chunk, row)
            kernel.spend(1)
        return NOTHING

    compute(run, parallel_for("children", Constant(chunks), body, (), rows=Constant(packed.rows)))
