"""Parquet files, read in place: only the columns and row groups that a query needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from oncedb.errors import ConversionError, FileError, InvalidInputError
from oncedb.plan.integers import extremes
from oncedb.plan.tables import Field, Restriction, Statistics
from oncedb.plan.types import Form
from oncedb.plan.vectors import Flat, Relation, Vector
from oncedb.sources.files import FileSource, reading, refuse_other_options
from oncedb.sources.footers import ChunkFacts, chunk_facts
from oncedb.sources.source import MORSEL_ROWS, fields_of

_BUFFER_BYTES = 1 << 20


def read_parquet(paths: object, options: Mapping[str, object] | None = None) -> ParquetSource:
    refuse_other_options("read_parquet", options or {}, ())
    return ParquetSource(paths)


@dataclass(frozen=True)
class _File:
    path: str
    metadata: Any
    fields: tuple[Field, ...]
    columns: Sequence[int]  # where each field of the table is among the file's own


class ParquetSource(FileSource):
    """The first file gives the fields; the others are matched to it by name, and cast.

    A morsel is a row group. It is checked against `statistics`, so a false footer raises FileError.
    """

    def __init__(self, paths: object) -> None:
        super().__init__(paths)
        self._files: list[_File] = []
        for path in self.paths:
            self._files.append(self._read_footer(path))
        self.fields = self._files[0].fields
        self._groups = [
            (file, group) for file in self._files for group in range(file.metadata.num_row_groups)
        ]
        self.rows = sum(file.metadata.num_rows for file in self._files)
        self._facts: dict[int, list[ChunkFacts]] = {}
        self._statistics: dict[int, Statistics] = {}

    def statistics(self, field: int) -> Statistics:
        if field not in self._statistics:
            self._statistics[field] = self._summarize(field)
        return self._statistics[field]

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        for number, (file, group) in enumerate(self._groups):
            if any(self._chunks(r.field)[number].rules_out(r) for r in restrictions):
                yield None
            elif file.metadata.row_group(group).num_rows:
                yield partial(self._read, file, group, fields)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for file, group in self._groups:
            with self._open(file.path) as stream:
                reader = _reader(stream, file, group, file.columns)
                yield from reader.iter_batches(MORSEL_ROWS, [group], file.columns)

    def _read_footer(self, path: str) -> _File:
        import pyarrow.parquet as pq

        with self._open(path) as stream:
            opened = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", arrow_extensions_enabled=False)
            fields = fields_of(opened.schema_arrow, f'"{path}"')
        positions = {field.name.lower(): position for position, field in enumerate(fields)}
        wanted = self._files[0].fields if self._files else fields
        for field in wanted:
            if field.name.lower() not in positions:
                raise FileError(f'"{path}" has no column "{field.name}", which "{self.paths[0]}" has')
        return _File(path, opened.metadata, fields, [positions[field.name.lower()] for field in wanted])

    def _chunks(self, field: int) -> list[ChunkFacts]:
        if field not in self._facts:
            self._facts[field] = [self._chunk(file, group, field) for file, group in self._groups]
        return self._facts[field]

    def _chunk(self, file: _File, group: int, field: int) -> ChunkFacts:
        column, type = file.columns[field], self.fields[field].type
        with reading(file.path):
            if file.fields[column].type != type:
                return ChunkFacts(file.metadata.row_group(group).num_rows)
            return chunk_facts(file.metadata, group, column, type)

    def _summarize(self, field: int) -> Statistics:
        chunks = [chunk for chunk in self._chunks(field) if chunk.rows]
        ranges = [chunk.bounds for chunk in chunks if chunk.nulls != chunk.rows]
        bounds = distinct = None
        if self.fields[field].type.is_ordinal and ranges and all(ranges):
            bounds = min(r[0] for r in ranges if r), max(r[1] for r in ranges if r)
            distinct = min(self.rows, bounds[1] - bounds[0] + 1)
        if chunks and all(chunk.distinct for chunk in chunks):
            distinct = min(distinct or self.rows, sum(chunk.distinct or 0 for chunk in chunks))
        return Statistics(any(chunk.nulls != 0 for chunk in chunks), bounds, distinct)

    def _read(self, file: _File, group: int, fields: Sequence[int]) -> Relation:
        rows = file.metadata.row_group(group).num_rows
        columns = sorted({file.columns[field] for field in fields})
        with self._open(file.path) as stream:
            table = _reader(stream, file, group, columns).read_row_group(group, columns, use_threads=False)
        arrays = [table.column(columns.index(file.columns[field])) for field in fields]
        try:
            relation = self._relation(fields, arrays, rows)
        except (ConversionError, InvalidInputError) as error:
            raise FileError(f'cannot read "{file.path}": {error.message}') from None
        for field, vector in zip(fields, relation.vectors, strict=True):
            if len(vector) != rows or not _is_within(vector, self.statistics(field).bounds):
                name = self.fields[field].name
                raise FileError(f'"{file.path}" is damaged: column "{name}" is not as its footer says')
        return relation


def _reader(stream: pa.NativeFile, file: _File, group: int, columns: Sequence[int]) -> Any:
    """Text so compact that it can only be a small dictionary is read as one, which is much quicker."""
    import pyarrow.parquet as pq

    row_group = file.metadata.row_group(group)
    texts = [column for column in columns if file.fields[column].type.form is Form.TEXT]
    coded = [c for c in texts if row_group.column(c).total_uncompressed_size < 4 * row_group.num_rows]
    reader = pq.ParquetReader()
    reader.open(
        stream,
        metadata=file.metadata,
        read_dictionary=coded,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
    return reader


def _is_within(vector: Vector, bounds: tuple[int, int] | None) -> bool:
    if bounds is None or not isinstance(vector, Flat):
        return True
    present = vector.data if vector.valid is None else vector.data[vector.valid != 0]
    return not len(present) or all(bounds[0] <= value <= bounds[1] for value in extremes(present))
