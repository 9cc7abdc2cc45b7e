"""Vectors to and from Arrow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np

from oncedb.columns import nested
from oncedb.columns.arrow_buffers import borrow
from oncedb.columns.arrow_types import arrow_type, sql_type
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import (
    bitmap,
    concat,
    concat_flat,
    concat_nested,
    concat_text,
    elements_of,
    empty_nulls,
    take,
    to_text,
)
from oncedb.columns.integers import flat_dtype, resized
from oncedb.columns.refined import as_base, coarser, labels_of, raw_uuids
from oncedb.columns.vectors import INT128, MAX_ROWS, Array, Flat, Layout, Structs, Text, Vector, padded
from oncedb.datatypes.moments import STEPS
from oncedb.datatypes.types import BIGINT, Form, Kind, SqlType, unpack_zoned_time
from oncedb.errors import InvalidInputError, OutOfRangeError
from oncedb.loading import pa

__all__ = [
    "arrow_dtype",
    "arrow_type",
    "concat",
    "flat_dtype",
    "from_arrow",
    "numbers_of",
    "piece_from_arrow",
    "piece_layout",
    "sql_type",
    "take",
    "to_arrow",
    "to_text",
]

V = TypeVar("V", bound=Vector)

_INT32 = np.dtype(np.int32)


def from_arrow(
    array: pa.Array | pa.ChunkedArray, type: SqlType, *, nullable: bool | None = None
) -> Flat | Text:
    """A padded copy whose layout depends on `type` alone: `flat_dtype`, or text with int64 offsets.

    A NULL holds 0 or no bytes. `valid` is present if `nullable`; if that is None, only where needed.
    An array of another type is cast, and raises ConversionError if a value does not fit.
    """
    return _with_flags(_without_members(_borrowed(array, type), type), nullable)


def piece_from_arrow(array: pa.Array | pa.ChunkedArray, type: SqlType, nullable: bool) -> Vector:
    """The same, but lists and structs stay child columns where they can. All their members have `valid`."""
    return _with_members(_borrowed(array, type), type, nullable)


@lru_cache(256)
def piece_layout(type: SqlType, nullable: bool) -> Layout:
    return _with_members([from_datums([], type)], type, nullable).layout


def _borrowed(array: pa.Array | pa.ChunkedArray, type: SqlType) -> list[Vector]:
    chunks = (array.chunks or [pa.nulls(0)]) if isinstance(array, pa.ChunkedArray) else [array]
    return [borrow(chunk, type) for chunk in chunks]


def _without_members(parts: Sequence[Vector], type: SqlType) -> Flat | Text:
    if type.form is Form.TEXT:
        return concat_text([empty_nulls(to_text(part)) for part in parts])
    return concat_flat(parts, flat_dtype(type))


def _with_members(parts: Sequence[Vector], type: SqlType, nullable: bool = True) -> Vector:
    if not type.has_child_columns:
        return _with_flags(_without_members(parts, type), nullable)
    whole = concat_nested(list(map(nested.shredded, parts)), lambda each: _with_members(each, each[0].type))
    if len(whole.members[0]) > MAX_ROWS:
        raise InvalidInputError(f"the lists of one batch have more than {MAX_ROWS:,} elements")
    return _with_flags(whole, nullable)


def _with_flags(vector: V, nullable: bool | None) -> V:
    if vector.valid is None:
        return replace(vector, valid=padded(np.ones(len(vector), np.uint8))) if nullable else vector
    if nullable is False:
        if not vector.valid.all():
            raise InvalidInputError("a NULL was found where there should be none")
        return replace(vector, valid=None)
    return vector


def to_arrow(vector: Vector, *, for_parquet: bool = False) -> pa.Array:
    """An array of `arrow_type`, or of its large form past 2 GB of text. It may share the vector's memory.

    `for_parquet` gives JSON and UUID as Arrow's extension types, and other refined types as Parquet has them.
    """
    if for_parquet and vector.type.kind is Kind.UUID:
        buffers = [bitmap(vector.valid), pa.py_buffer(raw_uuids(to_text(vector)))]
        return pa.uuid().wrap_array(pa.Array.from_buffers(pa.binary(16), len(vector), buffers))
    if for_parquet and vector.type.kind is Kind.JSON:
        return pa.json_().wrap_array(to_arrow(vector))
    if for_parquet and vector.type.kind in (Kind.ENUM, *STEPS):
        vector = as_base(vector)
    if isinstance(vector, Flat):
        return _flat_to_arrow(vector)
    if vector.type.is_nested:
        return _nested_to_arrow(vector, for_parquet)
    text = to_text(vector)
    offsets, data, arrow = text.offsets, text.data, arrow_type(text.type)
    if first := offsets[0]:
        offsets, data = offsets - first, data[first:]
    if (size := offsets[-1]) < 2**31:
        offsets = offsets.astype(_INT32, copy=False)
    else:
        arrow = pa.large_string() if text.type.is_text else pa.large_binary()
    buffers = [bitmap(text.valid), pa.py_buffer(offsets), pa.py_buffer(data[:size])]
    return pa.Array.from_buffers(arrow, len(text), buffers)


def numbers_of(array: pa.Array) -> Array:
    """A view of numbers without NULLs. Arrow's own `to_numpy` would first import pandas, which is slow."""
    return np.from_dlpack(array)


@cache
def _arrow_layout(type: SqlType) -> tuple[pa.DataType, np.dtype[Any]]:
    arrow = arrow_type(type)
    if pa.types.is_decimal(arrow):
        return arrow, INT128
    if pa.types.is_unsigned_integer(arrow):
        return arrow, np.dtype(f"u{arrow.byte_width}")
    return arrow, flat_dtype(type)


def arrow_dtype(type: SqlType) -> np.dtype[Any]:
    """Of the numbers that `to_arrow` would need not widen."""
    return _arrow_layout(type)[1]


def _flat_to_arrow(vector: Flat) -> pa.Array:
    kind = vector.type.kind
    if kind is Kind.NULL:
        return pa.nulls(len(vector))
    arrow, dtype = _arrow_layout(vector.type)
    data = resized(vector.data, dtype)
    if kind is Kind.ENUM:
        buffers, labels = [bitmap(vector.valid), pa.py_buffer(data)], to_arrow(labels_of(vector.type))
        return pa.DictionaryArray.from_buffers(arrow, len(vector), buffers, labels)
    if kind in STEPS:
        data = coarser(data, STEPS[kind])
    elif kind is Kind.TIMETZ:
        data = unpack_zoned_time(data)[0]
    elif kind is Kind.BOOLEAN:
        data = np.packbits(data, bitorder="little")
    elif kind is Kind.INTERVAL:
        data = data.copy()
        micros, limit = data["high"], (2**63 - 1) // 1000
        if (((micros > limit) | (micros < -limit)) & (1 if vector.valid is None else vector.valid)).any():
            raise OutOfRangeError("an INTERVAL has more hours than Arrow's nanoseconds can hold")
        micros *= 1000
    return pa.Array.from_buffers(arrow, len(vector), [bitmap(vector.valid), pa.py_buffer(data)])


def _nested_to_arrow(vector: Vector, for_parquet: bool) -> pa.Array:
    buffers, columns = [bitmap(vector.valid)], nested.shredded(vector)
    if isinstance(columns, Structs):
        children = [to_arrow(field, for_parquet=for_parquet) for field in columns.members]
        names = [field.name for field in arrow_type(vector.type)]
        arrow = pa.struct([(name, child.type) for name, child in zip(names, children, strict=True)])
    else:
        offsets, elements = columns.offsets - columns.offsets[0], elements_of(columns)
        children, small = [to_arrow(elements, for_parquet=for_parquet)], offsets[-1] < 2**31
        if vector.type.size and not for_parquet:
            return _arrays_to_arrow(vector, offsets, children[0])
        buffers.append(pa.py_buffer(offsets.astype(_INT32 if small else np.int64, copy=False)))
        arrow = (pa.list_ if small else pa.large_list)(children[0].type)
        if vector.type.is_map:
            if not small:
                raise OutOfRangeError("these maps have more entries than one Arrow array can hold")
            keys, values = children[0].flatten()
            keys = keys.cast(pa.int32()) if pa.types.is_null(keys.type) else keys
            arrow = pa.map_(keys.type, values.type)
            children = [
                pa.StructArray.from_arrays([keys, values], fields=[arrow.key_field, arrow.item_field])
            ]
    return pa.Array.from_buffers(arrow, len(vector), buffers, children=children)


def _arrays_to_arrow(vector: Vector, offsets: Array, elements: pa.Array) -> pa.Array:
    """In Arrow a NULL array has elements too. Arrow's own cast reads out of bounds to make them."""
    size = vector.type.size
    if vector.valid is not None and not vector.valid.all():
        positions = (offsets[:-1, None] + np.arange(size)).ravel()
        elements = elements.take(_flat_to_arrow(Flat(BIGINT, positions, vector.valid.repeat(size))))
    arrow = pa.list_(elements.type, size)
    return pa.Array.from_buffers(arrow, len(vector), [bitmap(vector.valid)], children=[elements])
