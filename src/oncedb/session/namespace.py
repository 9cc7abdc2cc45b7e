"""Everything that a connection can name: the database, its temporary objects, and attached folders."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from oncedb.errors import CatalogError
from oncedb.plan.tables import TableRef
from oncedb.session.external import ExternalTables
from oncedb.session.transactions import Store
from oncedb.session.user_functions import UserFunction
from oncedb.sources.git import TABLE_NAMES, GitFolder
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, Schema, View
from oncedb.storage import Snapshot, StoredTable, StoredView

_TAKEN = TEMPORARY.catalog, "system", MAIN, "information_schema"


class Namespace:
    """The database's own part is read from the snapshot that each method is given."""

    def __init__(self, path: str | None, temporary: Store) -> None:
        name = "memory" if path is None else Path(path).name.lstrip(".").partition(".")[0] or "database"
        self.main = Schema(f"{name}_db" if name.lower() in _TAKEN else name, MAIN)
        self.current = self.main
        self.external = ExternalTables()
        self.temporary = temporary
        self.attached: dict[str, GitFolder] = {}  # by catalog
        self.functions: dict[str, UserFunction] = {}  # by lower-case name

    def attach(self, name: str, path: str, if_not_exists: bool) -> None:
        if name.lower() not in (known.lower() for known in (*_TAKEN, self.main.catalog, *self.attached)):
            self.attached[name] = GitFolder(path)
        elif not if_not_exists:
            raise CatalogError(f'the name "{name}" is taken', hint="Choose another with AS.")

    def detach(self, name: str, if_exists: bool) -> None:
        catalog = next((known for known in self.attached if known.lower() == name.lower()), None)
        if catalog is None:
            if not if_exists:
                raise CatalogError(f'nothing is attached as "{name}"')
            return
        del self.attached[catalog]
        if self.current.catalog == catalog:
            self.current = self.main

    def schemas(self, snapshot: Snapshot) -> tuple[Schema, ...]:
        own = (Schema(self.main.catalog, name) for name in snapshot.manifest.schemas)
        return self.main, *own, TEMPORARY, *(Schema(catalog, MAIN) for catalog in self.attached)

    def find(self, name: Name, snapshot: Snapshot) -> Entry | None:
        if folder := self.attached.get(name.schema.catalog):
            table = name.name.lower()
            ref = TableRef("git", table, (("folder", folder.path),))
            return Entry(Name(name.schema, table), ref) if table in TABLE_NAMES else None
        if name.schema == TEMPORARY:
            if registered := self.external.find(name.name):
                return Entry(Name(TEMPORARY, registered.name), registered)
            snapshot = self.temporary.latest()
        found = snapshot.find(name.stored) or snapshot.manifest.views.get(name.stored.lower())
        return _entry(name.schema.catalog, found) if found else None

    def names(self, snapshot: Snapshot) -> Iterator[Name]:
        for catalog, part in ((self.main.catalog, snapshot), (TEMPORARY.catalog, self.temporary.snapshot())):
            stored = [table.name for table in part.tables] + [v.name for v in part.manifest.views.values()]
            yield from (Name.of_stored(catalog, name) for name in stored)
        yield from (Name(TEMPORARY, name) for name in self.external.names())
        yield from (Name(Schema(catalog, MAIN), name) for catalog in self.attached for name in TABLE_NAMES)


def _entry(catalog: str, stored: StoredTable | StoredView) -> Entry:
    name = Name.of_stored(catalog, stored.name)
    if isinstance(stored, StoredView):
        return Entry(name, View(stored.sql, stored.columns, stored.dialect))
    ref = TableRef("temporary", stored.name) if name.schema == TEMPORARY else stored.ref
    schema = stored.schema
    return Entry(name, ref, schema.not_null, schema.primary_key, schema.unique, schema.defaults)
