"""The statements that write. Each runs inside a transaction that its caller commits or rolls back."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.errors import CatalogError, InvalidInputError
from oncedb.plan.tables import Index, TableRef
from oncedb.plan.vectors import Relation
from oncedb.session.answers import NOTHING, Answer, count_answer
from oncedb.session.constraints import check_appended, check_parent_key, check_references
from oncedb.session.links import LinkPolicy, link_key
from oncedb.session.runner import Runner
from oncedb.sql import statements as sql
from oncedb.storage import ForeignKey, IndexDefinition, Snapshot, StoredTable, TableSchema, Transaction


class Change:
    def __init__(self, transaction: Transaction, runner: Runner, links: LinkPolicy) -> None:
        self._transaction = transaction
        self._runner = runner
        self._links = links

    def create_table(self, statement: sql.CreateTable, rows: Iterable[Relation]) -> Answer:
        transaction, name = self._transaction, statement.name
        if transaction.snapshot().find(name):
            if statement.if_not_exists:
                return NOTHING
            if statement.or_replace:
                transaction.drop_table(name)
        keys = tuple(map(_stored_key, statement.foreign_keys))
        schema = TableSchema(
            statement.fields, statement.not_null, statement.primary_key, statement.unique_keys, keys
        )
        transaction.create_table(name, schema)
        for key in keys:
            check_parent_key(self._runner, transaction.snapshot().table(key.parent), key.parent_fields)
        return self._append(name, rows) if statement.query else NOTHING

    def insert(self, statement: sql.Insert, rows: Iterable[Relation]) -> Answer:
        return self._append(self._stored(statement.table).name, rows)

    def drop_table(self, statement: sql.DropTable) -> Answer:
        if not statement.if_exists or self._transaction.snapshot().find(statement.name):
            self._transaction.drop_table(statement.name)
        return NOTHING

    def add_foreign_key(self, statement: sql.AddForeignKey) -> Answer:
        """Building the link is the check. Plans run only to name the key that failed it."""
        snapshot = self._transaction.snapshot()
        child, key = self._stored(statement.table), _stored_key(statement.key)
        parent = snapshot.table(key.parent)
        if key in child.schema.foreign_keys:
            raise CatalogError(f'table "{child.name}" has that foreign key already')
        link = self._links.build(snapshot, link_key(snapshot, child, key))
        if link is None:
            check_parent_key(self._runner, parent, key.parent_fields)
        if key.enforced and (link is None or link.orphans):
            check_references(self._runner, child, key, parent)
        self._transaction.add_foreign_key(child.name, key)
        return NOTHING

    def create_index(self, statement: sql.CreateIndex) -> Answer:
        table = self._stored(statement.table)
        if not self._has_index(statement.name):
            index = table.index(statement.field) or _build_index(self._runner, table, statement.field)
            self._transaction.add_index(table.name, IndexDefinition(statement.name, statement.field), index)
        elif not statement.if_not_exists:
            raise CatalogError(f'index "{statement.name}" already exists')
        return NOTHING

    def drop_index(self, statement: sql.DropIndex) -> Answer:
        if not statement.if_exists or self._has_index(statement.name):
            self._transaction.drop_index(statement.name)
        return NOTHING

    def _append(self, name: str, rows: Iterable[Relation]) -> Answer:
        before = self._transaction.snapshot()
        added = self._transaction.append(name, rows, threads=self._runner.settings.threads)
        finish_append(self._transaction, self._runner, before, name)
        return count_answer(added)

    def _stored(self, ref: TableRef) -> StoredTable:
        if ref.source != "stored":
            hint = "Copy it into the database with CREATE TABLE ... AS."
            raise InvalidInputError(f'"{ref.name}" is not a stored table, and cannot be changed', hint=hint)
        return self._transaction.snapshot().table(ref.name)

    def _has_index(self, name: str) -> bool:
        tables = self._transaction.snapshot().tables
        return any(index.name.lower() == name.lower() for table in tables for index in table.schema.indexes)


def finish_append(transaction: Transaction, runner: Runner, before: Snapshot, name: str) -> None:
    """Checks the keys of the rows that a table has gained since `before`, and rebuilds its indexes."""
    after = transaction.snapshot()
    table = after.table(name)
    if table.rows > before.table(name).rows:
        check_appended(runner, before, after, name)
    for field in {index.field for index in table.stale_indexes}:
        transaction.replace_index(name, field, _build_index(runner, table, field))


def _build_index(runner: Runner, table: StoredTable, field: int) -> Index:
    runner.report(f"indexing {table.name}", 0.0)
    return runner.engine.build_index(table.vector(field), runner.settings.options)


def _stored_key(key: sql.ForeignKey) -> ForeignKey:
    return ForeignKey(key.fields, key.parent, key.parent_fields, key.enforced)
