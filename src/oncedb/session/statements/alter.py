"""ALTER TABLE, renaming, and COMMENT ON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import take
from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Vector
from oncedb.errors import CatalogError
from oncedb.learned.links import link_key
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.rows.constraints import check_not_null, check_parent_key, check_references, check_unique
from oncedb.session.statements.context import Write
from oncedb.session.statements.create import stored_key
from oncedb.sql import statements as sql
from oncedb.storage import ForeignKey, StoredTable

_LEAST_ROWS = 1024  # to go through at a time


def alter_table(write: Write, statement: sql.AlterTable) -> Answer:
    transaction, name, new = write.transaction, statement.table.name, statement.definition
    old = write.table(name)
    not_null = old.schema.not_null  # the fields that are known to have no NULL
    if statement.query:
        _require_free(write, old, statement.position, "change the type of")
        pieces = _for_every_row(old, (batch.vectors[0] for batch in write.batches if batch.rows))
        transaction.set_column(name, statement.position, new.fields[statement.position], pieces)
        not_null -= {statement.position}
    schema = replace(
        old.schema,
        fields=new.fields,
        not_null=new.not_null,
        primary_key=new.primary_key,
        unique=new.unique_keys,
        defaults=new.defaults,
        rules=new.rules,
    )
    transaction.redefine(name, schema)
    for field in sorted(schema.not_null - not_null):
        check_not_null(write.table(name), field)
    for key in schema.unique_keys:
        if key not in old.unique_keys:
            check_unique(write.runner, write.table(name), key, "the new key must be unique")
    for foreign in new.foreign_keys:
        _add_foreign_key(write, write.table(name), stored_key(foreign))
    return NOTHING


def drop_column(write: Write, statement: sql.DropColumn) -> Answer:
    table = write.table(statement.table.name)
    if len(table.fields) == 1:
        raise CatalogError(f'cannot drop the only column of "{table.name}"')
    _require_free(write, table, statement.field, "drop")
    write.transaction.redefine(
        table.name, replace(table.schema, rules=replace(table.schema.rules, checks=statement.checks))
    )
    write.transaction.drop_column(table.name, statement.field)
    return NOTHING


def rename(write: Write, statement: sql.Rename) -> Answer:
    if view := write.transaction.snapshot().manifest.views.get(statement.name.lower()):
        write.transaction.drop_view(view.name)
        write.transaction.create_view(replace(view, name=statement.new_name))
    else:
        write.transaction.rename_table(statement.name, statement.new_name)
    return NOTHING


def comment(write: Write, statement: sql.Comment) -> Answer:
    transaction, name, said = write.transaction, statement.name, (statement.text, statement.column)
    manifest = transaction.snapshot().manifest
    if statement.kind:
        definition = manifest.definitions[statement.kind, name.lower()]
        transaction.define(statement.kind, name, replace(definition, comment=statement.text))
    elif view := manifest.views.get(name.lower()):
        transaction.drop_view(name)
        transaction.create_view(replace(view, remarks=view.remarks.saying(*said)))
    else:
        schema = write.table(name).schema
        transaction.redefine(name, replace(schema, remarks=schema.remarks.saying(*said)))
    return NOTHING


def _add_foreign_key(write: Write, child: StoredTable, key: ForeignKey) -> None:
    """Building the link is the check. The rows are searched only to name the key that failed it."""
    snapshot, parent = write.transaction.snapshot(), write.table(key.parent)
    if key in child.schema.foreign_keys:
        raise CatalogError(f'table "{child.name}" has that foreign key already')
    link = write.links.built(snapshot, link_key(snapshot, child, key)) if write.links else None
    if link is None:
        check_parent_key(write.runner, parent, key.parent_fields)
    if key.enforced and (link is None or link.orphans):
        check_references(write.runner, child, key, parent)
    write.transaction.add_foreign_key(child.name, key)


def _require_free(write: Write, table: StoredTable, field: int, action: str) -> None:
    schema = table.schema
    users = [
        (schema.primary_key, "the primary key"),
        (schema.partitioned_by, "the partitioning"),
        *((key, "a unique key") for key in schema.unique),
        *((key.fields, "a foreign key") for key in schema.foreign_keys),
        *((index.fields, f'index "{index.name}"') for index in schema.indexes),
        *(
            (key.parent_fields, f'a foreign key of "{child.name}"')
            for child, key in write.transaction.snapshot().references_to(table.name)
        ),
    ]
    for fields, user in users:
        if field in fields:
            raise CatalogError(f'cannot {action} column "{table.fields[field].name}": {user} depends on it')


def _for_every_row(table: StoredTable, values: Iterable[Vector]) -> Iterator[Vector]:
    """From a value for each row that is left. A deleted row takes its neighbour's."""
    if (live := live_flags(table)) is None:
        yield from values
        return
    done = 0
    for piece in values:
        used = 0
        while done < table.rows:
            counts = used + live[done : done + max(len(piece), _LEAST_ROWS)].cumsum()
            if not len(counts := counts[: counts.searchsorted(len(piece), "right")]):
                break  # the next row has the next piece's first value
            yield take(piece, np.maximum(counts - 1, 0))
            done, used = done + len(counts), int(counts[-1])
