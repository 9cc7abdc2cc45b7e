"""One unchanging state of a stored table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.integers import extremes
from oncedb.columns.tables import Index, Partition, ResidentTable, Statistics, Subfield, TableRef, Zones
from oncedb.columns.vectors import Array, Flat, Vector, padded
from oncedb.datatypes.types import BIGINT, BOOLEAN
from oncedb.errors import FileError
from oncedb.storage import distinct
from oncedb.storage.columns import Mark, StoredColumn, successor
from oncedb.storage.media.medium import Medium
from oncedb.storage.partitions import find_partitions
from oncedb.storage.records import IndexRecord, Part, TableRecord
from oncedb.storage.replicas import Recipe, Replicas
from oncedb.storage.row_ids import RowIds
from oncedb.storage.schema import IndexDefinition

_FEW_DELETED = 1000  # with so many rows for each, looking at them is quicker than counting the rest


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
            self._deleted = successor(medium, record.deleted, earlier._deleted if earlier else None)
        self.blocks: StoredColumn | None = None  # their listing. All else here is of the rows outside them
        if record.blocks:
            self.blocks = successor(medium, record.blocks, earlier.blocks if earlier else None)
        self._rollbacks = medium.rollbacks
        self._live_flags: Replicas = earlier._live_flags if earlier and record.deleted else Replicas()
        self.has_moved_rows = bool(record.id_runs)
        has_same_ids = earlier and earlier.ids.runs == record.id_runs
        self.ids: RowIds = earlier.ids if earlier and has_same_ids else RowIds(medium, record.id_runs)

        old_columns = dict(enumerate(earlier._columns)) if earlier else {}
        self._columns: list[StoredColumn] = [
            successor(medium, column, old_columns.get(field)) for field, column in enumerate(record.columns)
        ]
        self._indexes: dict[int, _StoredIndex] = {}
        for field, index in record.indexes.items():
            old = earlier._indexes.get(field) if earlier else None
            self._indexes[field] = old if old and old.record == index else _StoredIndex(medium, index)

    def mark_committed(self) -> None:
        """For a transaction's draft, whose rows are now there to stay."""
        self.lineage, self.is_committed = self._record.lineage, True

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
        column = self._columns[field]
        return column.vector() if column.record.patch else column.unverified()

    def column(self, field: int) -> StoredColumn:
        return self._columns[field]

    def row_ids(self) -> Flat:
        return self._row_ids

    @cached_property
    def _row_ids(self) -> Flat:
        return Flat(BIGINT, padded(self.ids.of(np.arange(self.rows))))

    def file_of(self, column: StoredColumn) -> str:
        """For a message."""
        return self._medium.describe(column.record.first_file)

    def live(self) -> Flat | None:
        return self._live

    def verify_bookkeeping(self) -> None:
        """All its files that are not those of a column or an index."""
        self.live()
        for record in self._record.from_compaction:
            StoredColumn(self._medium, record).vector()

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
        rows, file = self.deleted_rows(), self._deleted.record.parts[Part.VALUES].file

        def clear(flags: Array, first: int) -> None:
            new, is_few = rows[first:], (len(rows) - first) * _FEW_DELETED < len(flags)
            were_live = not is_few or (flags[new].all() and len(set(new.tolist())) == len(new))
            flags[new] = 0
            if not were_live or (not is_few and np.count_nonzero(flags) != len(flags) - len(rows)):
                raise FileError(f"{self._medium.describe(file)} is damaged: it lists a row twice")

        recipe = Recipe((self._rollbacks, file), np.dtype(np.int8), self.rows, 1, len(rows), clear)
        return Flat(BOOLEAN, self._live_flags.make(recipe), None, (0, 1))

    def zones(self, field: int) -> Zones | None:
        return self._columns[field].zones()

    def statistics(self, field: int) -> Statistics:
        return self._statistics[field]

    def index(self, field: int) -> Index | None:
        """None also for an index that is stale or damaged."""
        if (stored := self._indexes.get(field)) is None:
            return None
        if stored.index is None:
            self._medium.with_damaged_indexes.add(self.name)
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
        return self._record.size

    @cached_property
    def _statistics(self) -> list[Statistics]:
        return [
            Statistics(
                nullable=column.nullable or any(each.nullable for each in column.patch),
                bounds=column.bounds if column.type.is_ordinal else None,
                distinct=self.rows if (field,) == self.schema.primary_key else distinct.estimate(column),
                ascending=column.ascending and not column.patch,
                reaches_bounds=not column.patch,
            )
            for field, column in enumerate(self._record.columns)
        ]


class _StoredIndex:
    def __init__(self, medium: Medium, record: IndexRecord) -> None:
        self.record = record
        self.columns = [StoredColumn(medium, column) for column in (record.keys, record.offsets, record.rows)]
        self.damage: str | None = None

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
