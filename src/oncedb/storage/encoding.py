"""Adds rows to a column, in the narrowest form that holds them.

Each step takes a record and gives the next. Committed bytes never change, so a step that fails, or a
record that is dropped, leaves only bytes that nothing names.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import flat_dtype, take, to_text
from oncedb.columns.arrow_buffers import borrow
from oncedb.columns.gathering import empty_nulls
from oncedb.columns.integers import extremes, is_ascending, narrowed, resized, zero_nulls
from oncedb.columns.vectors import (
    Array,
    Coded,
    Compressed,
    Flat,
    Strings,
    Text,
    Vector,
    blank_entries,
    integer_dtype,
)
from oncedb.datatypes.types import BLOB, INTEGER, Form, SqlType
from oncedb.loading import pa
from oncedb.storage import compressing, distinct, flags
from oncedb.storage.columns import StoredColumn
from oncedb.storage.extents import extend, new_token
from oncedb.storage.medium import Medium
from oncedb.storage.records import ColumnRecord, Encoding, Part

PIECE_ROWS = 1 << 18  # the most rows to encode at once, which bounds temporary memory
MAX_ENTRIES = 1 << 15
_MAX_ENTRY_BYTES = 1 << 23
_FEW_ENTRIES = 256  # a dictionary this small is kept however few the rows, since more may follow
MAX_NARROW_OFFSET = 2**31 - 1
_FLAGS_AS_BITS = 1 << 16  # rows


def empty_column(type: SqlType) -> ColumnRecord:
    if type.form is Form.TEXT:
        return ColumnRecord(type, Encoding.CODED, 1)
    width = 1 if type.is_ordinal else flat_dtype(type).itemsize
    return ColumnRecord(type, Encoding.FLAT, width, ascending=type.is_ordinal)


def write_plain(medium: Medium, vector: Vector) -> ColumnRecord:
    """A new column that keeps the vector's width, and has no dictionary."""
    record = empty_column(vector.type)
    if isinstance(vector, Flat):
        return _copy(medium, replace(record, width=max(record.width, vector.data.itemsize)), vector)
    return _copy(medium, ColumnRecord(vector.type, Encoding.TEXT, 4), vector)


def append(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    """Adds one or more rows. The vector need not be padded, and its integers may be unsigned."""
    return _reconsider_compression(medium, record, _append(medium, record, vector))


def _append(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    if record.encoding is Encoding.CODED:
        return _append_coded(medium, record, vector)
    if record.encoding is Encoding.TEXT:
        return _append_text(medium, record, to_text(vector))
    if record.encoding is Encoding.COMPRESSED:
        return _append_compressed(medium, record, vector)
    assert isinstance(vector, Flat)
    return _append_flat(medium, record, vector.data, vector.valid)


def finish(medium: Medium, before: ColumnRecord, record: ColumnRecord) -> ColumnRecord:
    """Ends a run of appends to `before`: settles the encoding, the estimate and the version."""
    record = _reconsider_compression(medium, record, _drop_sparse_dictionary(medium, record))
    if distinct.is_due(record):
        vector = StoredColumn(medium, record).unverified()
        assert not isinstance(vector, Coded)
        count = distinct.sample_distinct(vector)
        record = replace(record, sampled_rows=record.rows, sampled_distinct=count)
        # Text that began with mostly distinct values may since have come to repeat them.
        if before.encoding in (Encoding.TEXT, Encoding.COMPRESSED) and count <= min(
            record.rows / 4, MAX_ENTRIES / 2
        ):
            coded = _drop_sparse_dictionary(medium, _rewrite(medium, record, Encoding.CODED, 1))
            record = coded if coded.encoding is Encoding.CODED else record
    return replace(record, version=new_token(), id=before.id)


def _drop_sparse_dictionary(medium: Medium, record: ColumnRecord) -> ColumnRecord:
    if record.encoding is Encoding.CODED and record.entries > max(_FEW_ENTRIES, record.rows / 2):
        return _rewrite(medium, record, Encoding.TEXT, 4)
    return record


def _reconsider_compression(medium: Medium, before: ColumnRecord, record: ColumnRecord) -> ColumnRecord:
    if medium.codec is None or not compressing.is_due(before, record):
        return record
    vector = StoredColumn(medium, record).vector()
    assert isinstance(vector, Strings)
    symbols = compressing.best_symbols(medium.codec, vector)
    if symbols == (vector.symbols if isinstance(vector, Compressed) else None):
        return record
    if symbols is None:
        return _copy(medium, ColumnRecord(record.type, Encoding.TEXT, 4), vector)
    table = np.frombuffer(symbols.stored, np.uint8)
    record = _write(medium, ColumnRecord(record.type, Encoding.COMPRESSED, 4), Part.SYMBOLS, table)
    return _copy(medium, record, vector)


def _rewrite(medium: Medium, record: ColumnRecord, encoding: Encoding, width: int) -> ColumnRecord:
    """The same rows in new files."""
    empty = replace(empty_column(record.type), encoding=encoding, width=width)
    return _copy(medium, empty, StoredColumn(medium, record).vector()) if record.rows else empty


def _copy(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    for start in range(0, len(vector), PIECE_ROWS):
        record = _append(medium, record, take(vector, slice(start, start + PIECE_ROWS)))
    return record


def _write(medium: Medium, record: ColumnRecord, part: Part, values: Array) -> ColumnRecord:
    if not len(values):
        return record
    extent = extend(medium, record.parts.get(part), resized(values, record.dtype(part)))
    return replace(record, parts={**record.parts, part: extent})


def _end_rows(medium: Medium, record: ColumnRecord, count: int, valid: Array | None) -> ColumnRecord:
    """Counts the rows whose values were just written, and writes their flags if the column needs them."""
    rows = record.rows + count
    if not record.nullable and (valid is None or valid.all()):
        return replace(record, rows=rows)
    as_bits = Part.VALID_BITS in record.parts or (medium.packs_flags and rows >= _FLAGS_AS_BITS)
    part = Part.VALID_BITS if as_bits else Part.VALID
    if part not in record.parts:
        old = StoredColumn(medium, record).flag_bytes() if record.nullable else _all_valid(record.rows)
        record = replace(record, rows=0, parts={p: e for p, e in record.parts.items() if p is not Part.VALID})
        for start in range(0, len(old), PIECE_ROWS):
            record = _write_flags(medium, record, part, old[start : start + PIECE_ROWS])
    return _write_flags(medium, record, part, _all_valid(count) if valid is None else valid)


def _all_valid(rows: int) -> Array:
    return np.broadcast_to(np.uint8(1), rows)


def _write_flags(medium: Medium, record: ColumnRecord, part: Part, valid: Array) -> ColumnRecord:
    stored, spare = (
        (valid, 0) if part is Part.VALID else flags.pack(record.spare_bits, record.rows % 8, valid)
    )
    return replace(_write(medium, record, part, stored), rows=record.rows + len(valid), spare_bits=spare)


def _append_flat(medium: Medium, record: ColumnRecord, values: Array, valid: Array | None) -> ColumnRecord:
    if valid is not None and valid.all():
        valid = None
    values = zero_nulls(values, valid)
    if record.type.is_ordinal or record.encoding is Encoding.CODED:
        values = narrowed(values)
        record = _admit(medium, record, values, valid)
    return _end_rows(medium, _write(medium, record, Part.VALUES, values), len(values), valid)


def _admit(medium: Medium, record: ColumnRecord, values: Array, valid: Array | None) -> ColumnRecord:
    """Makes the column's width, bounds and order hold for these integers too."""
    present = values if valid is None else values[valid.view(np.bool_)]
    if not len(present):
        return replace(record, ascending=False)
    low, high = extremes(present)
    ascending = record.ascending and valid is None and is_ascending(values)
    if record.bounds is not None:
        ascending = ascending and record.bounds[1] <= low
        low, high = min(low, record.bounds[0]), max(high, record.bounds[1])
    if (width := integer_dtype(low, high).itemsize) > record.width:
        record = _widen(medium, record, Part.VALUES, width)
    return replace(record, bounds=(low, high), ascending=ascending)


def _widen(medium: Medium, record: ColumnRecord, part: Part, width: int) -> ColumnRecord:
    """Copies one part to a new file of wider integers."""
    wider = replace(record, width=width, parts={p: e for p, e in record.parts.items() if p is not part})
    if record.rows:
        old = StoredColumn(medium, record).vector()
        values = old.data if isinstance(old, Flat) else old.codes if isinstance(old, Coded) else old.offsets
        for start in range(0, len(values), PIECE_ROWS):
            wider = _write(medium, wider, part, values[start : start + PIECE_ROWS])
    return wider


def _append_text(medium: Medium, record: ColumnRecord, text: Text) -> ColumnRecord:
    if record.length(Part.BYTES) + int(text.offsets[-1] - text.offsets[0]) > MAX_NARROW_OFFSET:
        record = record if record.width == 8 else _widen(medium, record, Part.OFFSETS, 8)
    return _end_rows(medium, _write_strings(medium, record, text), len(text), text.valid)


def _append_compressed(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    symbols = StoredColumn(medium, record).symbols()
    offsets, stream = symbols.codec.compress(symbols, empty_nulls(to_text(vector)))
    return _append_text(medium, record, Text(BLOB, offsets, stream, vector.valid))


def _write_strings(medium: Medium, record: ColumnRecord, text: Text) -> ColumnRecord:
    first, last = int(text.offsets[0]), int(text.offsets[-1])
    offsets = text.offsets[1:] if Part.OFFSETS in record.parts else text.offsets
    shifted = np.add(offsets, record.length(Part.BYTES) - first, dtype=np.int64)
    return _write(medium, _write(medium, record, Part.OFFSETS, shifted), Part.BYTES, text.data[first:last])


def _append_coded(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    known = StoredColumn(medium, record).entries()
    entries, codes = _extend_dictionary(known, vector)
    if len(entries) > MAX_ENTRIES or entries.offsets[-1] > _MAX_ENTRY_BYTES:
        return _append(medium, _rewrite(medium, record, Encoding.TEXT, 4), vector)
    # The rows go first: widening their codes reads the column as it was.
    record = _append_flat(medium, record, codes, vector.valid)
    if len(entries) > len(known):
        record = _write_strings(medium, record, Text(BLOB, entries.offsets[len(known) :], entries.data))
    return record


def _extend_dictionary(known: Text, vector: Vector) -> tuple[Text, Array]:
    """The known entries followed by the vector's other values, and the code of each row."""
    if isinstance(vector, Coded):
        old_codes = vector.codes.astype(np.intp)
        present = old_codes if vector.valid is None else old_codes[vector.valid.view(np.bool_)]
        used = np.flatnonzero(np.bincount(present))
        entries, codes = _extend_dictionary(known, take(replace(vector.entries, valid=None), used))
        new_codes = np.zeros(len(vector.entries), np.int32)
        new_codes[used] = codes
        return entries, new_codes.take(old_codes)
    encoded = pa.concat_arrays([as_binary(known), as_binary(to_text(vector))]).dictionary_encode()
    indices = borrow(encoded.indices[len(known) :], INTEGER)
    assert isinstance(indices, Flat)
    if not len(encoded.dictionary):
        return blank_entries(BLOB), indices.data
    return to_text(borrow(encoded.dictionary, BLOB)), indices.data


def as_binary(text: Text) -> pa.Array:
    valid = None if text.valid is None else pa.py_buffer(np.packbits(text.valid, bitorder="little"))
    offsets = pa.py_buffer(text.offsets.astype(np.int64, copy=False))
    return pa.Array.from_buffers(pa.large_binary(), len(text), [valid, offsets, pa.py_buffer(text.data)])
