"""Columns of a file in the store's own layout, which make the file a stored table in all but name."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from oncedb.columns.tables import Field, ResidentTable, Statistics, Zones
from oncedb.columns.vectors import Relation, Vector
from oncedb.engine.runner import Runner
from oncedb.errors import InternalError
from oncedb.storage import Database, StoredTable, TableSchema

if TYPE_CHECKING:
    from oncedb.sources import FileSource


class KeptTable(ResidentTable):
    """It has all of the file's fields, but only those in `columns` can be read."""

    def __init__(self, fields: tuple[Field, ...], columns: Mapping[int, tuple[StoredTable, int]]) -> None:
        """A column is a field of the table that was loaded with it."""
        self.fields, self.columns = fields, columns
        loads = list(dict.fromkeys(table for table, _ in columns.values()))
        self.rows, self.size = loads[0].rows, sum(table.size for table in loads)
        self.version = loads[0].version  # it stays as further columns are kept

    def vector(self, field: int) -> Vector:
        if field not in self.columns:
            raise InternalError(f'a plan reads "{self.fields[field].name}", which is not kept')
        table, position = self.columns[field]
        return table.vector(position)

    def zones(self, field: int) -> Zones | None:
        table, position = self.columns[field]
        return table.zones(position)

    def statistics(self, field: int) -> Statistics:
        table, position = self.columns.get(field, (None, 0))
        return table.statistics(position) if table else Statistics()

    def described_fields(self) -> Iterable[int]:
        return self.columns.keys()


def with_columns(
    runner: Runner, source: FileSource, kept: KeptTable | None, fields: Collection[int], label: str
) -> KeptTable:
    """Reads those of the fields that are not kept yet, in one pass. Text stays uncompressed."""
    columns = dict(kept.columns) if kept else {}
    missing = sorted(set(fields) - columns.keys())

    def relations() -> Iterator[Relation]:
        rows = 0
        for relation in source.relations(missing):
            runner.check_interrupt()
            runner.report(label, min((rows := rows + relation.rows) / max(source.rows, 1), 1.0))
            yield relation

    database = Database()
    with database.begin() as transaction:
        transaction.create_table("kept", TableSchema(tuple(source.fields[field] for field in missing)))
        transaction.append("kept", relations(), threads=runner.settings.threads)
    table = database.snapshot().table("kept")
    return KeptTable(source.fields, columns | {field: (table, at) for at, field in enumerate(missing)})
