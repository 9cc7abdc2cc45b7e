"""DROP, of a table, a view, a schema or an index."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.errors import CatalogError
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.statements.context import Write
from oncedb.sql import statements as sql
from oncedb.sql.names import MAIN, Name
from oncedb.storage import (
    Transaction,
)


def drop_table(write: Write, statement: sql.DropTable) -> Answer:
    if not statement.if_exists or write.transaction.snapshot().find(statement.name):
        write.transaction.drop_table(statement.name)
    return NOTHING


def drop_view(write: Write, statement: sql.DropView) -> Answer:
    if not statement.if_exists or statement.name.lower() in write.transaction.snapshot().manifest.views:
        write.transaction.drop_view(statement.name)
    return NOTHING


def drop_schema(write: Write, statement: sql.DropSchema) -> Answer:
    manifest, key = write.transaction.snapshot().manifest, statement.name.lower()
    if key == MAIN:
        raise CatalogError('the schema "main" cannot be dropped')
    if key not in map(str.lower, manifest.schemas):
        if statement.if_exists:
            return NOTHING
        raise CatalogError(f'schema "{statement.name}" does not exist')
    tables, views, types = (
        [name for name in names if Name.of_stored("", name).schema.name == key]
        for names in (manifest.tables, manifest.views, manifest.types)
    )
    definitions = [
        it for it in manifest.definitions.values() if Name.of_stored("", it.name).schema.name.lower() == key
    ]
    if (held := [*tables, *views, *types, *(it.name for it in definitions)]) and not statement.cascade:
        message = f'schema "{statement.name}" still holds "{held[0]}"'
        raise CatalogError(message, hint="Add CASCADE to drop all that it holds.")
    drop_tables(write.transaction, tables)
    for view in views:
        write.transaction.drop_view(view)
    for definition in definitions:
        write.transaction.define(definition.kind, definition.name, None)
    write.transaction.set_types({name: type for name, type in manifest.types.items() if name not in types})
    write.transaction.set_schemas(name for name in manifest.schemas if name.lower() != key)
    return NOTHING


def drop_index(write: Write, statement: sql.DropIndex) -> Answer:
    if not statement.if_exists or has_index(write, statement.name):
        write.transaction.drop_index(statement.name)
    return NOTHING


def has_index(write: Write, name: str) -> bool:
    return write.transaction.snapshot().manifest.index_owner(name) is not None


def drop_tables(transaction: Transaction, names: Iterable[str]) -> None:
    """Children first, since a parent cannot go before them."""
    manifest = transaction.snapshot().manifest
    keys = {name.lower(): manifest.tables[name.lower()].schema.foreign_keys for name in names}
    while keys:
        parents = {
            k.parent.lower() for own in keys for k in keys[own] if k.enforced and k.parent.lower() != own
        }
        for name in [name for name in keys if name not in parents] or [next(iter(keys))]:
            transaction.drop_table(name)
            del keys[name]
