"""One unchanging state of a database, and of each of its tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.integers import extremes
from oncedb.columns.packing import appended, with_room
from oncedb.columns.tables import Index, Partition, ResidentTable, Statistics, Subfield, TableRef, Zones
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.types import BOOLEAN
from oncedb.errors import CatalogError, FileError
from oncedb.storage import distinct
from oncedb.storage.columns import Mark, StoredColumn
from oncedb.storage.medium import Medium
from oncedb.storage.partitions import find_partitions
from oncedb.storage.records import ColumnRecord, IndexRecord, Manifest, Part, TableRecord
from oncedb.storage.schema import IndexDefinition


class StoredTable(ResidentTable):
    """A table as of one snapshot.

    `version` changes with anything about the table, and each of `column_versions` with that column's
    rows. No version is ever issued again, whatever is dropped or rolled back.
    """

    def __init__(self, medium: Medium, record: TableRecord, earlier: StoredTable | None, draft: bool) -> None:
        self.name = record.name
        self.ref = TableRef("stored", record.name)
        self.schema = record.schema
        self.fields = record.schema.fields
        self.rows = record.columns[0].rows
        self.unique_keys = record.schema.unique_keys
        self.partitioned_by = record.schema.partitioned_by
        self.version = record.version
        self.column_versions = tuple(column.version for column in record.columns)
        self.lineage = record.version if draft else record.lineage  # a draft's rows may be taken back
        self.deleted = record.deleted.rows if record.deleted else 0
        self.is_committed = not draft
        self.column_ids = tuple(column.id for column in record.columns)
        self.derived = earlier.derived if earlier else {}
        self._record = record
        self._medium = medium
        self._deleted: StoredColumn | None = None
        if record.deleted:
            self._deleted = _column(medium, record.deleted, earlier._deleted if earlier else None)
        self._earlier_live: Flat | None = None  # of a state with the same deletions
        if earlier and self._deleted is earlier._deleted:
            self._earlier_live = vars(earlier).get("_live", earlier._earlier_live)

        old_columns = dict(enumerate(earlier._columns)) if earlier else {}
        self._columns: list[StoredColumn] = [
            _column(medium, column, old_columns.get(field)) for field, column in enumerate(record.columns)
        ]
        self._indexes: dict[int, _StoredIndex] = {}
        for field, index in record.indexes.items():
            old = earlier._indexes.get(field) if earlier else None
            self._indexes[field] = old if old and old.record == index else _StoredIndex(medium, index)

    def vector(self, field: int) -> Vector:
        """Raises FileError, naming the file, if the column is damaged. The arrays are read-only."""
        return self._columns[field].vector()

    def reads_subfields(self, field: int) -> bool:
        return bool(self._columns[field].members)

    def subvector(self, subfield: Subfield) -> Vector:
        """The struct's other fields are not verified."""
        column = self._columns[subfield.field]
        for position in subfield.path:
            if not column.members:
                return super().subvector(subfield)
            column = column.members[position]
        return column.vector()

    def unverified(self, field: int) -> Vector:
        """Its arrays have their lengths, and may hold anything."""
        return self._columns[field].unverified()

    def live(self) -> Flat | None:
        return self._live

    def marks(self, fields: Sequence[int]) -> tuple[Mark, ...]:
        """They stand for the values in these fields, and then for the deletions."""
        return *(self._columns[field].mark for field in fields), self._deleted.mark if self._deleted else ()

    def continues(self, fields: Sequence[int], marks: Sequence[Mark]) -> bool:
        """Whether, in these fields, it is the state with those marks but for rows appended and deleted."""
        columns = [*(self._columns[field] for field in fields), self._deleted]
        return all(c.continues(mark) if c else not mark for c, mark in zip(columns, marks, strict=True))

    def deleted_rows(self) -> Array:
        """Their numbers, in order of deletion."""
        if self._deleted is None:
            return np.zeros(0, np.int32)
        vector = self._deleted.vector()
        assert isinstance(vector, Flat)
        return vector.data

    def left_of(self, rows: Array) -> Array:
        """Those that are not deleted."""
        return rows if not len(rows) or self._live is None else rows[self._live.data.view(np.bool_)[rows]]

    @cached_property
    def _live(self) -> Flat | None:
        if self._deleted is None:
            return None
        if (earlier := self._earlier_live) is not None and len(earlier) <= self.rows:
            return Flat(
                BOOLEAN, appended(earlier.data, np.ones(self.rows - len(earlier), np.int8)), None, (0, 1)
            )
        flags = with_room(self.rows, np.int8)
        flags.fill(1)
        flags[self.deleted_rows()] = 0
        if np.count_nonzero(flags) != self.rows - self.deleted:
            file = self._medium.describe(self._deleted.record.parts[Part.VALUES].file)
            raise FileError(f"{file} is damaged: it lists a row twice")
        return Flat(BOOLEAN, flags, None, (0, 1))

    def zones(self, field: int) -> Zones | None:
        return self._columns[field].zones()

    def statistics(self, field: int) -> Statistics:
        return self._statistics[field]

    def index(self, field: int) -> Index | None:
        """None also for an index that is stale or damaged."""
        if (stored := self._indexes.get(field)) is None or stored.index is None:
            return None
        unlisted = range(stored.record.covered, self.rows)
        return replace(stored.index, unlisted=unlisted) if unlisted else stored.index

    @property
    def index_damage(self) -> Mapping[int, str]:
        """By field, what has been found wrong with the indexes that were asked for."""
        return {field: index.damage for field, index in self._indexes.items() if index.damage}

    def partitions(self) -> Sequence[Partition]:
        return self._partitions[0] if self.partitioned_by else ()

    def partition_ranges(self, position: int) -> Array:
        return self._partitions[1][position]

    @cached_property
    def _partitions(self) -> tuple[list[Partition], list[Array]]:
        return find_partitions([self.vector(field) for field in self.partitioned_by])

    @property
    def stale_indexes(self) -> Sequence[IndexDefinition]:
        """Those that are not built, or leave so many rows unlisted that building them again pays."""
        covered = {field: index.covered for field, index in self._record.indexes.items()}
        good = {field for field, rows in covered.items() if (self.rows - rows) ** 2 <= 16 * rows}
        return [index for index in self.schema.indexes if index.field not in good]

    @property
    def record(self) -> TableRecord:
        return self._record

    @property
    def size(self) -> int:
        """Bytes in the table's columns and indexes."""
        return sum(e.length for column in self._record.all_columns() for e in column.parts.values())

    @property
    def is_pinned(self) -> bool:
        """Whether every file was there, and long enough, when the snapshot was taken."""
        columns = [*self._columns, *(column for index in self._indexes.values() for column in index.columns)]
        columns += [self._deleted] if self._deleted else []
        return all(column.problem is None for column in columns)

    @cached_property
    def _statistics(self) -> list[Statistics]:
        return [
            Statistics(
                nullable=column.nullable,
                bounds=column.bounds if column.type.is_ordinal else None,
                distinct=self.rows if (field,) == self.schema.primary_key else distinct.estimate(column),
                ascending=column.ascending,
            )
            for field, column in enumerate(self._record.columns)
        ]


def _column(medium: Medium, record: ColumnRecord, earlier: StoredColumn | None) -> StoredColumn:
    if earlier and earlier.is_still(record):
        return earlier
    return StoredColumn(medium, record, earlier)


class _StoredIndex:
    def __init__(self, medium: Medium, record: IndexRecord) -> None:
        self.record = record
        self.columns = [StoredColumn(medium, column) for column in (record.keys, record.offsets, record.rows)]
        self.damage = next((column.problem for column in self.columns if column.problem), None)

    @cached_property
    def index(self) -> Index | None:
        try:
            keys, offsets, rows = (column.vector() for column in self.columns)
        except FileError as error:
            self.damage = error.message
            return None
        assert isinstance(offsets, Flat) and isinstance(rows, Flat)
        covered = self.record.covered
        low, high = extremes(rows.data) if len(rows) else (0, -1)
        if (
            len(offsets) == len(keys) + 1
            and offsets.ascending
            and 0 <= offsets.data[0] <= offsets.data[-1] <= len(rows) <= covered
            and low >= 0
            and high < covered
        ):
            return Index(keys, offsets.data, rows.data)
        self.damage = "its row numbers are out of range"
        return None


class Snapshot:
    """It stays readable whatever is committed or dropped later, by any process."""

    def __init__(
        self, medium: Medium, manifest: Manifest, earlier: Snapshot | None = None, *, draft: bool = False
    ) -> None:
        """Tables and columns that have not changed since `earlier` are the same objects."""
        self.manifest = manifest
        self.version = manifest.version
        self.is_draft = draft
        self._tables: dict[str, StoredTable] = {}
        for key, record in manifest.tables.items():
            old = earlier._tables.get(key) if earlier else None
            unchanged = old and old.version == record.version and old.is_pinned
            self._tables[key] = old if old and unchanged else StoredTable(medium, record, old, draft)

    def mark_committed(self) -> None:
        """For a transaction's `draft`, whose rows are now there to stay."""
        self.is_draft = False
        for key, table in self._tables.items():
            table.lineage = self.manifest.tables[key].lineage
            table.is_committed = True

    @property
    def tables(self) -> Sequence[StoredTable]:
        """In order of creation."""
        return list(self._tables.values())

    @cached_property
    def indexed_tables(self) -> Sequence[StoredTable]:
        return [table for table in self.tables if table.schema.indexes]

    def find(self, name: str) -> StoredTable | None:
        """Names are case-insensitive, here and everywhere in storage."""
        return self._tables.get(name.lower())

    def table(self, name: str) -> StoredTable:
        if (table := self.find(name)) is None:
            raise CatalogError(f'table "{name}" does not exist')
        return table

    @cached_property
    def columns_by_id(self) -> Mapping[str, tuple[StoredTable, int]]:
        return {v: (table, field) for table in self.tables for field, v in enumerate(table.column_ids)}
