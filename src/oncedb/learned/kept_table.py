"""Columns of a file in the store's own layout, which make the file a stored table in all but name."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oncedb.columns.gathering import take
from oncedb.columns.tables import Partition, ResidentTable, Statistics, Zones
from oncedb.columns.vectors import Array, Relation, Vector
from oncedb.engine.runner import Runner
from oncedb.errors import InternalError
from oncedb.storage import Database, StoredTable, TableSchema

if TYPE_CHECKING:
    from oncedb.sources import Source

TABLE = "kept"


class Parts(NamedTuple):
    """Of the files that a column was read from, in order."""

    marks: tuple[str, ...]  # see `Source.marks`
    rows: tuple[int, ...]

    def ranges(self) -> list[range]:
        return [range(*pair) for pair in itertools.pairwise(itertools.accumulate(self.rows, initial=0))]

    def share_of(self, marks: Sequence[str]) -> float:
        """How many of those files it has."""
        return sum(map(set(self.marks).__contains__, marks)) / len(marks)


class KeptColumn(NamedTuple):
    """A field of the table that was loaded with it."""

    table: StoredTable
    position: int
    parts: Parts


class KeptTable(ResidentTable):
    """It has all of the file's fields, but only those in `columns` can be read."""

    def __init__(self, source: Source, columns: Mapping[int, KeptColumn], before: KeptTable | None) -> None:
        """`before` has some of the columns."""
        self.fields, self.columns, self.partitioned_by = source.fields, columns, source.partitioned_by
        self.parts = next(iter(columns.values())).parts
        self.rows, self.size = sum(self.parts.rows), size_of_columns(columns.values())
        self.version: str = before.version if before else os.urandom(16).hex()
        self.saved_to = set[str]()  # the folders of the file caches that have been offered its columns
        ranges = self.parts.ranges()
        self._partitions = [
            (
                Partition(partition.key, sum(map(len, runs))),
                np.array([(r.start, r.stop) for r in runs], np.int64),
            )
            for position, partition in enumerate(source.partitions())
            if (runs := [ranges[part] for part in source.parts_of(position) if ranges[part]])
        ]

    def vector(self, field: int) -> Vector:
        if field not in self.columns:
            raise InternalError(f'a plan reads "{self.fields[field].name}", which is not kept')
        table, position, _ = self.columns[field]
        return table.vector(position)

    def reads_subfields(self, field: int) -> bool:
        return field in self.columns and self.fields[field].type.has_child_columns

    def zones(self, field: int) -> Zones | None:
        table, position, _ = self.columns[field]
        return table.zones(position)

    def statistics(self, field: int) -> Statistics:
        column = self.columns.get(field)
        return column.table.statistics(column.position) if column else Statistics()

    def described_fields(self) -> Iterable[int]:
        return self.columns.keys()

    def partitions(self) -> Sequence[Partition]:
        return [partition for partition, _ in self._partitions]

    def partition_ranges(self, position: int) -> Array:
        return self._partitions[position][1]


def size_of_columns(columns: Iterable[KeptColumn]) -> int:
    return sum(table.size for table in {column.table for column in columns})


def load_columns(
    runner: Runner, source: Source, earlier: Mapping[int, KeptColumn | None], label: str
) -> dict[int, KeptColumn]:
    """Each field, with the rows of unchanged files from its earlier column. Text stays uncompressed."""
    alike: dict[Parts | None, dict[int, KeptColumn | None]] = {}
    for field, column in sorted(earlier.items()):
        alike.setdefault(column.parts if column else None, {})[field] = column
    loaded: dict[int, KeptColumn] = {}
    for parts, columns in alike.items():
        if parts and parts.marks == source.marks:
            loaded |= {field: column for field, column in columns.items() if column}
        else:
            loaded |= _load(runner, source, list(columns), list(filter(None, columns.values())), label)
    return loaded


def _load(
    runner: Runner, source: Source, fields: Sequence[int], earlier: Sequence[KeptColumn], label: str
) -> dict[int, KeptColumn]:
    """In one pass. `earlier` has a column for each field, all of the same parts, or none."""
    marks = source.marks or ()
    known = dict(zip(earlier[0].parts.marks, earlier[0].parts.ranges(), strict=True)) if earlier else {}
    rows = [len(known.get(mark, ())) for mark in marks]

    def relations() -> Iterator[Relation]:
        for is_known, parts in itertools.groupby(range(len(marks)), lambda part: marks[part] in known):
            if is_known:
                for run in _joined(known[marks[part]] for part in parts):
                    cut = slice(run.start, run.stop)
                    yield Relation(tuple(take(it.table.vector(it.position), cut) for it in earlier), len(run))
                continue
            for part, relation in source.relations(fields, list(parts)):
                rows[part] += relation.rows
                yield relation

    def watched() -> Iterator[Relation]:
        done = 0
        for relation in relations():
            runner.check_interrupt()
            runner.report(label, min((done := done + relation.rows) / max(source.rows, 1), 1.0))
            yield relation

    schema = TableSchema(tuple(source.fields[field] for field in fields))
    table = new_table(Database(), schema, watched(), runner.settings.threads)
    return {field: KeptColumn(table, at, Parts(marks, tuple(rows))) for at, field in enumerate(fields)}


def new_table(database: Database, schema: TableSchema, rows: Iterable[Relation], threads: int) -> StoredTable:
    with database.begin() as transaction:
        transaction.create_table(TABLE, schema)
        transaction.append(TABLE, rows, threads=threads)
    return database.snapshot().table(TABLE)


def _joined(runs: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for run in filter(None, runs):
        if joined and joined[-1].stop == run.start:
            run = range(joined.pop().start, run.stop)
        joined.append(run)
    return joined
