"""One column of one Parquet row group as entries and codes, from which the rows that are wanted are picked.

Entries are converted, checked and filtered once each, however many rows have them.
"""

from __future__ import annotations

import itertools
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.caching import cached_property
from oncedb.columns.arrow import arrow_type, flat_dtype, from_arrow, sql_type
from oncedb.columns.integers import extremes
from oncedb.columns.tables import Restriction, Statistics
from oncedb.columns.vectors import Array, Flat, Text
from oncedb.datatypes.types import BIGINT, BLOB, Form, SqlType
from oncedb.errors import DataError, InvalidInputError
from oncedb.sources.compiled.gathering import Column, passing, picked, texts_at
from oncedb.sources.compiled.parquet_pages import CODECS, Pages, Stored
from oncedb.sources.footers import ChunkFacts

_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 0}
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_FEW_TEXTS, _MOST_LISTED, _MOST_PASSING = 256, 1 << 24, 0.5
_LEAST, _GREATEST = BIGINT.bounds

Bounds = tuple[int, int]


class Leaf(NamedTuple):
    """How a column's values are stored."""

    width: int  # 0 for text
    arrow: pa.DataType  # of the entries
    is_optional: bool
    is_big_endian: bool = False

    @staticmethod
    def of(schema: Any, arrow: pa.DataType) -> Leaf | None:
        """Given Parquet's description and Arrow's type. None if the column is left to Arrow."""
        arrow = arrow.value_type if pa.types.is_dictionary(arrow) else arrow
        width, is_optional = _WIDTHS.get(schema.physical_type), schema.max_definition_level > 0
        if schema.max_repetition_level or pa.types.is_nested(arrow) or pa.types.is_null(arrow):
            return None
        if pa.types.is_decimal(arrow):
            if arrow.precision > (9 if width == 4 else 18) or width == 0 or schema.length > 8:
                return None
            stored = (pa.decimal32 if width == 4 else pa.decimal64)(arrow.precision, arrow.scale)
            return (
                Leaf(width or schema.length, stored, is_optional, not width)
                if width or schema.length
                else None
            )
        if width == 0:
            return Leaf(0, arrow, is_optional)
        if width == 4 and pa.types.is_integer(arrow) and arrow.byte_width < 4:
            arrow = pa.int32()
        is_as_stored = width and not isinstance(arrow, pa.BaseExtensionType) and arrow.bit_width == 8 * width
        return Leaf(width, arrow, is_optional) if width and is_as_stored else None


def bytes_of(chunk: Any) -> range:
    """Where a chunk is in its file, by the footer."""
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    return range(start, start + chunk.total_compressed_size)


def stored_as(chunk: Any, rows: int) -> Stored | None:
    """None if it is left to Arrow."""
    if chunk.compression not in CODECS or not _ENCODINGS.issuperset(chunk.encodings) or chunk.file_path:
        return None
    return Stored(chunk.total_compressed_size, chunk.total_uncompressed_size, chunk.compression, rows)


class RowFilter:
    """A restriction, as each chunk of a scan applies it."""

    def __init__(self, restriction: Restriction) -> None:
        self.restriction, low, high = restriction, restriction.low, restriction.high
        self.low = max(low, _LEAST) if isinstance(low, int) else _LEAST
        self.high = min(high, _GREATEST) if isinstance(high, int) else _GREATEST
        is_listed = restriction.values is not None and 0 < self.high - self.low < _MOST_LISTED
        self._values = restriction.values if is_listed else None
        self.density = 1.0 if self._values is None else len(self._values) / (self.high - self.low + 1)

    @cached_property
    def listed(self) -> Array | None:
        """A flag for each integer from `low` to `high`."""
        if self._values is None:
            return None
        flags, values = np.zeros(self.high - self.low + 1, np.bool_), np.asarray(self._values)
        flags[values[(values >= self.low) & (values <= self.high)].astype(np.int64) - self.low] = True
        return flags


class Chunk:
    def __init__(
        self, pages: Pages, entries: Array, type: SqlType, bounds: Bounds | None, nullable: bool
    ) -> None:
        """`bounds` are those of the entries, if they are integers."""
        self._column, self._data = Column(entries, pages.codes, pages.has_nulls), pages.data
        self._type, self._bounds, self._nullable = type, bounds, nullable

    @staticmethod
    def of(pages: Pages, leaf: Leaf, type: SqlType, statistics: Statistics) -> Chunk | None:
        """None if it is not as the statistics say. Arrow then says what is wrong."""
        if pages.has_nulls and not statistics.nullable:
            return None
        if not leaf.width:
            return Chunk(pages, pages.entries.view(np.int32), type, None, statistics.nullable)
        if _is_as_vector(leaf, type):
            entries, bounds = pages.entries.view(flat_dtype(type)), pages.bounds
        else:
            values = (
                _little_endian(pages.entries.reshape(-1, leaf.width)) if leaf.is_big_endian else pages.entries
            )
            try:
                vector = from_arrow(
                    pa.Array.from_buffers(leaf.arrow, pages.entry_count, [None, pa.py_buffer(values)]), type
                )
            except (DataError, InvalidInputError):
                return None
            if not isinstance(vector, Flat):
                return None
            entries = vector.data
            bounds = extremes(vector.data) if type.is_ordinal and len(vector) else (0, 0)
        if not type.is_ordinal or not pages.entry_count:
            return Chunk(pages, entries, type, None, statistics.nullable)
        low, high = statistics.bounds or type.bounds
        return (
            Chunk(pages, entries, type, bounds, statistics.nullable)
            if low <= bounds[0] <= bounds[1] <= high
            else None
        )

    def passing(self, filter: RowFilter, rows: Array | None) -> Array | None:
        """Those of some rows, or of all, that may meet it. It leaves them as they are if most would."""
        entries, codes, has_nulls = self._column
        if self._type.form is Form.TEXT and 0 < len(entries) <= _FEW_TEXTS:
            offsets, data, _ = texts_at(self._data, entries)
            texts = [data[start:end].tobytes() for start, end in itertools.pairwise(offsets.tolist())]
            passes = [not ChunkFacts(1, 0, (text, text)).rules_out(filter.restriction) for text in texts]
            if sum(passes) <= _MOST_PASSING * len(passes):
                return passing(Column(np.array(passes, np.int32), codes, has_nulls), rows, 1, 1, None)
        elif self._bounds and entries.itemsize in (4, 8) and filter.low <= filter.high:
            least, greatest = self._bounds
            overlap = min(greatest, filter.high) - max(least, filter.low) + 1
            if overlap * filter.density <= _MOST_PASSING * (greatest - least + 1):
                return passing(self._column, rows, filter.low, filter.high, filter.listed)
        return rows

    def vector(self, rows: Array | None) -> Flat | Text | None:
        """Some rows, or all, as a morsel has them. None for text that is not UTF-8."""
        values, valid = picked(self._column, rows, self._nullable)
        if self._type.form is not Form.TEXT:
            return Flat(self._type, values, valid)
        offsets, data, is_ascii = texts_at(self._data, values)
        text = Text(self._type, offsets, data, valid)
        return text if is_ascii or self._type == BLOB or _is_utf8(text) else None


@lru_cache(256)
def _is_as_vector(leaf: Leaf, type: SqlType) -> bool:
    is_same = leaf.arrow == arrow_type(type) or (
        pa.types.is_decimal(leaf.arrow) and sql_type(leaf.arrow) == type
    )
    is_signed = not (pa.types.is_unsigned_integer(leaf.arrow) or leaf.is_big_endian)
    return is_same and is_signed and flat_dtype(type).itemsize == leaf.width


def is_within(vector: object, bounds: tuple[int, int] | None) -> bool:
    if bounds is None or not isinstance(vector, Flat):
        return True
    present = vector.data if vector.valid is None else vector.data[vector.valid != 0]
    return not len(present) or all(bounds[0] <= value <= bounds[1] for value in extremes(present))


def _little_endian(numbers: Array) -> Array:
    """Rows of up to eight bytes, the most significant first, as int64."""
    wide = np.zeros((len(numbers), 8), np.uint8)
    wide[:, : numbers.shape[1]] = numbers
    values: Array = wide.view(">i8").ravel().astype(np.int64) >> 8 * (8 - numbers.shape[1])
    return values


def _is_utf8(text: Text) -> bool:
    buffers = [None, pa.py_buffer(text.offsets), pa.py_buffer(text.data)]
    try:
        pa.Array.from_buffers(pa.large_string(), len(text), buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
