"""Rows as packets, in the text protocol or the binary one. They are encoded a column at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from mysql_mimic.types import ColumnType, uint_len

from oncedb.columns import nested
from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import show, to_datums
from oncedb.columns.refined import as_base
from oncedb.columns.vectors import INT128, Array, Flat, Vector
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import BLOB, VARCHAR, Form, Kind, SqlType
from oncedb.errors import OutOfRangeError
from oncedb.server.mysql.columns import is_text, mysql_type
from oncedb.server.mysql.wire import LONGEST_PACKET, Wire
from oncedb.sources.arrays import array_of, from_numpy, mask_of, present, scalar, text_buffers
from oncedb.sources.compiled.lines import PLAIN_DAYS
from oncedb.sources.writing.cells import as_json, joined, shown

_BYTES = pa.large_binary()
_NULL = 251  # the first byte of a NULL; a smaller one is a length
_FIXED = {
    ColumnType.TINY: "<i1",
    ColumnType.SHORT: "<i2",
    ColumnType.LONG: "<i4",
    ColumnType.LONGLONG: "<i8",
    ColumnType.FLOAT: "<f4",
    ColumnType.DOUBLE: "<f8",
}
_CLOCK = [("hour", "u1"), ("minute", "u1"), ("second", "u1"), ("micros", "<u4")]
_DATE = [("size", "u1"), ("year", "<u2"), ("month", "u1"), ("day", "u1")]
_MOMENTS = {
    Kind.DATE: np.dtype(_DATE),
    Kind.TIME: np.dtype([("size", "u1"), ("negative", "u1"), ("days", "<u4"), *_CLOCK]),
    Kind.TIMESTAMP: np.dtype(_DATE + _CLOCK),
    Kind.TIMESTAMPTZ: np.dtype(_DATE + _CLOCK),
}


def send_rows(wire: Wire, vectors: Sequence[Vector], codec: str, *, binary: bool) -> int:
    """Returns how many bytes they took."""
    vectors = [as_base(replace(vector, type=vector.type.in_zone(""))) for vector in vectors]
    for vector in vectors:
        _check_years(vector)
    vectors = list(map(_finite, vectors))
    rows = _binary_rows(vectors, codec) if binary else _text_rows(vectors, codec)
    sizes = np.diff(text_buffers(rows)[0])
    if sizes.max() >= LONGEST_PACKET:
        for row in rows.to_pylist():
            wire.send(row)
    else:
        headers = sizes | (wire.sequence + np.arange(len(rows))) % 256 << 24
        wire.send_framed(text_buffers(_concatenated([_raw(headers.astype("<u4")), rows]))[1].data, len(rows))
    return int(sizes.sum())


def _text_rows(vectors: Sequence[Vector], codec: str) -> pa.Array:
    parts: list[pa.Array] = []
    for vector in vectors:
        cells = _spelled(vector, codec)
        parts += _lengths(cells), cells
    return _concatenated(parts)


def _binary_rows(vectors: Sequence[Vector], codec: str) -> pa.Array:
    """A zero byte and two spare bits, a bit for each NULL, and then the other values."""
    nulls, parts = np.zeros((len(vectors[0]), 10 + len(vectors)), np.bool_), []
    for position, vector in enumerate(vectors, 10):
        if (values := _fixed(vector)) is None:
            cells = _spelled(vector, codec)
            valid = present(cells)
            parts += [_only(valid, _lengths(cells)), cells]
        else:
            valid = np.ones(len(vector), np.bool_) if vector.valid is None else vector.valid != 0
            parts.append(_only(valid, _raw(values)))
        nulls[:, position] = ~valid
    return _concatenated([_raw(np.packbits(nulls, axis=1, bitorder="little")), *parts])


def _spelled(vector: Vector, codec: str) -> pa.Array:
    kind = vector.type.kind
    if kind is Kind.BLOB:
        cells = to_arrow(vector)
    elif kind is Kind.BOOLEAN:
        cells = to_arrow(vector).cast(pa.int8()).cast(pa.string())
    elif vector.type.is_limited:
        cells = array_of([it if it is None else show(it, vector.type) for it in to_datums(vector)], VARCHAR)
    elif vector.type.is_nested:
        cells = as_json(vector, {})
        cells = cells if vector.valid is None else pc.if_else(mask_of(vector.valid != 0), cells, scalar(None))
    else:
        cells = shown(vector, {})
    if kind is Kind.TIMESTAMPTZ:
        cells = pc.replace_substring(cells, "+00", "")
    elif kind is Kind.DECIMAL and vector.type.scale == vector.type.precision:
        cells = pc.replace_substring(cells, ".", "0.")
    if kind in _MOMENTS and pc.any(pc.match_substring(cells, ".")).as_py():  # some clients need six digits
        padded = pc.replace_substring_regex(joined(cells, "00000"), r"(\.\d{6})\d*$", r"\1")
        cells = pc.if_else(pc.match_substring(cells, "."), padded, cells)
    if codec != "utf-8" and is_text(vector.type):
        texts = cells.to_pylist()
        cells = array_of([None if text is None else text.encode(codec, "replace") for text in texts], BLOB)
    return cells.cast(_BYTES)


def _fixed(vector: Vector) -> Array | None:
    """None for what the binary protocol sends as text."""
    layout = _FIXED.get(mysql_type(vector.type).code)
    if not isinstance(vector, Flat):
        return None
    if layout:  # the low bytes, which are those of an unsigned type too
        return (vector.data["low"] if vector.data.dtype == INT128 else vector.data).astype(layout)
    if (kind := vector.type.kind) not in _MOMENTS:
        return None
    values, fields = vector.data.astype(np.int64), np.zeros(len(vector), _MOMENTS[kind])
    days, micros = (values, values * 0) if kind is Kind.DATE else np.divmod(values, DAY)
    fields["size"] = fields.itemsize - 1
    if kind is Kind.TIME:
        fields["days"] = days
    else:
        months = days.astype("M8[D]").astype("M8[M]")
        fields["year"], fields["month"] = months.view(np.int64) // 12 + 1970, months.view(np.int64) % 12 + 1
        fields["day"] = days - months.astype("M8[D]").view(np.int64) + 1
    if kind is not Kind.DATE:
        seconds, fields["micros"] = np.divmod(micros, 1_000_000)
        fields["hour"], fields["minute"], fields["second"] = seconds // 3600, seconds // 60 % 60, seconds % 60
    return fields


def _finite(vector: Vector) -> Vector:
    """MySQL and JSON have no NaN and no infinity, and some drivers would read their names as digits."""
    type = vector.type
    if type.form is Form.FLOAT and isinstance(vector, Flat):
        finite = np.isfinite(vector.data)
        return replace(
            vector, valid=(finite if vector.valid is None else finite & (vector.valid != 0)).view(np.uint8)
        )
    if not type.is_nested or not _holds_floats(type):
        return vector
    if type.kind is Kind.LIST:
        offsets, elements = nested.elements(vector)
        if type.is_map:  # whose keys are sent as text
            keys, values = nested.fields(elements)
            entries = nested.structs(type.element, (keys, _finite(values)), len(elements))
        return nested.join(
            type, offsets, nested.encode(entries if type.is_map else _finite(elements)), vector.valid
        )
    return nested.structs(type, list(map(_finite, nested.fields(vector))), len(vector), vector.valid)


def _holds_floats(type: SqlType) -> bool:
    return type.form is Form.FLOAT or any(_holds_floats(member) for _, member in type.members)


def _check_years(vector: Vector) -> None:
    kind = vector.type.kind
    if kind in _MOMENTS and kind is not Kind.TIME and isinstance(vector, Flat):
        values = (vector.data if vector.valid is None else vector.data[vector.valid != 0]).astype(np.int64)
        days = values if kind is Kind.DATE else values // DAY
        if len(outside := values[(days < PLAIN_DAYS[0]) | (days > PLAIN_DAYS[1])]):
            raise OutOfRangeError(
                f"the MySQL protocol has only the years 1 to 9999, not {show(int(outside[0]), vector.type)}",
                hint="Cast the column to VARCHAR.",
            )


def _lengths(cells: pa.Array) -> pa.Array:
    sizes = np.diff(text_buffers(cells)[0])
    long = sizes >= _NULL
    lengths = _raw(np.where(present(cells), sizes, _NULL).astype(np.uint8))
    if not long.any():
        return lengths
    longer = array_of([uint_len(size) for size in sizes[long].tolist()], BLOB).cast(_BYTES)
    return pc.replace_with_mask(lengths, mask_of(long), longer)


def _raw(values: Array) -> pa.Array:
    """Each row's bytes as they lie in memory."""
    data = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)
    offsets = from_numpy(np.arange(0, data.size + 1, data.shape[1]), pa.int64()).buffers()[1]
    return pa.Array.from_buffers(_BYTES, len(values), [None, offsets, pa.py_buffer(data)])


def _only(wanted: Array, cells: pa.Array) -> pa.Array:
    return cells if wanted.all() else pc.if_else(mask_of(wanted), cells, _nothing())


def _concatenated(parts: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _nothing(), null_handling="replace")


@cache
def _nothing() -> pa.Scalar:
    return array_of([b""], BLOB).cast(_BYTES)[0]
