"""CREATE and DROP. Each runs inside a transaction that its caller commits or rolls back."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.errors import CatalogError
from oncedb.plan.vectors import Relation
from oncedb.session.answers import NOTHING, Answer, count_answer
from oncedb.session.appending import append, index_of
from oncedb.session.constraints import check_parent_key
from oncedb.session.runner import Runner
from oncedb.sql import statements as sql
from oncedb.sql.names import MAIN, Name
from oncedb.storage import (
    ForeignKey,
    IndexDefinition,
    StoredView,
    TableSchema,
    Transaction,
)


class Change:
    def __init__(self, transaction: Transaction, runner: Runner) -> None:
        self._transaction = transaction
        self._runner = runner

    def create_table(self, statement: sql.CreateTable, rows: Iterable[Relation]) -> Answer:
        transaction, name = self._transaction, statement.name
        if statement.if_not_exists and self._is_taken(name):
            return NOTHING
        if statement.or_replace and transaction.snapshot().find(name):
            transaction.drop_table(name)
        keys = tuple(map(stored_key, statement.foreign_keys))
        schema = TableSchema(
            statement.fields,
            statement.not_null,
            statement.primary_key,
            statement.unique_keys,
            keys,
            defaults=statement.defaults,
            partitioned_by=statement.partitioned_by,
        )
        transaction.create_table(name, schema)
        for key in keys:
            check_parent_key(self._runner, transaction.snapshot().table(key.parent), key.parent_fields)
        return count_answer(append(transaction, self._runner, name, rows)) if statement.query else NOTHING

    def drop_table(self, statement: sql.DropTable) -> Answer:
        if not statement.if_exists or self._transaction.snapshot().find(statement.name):
            self._transaction.drop_table(statement.name)
        return NOTHING

    def create_view(self, statement: sql.CreateView) -> Answer:
        name, view = statement.name, statement.view
        if not (statement.if_not_exists and self._is_taken(name)):
            if statement.or_replace:
                self.drop_view(sql.DropView(name, if_exists=True))
            self._transaction.create_view(StoredView(name, view.sql, view.columns, view.dialect))
        return NOTHING

    def drop_view(self, statement: sql.DropView) -> Answer:
        if not statement.if_exists or statement.name.lower() in self._transaction.snapshot().manifest.views:
            self._transaction.drop_view(statement.name)
        return NOTHING

    def create_schema(self, statement: sql.CreateSchema) -> Answer:
        schemas = self._transaction.snapshot().manifest.schemas
        if statement.name.lower() not in (MAIN, "information_schema", *map(str.lower, schemas)):
            self._transaction.set_schemas((*schemas, statement.name))
        elif not statement.if_not_exists:
            raise CatalogError(f'schema "{statement.name}" already exists')
        return NOTHING

    def drop_schema(self, statement: sql.DropSchema) -> Answer:
        manifest, key = self._transaction.snapshot().manifest, statement.name.lower()
        if key == MAIN:
            raise CatalogError('the schema "main" cannot be dropped')
        if key not in map(str.lower, manifest.schemas):
            if statement.if_exists:
                return NOTHING
            raise CatalogError(f'schema "{statement.name}" does not exist')
        tables, views = (
            [name for name in names if Name.of_stored("", name).schema.name == key]
            for names in (manifest.tables, manifest.views)
        )
        if (tables or views) and not statement.cascade:
            message = f'schema "{statement.name}" still holds "{[*tables, *views][0]}"'
            raise CatalogError(message, hint="Add CASCADE to drop all that it holds.")
        drop_tables(self._transaction, tables)
        for view in views:
            self._transaction.drop_view(view)
        self._transaction.set_schemas(name for name in manifest.schemas if name.lower() != key)
        return NOTHING

    def create_index(self, statement: sql.CreateIndex) -> Answer:
        table = self._transaction.snapshot().table(statement.table.name)
        if not self._has_index(statement.name):
            index = table.index(statement.field) or index_of(self._runner, table, statement.field)
            self._transaction.add_index(table.name, IndexDefinition(statement.name, statement.field), index)
        elif not statement.if_not_exists:
            raise CatalogError(f'index "{statement.name}" already exists')
        return NOTHING

    def drop_index(self, statement: sql.DropIndex) -> Answer:
        if not statement.if_exists or self._has_index(statement.name):
            self._transaction.drop_index(statement.name)
        return NOTHING

    def _is_taken(self, name: str) -> bool:
        manifest = self._transaction.snapshot().manifest
        return name.lower() in manifest.tables or name.lower() in manifest.views

    def _has_index(self, name: str) -> bool:
        tables = self._transaction.snapshot().tables
        return any(index.name.lower() == name.lower() for table in tables for index in table.schema.indexes)


def drop_tables(transaction: Transaction, names: Iterable[str]) -> None:
    """Children first, since a parent cannot go before them."""
    left = [transaction.snapshot().table(name) for name in names]
    while left:
        parents = {k.parent for t in left for k in t.schema.foreign_keys if k.enforced and k.parent != t.name}
        table = min(left, key=lambda table: table.name in parents)
        transaction.drop_table(table.name)
        left.remove(table)


def stored_key(key: sql.ForeignKey) -> ForeignKey:
    return ForeignKey(key.fields, key.parent, key.parent_fields, key.enforced)
