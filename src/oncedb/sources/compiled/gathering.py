"""Picks values by their codes. The caller has checked the codes."""

from __future__ import annotations

import numpy as np

from oncedb.codegen import Buffer, Code, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array, allocate

_WIDTHS = 1, 2, 4, 8, 16
_CODES = -1, 2**31 - 1


def gathered(entries: Array, codes: Array) -> Array:
    """A padded array. `codes` are int32, and none is negative."""
    assert entries.itemsize in _WIDTHS
    values = allocate(len(codes), entries.dtype)
    _gather(entries, entries.itemsize, codes, len(codes), values)
    return values


def gathered_text(data: Array, positions: Array) -> tuple[Array, Array]:
    """Padded offsets and bytes. At each int32 position is a length of four bytes, and then the text."""
    offsets = allocate(len(positions) + 1, np.int64)
    _measure(data, positions, len(positions), offsets)
    text = allocate(int(offsets[-1]), np.uint8)
    _copy(data, positions, len(positions), offsets, text)
    return offsets, text


def passing_rows(passes: Array, codes: Array) -> Array:
    """The int32 positions of the codes whose entry passes. -1 does not."""
    rows, flags = np.empty(len(codes) + 1, np.int32), np.concatenate([[False], passes])
    return rows[: _select(flags[1:] if len(passes) else flags, codes, len(codes) if len(passes) else 0, rows)]


@Procedure
def _gather(code: Code, entries: Pointer, width: Int, codes: Pointer, rows: Int, values: Pointer) -> Int:
    for each in _WIDTHS:
        with code.when(width.equals(each)), code.count(0, rows) as row:
            Buffer(values, each)[row] = Buffer(entries, each)[Buffer(codes, 4, *_CODES)[row]]
    return rows


@Procedure
def _measure(code: Code, data: Pointer, positions: Pointer, rows: Int, offsets: Pointer) -> Int:
    size = code.counter(0, 0, 2**62)
    Buffer(offsets, 8)[0] = code.int(0)
    with code.count(0, rows) as row:
        size.value += (data + Buffer(positions, 4, 0)[row]).load_int(4, 0)
        Buffer(offsets, 8)[row + 1] = size.value
    return rows


@Procedure
def _copy(code: Code, data: Pointer, positions: Pointer, rows: Int, offsets: Pointer, text: Pointer) -> Int:
    with code.count(0, rows) as row:
        source, target = data + Buffer(positions, 4, 0)[row], text + Buffer(offsets, 8, 0, 2**62)[row]
        with code.count(0, source.load_int(4, 0), 32) as at:
            (target + at).store((source + (at + 4)).load_int(1, lanes=32))
    return rows


@Procedure
def _select(code: Code, passes: Pointer, codes: Pointer, rows: Int, found: Pointer) -> Int:
    count = code.counter(0)
    with code.count(0, rows) as row:
        Buffer(found, 4)[count.value] = row
        count.value += Buffer(passes, 1, 0, 1)[Buffer(codes, 4, *_CODES)[row]]
    return count.value
