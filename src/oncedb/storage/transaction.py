"""A private manifest, which becomes the database's at commit."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from types import TracebackType
from typing import Self

from oncedb.columns.tables import Field, Index
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.definitions import Definition
from oncedb.datatypes.types import BIGINT, INTEGER, SqlType
from oncedb.errors import CatalogError, ConstraintError, InternalError, InvalidInputError, UnsupportedError
from oncedb.storage import compaction
from oncedb.storage.catalog import blocks
from oncedb.storage.catalog.manifest import FAMILY
from oncedb.storage.catalog.pages import Page
from oncedb.storage.encoding import append, empty_column, no_rows, write_plain
from oncedb.storage.loading import Batch, append_batches
from oncedb.storage.media.medium import new_token
from oncedb.storage.records import ColumnRecord, Declarations, IndexRecord, TableRecord
from oncedb.storage.rewriting import Pause, in_pieces, pausing, picked, updated, write_column
from oncedb.storage.schema import ForeignKey, IndexDefinition, StoredView, TableSchema, closed_up
from oncedb.storage.snapshot import OpenTables, Snapshot

MOST_NAMES = 100_000  # tables and views

End = Callable[["Transaction", Snapshot | None], None]


class Transaction:
    """From `Database.begin`. It holds the writer's lock until `commit` or `rollback`.

    As a context manager it commits, or rolls back on an exception. A method that raises has changed
    nothing, and the transaction may go on. For one thread at a time.
    """

    def __init__(self, tables: OpenTables, base: Snapshot, end: End) -> None:
        """`end` is called once, with the snapshot to commit, if any."""
        self.changed_rows = 0
        self.only_compacts = False
        self.is_thorough = False  # whether it ends by clearing all leftovers, and writing a new catalog
        self._tables, self._medium = tables, tables.medium
        self._snapshot = base
        self._base = self._manifest = base.manifest
        self._end: End | None = end
        self._process = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None and self._end is not None:
            self.commit()
        self.rollback()

    @property
    def has_changes(self) -> bool:
        return self._manifest is not self._base

    def snapshot(self) -> Snapshot:
        """The database with the changes so far.

        `unique_keys` are as declared, so check new rows without relying on them. The vectors of a table
        that was appended to must not be read after a rollback, which takes their last rows away.
        """
        self._require_open()
        if self._snapshot.manifest is not self._manifest:
            self._snapshot = Snapshot(self._tables, self._manifest, draft=True)
        return self._snapshot

    def create_table(self, name: str, schema: TableSchema) -> None:
        """An empty table. Any indexes in the schema start stale."""
        self._require_unused(name)
        if not schema.fields:
            raise CatalogError(f'table "{name}" must have a column')
        _require_distinct_names(name, schema)
        family = new_token()
        columns = tuple(_in_family(empty_column(field.type), family) for field in schema.fields)
        table = TableRecord(name, "", schema, columns, {})
        indexed = [index.field for index in schema.indexes]
        _require_fields(table, [*schema.not_null, *indexed, *(f for key in schema.unique_keys for f in key)])
        keys = tuple(self._resolve(table, key) for key in schema.foreign_keys)
        self._store(replace(table, schema=replace(schema, foreign_keys=keys)))

    def drop_table(self, name: str) -> None:
        """Refused while another table has an enforced foreign key to it; unenforced ones go with it."""
        table = self._table(name)
        children = [child for child in self._manifest.children_of(name) if child is not table]
        for child in children:
            if any(key.enforced and key.parent == table.name for key in child.schema.foreign_keys):
                raise CatalogError(
                    f'cannot drop table "{table.name}": "{child.name}" has a foreign key to it'
                )
        for child in children:
            kept = tuple(key for key in child.schema.foreign_keys if key.parent != table.name)
            self._store(replace(child, schema=replace(child.schema, foreign_keys=kept)))
        if table.blocks:
            self._drop_blocks(table)
        self._remove(table)

    def create_view(self, view: StoredView) -> None:
        self._require_unused(view.name)
        views = self._manifest.views.changed(view.name, view)
        self._manifest = replace(self._manifest, version=new_token(), views=views)

    def drop_view(self, name: str) -> None:
        self._require_open()
        if name.lower() not in self._manifest.views:
            raise CatalogError(f'view "{name}" does not exist')
        views = self._manifest.views.changed(name, None)
        self._manifest = replace(self._manifest, version=new_token(), views=views)

    def set_schemas(self, schemas: Iterable[str]) -> None:
        """Which tables and views are in which schema is for the caller to know."""
        self._declare(replace(self._manifest.declarations.value, schemas=tuple(schemas)))

    def set_types(self, types: Mapping[str, SqlType]) -> None:
        """A column keeps its own copy of its type, so nothing depends on these."""
        self._declare(replace(self._manifest.declarations.value, types=types))

    def define(self, kind: str, name: str, definition: Definition | None) -> None:
        """Makes or replaces a macro or a sequence; or without a definition, drops it."""
        changed = {**self._manifest.definitions, (kind, name.lower()): definition}
        definitions = {key: each for key, each in changed.items() if each}
        self._declare(replace(self._manifest.declarations.value, definitions=definitions))

    def _declare(self, declarations: Declarations) -> None:
        self._require_open()
        self._manifest = replace(self._manifest, version=new_token(), declarations=Page(declarations))

    def append(self, name: str, batches: Iterable[Batch], *, threads: int | None = None) -> int:
        """Adds Arrow record batches or Relations, with columns by position; returns the number of rows.

        Arrow columns are cast if need be; a Relation must have the table's types. Batches are drawn on
        the calling thread, and each must stay unchanged after the next is drawn. Raises ConstraintError
        for a NULL that the schema forbids. The table's indexes leave the new rows unlisted.
        """
        table = self._table(name)
        columns = append_batches(self._medium, table, batches, threads)
        if added := columns[0].rows - table.columns[0].rows:
            self._store(replace(table, columns=columns))
        self.changed_rows += added
        return added

    def delete(self, name: str, rows: Array) -> None:
        """Of distinct rows that are not deleted yet. The others keep their numbers."""
        table = self._table(name)
        if not len(rows):
            return
        deleted = table.deleted or no_rows()
        self.changed_rows += len(rows)
        if deleted.rows + len(rows) == table.columns[0].rows:
            self.empty(name)
        else:
            deleted = replace(append(self._medium, deleted, Flat(INTEGER, rows)), version=new_token())
            self._store(replace(table, deleted=deleted, lineage=new_token()))

    def update(
        self, name: str, rows: Array, values: Mapping[int, Vector], pause: Pause = lambda: None
    ) -> dict[int, Array]:
        """Gives ascending rows new values in some fields. Returns the rows that changed, by field.

        A column in which a value changes is patched or written again, and its index becomes stale.
        """
        table, stored = self._table(name), self.snapshot().table(name)
        columns, changed = list(table.columns), dict[int, Array]()
        for field, vector in values.items():
            if not table.schema.allows_null(field) and vector.valid is not None and not vector.valid.all():
                raise ConstraintError(f"NOT NULL constraint failed: {table.name}.{stored.fields[field].name}")
            columns[field], differing = updated(self._medium, stored.column(field), rows, vector, pause)
            changed |= {field: differing} if len(differing) else {}
        if changed:
            indexes = {field: index for field, index in table.indexes.items() if field not in changed}
            table = replace(table, compaction=compaction.noting(self._medium, table.compaction, rows))
            self._store(replace(table, columns=tuple(columns), indexes=indexes, lineage=new_token()))
            self.changed_rows += len(rows)
        return changed

    def empty(self, name: str) -> None:
        """Of all but its blocks."""
        table = self._table(name)
        self._renew(table, [empty_column(column.type) for column in table.columns])

    def set_blocks(self, name: str, listing: Array, new: Mapping[int, Array]) -> None:
        """`listing` has a row of int64 for each block, with its number first. `new` has bytes, by number."""
        table = self._table(name)
        added = [blocks.record(self._medium, table, number, data) for number, data in new.items()]
        listed = write_plain(self._medium, Flat(BIGINT, listing.ravel())) if len(listing) else None
        self._drop_blocks(table, {blocks.name_of(table, number) for number in listing[:, 0].tolist()})
        for each in (*added, replace(table, blocks=listed)):
            self._store(each)

    def _drop_blocks(self, table: TableRecord, kept: Container[str] = ()) -> None:
        for name in blocks.names_in(self._manifest, table):
            if name not in kept:
                self._remove(self._table(name))

    def compact(self, name: str) -> int:
        """Takes one step, as all that this transaction does. Returns how many rows it has passed.

        The last step makes the table's indexes stale.
        """
        table, passed = compaction.step(self._medium, self.snapshot().table(name))
        self._store(table)
        self.only_compacts = True
        return passed

    def give_up_compacting(self, name: str) -> None:
        if (table := self._table(name)).compaction:
            self._store(replace(table, compaction=None))
            self.only_compacts = True

    def rewrite(self, name: str, order: Array, pause: Pause = lambda: None) -> None:
        """Writes a table again as just the rows in `order`, none of them deleted. Indexes become stale."""
        table, stored = self._table(name), self.snapshot().table(name)
        pieces = [pausing(picked(stored.vector(field), order), pause) for field in range(len(table.columns))]
        self._renew(
            table, [write_column(self._medium, c.type, p) for c, p in zip(table.columns, pieces, strict=True)]
        )

    def settle(self, name: str, pause: Pause = lambda: None) -> None:
        """For a table without deleted rows. Its patches and the values they hide go, and gaps in `rowid`."""
        table, stored = self._table(name), self.snapshot().table(name)
        columns = list(table.columns)
        for field, old in enumerate(table.columns):
            if old.patch:
                whole = write_column(self._medium, old.type, pausing(in_pieces(stored.vector(field)), pause))
                columns[field] = replace(whole, id=old.id)
        if table.id_runs or any(column.patch for column in table.columns):
            self._store(replace(table, columns=tuple(columns), id_runs=(), lineage=new_token()))

    def redefine(self, name: str, schema: TableSchema) -> None:
        """New names, defaults or constraints for the same columns. The caller checks the rows."""
        table = self._table(name)
        _require_distinct_names(table.name, schema)
        self._store(replace(table, schema=schema))

    def set_column(self, name: str, position: int, field: Field, pieces: Iterable[Vector]) -> None:
        """Replaces a column, or adds one at the end. `pieces` have a value for each row, deleted or not."""
        table = self._table(name)
        fields = table.schema.fields
        schema = replace(table.schema, fields=(*fields[:position], field, *fields[position + 1 :]))
        _require_distinct_names(table.name, schema)
        column = write_column(self._medium, field.type, pieces)
        if column.rows != table.columns[0].rows:
            raise InternalError(f'column "{field.name}" was given the wrong number of values')
        column = _in_family(column, table.columns[0].id)
        columns = (*table.columns[:position], column, *table.columns[position + 1 :])
        table = replace(table, compaction=None)
        indexes = {at: index for at, index in table.indexes.items() if at != position}
        self._store(replace(table, schema=schema, columns=columns, indexes=indexes, lineage=new_token()))

    def drop_column(self, name: str, field: int) -> None:
        """Of one that no key, index or partition reads, and that is not the last."""
        table = self._table(name)
        columns = table.columns[:field] + table.columns[field + 1 :]
        indexes = {at - (at > field): index for at, index in table.indexes.items()}
        schema, table = table.schema.without(field), replace(table, compaction=None)
        self._store(replace(table, schema=schema, columns=columns, indexes=indexes, lineage=new_token()))
        self._change_references(
            table.name, lambda key: replace(key, parent_fields=closed_up(key.parent_fields, field))
        )

    def rename_table(self, name: str, new_name: str) -> None:
        table = self._table(name)
        if new_name.lower() != name.lower():
            self._require_unused(new_name)
        entry = self._manifest.tables.entry(name.lower())
        assert entry
        self._remove(table)
        self._store(replace(table, name=new_name), entry.serial)
        self._change_references(table.name, lambda key: replace(key, parent=new_name))

    def add_foreign_key(self, name: str, key: ForeignKey) -> None:
        """Records the key. Whether the rows obey it is for the caller to check."""
        table = self._table(name)
        keys = (*table.schema.foreign_keys, self._resolve(table, key))
        self._store(replace(table, schema=replace(table.schema, foreign_keys=keys)))

    def add_index(self, name: str, definition: IndexDefinition, index: Index) -> None:
        """Declares an index on table `name`, built from its rows in `snapshot()`."""
        table = self._table(name)
        if self._manifest.index_owner(definition.name):
            raise CatalogError(f'index "{definition.name}" already exists')
        schema = replace(table.schema, indexes=(*table.schema.indexes, definition))
        self._store_index(replace(table, schema=schema), definition.field, index)

    def replace_index(self, name: str, field: int, index: Index) -> None:
        """Brings the index that is declared on a field up to date."""
        table = self._table(name)
        if all(definition.field != field for definition in table.schema.indexes):
            raise CatalogError(f'table "{table.name}" has no index on that column')
        self._store_index(table, field, index)

    def drop_index(self, index_name: str) -> None:
        if (table := self._manifest.index_owner(index_name)) is None:
            raise CatalogError(f'index "{index_name}" does not exist')
        kept = tuple(index for index in table.schema.indexes if index.name.lower() != index_name.lower())
        built = {index.field: table.indexes[index.field] for index in kept if index.field in table.indexes}
        self._store(replace(table, schema=replace(table.schema, indexes=kept), indexes=built))

    def commit(self) -> None:
        """Durable once it returns. If it raises, the transaction is over, and is whole or absent."""
        self._require_open()
        catalog = self._base.catalog
        if self.is_thorough and not self.has_changes and catalog and catalog.length > catalog.first_length:
            self._manifest, self.only_compacts = replace(self._base, version=new_token()), True
        self._finish(self.snapshot() if self.has_changes else None)

    def rollback(self) -> None:
        """Does nothing if the transaction is over."""
        self._finish(None)

    def _finish(self, draft: Snapshot | None) -> None:
        end, self._end = self._end, None
        if end is not None and self._process == os.getpid():  # a fork's copy is not its own to undo
            end(self, draft)

    def _require_open(self) -> None:
        if self._end is None:
            raise InvalidInputError("the transaction is over")
        if self._process != os.getpid():
            raise InvalidInputError("the transaction is the parent process's")

    def _require_unused(self, name: str) -> None:
        self._require_open()
        for kind, taken in (("table", self._manifest.tables), ("view", self._manifest.views)):
            if name.lower() in taken:
                raise CatalogError(f'{kind} "{name}" already exists')
        tables, room = self._manifest.tables, MOST_NAMES - len(self._manifest.views)
        if len(tables) >= room and len(self._manifest.named_tables()) >= room:
            raise CatalogError(f"a database cannot have more than {MOST_NAMES:,} tables and views")

    def _table(self, name: str) -> TableRecord:
        self._require_open()
        if (table := self._manifest.tables.get(name.lower())) is None:
            raise CatalogError(f'table "{name}" does not exist')
        return table

    def _store(self, table: TableRecord, serial: int | None = None) -> None:
        self._require_open()
        old, key = self._manifest, table.name.lower()
        manifest = old.with_table(table.name, replace(table, version=new_token()), serial)
        entry = manifest.tables.entry(key)
        assert entry
        self._tables.mark(entry, is_draft=True)
        self._tables.succeed(old.tables.entry(key), entry, manifest)
        self._manifest = manifest

    def _remove(self, table: TableRecord) -> None:
        self._tables.succeed(self._manifest.tables.entry(table.name.lower()), None, self._manifest)
        self._manifest = self._manifest.with_table(table.name, None)

    def _renew(self, table: TableRecord, columns: Iterable[ColumnRecord]) -> None:
        pairs = zip(table.columns, columns, strict=True)
        self._store(table.renewed(replace(new, id=old.id) for old, new in pairs))

    def _change_references(self, parent: str, change: Callable[[ForeignKey], ForeignKey]) -> None:
        for child in self._manifest.children_of(parent):
            keys = tuple(change(key) if key.parent == parent else key for key in child.schema.foreign_keys)
            if keys != child.schema.foreign_keys:
                self._store(replace(child, schema=replace(child.schema, foreign_keys=keys)))

    def _resolve(self, child: TableRecord, key: ForeignKey) -> ForeignKey:
        """The key, with its parent's name spelled as the parent spells it."""
        parent = child if key.parent.lower() == child.name.lower() else self._table(key.parent)
        if parent.blocks:
            raise UnsupportedError(f'a foreign key to "{parent.name}", which is in blocks, is not supported')
        _require_fields(child, key.fields)
        _require_fields(parent, key.parent_fields)
        if len(key.fields) != len(key.parent_fields):
            raise CatalogError("a foreign key must have as many columns as it refers to")
        return replace(key, parent=parent.name)

    def _store_index(self, table: TableRecord, field: int, index: Index) -> None:
        _require_fields(table, [field])
        numbers = (index.offsets, index.rows)
        if index.keys.type != table.columns[field].type or any(array.itemsize != 4 for array in numbers):
            raise InternalError("an index has arrays of the wrong type")
        vectors = (index.keys, *(Flat(INTEGER, array) for array in numbers))
        keys, offsets, rows = (write_plain(self._medium, vector) for vector in vectors)
        record = IndexRecord(keys, offsets, rows, table.columns[0].rows - len(index.unlisted))
        self._store(replace(table, indexes={**table.indexes, field: record}))


def _in_family(column: ColumnRecord, id: str) -> ColumnRecord:
    return replace(column, id=id[:FAMILY] + column.id[FAMILY:])


def _require_distinct_names(table: str, schema: TableSchema) -> None:
    seen: set[str] = set()
    for field in schema.fields:
        if field.name.lower() in seen:
            raise CatalogError(f'table "{table}" has two columns named "{field.name}"')
        seen.add(field.name.lower())


def _require_fields(table: TableRecord, fields: Iterable[int]) -> None:
    if any(not 0 <= field < len(table.columns) for field in fields):
        raise InternalError(f'a constraint names a column that "{table.name}" lacks')
