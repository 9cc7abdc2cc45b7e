"""ALTER and VACUUM."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from oncedb.errors import CatalogError
from oncedb.plan.arrow import take
from oncedb.plan.vectors import Array, Relation, Vector
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.appending import refresh_indexes
from oncedb.session.changes import stored_key
from oncedb.session.constraints import check_not_null, check_parent_key, check_references, check_unique
from oncedb.session.links import LinkPolicy, link_key
from oncedb.session.relations import live_flags
from oncedb.session.runner import Runner
from oncedb.sql import statements as sql
from oncedb.storage import ForeignKey, StoredTable, Transaction

_LEAST_ROWS = 1024  # to go through at a time


class Alteration:
    def __init__(self, transaction: Transaction, runner: Runner, links: LinkPolicy | None) -> None:
        """Temporary tables have no `links`."""
        self._transaction = transaction
        self._runner = runner
        self._links = links

    def alter_table(self, statement: sql.AlterTable, batches: Iterable[Relation]) -> Answer:
        transaction, name, new = self._transaction, statement.table.name, statement.definition
        old = self._table(name)
        not_null = old.schema.not_null  # the fields that are known to have no NULL
        if statement.query:
            self._require_free(old, statement.position, "change the type of")
            pieces = _for_every_row(old, (batch.vectors[0] for batch in batches if batch.rows))
            transaction.set_column(name, statement.position, new.fields[statement.position], pieces)
            not_null -= {statement.position}
        schema = replace(
            old.schema,
            fields=new.fields,
            not_null=new.not_null,
            primary_key=new.primary_key,
            unique=new.unique_keys,
            defaults=new.defaults,
        )
        transaction.redefine(name, schema)
        for field in sorted(schema.not_null - not_null):
            check_not_null(self._table(name), field)
        for key in schema.unique_keys:
            if key not in old.unique_keys:
                check_unique(self._runner, self._table(name), key, "the new key must be unique")
        for foreign in new.foreign_keys:
            self._add_foreign_key(self._table(name), stored_key(foreign))
        return NOTHING

    def drop_column(self, statement: sql.DropColumn) -> Answer:
        table = self._table(statement.table.name)
        if len(table.fields) == 1:
            raise CatalogError(f'cannot drop the only column of "{table.name}"')
        self._require_free(table, statement.field, "drop")
        self._transaction.drop_column(table.name, statement.field)
        return NOTHING

    def rename(self, statement: sql.Rename) -> Answer:
        if view := self._transaction.snapshot().manifest.views.get(statement.name.lower()):
            self._transaction.drop_view(view.name)
            self._transaction.create_view(replace(view, name=statement.new_name))
        else:
            self._transaction.rename_table(statement.name, statement.new_name)
        return NOTHING

    def vacuum(self, statement: sql.Vacuum) -> Answer:
        """Drops the deleted rows, and brings each partition's rows together."""
        tables = (
            [self._table(statement.table.name)] if statement.table else self._transaction.snapshot().tables
        )
        for done, table in enumerate(tables):
            self._runner.report(f"vacuuming {table.name}", done / len(tables))
            if (order := _tidy_order(table)) is not None:
                self._transaction.rewrite(table.name, order, self._runner.between_pieces)
                refresh_indexes(self._transaction, self._runner, table.name)
        return NOTHING

    def _table(self, name: str) -> StoredTable:
        return self._transaction.snapshot().table(name)

    def _add_foreign_key(self, child: StoredTable, key: ForeignKey) -> None:
        """Building the link is the check. The rows are searched only to name the key that failed it."""
        snapshot, parent = self._transaction.snapshot(), self._table(key.parent)
        if key in child.schema.foreign_keys:
            raise CatalogError(f'table "{child.name}" has that foreign key already')
        link = self._links.build(snapshot, link_key(snapshot, child, key)) if self._links else None
        if link is None:
            check_parent_key(self._runner, parent, key.parent_fields)
        if key.enforced and (link is None or link.orphans):
            check_references(self._runner, child, key, parent)
        self._transaction.add_foreign_key(child.name, key)

    def _require_free(self, table: StoredTable, field: int, action: str) -> None:
        schema = table.schema
        users = [
            (schema.primary_key, "the primary key"),
            (schema.partitioned_by, "the partitioning"),
            *((key, "a unique key") for key in schema.unique),
            *((key.fields, "a foreign key") for key in schema.foreign_keys),
            *(((index.field,), f'index "{index.name}"') for index in schema.indexes),
            *(
                (key.parent_fields, f'a foreign key of "{child.name}"')
                for child in self._transaction.snapshot().tables
                for key in child.schema.foreign_keys
                if key.parent == table.name
            ),
        ]
        for fields, user in users:
            if field in fields:
                raise CatalogError(
                    f'cannot {action} column "{table.fields[field].name}": {user} depends on it'
                )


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


def _tidy_order(table: StoredTable) -> Array | None:
    """The rows to keep, in the order that they should have. None if that is how they are."""
    ranges, live = [table.partition_ranges(at) for at in range(len(table.partitions()))], live_flags(table)
    if all(len(runs) == 1 for runs in ranges):
        return None if live is None else np.arange(table.rows, dtype=np.int32)[live]
    starts, ends = np.concatenate(ranges).T
    lengths = ends - starts
    order: Array = (starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(table.rows)
    return order if live is None else order[live[order]]
