"""Finds the codes of values that are appended to a coded column, in time that follows their number."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import numbers_of, take, to_text
from oncedb.columns.arrow_buffers import borrow
from oncedb.columns.arrow_functions import call_arrow
from oncedb.columns.vectors import Array, Coded, Flat, Text, Vector, blank_entries, padded
from oncedb.datatypes.types import BLOB, INTEGER
from oncedb.loading import pa
from oncedb.storage.columns import StoredColumn
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import ColumnRecord, Part

# A dictionary within both of these is small: it is hashed anew for each append.
SMALL_ENTRIES, SMALL_BYTES = 1 << 15, 1 << 23
_FEW_ROWS, _FEW_ENTRIES, _FEW_BYTES = 16, 256, 1 << 13
_NO_ENTRIES = to_text(take(blank_entries(BLOB), slice(0, 0)))


def is_small(entries: int, size: int) -> bool:
    return entries <= SMALL_ENTRIES and size <= SMALL_BYTES


def encode(medium: Medium, record: ColumnRecord, vector: Vector) -> tuple[Text, Array]:
    """The vector's values that the column's dictionary lacks, and each row's code once they are added."""
    if (
        len(vector) <= _FEW_ROWS
        and 0 < record.entries <= _FEW_ENTRIES
        and record.length(Part.BYTES) <= _FEW_BYTES
    ):
        entries, text = _few_entries(medium, record), to_text(vector)
        found = [entries.position_of(text.bytes_at(row)) for row in range(len(text))]
        if min(found) >= 0:  # quicker than a call into Arrow
            return _NO_ENTRIES, np.array(found, np.int32)
    values, positions = _distinct(vector)
    if not len(values):
        return (values if record.entries else blank_entries(BLOB)), np.zeros(len(vector), np.int32)
    codes = _codes(medium, record, values) if record.entries else np.full(len(values), -1, np.int32)
    new = np.flatnonzero(codes < 0)
    codes[new] = np.arange(record.entries, record.entries + len(new))
    return to_text(values if len(new) == len(values) else take(values, new)), codes.take(positions)


def _few_entries(medium: Medium, record: ColumnRecord) -> Text:
    """A copy, which the dictionary's file keeps for the next append."""
    offsets, data = record.parts[Part.OFFSETS], record.parts.get(Part.BYTES)
    if (file := medium.file(offsets.file)).entries is None or file.entries[0] != (offsets, data):
        entries = StoredColumn(medium, record).entries()
        file.entries = (offsets, data), Text(BLOB, padded(entries.offsets), padded(entries.data))
    return file.entries[1]


def _distinct(vector: Vector) -> tuple[Text, Array]:
    """Its values, each once, and where each row's is among them."""
    if isinstance(vector, Coded) and len(vector.entries) <= len(vector):
        codes = vector.codes.astype(np.intp)
        used = np.flatnonzero(np.bincount(codes if vector.valid is None else codes[vector.valid.view(bool)]))
        values, positions = _distinct(take(replace(vector.entries, valid=None), used))
        by_code = np.zeros(len(vector.entries), np.int32)
        by_code[used] = positions
        return values, by_code.take(codes)
    encoded = call_arrow("dictionary_encode", as_binary(to_text(vector)))
    indices = borrow(encoded.indices, INTEGER)
    assert isinstance(indices, Flat)
    return to_text(borrow(encoded.dictionary, BLOB)), indices.data


def _codes(medium: Medium, record: ColumnRecord, values: Text) -> Array:
    """Of distinct values; -1 for one that is not an entry."""
    column = StoredColumn(medium, record)
    if medium.codec is None or is_small(record.entries, record.length(Part.BYTES)):
        both = pa.concat_arrays([as_binary(column.entries()), as_binary(values)])
        codes = numbers_of(call_arrow("dictionary_encode", both).indices)[record.entries :]
        return np.where(codes < record.entries, codes, -1)
    file = record.parts[Part.OFFSETS].file
    hashed, slots = medium.hashed_entries.take(file) or (None, None)
    if hashed is None or not column.has_entries_of(hashed):
        hashed, slots = None, None
    first = hashed.entries if hashed else 0
    slots, codes = medium.codec.look_up(values, column.entries(first), slots, first)
    medium.hashed_entries.keep(file, record, slots)
    return codes


def as_binary(text: Text) -> pa.Array:
    valid = None if text.valid is None else pa.py_buffer(np.packbits(text.valid, bitorder="little"))
    offsets = pa.py_buffer(text.offsets.astype(np.int64, copy=False))
    return pa.Array.from_buffers(pa.large_binary(), len(text), [valid, offsets, pa.py_buffer(text.data)])
