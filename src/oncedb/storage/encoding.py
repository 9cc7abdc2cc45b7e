"""Adds rows to a column, in the narrowest form that holds them.

Each step takes a record and gives the next. Committed bytes never change, so a step that fails, or a
record that is dropped, leaves only bytes that nothing names.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from oncedb.columns import nested
from oncedb.columns.arrow import flat_dtype, take, to_text
from oncedb.columns.gathering import elements_of, empty_nulls
from oncedb.columns.integers import extremes, is_ascending, narrowed, resized, zero_nulls
from oncedb.columns.sizes import pieces, text_size
from oncedb.columns.symbols import MOST_ENTRIES
from oncedb.columns.vectors import (
    MAX_ROWS,
    Array,
    Coded,
    Compressed,
    Flat,
    Lists,
    Nested,
    Patched,
    Relation,
    Strings,
    Text,
    Vector,
    integer_dtype,
    unpatched,
)
from oncedb.datatypes.types import BLOB, INTEGER, Form, SqlType
from oncedb.storage import compressing, dictionaries, distinct, flags
from oncedb.storage.columns import StoredColumn
from oncedb.storage.extents import extend
from oncedb.storage.media.medium import Medium, new_token
from oncedb.storage.records import ColumnRecord, Encoding, Part

PIECE_ROWS = 1 << 18  # the most rows to encode at once, which bounds temporary memory
_RECODED_BYTES = 1 << 23
_ROWS_PER_ENTRY = 3  # the fewest, of a dictionary that is not small. Its entries are not compressed
_MOST_ENTRY_BYTES = 1 << 30
_FEW_ENTRIES = 256  # a dictionary this small is kept however few the rows, since more may follow
MAX_NARROW_OFFSET = 2**31 - 1
_FLAGS_AS_BITS = 1 << 16  # rows


def empty_column(type: SqlType) -> ColumnRecord:
    if type.has_child_columns:
        return ColumnRecord(type, Encoding.NESTED, 4, members=tuple(empty_column(t) for _, t in type.members))
    if type.form is Form.TEXT:
        return ColumnRecord(type, Encoding.CODED, 1)
    width = 1 if type.is_ordinal else flat_dtype(type).itemsize
    return ColumnRecord(type, Encoding.FLAT, width, ascending=type.is_ordinal)


def no_rows() -> ColumnRecord:
    """An empty list of row numbers."""
    return replace(empty_column(INTEGER), width=4)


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
    if record.encoding is Encoding.NESTED:
        return _append_nested(medium, record, nested.shredded(vector))
    assert isinstance(vector, Flat)
    return _append_flat(medium, record, vector.data, vector.valid)


def _append_nested(medium: Medium, record: ColumnRecord, vector: Nested) -> ColumnRecord:
    members = vector.members
    if isinstance(vector, Lists):
        members, held = (elements_of(vector),), record.members[0].rows
        if held + len(members[0]) > MAX_ROWS:  # more elements than a column can have rows
            return _append(medium, _uncoded(medium, record), vector)
        record = _write_offsets(medium, record, vector.offsets, held)
    record = replace(record, members=tuple(map(partial(_append_pieces, medium), record.members, members)))
    return _end_rows(medium, record, len(vector), vector.valid)


def _append_pieces(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    for start in range(0, len(vector), PIECE_ROWS):
        record = append(medium, record, take(vector, slice(start, start + PIECE_ROWS)))
    return record


def finish(medium: Medium, before: ColumnRecord, record: ColumnRecord) -> ColumnRecord:
    """Ends a run of appends to `before`: settles the encoding, the estimate and the version."""
    if record.members:
        earlier = before.members or record.members
        record = replace(record, members=tuple(map(partial(finish, medium), earlier, record.members)))
    record = _reconsider_compression(medium, record, _drop_sparse_dictionary(medium, record))
    if distinct.is_due(record):
        vector = StoredColumn(medium, record).unverified()
        assert isinstance(vector, Flat | Strings)
        count = distinct.sample_distinct(vector)
        # Text that began with mostly distinct values may since have come to repeat them. A sample can be
        # wrong about that, so a large dictionary is tried only once for each doubling of the rows.
        has_doubled = record.rows.bit_length() > record.sampled_rows.bit_length()
        most = MOST_ENTRIES / 2 if has_doubled else dictionaries.SMALL_ENTRIES / 2
        record = replace(record, sampled_rows=record.rows, sampled_distinct=count)
        if isinstance(vector, Strings) and count <= min(record.rows / (_ROWS_PER_ENTRY + 1), most):
            record = _recoded(medium, record) or record
    return replace(record, version=new_token(), id=before.id)


def _drop_sparse_dictionary(medium: Medium, record: ColumnRecord) -> ColumnRecord:
    return _uncoded(medium, record) if _is_sparse(record) else record


def _is_sparse(record: ColumnRecord) -> bool:
    return record.encoding is Encoding.CODED and record.entries > max(_FEW_ENTRIES, record.rows / 2)


def _reconsider_compression(medium: Medium, before: ColumnRecord, record: ColumnRecord) -> ColumnRecord:
    if medium.codec is None or not compressing.is_due(before, record):
        return record
    vector = StoredColumn(medium, record).vector()
    base = unpatched(vector)
    assert isinstance(base, Strings)
    symbols = compressing.best_symbols(medium.codec, base)
    if symbols == (base.symbols if isinstance(base, Compressed) else None):
        return record
    if symbols is None:
        return _copy(medium, ColumnRecord(record.type, Encoding.TEXT, 4), vector)
    table = np.frombuffer(symbols.stored, np.uint8)
    record = _write(medium, ColumnRecord(record.type, Encoding.COMPRESSED, 4), Part.SYMBOLS, table)
    return _copy(medium, record, vector)


def _uncoded(medium: Medium, record: ColumnRecord) -> ColumnRecord:
    """The same rows in new files, as plain text."""
    empty = ColumnRecord(record.type, Encoding.TEXT, 4)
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
        old = StoredColumn(medium, replace(record, patch=())).vector()
        assert not isinstance(old, Nested | Patched)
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
    record = _write_offsets(medium, record, text.offsets, record.length(Part.BYTES))
    return _write(medium, record, Part.BYTES, text.data[text.offsets[0] : text.offsets[-1]])


def _write_offsets(medium: Medium, record: ColumnRecord, offsets: Array, start: int) -> ColumnRecord:
    """Moved so that the first is `start`, which the file ends with unless it is new."""
    shifted = np.add(offsets[Part.OFFSETS in record.parts :], start - int(offsets[0]), dtype=np.int64)
    return _write(medium, record, Part.OFFSETS, shifted)


def _append_coded(medium: Medium, record: ColumnRecord, vector: Vector) -> ColumnRecord:
    coded = _with_codes(medium, record, vector, record.rows + len(vector))
    return coded or _append(medium, _uncoded(medium, record), vector)


def _with_codes(medium: Medium, record: ColumnRecord, vector: Vector, rows: int) -> ColumnRecord | None:
    """None if the dictionary would be larger than pays for a column of so many rows."""
    new, codes = dictionaries.encode(medium, record, vector)
    if not _dictionary_pays(record, new, rows):
        return None
    # The rows go first: widening their codes reads the column as it was.
    record = _append_flat(medium, record, codes, vector.valid)
    return _write_strings(medium, record, new) if len(new) else record


def _dictionary_pays(record: ColumnRecord, new: Text, rows: int) -> bool:
    entries, size = record.entries + len(new), record.length(Part.BYTES) + text_size(new)
    pays = entries <= min(rows / _ROWS_PER_ENTRY, MOST_ENTRIES) and size <= _MOST_ENTRY_BYTES
    return pays or dictionaries.is_small(entries, size)


def patch(medium: Medium, record: ColumnRecord, rows: Array, vector: Vector) -> ColumnRecord | None:
    """Lists new values for some rows, of a column that is not nested. None if it needs another encoding."""
    listed, values = record.patch or (no_rows(), None)
    if record.encoding in (Encoding.TEXT, Encoding.COMPRESSED):
        values = _copy(medium, values or ColumnRecord(record.type, Encoding.TEXT, 4), vector)
    else:
        new = None
        if record.encoding is Encoding.CODED:
            new, codes = dictionaries.encode(medium, record, vector)
            if not _dictionary_pays(record, new, record.rows):
                return None
            vector = Flat(INTEGER, codes, vector.valid)
        assert isinstance(vector, Flat)
        if vector.type.is_ordinal:
            admitted = _admit(medium, record, narrowed(vector.data), vector.valid)
            record = replace(admitted, ascending=record.ascending)
        record = _write_strings(medium, record, new) if new else record
        values = _append(medium, values or replace(empty_column(vector.type), width=record.width), vector)
    return replace(record, patch=(_append(medium, listed, Flat(INTEGER, rows)), values), version=new_token())


def _recoded(medium: Medium, record: ColumnRecord) -> ColumnRecord | None:
    """The same rows with a dictionary, if that pays."""
    coded, vector = ColumnRecord(record.type, Encoding.CODED, 1), StoredColumn(medium, record).vector()
    for piece in pieces(Relation((vector,), len(vector)), _RECODED_BYTES, PIECE_ROWS):
        if not (longer := _with_codes(medium, coded, piece.vectors[0], record.rows)):
            return None
        coded = longer
    return None if _is_sparse(coded) else coded
