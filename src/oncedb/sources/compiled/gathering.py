"""Picks and filters the rows of a decoded Parquet column. `rows` are int32 positions, or None for all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oncedb.codegen import Buffer, Code, Int, Pointer, Word
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array, allocate

_WIDTHS = 1, 2, 4, 8, 16
_CODES = -1, 2**31 - 1
_NONE = np.zeros(1, np.int32)


class Column(NamedTuple):
    """Row *i* holds `entries[codes[i]]`, or NULL if its code is -1. Without codes it holds entry *i*."""

    entries: Array  # padded
    codes: Array | None
    has_nulls: bool


def picked(column: Column, rows: Array | None, nullable: bool) -> tuple[Array, Array | None]:
    """Padded values, with 0 for NULL, and which are valid."""
    entries, codes, has_nulls = column
    count = len(next(each for each in (rows, codes, entries) if each is not None))
    valid = allocate(count, np.uint8) if nullable else None
    if rows is None and codes is None:
        if valid is not None:
            valid.fill(1)
        return entries, valid
    assert entries.itemsize in _WIDTHS
    values, are_both = allocate(count, entries.dtype), rows is not None and codes is not None
    job = (
        _given(rows if codes is None else codes),
        _given(rows),
        are_both,
        allocate(count * are_both + 1, np.int32),
    )
    _pick(entries, entries.itemsize, *job, count, values, has_nulls, nullable, _given(valid))
    return values, valid


def texts_at(data: Array, positions: Array) -> tuple[Array, Array, bool]:
    """Padded offsets and bytes, and whether those are surely ASCII.

    A text starts at each int32 position, after its length of four bytes. 0 stands for no text.
    """
    offsets = allocate(len(positions) + 1, np.int64)
    text = allocate(_measure(data, positions, len(positions), offsets), np.uint8)
    return offsets, text, not _copy(data, positions, len(positions), offsets, text)


def passing(column: Column, rows: Array | None, low: int, high: int, listed: Array | None) -> Array:
    """The rows whose integer is within 64-bit bounds and, counted from `low`, is flagged in `listed`."""
    entries, codes, _ = column
    count = len(next(each for each in (rows, codes, entries) if each is not None))
    found, bounds = allocate(count + 1, np.int32), np.array([low, high], np.int64)
    flags = codes is not None, rows is not None, listed is not None
    job = _given(codes), _given(rows), _given(listed), *flags
    return found[: _select(entries, entries.itemsize, *job, count, bounds, found)]


def _given(array: Array | None) -> Array:
    return _NONE if array is None else array


@Procedure
def _pick(
    code: Code,
    entries: Pointer,
    width: Int,
    all_codes: Pointer,
    rows: Pointer,
    has_rows: Int,
    scratch: Pointer,
    count: Int,
    values: Pointer,
    has_nulls: Int,
    nullable: Int,
    valid: Pointer,
) -> Int:
    with code.when(has_rows > 0), code.count(0, count) as row:
        Buffer(scratch, 4)[row] = Buffer(all_codes, 4)[Buffer(rows, 4, 0)[row]]
    codes = Buffer(code.select(has_rows > 0, scratch, all_codes), 4, *_CODES)
    with code.when(nullable > 0), code.count(0, count, 16) as row:  # both are padded, or have slack
        Buffer(valid, 1)[row] = (codes.consecutive(row, 16) >= 0).to_int()
    for each in _WIDTHS:
        source, target = Buffer(entries, each), Buffer(values, each)
        with code.when(width.equals(each)), code.choice(has_nulls > 0) as (with_nulls, without):
            with with_nulls, code.count(0, count) as row:
                target[row] = source[(at := codes[row]).greatest(0)] & ((at >> 31) ^ -1)
            with without, code.count(0, count) as row:
                target[row] = source[codes[row]]
    return count


@Procedure
def _measure(code: Code, data: Pointer, positions: Pointer, count: Int, offsets: Pointer) -> Int:
    size = code.counter(0, 0, 2**62)
    Buffer(offsets, 8)[0] = code.int(0)
    with code.count(0, count) as row:
        start = Buffer(positions, 4, 0)[row]
        size.value += (data + (start - 4).greatest(0)).load_int(4) & -(start > 0).to_int()
        Buffer(offsets, 8)[row + 1] = size.value
    return size.value


@Procedure
def _copy(code: Code, data: Pointer, positions: Pointer, count: Int, offsets: Pointer, text: Pointer) -> Int:
    ends, seen = Buffer(offsets, 8, 0, 2**62), code.variable(code.word(0))
    with code.count(0, count) as row:
        source, start = data + Buffer(positions, 4, 0)[row], ends[row]
        with code.count(0, ends[row + 1] - start, 16) as at:
            (text + start + at).store((source + at).load_int(1, lanes=16))
    (text + ends[count]).fill(0, code.int(64))
    with code.count(0, ends[count], 64) as at:
        seen.value |= ((text + at).load_int(1, lanes=64) < 0).mask()
    return seen.value.count_ones()


@Procedure
def _select(
    code: Code,
    entries: Pointer,
    width: Int,
    codes: Pointer,
    rows: Pointer,
    listed: Pointer,
    has_codes: Int,
    has_rows: Int,
    has_list: Int,
    count: Int,
    bounds: Pointer,
    found: Pointer,
) -> Int:
    """What is absent is read at position 0 and left unused, so that the loop has no branch."""
    passed, low = code.counter(0), bounds.load_word()
    span = (bounds + 8).load_word() - low
    by_row, by_code, by_list = (code.word(0) - each for each in (has_rows, has_codes, has_list))

    def through(numbers: Pointer, index: Int, mask: Word) -> Int:
        number = Buffer(numbers, 4)[(index.word() & mask).to_int(*_CODES)].word()
        return (number & mask | index.word() & ~mask).to_int(*_CODES)

    for each in (4, 8):
        with code.when(width.equals(each)), code.count(0, count) as index:
            at = through(codes, row := through(rows, index, by_row), by_code)
            above = Buffer(entries, each)[at.greatest(0)].word() - low
            passes = (~(span < above) & (at >= 0)).to_int()
            flag = (listed + (above & by_list & code.word(0) - passes).to_int()).load_int(1, 0, 1)
            Buffer(found, 4)[passed.value] = row
            passed.value += passes & (flag | 1 - has_list.within(0, 1))
    return passed.value
