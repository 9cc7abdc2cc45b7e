"""One unchanging state of a database. A table is opened when it is first asked for."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary, WeakValueDictionary

from oncedb.errors import CatalogError, FileError
from oncedb.forking import new_reentrant_lock
from oncedb.storage.catalog import blocks
from oncedb.storage.catalog.manifest import Manifest
from oncedb.storage.catalog.pages import Entry, Page
from oncedb.storage.media.disk_file import when_crowded
from oncedb.storage.media.leases import Lease
from oncedb.storage.media.medium import File, Medium
from oncedb.storage.records import TableRecord
from oncedb.storage.schema import ForeignKey
from oncedb.storage.tables import StoredTable

TableEntry = Entry[TableRecord]


class _State:
    """What the process holds for one state of a table, for as long as some snapshot has that."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files
        self.is_draft = False
        self.table: StoredTable | None = None


class OpenTables:
    """Those of all snapshots of one database."""

    def __init__(self, medium: Medium, lease: Lease | None) -> None:
        self.medium, self.lease = medium, lease  # which must last as long as any snapshot
        self._states = WeakKeyDictionary[Page[TableRecord], _State]()
        self._open = WeakValueDictionary[int, _State]()
        self._lock = new_reentrant_lock()
        if lease:
            when_crowded(self, OpenTables.close_all)

    def table(self, entry: TableEntry, manifest: Manifest) -> StoredTable:
        return self._state(entry).table or self._opened(entry, manifest, None)

    def files(self, entry: TableEntry) -> Sequence[File]:
        """They are held from now on, so they can be kept if they are retired."""
        return self._state(entry).files

    def succeed(self, old: TableEntry | None, new: TableEntry | None, manifest: Manifest) -> None:
        """A table has changed. What was known of it passes on, and its old state's files are held."""
        if old and (earlier := self._state(old).table) and new:
            self._opened(new, manifest, earlier)

    def mark(self, entry: TableEntry, *, is_draft: bool) -> None:
        (state := self._state(entry)).is_draft = is_draft
        if state.table and not is_draft:
            state.table.mark_committed()

    def close_all(self) -> None:
        """Those that are in use stay so. The others unmap their files."""
        for state in filter(None, (ref() for ref in self._open.valuerefs())):
            state.table = None
        self._open.clear()
        self.medium.verified.clear()

    def _state(self, entry: TableEntry) -> _State:
        if (state := self._states.get(entry.page)) is None:
            files = list(map(self.medium.file, entry.page.value.lengths))
            state = self._states.setdefault(entry.page, _State(files))
        return state

    def _opened(self, entry: TableEntry, manifest: Manifest, earlier: StoredTable | None) -> StoredTable:
        state, record = self._state(entry), entry.page.value
        with self._lock:
            if table := state.table:
                return table
            if not state.is_draft:
                self._check(entry, state.files, manifest)
            table = state.table = StoredTable(self.medium, record, earlier, state.is_draft)
            self._open[id(state)] = state
            return table

    def _check(self, entry: TableEntry, files: Sequence[File], manifest: Manifest) -> None:
        """What its own page could not show."""
        record, key = entry.page.value, entry.name.lower()
        for file in files:
            other = manifest.tables.get(file.owner) if file.owner not in ("", key) else None
            if other and file.name in other.lengths:
                raise FileError(f"{file.description} is damaged: two tables share it")
            file.owner = key
        if not all(_fits(record, key, manifest) for key in record.schema.foreign_keys):
            where = manifest.catalog.file.description if manifest.catalog else "the manifest"
            raise FileError(f'{where} is damaged: "{record.name}" has a bad key')


def _fits(child: TableRecord, key: ForeignKey, manifest: Manifest) -> bool:
    parent = manifest.tables.get(key.parent.lower())
    forms = dict(enumerate(column.type.form for column in parent.columns)) if parent else {}
    theirs = [type(field) is int and forms.get(field) for field in key.parent_fields]
    return theirs == [child.columns[field].type.form for field in key.fields]


class Snapshot:
    """It stays readable whatever is committed or dropped later, by any process.

    A table that has not changed between two snapshots is the same object, as a rule.
    """

    def __init__(self, tables: OpenTables, manifest: Manifest, *, draft: bool = False) -> None:
        self.manifest = manifest
        self.version = manifest.version
        self.is_draft = draft
        self._tables = tables

    @property
    def tables(self) -> Sequence[StoredTable]:
        """In order of creation. It reads the whole catalog."""
        return [self._tables.table(entry, self.manifest) for entry in self.manifest.named_tables()]

    def find(self, name: str) -> StoredTable | None:
        """Names are case-insensitive, here and everywhere in storage."""
        entry = self.manifest.tables.entry(name.lower())
        return self._tables.table(entry, self.manifest) if entry else None

    def table(self, name: str) -> StoredTable:
        if (table := self.find(name)) is None:
            raise CatalogError(f'table "{name}" does not exist')
        return table

    def block(self, table: StoredTable, number: int) -> StoredTable:
        if (found := self.find(blocks.name_of(table.record, number))) is None or not blocks.is_one(
            found.record
        ):
            raise FileError(f'the catalog is damaged: a block of "{table.name}" is missing')
        return found

    def references_to(self, parent: str) -> list[tuple[StoredTable, ForeignKey]]:
        children = (self.table(child.name) for child in self.manifest.children_of(parent))
        return [
            (child, key) for child in children for key in child.schema.foreign_keys if key.parent == parent
        ]

    def with_damaged_indexes(self) -> list[StoredTable]:
        """As far as queries have found."""
        tables = map(self.find, tuple(self._tables.medium.with_damaged_indexes))
        return [table for table in tables if table and table.index_damage]
