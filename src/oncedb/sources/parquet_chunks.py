"""One column of one Parquet row group as entries and codes, from which the rows that are wanted are picked.

Entries are converted, checked and filtered once each, however many rows have them.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.columns.arrow import from_arrow
from oncedb.columns.integers import extremes
from oncedb.columns.tables import Restriction, Statistics
from oncedb.columns.vectors import Array, Flat, Text, allocate, padded
from oncedb.datatypes.types import BLOB, VARCHAR, SqlType
from oncedb.errors import DataError, InvalidInputError
from oncedb.sources.compiled import parquet_pages
from oncedb.sources.compiled.gathering import gathered, gathered_text, passing_rows
from oncedb.sources.footers import ChunkFacts

_WIDTHS = {"INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 0}
_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_FEW_TEXTS, _MOST_PASSING = 256, 0.5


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


def is_usual(chunk: Any) -> bool:
    return (
        chunk.compression in parquet_pages.CODECS and {*chunk.encodings} <= _ENCODINGS and not chunk.file_path
    )


class Chunk:
    def __init__(
        self, pages: parquet_pages.Pages, entries: Flat | None, type: SqlType, nullable: bool
    ) -> None:
        self._pages, self._entries, self._type, self._nullable = pages, entries, type, nullable

    @staticmethod
    def of(
        stored: bytes, codec: str, leaf: Leaf, rows: int, type: SqlType, statistics: Statistics
    ) -> Chunk | None:
        """None if it is not usual, or not as the statistics say. Arrow then says what is wrong."""
        pages = parquet_pages.decode(stored, codec, leaf.width, leaf.is_optional, rows)
        if pages is None or (pages.has_nulls and not statistics.nullable):
            return None
        if not leaf.width:
            return Chunk(pages, None, type, statistics.nullable) if type in (VARCHAR, BLOB) else None
        values = _little_endian(pages.entries) if leaf.is_big_endian else pages.entries
        try:
            entries = from_arrow(
                pa.Array.from_buffers(leaf.arrow, len(values), [None, pa.py_buffer(values)]), type
            )
        except (DataError, InvalidInputError):
            return None
        if not isinstance(entries, Flat) or not is_within(entries, statistics.bounds):
            return None
        return Chunk(pages, entries, type, statistics.nullable)

    def passing(self, restriction: Restriction, rows: Array | None) -> Array | None:
        """Those of some rows, or of all, that may meet it. It leaves them as they are if most would."""
        passes = self._passes(restriction)
        if passes is None or np.count_nonzero(passes) > _MOST_PASSING * len(passes):
            return rows
        if (codes := self._codes(rows)) is None:
            return np.flatnonzero(passes).astype(np.int32)
        found = passing_rows(passes, codes)
        return found if rows is None else gathered(rows, found)

    def vector(self, rows: Array | None) -> Flat | Text | None:
        """Some rows, or all, as a morsel has them. None for text that is not UTF-8."""
        pages, codes, valid = self._pages, self._codes(rows), None
        entries = self._positions if self._entries is None else self._entries.data
        if codes is not None and pages.has_nulls:
            null = (
                np.zeros(1, entries.dtype)
                if self._entries is not None
                else np.array([len(pages.data) - 4], np.int32)
            )
            entries, valid, codes = np.concatenate([null, entries]), padded(codes >= 0, np.uint8), codes + 1
        values = entries if codes is None else gathered(entries, codes)
        if self._nullable and valid is None:
            (valid := allocate(len(values), np.uint8)).fill(1)
        if self._entries is not None:
            return replace(self._entries, data=values, valid=valid)
        text = Text(self._type, *gathered_text(pages.data, values), valid)
        return text if self._type == BLOB or _is_utf8(text) else None

    @property
    def _positions(self) -> Array:
        return self._pages.entries.view(np.int32).ravel()

    def _codes(self, rows: Array | None) -> Array | None:
        codes = self._pages.codes
        return codes if rows is None else rows if codes is None else gathered(codes, rows)

    def _passes(self, restriction: Restriction) -> Array | None:
        """For each entry. None if there is no quick way to tell."""
        if self._entries is None:
            if len(self._positions) > _FEW_TEXTS:
                return None
            offsets, data = gathered_text(self._pages.data, self._positions)
            texts = [data[start:end].tobytes() for start, end in itertools.pairwise(offsets.tolist())]
            return np.array([not ChunkFacts(1, 0, (t, t)).rules_out(restriction) for t in texts], np.bool_)
        values, low, high = self._entries.data, restriction.low, restriction.high
        if values.dtype.kind != "i" or not self._type.is_ordinal:
            return None
        passes: Array = values >= low if isinstance(low, int) else np.ones(len(values), np.bool_)
        if isinstance(high, int):
            passes &= values <= high
        if restriction.values is not None and low != high:
            listed = np.asarray(restriction.values)
            if listed.dtype.kind == "i" and len(listed) <= len(values):
                passes &= (
                    np.isin(values, listed) if int(listed[-1]) - int(listed[0]) < 8 * len(values) else True
                )
        return passes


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
    if text.data.max(initial=0) > 127:
        buffers = [None, pa.py_buffer(text.offsets), pa.py_buffer(text.data)]
        try:
            pa.Array.from_buffers(pa.large_string(), len(text), buffers).validate(full=True)
        except pa.ArrowInvalid:
            return False
    return True
