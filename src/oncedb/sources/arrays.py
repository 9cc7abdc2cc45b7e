"""Small steps between Arrow, NumPy and Python. `pa.array` and `pa.scalar` would import pandas."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Array
from oncedb.datatypes.types import VARCHAR, Datum, SqlType


def array_of(values: Sequence[Datum], type: SqlType = VARCHAR) -> pa.Array:
    return to_arrow(from_datums(values, type))


@lru_cache(maxsize=256)
def scalar(text: str | None) -> pa.Scalar:
    return array_of([text])[0]


def from_numpy(values: Array, arrow: pa.DataType, valid: Array | None = None) -> pa.Array:
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(arrow, len(values), [bitmap, pa.py_buffer(np.ascontiguousarray(data))])


def mask_of(flags: Array) -> pa.Array:
    return from_numpy(flags, pa.bool_())


def flags_of(mask: pa.Array) -> Array:
    """Where a boolean array is true, rather than false or NULL."""
    return _bits(mask, 1) & present(mask)


def present(array: pa.Array) -> Array:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array, 0)


def integers_of(array: pa.Array) -> Array:
    """Signed integers, or the like such as timestamps, with 0 for NULL."""
    width = array.type.byte_width
    values = np.frombuffer(array.buffers()[1] or b"", f"i{width}", len(array), array.offset * width)
    return values * present(array) if array.null_count else values


def text_buffers(text: pa.Array) -> tuple[Array, Array]:
    """The offsets, from 0, and the bytes of a string or binary array."""
    _, offsets, data = text.buffers()
    width = 8 if text.type in (pa.large_string(), pa.large_binary()) else 4
    starts = np.frombuffer(offsets, f"i{width}", len(text) + 1, text.offset * width)
    first = starts[0]
    return starts - first if first else starts, np.frombuffer(data or b"", np.uint8)[first : starts[-1]]


def only_where(array: pa.Array, flags: Array) -> pa.Array:
    """With NULL in the other rows."""
    if flags.all():
        return array
    return array.take(from_numpy(np.arange(len(array)), pa.int64(), flags))


def with_validity(text: pa.Array, flags: Array) -> pa.Array:
    """As `only_where`, without a copy, for whole text without NULLs whose other rows are empty."""
    bitmap = pa.py_buffer(np.packbits(flags, bitorder="little"))
    return pa.Array.from_buffers(text.type, len(text), [bitmap, *text.buffers()[1:]])


def whole(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def _bits(array: pa.Array, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)
    bits = np.unpackbits(packed, count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.bool_)
