"""One Parquet file: its footer, and its row groups as chunks or Arrow arrays."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oncedb.caching import cached_property
from oncedb.columns.tables import Field, Statistics
from oncedb.data_classes import dataclass
from oncedb.datatypes.type_names import parse_type
from oncedb.datatypes.types import BLOB, INTERVAL, UUID, VARCHAR, Form, SqlType, field_named
from oncedb.errors import FileError, InvalidInputError
from oncedb.functions.parsing import parse
from oncedb.sources.arrays import array_of, from_numpy, present, whole
from oncedb.sources.compiled import SLACK
from oncedb.sources.compiled.parquet_pages import Stored, decode
from oncedb.sources.footers import ChunkFacts, chunk_facts
from oncedb.sources.formats import TYPES_KEY
from oncedb.sources.parquet_chunks import Chunk, Leaf, bytes_of, stored_as
from oncedb.sources.paths import File, reading
from oncedb.sources.source import fields_of

_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class Column:
    field: Field
    leaves: range  # Parquet numbers the columns that hold values; a nested one has several
    unreadable: str | None = None
    convert: Callable[[pa.Array], pa.Array] | None = None  # for a type that Arrow reads as another
    arrow: pa.DataType | None = None


class ParquetFile:
    def __init__(self, file: File, binary_as_text: bool) -> None:
        self.file = file
        with file.open() as stream:
            opened = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", arrow_extensions_enabled=True)
            self._metadata, schema = opened.metadata, opened.schema_arrow
            sizes = (self._metadata.row_group(group).num_rows for group in range(opened.num_row_groups))
            self.starts = [0, *itertools.accumulate(sizes)]  # of each row group, and the end of the last
        self.names, self.noted_types = schema.names, _noted_types(schema)
        self.columns: dict[str, Column] = {}  # by lower-case name
        self._facts: dict[tuple[str, SqlType], list[ChunkFacts]] = {}
        self._usual: dict[tuple[int, str, SqlType], tuple[Leaf, int, Stored] | None] = {}
        stored, (fields, unreadable) = schema.types, fields_of(schema, f'"{file.path}"')
        ends = itertools.accumulate(map(_leaf_count, stored), initial=0)
        for position, (field, leaves) in enumerate(zip(fields, itertools.pairwise(ends), strict=True)):
            column = Column(field, range(*leaves), unreadable.get(position), arrow=stored[position])
            self.columns[field.name.lower()] = self._retyped(column, binary_as_text)

    @cached_property
    def row_numbers(self) -> list[ChunkFacts]:
        return [
            ChunkFacts(stop - start, 0, (start, stop - 1)) for start, stop in itertools.pairwise(self.starts)
        ]

    def facts(self, key: str, type: SqlType) -> list[ChunkFacts]:
        """For each row group, of a column that is read as `type`."""
        if (key, type) not in self._facts:
            column, sizes = self.columns.get(key), [chunk.rows for chunk in self.row_numbers]
            if column is None:
                self._facts[key, type] = [ChunkFacts(rows, nulls=rows) for rows in sizes]
            elif (
                column.field.type != type
                or type.is_nested
                or type == UUID
                or column.convert
                or column.unreadable
            ):
                self._facts[key, type] = list(map(ChunkFacts, sizes))
            else:
                with reading(self.file.path):
                    leaf, groups = column.leaves[0], range(len(sizes))
                    self._facts[key, type] = [
                        chunk_facts(self._metadata, group, leaf, type) for group in groups
                    ]
        return self._facts[key, type]

    def member(self, key: str, names: Sequence[str]) -> Column | None:
        """A field within a column of structs, if the file has it."""
        if (column := self.columns.get(key)) is None:
            return None
        arrow, first = column.arrow, column.leaves.start
        for name in names:
            given = arrow.names if arrow is not None and pa.types.is_struct(arrow) else []
            if arrow is None or (own := field_named(name, given)) is None:
                return None
            position = given.index(own)
            first += sum(_leaf_count(arrow.field(earlier).type) for earlier in range(position))
            arrow = arrow.field(position).type
        leaves = range(first, first + _leaf_count(arrow))
        return replace(column, leaves=leaves, convert=partial(_first_field, depth=len(names)))

    def open(self, group: int, columns: Sequence[Column]) -> AbstractContextManager[Any]:
        """To read these."""
        leaves = (leaf for column in columns for leaf in column.leaves)
        extents = (bytes_of(self._metadata.row_group(group).column(leaf)) for leaf in leaves)
        return self.file.open(range(each.start, min(each.stop + SLACK, self.file.size)) for each in extents)

    def chunk(self, stream: Any, group: int, key: str, type: SqlType, statistics: Statistics) -> Chunk | None:
        """None if it is for `read`."""
        if (group, key, type) not in self._usual:
            self._usual[group, key, type] = self._usual_chunk(group, key, type)
        if (usual := self._usual[group, key, type]) is None:
            return None
        leaf, start, stored = usual
        data = stream.read_at(min(stored.size + SLACK, self.file.size - start), start)
        pages = decode(data.ljust(stored.size + SLACK), stored, leaf.width, leaf.is_optional)
        return pages and Chunk.of(pages, leaf, type, statistics)

    def _usual_chunk(self, group: int, key: str, type: SqlType) -> tuple[Leaf, int, Stored] | None:
        if (column := self.columns.get(key)) is None or column.convert or column.unreadable or type.is_nested:
            return None
        leaf = Leaf.of(self._metadata.schema.column(column.leaves[0]), column.arrow)
        chunk = self._metadata.row_group(group).column(column.leaves[0])
        stored, extent = stored_as(chunk, self.starts[group + 1] - self.starts[group]), bytes_of(chunk)
        if not leaf or not stored or not 0 < extent.start < extent.stop <= self.file.size:
            return None
        is_text = type.form is Form.TEXT
        return (
            None
            if is_text != (not leaf.width) or (is_text and type != column.field.type)
            else (leaf, extent.start, stored)
        )

    def read(self, stream: Any, group: int, columns: Sequence[Column]) -> list[pa.Array | pa.ChunkedArray]:
        """They are in the file's order."""
        reader = pq.ParquetReader()
        reader.open(
            stream,
            metadata=self._metadata,
            read_dictionary=[column.leaves[0] for column in columns if self._is_coded(group, column)],
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        leaves = [leaf for column in columns for leaf in column.leaves]
        arrays = reader.read_row_group(group, leaves, use_threads=False).columns
        return [
            c.convert(whole(array)) if c.convert else array for c, array in zip(columns, arrays, strict=True)
        ]

    def _is_coded(self, group: int, column: Column) -> bool:
        """Text so compact that it can only be a small dictionary is read as one, which is much quicker."""
        if column.field.type not in (VARCHAR, BLOB) or column.convert:
            return False
        row_group = self._metadata.row_group(group)
        chunk = row_group.column(column.leaves[0])
        if any(encoding.startswith("DELTA") for encoding in chunk.encodings):  # compact without a dictionary
            return False
        return bool(chunk.total_uncompressed_size < 4 * row_group.num_rows)

    def _retyped(self, column: Column, binary_as_text: bool) -> Column:
        def read_as(type: SqlType, convert: Callable[[pa.Array], pa.Array]) -> Column:
            return replace(column, field=Field(name, type), convert=convert)

        name, type = column.field.name, column.field.type
        if column.unreadable:
            return column
        if type == VARCHAR and self.noted_types.get(name) == INTERVAL:
            return read_as(INTERVAL, partial(_intervals_from_text, self.file.path))
        if type != BLOB and not type.is_nested:
            return column
        leaves = [self._metadata.schema.column(leaf) for leaf in column.leaves]
        if any("INTERVAL" in (leaf.logical_type.type, leaf.converted_type) for leaf in leaves):
            reason = f'column "{name}" of "{self.file.path}": a nested INTERVAL is not supported'
            return replace(column, unreadable=reason) if type.is_nested else read_as(INTERVAL, _intervals)
        if type.is_nested:
            return replace(column, field=Field(name, _without_sizes(type)))
        return read_as(VARCHAR, lambda array: array.cast(pa.large_string())) if binary_as_text else column


def _without_sizes(type: SqlType) -> SqlType:
    """Parquet has no arrays, though Arrow notes which lists were such."""
    return replace(type, size=0, members=tuple((name, _without_sizes(each)) for name, each in type.members))


def _first_field(structs: pa.Array, depth: int) -> pa.Array:
    return _first_field(structs.flatten()[0], depth - 1) if depth else structs


def _leaf_count(arrow: Any) -> int:
    if isinstance(arrow, pa.BaseExtensionType):
        return _leaf_count(arrow.storage_type)
    return sum(_leaf_count(arrow.field(member).type) for member in range(arrow.num_fields)) or 1


def _noted_types(schema: pa.Schema) -> dict[str, SqlType]:
    """A note that makes no sense is passed over: the columns are then read as Parquet types them."""
    with suppress(ValueError, AttributeError, InvalidInputError):
        notes = json.loads((schema.metadata or {}).get(TYPES_KEY, "{}"))
        return {name: parse_type(type) for name, type in notes.items()}
    return {}


def _intervals(array: pa.Array) -> pa.Array:
    """Parquet's are three counts: months, days and milliseconds."""
    counts = np.frombuffer(array.buffers()[1], "<u4", 3 * len(array), 12 * array.offset).reshape(-1, 3)
    values = np.empty(len(array), [("months", "<i4"), ("days", "<i4"), ("nanos", "<i8")])
    values["months"], values["days"] = counts[:, 0], counts[:, 1]
    values["nanos"] = counts[:, 2].astype(np.int64) * 1_000_000
    return from_numpy(values, pa.month_day_nano_interval(), present(array))


def _intervals_from_text(path: str, array: pa.Array) -> pa.Array:
    coded = array.dictionary_encode()
    values = [parse(text, INTERVAL) for text in coded.dictionary.to_pylist()]
    if None in values:
        raise FileError(f'"{path}" is damaged: {coded.dictionary[values.index(None)]} is not an INTERVAL')
    return array_of(values, INTERVAL).take(coded.indices)
