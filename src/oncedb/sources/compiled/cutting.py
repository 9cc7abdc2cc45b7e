"""Copies the values of a block's columns out of its rows, a tile of rows at a time.

A column at a time would fetch the whole block from memory for each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from oncedb.codegen import Buffer, Bytes, Int, Pointer, Variable
from oncedb.sources.compiled import SLACK

_TILE = 64  # rows


class Cut:
    """Room for columns of text, each with a flag for each row. `arrays` are for `cutting`."""

    def __init__(self, columns: int, rows: int, size: int) -> None:
        self._rows, self._room = rows, np.empty(size + SLACK * columns, np.uint8)
        self._offsets, self.flags = (
            np.empty((columns, rows + 1), np.int32),
            np.zeros((columns, rows), np.bool_),
        )
        self._starts = np.zeros(columns + 1, np.int64)
        self.arrays = self._room, self._starts, self._offsets, self.flags

    def text(self, column: int) -> pa.Array:
        """Its bytes have their slack."""
        data = self._room[self._starts[column] : self._starts[column + 1]]
        buffers = [None, pa.py_buffer(self._offsets[column]), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.string(), self._rows, buffers)


class Target:
    """Where one value goes."""

    def __init__(self, room: Pointer, size: Variable[Int], flag: Pointer) -> None:
        self.room, self.size, self.flag = room, size, flag

    def copy(self, text: Bytes) -> None:
        copy_bytes(text, self.room, self.size)


def copy_bytes(text: Bytes, target: Pointer, size: Variable[Int]) -> None:
    """To the end of `size` bytes. It reads and writes up to 32 more."""
    (target + size.value).store(text.gulp(0, 16))
    with text.code.count(16, text.length, 32) as at:
        (target + size.value + at).store(text.gulp(at))
    size.value += text.length


@contextmanager
def cutting(
    columns: Int,
    rows: Int,
    span: Callable[[Int], Callable[[Int], tuple[Int, Int]]],
    *arrays: Pointer,
) -> Iterator[tuple[Int, Int, Int, Target]]:
    """For each value its column, its start and end, and its target. `span(column)(row)` gives those two."""
    code, (room, all_starts, all_offsets, flags) = columns.code, arrays
    columns, rows, size = columns.within(0, 2**24), rows.within(0, 2**31), code.counter(0)
    starts = Buffer(all_starts, 8, 0, 2**40)

    @contextmanager
    def tiles() -> Iterator[tuple[Int, Int, Int]]:
        with code.count(0, rows, _TILE) as first, code.count(0, columns) as column:
            yield column, first, (first + _TILE).least(rows)

    with tiles() as (column, first, end):
        size.value, of_row = starts[column + 1], span(column)
        with code.count(first, end) as row:
            start, stop = of_row(row)
            size.value += stop - start
        starts[column + 1] = size.value
    with code.count(0, columns) as column:
        starts[column + 1] += starts[column] + SLACK
        Buffer(all_offsets, 4)[column * (rows + 1)] = code.int(0)
    with tiles() as (column, first, end):
        offsets = Buffer(all_offsets.plus(column * (rows + 1), 4), 4, 0)
        size.value, of_row, own = offsets[first], span(column), room + starts[column]
        with code.count(first, end) as row:
            yield column, *of_row(row), Target(own, size, flags + (column * rows + row))
            offsets[row + 1] = size.value
