"""Parquet files, read in place: only the columns and row groups that a query needs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from oncedb.columns.arrow_buffers import as_member
from oncedb.columns.tables import Field, Restriction, Statistics, Subfield
from oncedb.columns.vectors import Relation, Vector
from oncedb.datatypes.types import (
    BIGINT,
    DOUBLE,
    FLOAT,
    NULL,
    Kind,
    SqlType,
    field_named,
    list_of,
    map_of,
    struct_of,
)
from oncedb.errors import BindError, FileError
from oncedb.functions.coercion import Operand, common_type
from oncedb.sources import compiled
from oncedb.sources.arrays import from_numpy
from oncedb.sources.files import FileSource, Piece, lacks_column
from oncedb.sources.footers import ChunkFacts
from oncedb.sources.options import FileOptions
from oncedb.sources.parquet_chunks import Chunk, RowFilter, is_within
from oncedb.sources.parquet_file import ParquetFile
from oncedb.sources.paths import File, for_each

_ROW_NUMBER = "file_row_number"


class ParquetSource(FileSource):
    """Files are matched by column name, and a column's type holds every file's.

    A morsel is a row group. It is checked against `statistics`, so a false footer raises FileError.
    """

    def __init__(self, paths: object, options: FileOptions) -> None:
        super().__init__(paths, options, "parquet")
        binary_as_text, numbered = bool(options.flag("binary_as_string")), options.flag(_ROW_NUMBER)
        options.finish()
        self._parts = for_each(
            self._files, lambda it: self._inherited.get(it) or ParquetFile(it, binary_as_text)
        )
        self._subfields: dict[int, tuple[int, Sequence[str]]] = {}  # by field: its struct, and the way in
        self._compiles = sum(file.size for file in self._files) >= compiled.LEAST_BYTES
        self.written_names = self._parts[0].names
        named = self._parts if self._union_by_name else self._parts[:1]
        self._keys = list(dict.fromkeys(key for part in named for key in part.columns))
        fields = list(map(self._field, self._keys))
        self._unreadable = {
            field: reason
            for field, key in enumerate(self._keys)
            for part in self._parts
            if key in part.columns and (reason := part.columns[key].unreadable)
        }
        if numbered:
            if _ROW_NUMBER in self._keys:
                raise BindError(f'the option "{_ROW_NUMBER}" adds a column of that name, which exists')
            fields.append(Field(_ROW_NUMBER, BIGINT))
        self._describe(fields, [part.starts[-1] for part in self._parts], self._parts[0].noted_types)

    def reads_subfields(self, field: int) -> bool:
        return field not in self._unreadable

    def with_subfields(self, subfields: Sequence[Subfield]) -> Self:
        longer = copy.copy(self)
        longer._statistics, longer._subfields, longer.decoded = dict(self._statistics), {}, self.decoded
        for whole, path in subfields:
            field, names = self.fields[whole], list[str]()
            for position in path:
                field = Field(*field.type.members[position])
                names.append(field.name)
            longer._subfields[len(longer.fields)] = whole, names
            longer.fields += (field,)
        return longer

    def _counted(self, fields: Sequence[int], relation: Relation, decoded: int) -> Relation:
        wholes = [self._subfields[field][0] if field in self._subfields else field for field in fields]
        return super()._counted(wholes, relation, decoded)

    def _openings(self) -> Iterable[object]:
        return self._parts

    def _field(self, key: str) -> Field:
        first = next(part for part in self._parts if key in part.columns)
        name, type = first.columns[key].field.name, first.columns[key].field.type
        for part in self._parts:
            if key not in part.columns:
                if not self._union_by_name:
                    raise lacks_column(part.file, name, first.file)
            elif wider := _holding(type, own := part.columns[key].field.type):
                type = wider
            else:
                raise FileError(
                    f'column "{name}" is {type} in "{first.file.path}", but {own} in "{part.file.path}"'
                )
        return Field(name, type)

    def _pieces(
        self, number: int, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Piece] | None]:
        part = self._parts[number]
        filters = [RowFilter(each) for each in restrictions if each.field in fields and len(fields) > 1]
        for group in range(len(part.starts) - 1):
            if any(self._chunks(part, r.field)[group].rules_out(r) for r in restrictions):
                yield None
            elif part.starts[group] < part.starts[group + 1]:
                yield partial(self._read, part, group, fields, filters)

    def _read(
        self, part: ParquetFile, group: int, fields: Sequence[int], filters: Sequence[RowFilter]
    ) -> Piece:
        """The restricted columns come first, and the others are picked only where those pass."""

        def chunk(field: int) -> Chunk | None:
            if field not in chunks and self._compiles and field < len(self._keys):
                type, statistics = self.fields[field].type, self.statistics(field)
                chunks[field] = part.chunk(stream, group, self._keys[field], type, statistics)
            return chunks.get(field)

        def column(field: int) -> pa.Array | pa.ChunkedArray:
            if field in self._subfields:
                member = members[field]
                array = part.read(stream, group, [member])[0] if member else pa.nulls(stop - start)
                array = as_member(array)
            elif field == len(self._keys):
                array = from_numpy(np.arange(start, stop), pa.int64())
            else:
                array = arrays[key] if (key := self._keys[field]) in arrays else pa.nulls(stop - start)
            return array if rows is None else array.take(from_numpy(rows, pa.int32()))

        (start, stop), rows = part.starts[group : group + 2], None
        chunks: dict[int, Chunk | None] = {}
        if not fields:
            return Piece([], stop - start)
        members = {f: part.member(self._keys[whole], names) for f, (whole, names) in self._subfields.items()}
        own = (part.columns.get(self._keys[field]) for field in fields if field < len(self._keys))
        with part.open(group, [column for column in (*own, *members.values()) if column]) as stream:
            for each in filters:
                if restricted := chunk(each.restriction.field):
                    rows = restricted.passing(each, rows)
                if rows is not None and not len(rows):
                    return Piece([pa.nulls(0)] * len(fields), 0)
            vectors = {field: (found := chunk(field)) and found.vector(rows) for field in fields}
            keys = {self._keys[f] for f, vector in vectors.items() if vector is None and f < len(self._keys)}
            rest = {key: column for key, column in part.columns.items() if key in keys}
            arrays = dict(zip(rest, part.read(stream, group, [*rest.values()]) if rest else (), strict=True))
            columns = [column(field) if vectors[field] is None else vectors[field] for field in fields]
        return Piece(columns, stop - start if rows is None else len(rows), stop - start)

    def _chunks(self, part: ParquetFile, field: int) -> Sequence[ChunkFacts]:
        if field in self._subfields:
            return [ChunkFacts(chunk.rows) for chunk in part.row_numbers]
        return (
            part.row_numbers
            if field == len(self._keys)
            else part.facts(self._keys[field], self.fields[field].type)
        )

    def _summarize(self, field: int) -> Statistics:
        chunks = [chunk for part in self._parts for chunk in self._chunks(part, field) if chunk.rows]
        ranges = [chunk.bounds for chunk in chunks if chunk.nulls != chunk.rows]
        rows = sum(chunk.rows for chunk in chunks)
        bounds = distinct = None
        if self.fields[field].type.is_ordinal and ranges and all(ranges):
            bounds = min(r[0] for r in ranges if r), max(r[1] for r in ranges if r)
            distinct = min(rows, bounds[1] - bounds[0] + 1)
        if chunks and all(chunk.distinct for chunk in chunks):
            distinct = min(distinct or rows, sum(chunk.distinct or 0 for chunk in chunks))
        return Statistics(any(chunk.nulls != 0 for chunk in chunks), bounds, distinct)

    def _check(self, file: File, field: int, vector: Vector, rows: int) -> None:
        if len(vector) != rows or not is_within(vector, self.statistics(field).bounds):
            name = self.fields[field].name
            raise FileError(f'"{file.path}" is damaged: column "{name}" is not as its footer says')


def _holding(a: SqlType, b: SqlType) -> SqlType | None:
    """A type for the values of both. Structs have their fields matched by name."""
    if a == b:
        return a
    if a.is_map and b.is_map:
        key, value = _holding(a.key, b.key), _holding(a.value, b.value)
        return key and value and map_of(key, value)
    if a.is_list and b.is_list:
        element = _holding(a.element, b.element)
        return element and list_of(element)
    if a.kind is b.kind is Kind.STRUCT:
        members = dict(a.members)
        for given, type in b.members:
            name = field_named(given, [*members]) or given
            if not (member := _holding(members.get(name, type), type)):
                return None
            members[name] = member
        return struct_of(members.items())
    try:
        shared = common_type([Operand(a), Operand(b)], comparing=True)  # which keeps every decimal place
    except BindError:
        return None
    return DOUBLE if shared == FLOAT and NULL not in (a, b) else shared  # a FLOAT has only 7 digits
