"""Lays a large result out as Arrow has it, on all threads, so that Arrow can take its buffers as they are."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Buffer, Bytes, Int
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.arrow import arrow_dtype, to_arrow
from oncedb.columns.integers import assign
from oncedb.columns.vectors import MAX_ROWS, Array, Coded, Flat, Text, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BLOB, Kind
from oncedb.execution.arrays.pieces import in_spans
from oncedb.execution.constants import run_alone
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reader, Reference, fetched
from oncedb.execution.routines import Routine
from oncedb.execution.runtime.recycling import RECYCLER
from oncedb.execution.runtime.run import Run
from oncedb.loading import pa
from oncedb.physical.values import Value

_LEAST_ROWS = 1 << 19  # fewer do not repay compiling
_CHUNK_ROWS = 1 << 14
_CACHED_ENTRIES = 1 << 16
_GULP = 32  # bytes that a quick copy may write


@dataclass(frozen=True)
class _Job:
    vector: Vector
    ends: Array  # of each chunk's bytes, after a 0; at first their sizes
    offsets: Array
    data: Array


def arrow_array(vector: Vector, threads: int) -> pa.Array:
    if len(vector) >= _LEAST_ROWS and vector.type.kind is not Kind.NULL:
        run = run_alone(threads)
        if isinstance(vector, Flat):
            vector = _widened(run, vector)
        elif not isinstance(vector, Text) and not vector.type.is_nested:
            vector = _spelled(run, vector)
    return to_arrow(vector)


def _widened(run: Run, vector: Flat) -> Flat:
    if (dtype := arrow_dtype(vector.type)) == vector.data.dtype:
        return vector
    data = RECYCLER.allocate(len(vector), dtype)
    in_spans(run, len(vector), 16, lambda span: assign(data[span], vector.data[span]))
    return Flat(vector.type, data, vector.valid)


def _spelled(run: Run, vector: Vector) -> Text:
    chunks = -(-len(vector) // _CHUNK_ROWS)
    ends = np.zeros(chunks + 1, np.int64)
    _MEASURE(run, _Job(vector, ends, ends, ends), chunks, len(vector))
    size = int(ends.cumsum(out=ends)[-1])
    offsets = RECYCLER.allocate(len(vector) + 1, np.int32 if size < 2**31 else np.int64)
    offsets[0], data = 0, RECYCLER.allocate(size, np.uint8)
    _SPELL(run, _Job(vector, ends, offsets, data), chunks, len(vector))
    return Text(vector.type, offsets, data, vector.valid)


def _each_string(kernel: Kernel, job: Value[_Job], chunk: Int, act: Callable[[Int, Bytes], None]) -> None:
    """A NULL is empty."""
    vector, size = job.attr("vector"), kernel.integer(_CHUNK_ROWS)
    first, end = (at.least(kernel.integer(vector.map(len))) for at in (chunk * size, (chunk + 1) * size))
    is_scattered = kernel.assume(vector.map(has_many_entries))
    with kernel.count(first.within(0, MAX_ROWS), end.within(0, MAX_ROWS)) as row:
        if is_scattered:
            _fetch_ahead(kernel, vector, row, end)
        text = fetched(kernel, Reader.of(kernel, vector, BLOB).read(row)).data
        assert isinstance(text, Bytes)
        act(row, text)


def has_many_entries(vector: Vector) -> bool:
    return isinstance(vector, Coded) and len(vector.entries) > _CACHED_ENTRIES


def _fetch_ahead(kernel: Kernel, vector: Value[Vector], row: Int, end: Int) -> None:
    """The offset of a later row's entry, and the bytes of a nearer one's, whose offset has come by then."""
    far, near = (Reader.of(kernel, vector, BLOB).read((row + step).least(end - 1)) for step in (32, 16))
    assert isinstance(far, Reference) and isinstance(near, Reference)
    entries = Reader.of(kernel, far.entries, BLOB).base
    entries.prefetch(far.position)
    entries.stored_text(near.position).start.prefetch()


def _ends(kernel: Kernel, job: Value[_Job]) -> Buffer:
    return Buffer(kernel.pointer(job.attr("ends")), 8, 0, MAX_COUNT)


def _measure(kernel: Kernel, job: Value[_Job], chunk: Int) -> None:
    size = kernel.counter(0)

    def add(row: Int, text: Bytes) -> None:
        size.value += text.length

    _each_string(kernel, job, chunk, add)
    _ends(kernel, job)[chunk + 1] = size.value


def _spell(kernel: Kernel, job: Value[_Job], chunk: Int) -> None:
    offsets = Buffer(kernel.pointer(job.attr("offsets")), kernel.assume(job.attr("offsets.itemsize")))
    ends, data = _ends(kernel, job), kernel.pointer(job.attr("data"))
    written, end = kernel.counter(ends[chunk]), ends[chunk + 1]

    def write(row: Int, text: Bytes) -> None:
        start = written.value
        with kernel.choice(start + _GULP <= end) as (within, near_the_next_chunk):
            with within:
                text.copy_to(data + start)
            with near_the_next_chunk:
                (data + start).copy_from(text.start, text.length)
        offsets[row + 1] = written.value = start + text.length

    _each_string(kernel, job, chunk, write)


_MEASURE, _SPELL = Routine("measure text", _measure), Routine("spell text", _spell)
