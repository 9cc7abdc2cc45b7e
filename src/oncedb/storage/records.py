"""What the catalog says, as frozen data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field
from enum import StrEnum
from typing import Any

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import INT128
from oncedb.data_classes import dataclass
from oncedb.datatypes.definitions import Definitions
from oncedb.datatypes.types import Form, SqlType
from oncedb.storage.extents import Extent
from oncedb.storage.media.medium import new_token
from oncedb.storage.schema import TableSchema

_WASTED_SHARE, _WASTED_BYTES = 4, 1 << 18  # compaction waits for a quarter of a table, and so many bytes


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
    # The rows that have been updated, in order of update, and the value or code that each then got.
    # The parts still have their first values, and `ascending` and `nullable` speak only of those.
    patch: tuple[ColumnRecord, ...] = ()

    def with_members(self) -> Iterator[ColumnRecord]:
        """And with its patch."""
        yield self
        for member in (*self.members, *self.patch):
            yield from member.with_members()

    @property
    def first_file(self) -> str:
        """It goes whenever values leave the column, as all its files do. Empty if it has none."""
        files = (*(part.file for part in self.parts.values()), *(each.first_file for each in self.members))
        return min(filter(None, files), default="")

    @property
    def size(self) -> int:
        return sum(part.length for each in self.with_members() for part in each.parts.values())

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
class Compaction:
    """A copy of a table without its deleted rows, as far as it has got."""

    columns: tuple[ColumnRecord, ...]
    id_runs: tuple[ColumnRecord, ...]
    updated: ColumnRecord  # the rows that have changed since they were copied
    dropped: int  # it leaves out so many of the table's deleted rows: those that there were when it began
    passed: int = 0  # how many of the table's rows have been copied or left out
    next_id: int = 0  # the one after the last copied row's


@dataclass(frozen=True)
class TableRecord:
    name: str
    version: str
    schema: TableSchema
    columns: tuple[ColumnRecord, ...]  # one or more, of the same length
    indexes: Mapping[int, IndexRecord]  # by field; a stale index has none
    lineage: str = field(default_factory=new_token)  # stays while rows are only appended
    deleted: ColumnRecord | None = None  # the numbers of the deleted rows, in order of deletion
    # If compaction has moved rows: for each run of consecutive `rowid`s, the gap before it and its length.
    # The last run takes all the rows that are left.
    id_runs: tuple[ColumnRecord, ...] = ()
    compaction: Compaction | None = None
    blocks: ColumnRecord | None = None  # lists the blocks that hold its further rows; see `catalog/blocks.py`

    def renewed(self, columns: Iterable[ColumnRecord]) -> TableRecord:
        """With other rows, none of them deleted or indexed."""
        return TableRecord(self.name, "", self.schema, tuple(columns), {}, blocks=self.blocks)

    @property
    def from_compaction(self) -> tuple[ColumnRecord, ...]:
        """The runs of its row ids, and all of an unfinished copy."""
        copy = self.compaction
        return (*self.id_runs, *copy.columns, *copy.id_runs, copy.updated) if copy else self.id_runs

    def all_columns(self) -> Iterator[ColumnRecord]:
        for column in (*self.columns, *self.from_compaction):
            yield from column.with_members()
        yield from filter(None, (self.deleted, self.blocks))
        for index in self.indexes.values():
            yield from (index.keys, index.offsets, index.rows)

    @cached_property
    def lengths(self) -> Mapping[str, int]:
        """Of its files, by name."""
        return {part.file: part.length for column in self.all_columns() for part in column.parts.values()}

    @property
    def size(self) -> int:
        return sum(self.lengths.values())

    @property
    def is_wasteful(self) -> bool:
        """Whether it is being compacted, or is due for that."""
        if self.compaction or not self.deleted:
            return bool(self.compaction)
        deleted, rows = self.deleted.rows, self.columns[0].rows
        return deleted * _WASTED_SHARE >= rows and self.size * deleted >= _WASTED_BYTES * rows


@dataclass(frozen=True)
class Declarations:
    schemas: tuple[str, ...] = ()  # besides main; a table or view in one has that as part of its name
    types: Mapping[str, SqlType] = field(default_factory=dict)  # those of CREATE TYPE, by lower-case name
    definitions: Definitions = field(default_factory=dict)
