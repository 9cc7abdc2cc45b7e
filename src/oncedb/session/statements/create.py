"""CREATE, of a table, a view, a schema, an index, a macro or a sequence."""

from __future__ import annotations

from oncedb.errors import CatalogError
from oncedb.session.answers import NOTHING, Answer, count_answer
from oncedb.session.rows.appending import append, index_of
from oncedb.session.rows.constraints import check_parent_key, check_unique
from oncedb.session.statements.context import Write
from oncedb.session.statements.drop import drop_schema, drop_view, has_index
from oncedb.sql import statements as sql
from oncedb.sql.names import MAIN
from oncedb.storage import (
    ForeignKey,
    IndexDefinition,
    StoredView,
    TableSchema,
)


def create_table(write: Write, statement: sql.CreateTable) -> Answer:
    transaction, name = write.transaction, statement.name
    if statement.if_not_exists and _is_taken(write, name):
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
        rules=statement.rules,
    )
    transaction.create_table(name, schema)
    for key in keys:
        check_parent_key(write.runner, transaction.snapshot().table(key.parent), key.parent_fields)
    return (
        count_answer(append(transaction, write.runner, name, write.batches)) if statement.query else NOTHING
    )


def create_view(write: Write, statement: sql.CreateView) -> Answer:
    name, view = statement.name, statement.view
    if not (statement.if_not_exists and _is_taken(write, name)):
        if statement.or_replace:
            drop_view(write, sql.DropView(name, if_exists=True))
        write.transaction.create_view(
            StoredView(name, view.sql, view.columns, view.dialect, view.materialized)
        )
    return NOTHING


def set_type(write: Write, statement: sql.SetType) -> Answer:
    types = {**write.transaction.snapshot().manifest.types, statement.name: statement.type}
    write.transaction.set_types({name: type for name, type in types.items() if type})
    return NOTHING


def define(write: Write, statement: sql.Define) -> Answer:
    write.transaction.define(statement.kind, statement.name, statement.definition)
    return NOTHING


def create_schema(write: Write, statement: sql.CreateSchema) -> Answer:
    if statement.or_replace:
        drop_schema(write, sql.DropSchema(statement.name, if_exists=True))
    schemas = write.transaction.snapshot().manifest.schemas
    if statement.name.lower() not in (MAIN, "information_schema", *map(str.lower, schemas)):
        write.transaction.set_schemas((*schemas, statement.name))
    elif not statement.if_not_exists:
        raise CatalogError(f'schema "{statement.name}" already exists')
    return NOTHING


def create_index(write: Write, statement: sql.CreateIndex) -> Answer:
    table = write.transaction.snapshot().table(statement.table.name)
    if not has_index(write, statement.name):
        if statement.unique:
            check_unique(write.runner, table, statement.fields, "a unique index needs a unique key")
        definition = IndexDefinition(
            statement.name, statement.fields[0], statement.fields[1:], statement.unique
        )
        index = table.index(definition.field) or index_of(write.runner, table, definition.field)
        write.transaction.add_index(table.name, definition, index)
    elif not statement.if_not_exists:
        raise CatalogError(f'index "{statement.name}" already exists')
    return NOTHING


def _is_taken(write: Write, name: str) -> bool:
    manifest = write.transaction.snapshot().manifest
    return name.lower() in manifest.tables or name.lower() in manifest.views


def stored_key(key: sql.ForeignKey) -> ForeignKey:
    return ForeignKey(key.fields, key.parent, key.parent_fields, key.enforced)
