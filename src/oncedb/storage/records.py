"""What the manifest says, as frozen data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import field
from enum import StrEnum
from typing import Any

import numpy as np

from oncedb.columns.vectors import INT128
from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import Definitions
from oncedb.datatypes.types import Form, SqlType
from oncedb.storage.extents import Extent, new_token
from oncedb.storage.schema import StoredView, TableSchema


class Encoding(StrEnum):
    FLAT = "flat"  # VALUES
    TEXT = "text"  # OFFSETS into BYTES
    COMPRESSED = "compressed"  # likewise, but the BYTES are codes of SYMBOLS
    CODED = "coded"  # VALUES are codes; the entries are int32 OFFSETS into BYTES
    NESTED = "nested"  # a struct's members are its fields; a list has int32 OFFSETS into its one member


class Part(StrEnum):
    VALUES = "values"
    VALID = "valid"  # only in a column that has NULLs: a byte per row
    VALID_BITS = "valid_bits"  # or else a bit
    OFFSETS = "offsets"
    BYTES = "bytes"
    SYMBOLS = "symbols"


@dataclass(frozen=True)
class ColumnRecord:
    type: SqlType
    encoding: Encoding
    width: int  # bytes in each value or code, or in each offset of a row
    version: str = field(default_factory=new_token)
    rows: int = 0
    parts: Mapping[Part, Extent] = field(default_factory=dict)  # a part without bytes has no file
    bounds: tuple[int, int] | None = None  # of the ordinal values, or the codes, that are not NULL
    ascending: bool = False
    sampled_rows: int = 0  # how many rows there were when `sampled_distinct` was estimated
    sampled_distinct: int = 0
    id: str = field(default_factory=new_token)  # stays through changes to the rows, unlike the version
    spare_bits: int = 0  # those of VALID_BITS that do not fill a byte
    members: tuple[ColumnRecord, ...] = ()  # of a NESTED column

    def with_members(self) -> Iterator[ColumnRecord]:
        yield self
        for member in self.members:
            yield from member.with_members()

    @property
    def first_file(self) -> str:
        """It goes whenever values leave the column, as all its files do. Empty if it has none."""
        return min((part.file for each in self.with_members() for part in each.parts.values()), default="")

    @property
    def nullable(self) -> bool:
        return Part.VALID in self.parts or Part.VALID_BITS in self.parts

    def length(self, part: Part) -> int:
        return self.parts[part].length if part in self.parts else 0

    def dtype(self, part: Part) -> np.dtype[Any]:
        if part in (Part.VALID, Part.VALID_BITS, Part.BYTES, Part.SYMBOLS):
            return np.dtype(np.uint8)
        if part is Part.OFFSETS and self.encoding is Encoding.CODED:
            return np.dtype(np.int32)
        if self.width == 16:
            return INT128
        return np.dtype(f"{'f' if self.type.form is Form.FLOAT else 'i'}{self.width}")

    @property
    def entries(self) -> int:
        """The size of a CODED column's dictionary."""
        return max(self.length(Part.OFFSETS) // 4 - 1, 0)


@dataclass(frozen=True)
class IndexRecord:
    keys: ColumnRecord
    offsets: ColumnRecord
    rows: ColumnRecord
    covered: int  # how many rows the table had when it was built


@dataclass(frozen=True)
class TableRecord:
    name: str
    version: str
    schema: TableSchema
    columns: tuple[ColumnRecord, ...]  # one or more, of the same length
    indexes: Mapping[int, IndexRecord]  # by field; a stale index has none
    lineage: str = field(default_factory=new_token)  # stays while rows are only appended
    deleted: ColumnRecord | None = None  # the numbers of the deleted rows, in order of deletion

    def all_columns(self) -> Iterator[ColumnRecord]:
        for column in self.columns:
            yield from column.with_members()
        if self.deleted:
            yield self.deleted
        for index in self.indexes.values():
            yield from (index.keys, index.offsets, index.rows)


@dataclass(frozen=True)
class Manifest:
    version: str = field(default_factory=new_token)
    tables: Mapping[str, TableRecord] = field(default_factory=dict)  # by lower-case name
    views: Mapping[str, StoredView] = field(default_factory=dict)  # likewise
    schemas: tuple[str, ...] = ()  # besides main; a table or view in one has that as part of its name
    types: Mapping[str, SqlType] = field(default_factory=dict)  # those of CREATE TYPE, by lower-case name
    definitions: Definitions = field(default_factory=dict)

    def extents(self) -> Iterator[Extent]:
        for table in self.tables.values():
            for column in table.all_columns():
                yield from column.parts.values()

    def lengths(self) -> dict[str, int]:
        return {extent.file: extent.length for extent in self.extents()}
