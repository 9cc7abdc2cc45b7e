"""Lists and structs as bytes that compare as the values do, converted a vector at a time.

Keys and computed values take this form. Stored and collected ones are child columns: `Lists` and `Structs`.

A value is its members' *cells*, end to end. A cell is `NULL`, or `OPEN`, a payload and `CLOSE`:

- A list or struct is its own payload.
- Text is its bytes, with each up to `ESCAPE` written as `ESCAPE` and that byte plus `SHIFT`.
- Anything else is one or more unsigned words, each in a fixed number of 7-bit digits with the high bit set.

So the three marks appear nowhere else, and counting them finds every member without parsing. As
`CLOSE < OPEN < NULL`, a prefix sorts first and a NULL member last. Equal values have equal bytes, for which
-0.0 becomes 0.0; but intervals keep their spelling, so that here a month follows 30 days.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from oncedb.columns.gathering import concat_text, elements_of, empty_nulls, take, to_text, uncoded
from oncedb.columns.integers import flat_dtype, resized, zero_nulls
from oncedb.columns.vectors import INT128, Array, Flat, Lists, Nested, Structs, Text, Vector, allocate, padded
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import BLOB, Form, Kind, SqlType, list_of

CLOSE, OPEN, NULL, ESCAPE, SHIFT = range(5)
_SIGN = np.uint64(2**63)
_DEPTH_CHANGE = np.array([-1, 1, 0], np.int8)


class Members(NamedTuple):
    """Row *i* has the cells from `offsets[i]` up to `offsets[i + 1]`; a NULL row has none."""

    offsets: Array
    cells: Text

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @property
    def owners(self) -> Array:
        """The row of each cell."""
        return np.arange(len(self.offsets) - 1).repeat(self.lengths)


def elements(vector: Vector) -> tuple[Array, Flat | Text]:
    """Where each list starts, and the elements of them all. A NULL list has none."""
    offsets, cells = split(vector)
    return offsets, decode(cells, vector.type.element)


def packed(vector: Nested) -> Text:
    if isinstance(vector, Structs):
        return structs(vector.type, vector.members, len(vector), vector.valid)
    return join(vector.type, vector.offsets - vector.offsets[0], encode(elements_of(vector)), vector.valid)


def shredded(vector: Vector) -> Nested:
    """With its members as columns, which may themselves be bytes."""
    if isinstance(vector := uncoded(vector), Nested):
        return vector
    if vector.type.kind is Kind.STRUCT:
        return Structs(vector.type, tuple(fields(vector)), vector.valid)
    return Lists(vector.type, *elements(vector), vector.valid)


def lists(offsets: Array, elements: Vector, valid: Array | None = None) -> Text:
    """Row *i* is the list of the elements from `offsets[i]` up to `offsets[i + 1]`."""
    return join(list_of(elements.type), offsets, encode(elements), valid)


def fields(vector: Vector) -> list[Flat | Text]:
    """Each field of the structs; those of a NULL struct are NULL."""
    offsets, cells = split(vector)
    return [
        decode(pick(cells, offsets[:-1] + position, vector.valid), type)
        for position, (_, type) in enumerate(vector.type.members)
    ]


def structs(type: SqlType, vectors: Sequence[Vector], rows: int, valid: Array | None = None) -> Text:
    """Row *i* has row *i* of each vector as its members. That makes a list too, if `type` is one."""
    cells = concat_text([encode(vector) for vector in vectors] or [_NO_CELLS])
    by_row = np.arange(len(cells)).reshape(len(vectors), rows).T.ravel()
    return join(type, np.arange(rows + 1) * len(vectors), pick(cells, by_row), valid)


def offsets_of(lengths: Array) -> Array:
    offsets = allocate(len(lengths) + 1, np.int64, zeroed=True)
    lengths.cumsum(out=offsets[1:])
    return offsets


def split(vector: Vector) -> Members:
    rows, data = _trimmed(to_text(vector))
    marks = np.flatnonzero(data <= NULL)
    ends = marks[_DEPTH_CHANGE[data[marks]].cumsum(dtype=np.int32) == 0] + 1
    bounds = allocate(len(ends) + 1, np.int64, zeroed=True)
    bounds[1:] = ends
    return Members(padded(bounds.searchsorted(rows)), Text(BLOB, bounds, data))


def join(type: SqlType, offsets: Array, cells: Text, valid: Array | None = None) -> Text:
    """The inverse of `split`."""
    valid = None if valid is None else padded(valid, np.uint8)
    return empty_nulls(Text(type, padded(cells.offsets[offsets], np.int64), cells.data, valid))


def pick(cells: Text, positions: Array, present: Array | None = None) -> Text:
    """The cells at those positions, and a NULL cell wherever `present` is 0."""
    if present is not None and not present.all():
        cells, positions = concat_text([cells, _NULL_CELL]), np.where(present, positions, len(cells))
    return to_text(take(cells, positions))


def is_null(cells: Text) -> Array:
    return np.asarray(np.diff(cells.offsets) == 1)


def encode(vector: Vector) -> Text:
    """A cell for each row. The vector need not be padded."""
    if isinstance(vector, Flat):
        return _encode_flat(vector)
    offsets, data = _trimmed(to_text(vector))
    if not vector.type.is_nested and len(escaped := np.flatnonzero(data <= ESCAPE)):
        data = np.insert(data + (data <= ESCAPE) * np.uint8(SHIFT), escaped, ESCAPE)
        offsets = offsets + escaped.searchsorted(offsets)
    valid = np.ones(len(vector), np.uint8) if vector.valid is None else vector.valid
    bounds = offsets_of(np.diff(offsets) + 1 + valid)
    cells = allocate(int(bounds[-1]), np.uint8)
    cells[_payload_mask(bounds)] = data
    cells[bounds[1:] - 1] = CLOSE
    cells[bounds[:-1]] = np.where(valid, OPEN, NULL)
    return Text(BLOB, bounds, cells)


def decode(cells: Text, type: SqlType) -> Flat | Text:
    """The inverse of `encode`, in the layout of `from_arrow`."""
    bounds, data = _trimmed(cells)
    present = ~is_null(cells)
    valid = None if present.all() else padded(present, np.uint8)
    if type.form is not Form.TEXT:
        return Flat(type, _decode_flat(data, bounds[:-1], type, valid), valid)
    offsets, data = offsets_of(np.diff(bounds) - 1 - present), data[_payload_mask(bounds)]
    if not type.is_nested and len(escapes := np.flatnonzero(data == ESCAPE)):
        data[escapes + 1] -= SHIFT
        data = np.delete(data, escapes)
        offsets -= escapes.searchsorted(offsets)
    return Text(type, offsets, padded(data), valid)


def _trimmed(text: Text) -> tuple[Array, Array]:
    """Offsets from 0, and just the bytes of the rows that are not NULL."""
    text = empty_nulls(text)
    first = int(text.offsets[0])
    return np.subtract(text.offsets, first, dtype=np.int64), text.data[first : text.offsets[-1]]


def _payload_mask(bounds: Array) -> Array:
    mask = np.ones(int(bounds[-1]), np.bool_)
    mask[bounds[:-1]] = mask[bounds[1:] - 1] = False
    return mask


@cache
def word_bits(type: SqlType) -> tuple[int, ...]:
    """An interval is its length in whole days and microseconds, then its months and days as written."""
    if type.kind is Kind.INTERVAL:
        return 64, 64, 64
    size = flat_dtype(type).itemsize
    return (64, 64) if size == 16 else (size * 8,)


def flat_length(type: SqlType) -> int:
    """Of a cell that is not NULL."""
    return 2 + sum(len(digit_shifts(bits)) for bits in word_bits(type))


def digit_shifts(bits: int) -> range:
    return range((bits - 1) // 7 * 7, -1, -7)


def _words(vector: Flat) -> list[Array]:
    type, data = vector.type, resized(vector.data, flat_dtype(vector.type))
    if type.kind is Kind.INTERVAL:
        days, micros = np.divmod(data["high"], DAY)
        return [
            (days + days_written(data["low"])).view(np.uint64) ^ _SIGN,
            micros.view(np.uint64),
            data["low"],
        ]
    if data.dtype == INT128:
        return [data["high"].view(np.uint64) ^ _SIGN, data["low"]]
    unsigned = np.dtype(f"u{data.itemsize}")
    sign = unsigned.type(1 << data.itemsize * 8 - 1)
    if type.form is not Form.FLOAT:
        return [data.view(unsigned) ^ sign]
    bits = (np.where(np.isnan(data), data.dtype.type(np.nan), data) + 0).view(unsigned)
    return [np.where(bits & sign, ~bits, bits | sign)]


def days_written(months_and_days: Array) -> Array:
    days: Array = months_and_days.astype(np.int32).astype(np.int64) * 30
    days += months_and_days.view(np.int64) >> 32
    return days


def _encode_flat(vector: Flat) -> Text:
    words = zip(_words(vector), word_bits(vector.type), strict=True)
    digits = [(word, shift) for word, bits in words for shift in digit_shifts(bits)]
    width = len(digits) + 2
    cells = allocate(len(vector) * width, np.uint8)
    table = cells.reshape(len(vector), width)
    table[:, 0], table[:, -1] = OPEN, CLOSE
    for position, (word, shift) in enumerate(digits, 1):
        table[:, position] = (word >> shift).astype(np.uint8) | 0x80
    if vector.valid is None:
        return Text(BLOB, offsets_of(np.full(len(vector), width)), cells)
    kept = np.ones(table.shape, np.bool_)
    kept[vector.valid == 0, 1:] = False
    table[vector.valid == 0, 0] = NULL
    return Text(BLOB, offsets_of(np.where(vector.valid, width, 1)), padded(table[kept]))


def _decode_flat(data: Array, starts: Array, type: SqlType, valid: Array | None) -> Array:
    words, at = [], starts + 1
    for bits in word_bits(type):
        word = np.zeros(len(starts), f"u{bits // 8}")
        for _ in digit_shifts(bits):
            word <<= 7
            word |= data.take(at, mode="clip") & 0x7F
            at += 1
        words.append(word)
    values = np.empty(len(starts), flat_dtype(type))
    sign = words[0].dtype.type(1 << words[0].itemsize * 8 - 1)
    if type.kind is Kind.INTERVAL:
        days = (words[0] ^ sign).view(np.int64) - days_written(words[2])
        values["low"], values["high"] = words[2], days * DAY + words[1].view(np.int64)
    elif values.dtype == INT128:
        values["high"], values["low"] = (words[0] ^ sign).view(np.int64), words[1]
    elif type.form is Form.FLOAT:
        values = np.where(words[0] & sign, words[0] ^ sign, ~words[0]).view(values.dtype)
    else:
        values = (words[0] ^ sign).view(values.dtype)
    return padded(zero_nulls(values, valid))


_NO_CELLS = Text(BLOB, allocate(1, np.int64, zeroed=True), allocate(0, np.uint8))
_NULL_CELL = Text(BLOB, padded(np.array([0, 1])), padded(np.array([NULL], np.uint8)))
