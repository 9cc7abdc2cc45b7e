"""Stamps of the tables that a summary was made from, and the rows that have come and gone since."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oncedb.columns.gathering import concat, take
from oncedb.columns.sizes import size_of
from oncedb.columns.tables import Field
from oncedb.columns.vectors import Array, Flat, Relation, Vector, padded
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER
from oncedb.plan.expressions import Column
from oncedb.storage import StoredTable
from oncedb.storage.columns import Mark
from oncedb.storage.rewriting import differing

if TYPE_CHECKING:
    from oncedb.sources import Source

_FEW_ROWS = 10_000
_MOST_CHANGED = 0.25  # of a larger table's rows. Past that, reading it all is quicker
_NONE = np.zeros(0, np.int64)


class ColumnStamp(NamedTuple):
    id: str
    mark: Mark
    # After an UPDATE, they tell what must be taken out of the summary.
    values: Vector | None = None
    file: str = ""  # one of those that they keep mapped


@dataclass(frozen=True)
class TableStamp:
    version: str
    lineage: str | None
    rows: int
    deleted: int
    deleted_mark: Mark
    columns: Mapping[str, ColumnStamp]  # by name; at least one

    def fields_in(self, table: StoredTable) -> dict[str, int] | None:
        """None if a column has gone, or if rows have left the table's files."""
        found = {field.name: at for at, field in enumerate(table.fields) if field.name in self.columns}
        is_same = all(
            name in found and table.column_ids[found[name]] == it.id for name, it in self.columns.items()
        )
        return found if is_same and table.rows >= self.rows and table.deleted >= self.deleted else None


@dataclass(frozen=True)
class FileStamp:
    version: tuple[str, ...]  # the files' marks
    fields: tuple[Field, ...]


Stamp = TableStamp | FileStamp


class Change(NamedTuple):
    """In one table. An updated row is both removed and added."""

    added: Callable[[Sequence[Column]], Relation] | None = (
        None  # these give the columns, and the rows' numbers
    )
    removed: Callable[[Sequence[Column]], Relation] | None = None
    removed_rows: Array = _NONE
    old_rows: int | None = None  # the rows that have stayed are below this number. Files have none
    updated_rows: Array = _NONE  # and are not among these


def version_of(table: StoredTable | Source) -> object:
    return table.version if isinstance(table, StoredTable) else table.marks


def stamp_of(table: StoredTable | Source, names: Iterable[str]) -> Stamp | None:
    """None if the table could change unnoticed."""
    if not isinstance(table, StoredTable):
        return FileStamp(table.marks, table.fields) if table.marks else None
    positions = {field.name: at for at, field in enumerate(table.fields)}
    fields = [positions[name] for name in names] or [0]
    *marks, deleted_mark = table.marks(fields)
    columns = {
        table.fields[at].name: ColumnStamp(
            table.column_ids[at], mark, table.vector(at), table.record.columns[at].first_file
        )
        for at, mark in zip(fields, marks, strict=True)
    }
    return TableStamp(table.version, table.lineage, table.rows, table.deleted, deleted_mark, columns)


def without_values(stamp: Stamp) -> Stamp:
    if isinstance(stamp, FileStamp):
        return stamp
    return replace(stamp, columns={name: ColumnStamp(it.id, it.mark) for name, it in stamp.columns.items()})


def merged(stamps: Sequence[Stamp]) -> Stamp:
    """For some of one version of a table."""
    if isinstance(first := stamps[0], FileStamp):
        return first
    own = (stamp.columns.items() for stamp in stamps if isinstance(stamp, TableStamp))
    return replace(first, columns={name: column for columns in own for name, column in columns})


def change_since(stamp: Stamp, table: StoredTable | Source, most_bytes: int) -> Change | None:
    """None if it cannot be told, or is too large to be worth telling."""
    if isinstance(stamp, TableStamp):
        return _of_table(stamp, table) if isinstance(table, StoredTable) else None
    return None if isinstance(table, StoredTable) else _of_files(stamp, table, most_bytes)


def _of_table(stamp: TableStamp, table: StoredTable) -> Change | None:
    if stamp.version == table.version:
        return Change(old_rows=stamp.rows)
    if (fields := stamp.fields_in(table)) is None:
        return None
    old: dict[str, Vector] = {}  # of the columns that have been updated
    updated = _NONE
    if table.lineage != stamp.lineage:
        if not table.continues([], [stamp.deleted_mark]):
            return None
        for name, (_, mark, values, _) in stamp.columns.items():
            if not (column := table.column(fields[name])).continues(mark):
                if values is None or values.type != table.fields[fields[name]].type:
                    return None
                rows, old[name] = column.updated_since(mark), values
                if rows is None:
                    rows = np.arange(stamp.rows)
                else:
                    values = take(values, rows := rows[rows < stamp.rows])
                updated = np.union1d(updated, rows[differing(column.vector(), rows, values)])
    new, deleted = np.arange(stamp.rows, table.rows), table.deleted_rows()[stamp.deleted :]
    updated, new = table.left_of(updated), table.left_of(new)
    added, removed = np.append(updated, new), np.append(deleted[deleted < stamp.rows], updated)
    if len(added) + len(removed) > max(table.rows * _MOST_CHANGED, _FEW_ROWS):
        return None

    def reader(rows: Array, vectors: Mapping[str, Vector]) -> Callable[[Sequence[Column]], Relation] | None:
        def read(columns: Sequence[Column]) -> Relation:
            whole = (
                vectors[c.label] if c.label in vectors else table.vector(fields[c.label]) for c in columns
            )
            return Relation(
                (*(take(each, rows) for each in whole), Flat(INTEGER, padded(rows, np.int32))), len(rows)
            )

        return read if len(rows) else None

    return Change(reader(added, {}), reader(removed, old), removed, stamp.rows, updated)


def _of_files(stamp: FileStamp, source: Source, most_bytes: int) -> Change | None:
    marks, known, new = source.marks or (), Counter(stamp.version), []
    for part, mark in enumerate(marks):
        known[mark] -= 1
        new += [part] * (known[mark] < 0)
    if source.fields != stamp.fields or not marks or +known:
        return None
    fields = {field.name: at for at, field in enumerate(source.fields)}

    def read(columns: Sequence[Column]) -> Relation:
        pieces, size = list[Relation](), 0
        for _, piece in source.relations([fields[column.label] for column in columns], new):
            if (size := size + sum(map(size_of, piece.vectors))) > most_bytes:
                raise MemoryError
            pieces.append(piece)
        vectors = tuple(map(concat, zip(*(piece.vectors for piece in pieces), strict=True)))
        return Relation(vectors, sum(piece.rows for piece in pieces))

    return Change(read if new else None)
