"""Everything that a connection can name: the database, its temporary objects, and attached folders."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from oncedb.columns.tables import TableRef
from oncedb.credentials import Secret
from oncedb.datatypes.types import SqlType
from oncedb.errors import CatalogError
from oncedb.loading import deferred
from oncedb.session.catalog.external import ExternalTables
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.transactions import Store
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, Reference, Schema, View
from oncedb.storage import Snapshot, StoredTable, StoredView

if TYPE_CHECKING:
    from oncedb.sources import git
else:
    git = deferred("oncedb.sources.git")

_TAKEN = TEMPORARY.catalog, "system", MAIN, "information_schema"


def catalog_name(path: str | None) -> str:
    name = "memory" if path is None else Path(path).name.lstrip(".").partition(".")[0] or "database"
    return f"{name}_db" if name.lower() in _TAKEN else name


class Namespace:
    """The database's own part is read from the snapshot that each method is given."""

    def __init__(self, path: str | None, temporaries: Sequence[Store]) -> None:
        self.main = Schema(catalog_name(path), MAIN)
        self.current = self.main
        self.external = ExternalTables()
        self.temporaries = temporaries  # the session's own, and for a cursor then its connection's
        self.temporary = temporaries[0]
        self._seen: list[Snapshot] = []
        self.attached: dict[str, git.GitFolder] = {}  # by catalog
        self.functions: dict[str, UserFunction] = {}  # by lower-case name
        self.secrets: dict[str, Secret] = {}  # likewise

    def holder(self, name: str) -> Store:
        """Of the temporary table or view that is stored under a name."""
        return next((store for store in self.temporaries if _stored(store.latest(), name)), self.temporary)

    def temporaries_have_changed(self) -> bool:
        """Since this was last asked. A connection's may be changed by its cursors."""
        seen, self._seen = self._seen, [store.latest() for store in self.temporaries]
        return seen != self._seen

    def attach(self, name: str, path: str, if_not_exists: bool) -> None:
        if name.lower() not in (known.lower() for known in (*_TAKEN, self.main.catalog, *self.attached)):
            self.attached[name] = git.GitFolder(path)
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
            return Entry(Name(name.schema, table), ref) if table in git.TABLE_NAMES else None
        if name.schema == TEMPORARY:
            if registered := self.external.find(name.name):
                return Entry(Name(TEMPORARY, registered.name), registered)
            snapshot = self.holder(name.stored).latest()
        found = _stored(snapshot, name.stored)
        return _entry(name.schema.catalog, found) if found else None

    def find_type(self, name: Name, snapshot: Snapshot) -> SqlType | None:
        if name.schema.catalog in self.attached:
            return None
        holder = self.temporary.latest() if name.schema == TEMPORARY else snapshot
        return holder.manifest.types.get(name.stored.lower())

    def names(self, snapshot: Snapshot) -> Iterator[Name]:
        temporary = [(TEMPORARY.catalog, store.snapshot()) for store in self.temporaries]
        for catalog, part in ((self.main.catalog, snapshot), *temporary):
            stored = [table.name for table in part.tables] + [v.name for v in part.manifest.views.values()]
            yield from (Name.of_stored(catalog, name) for name in stored)
        yield from (Name(TEMPORARY, name) for name in self.external.names())
        yield from (
            Name(Schema(catalog, MAIN), name) for catalog in self.attached for name in git.TABLE_NAMES
        )


def _stored(snapshot: Snapshot, name: str) -> StoredTable | StoredView | None:
    return snapshot.find(name) or snapshot.manifest.views.get(name.lower())


def _entry(catalog: str, stored: StoredTable | StoredView) -> Entry:
    name = Name.of_stored(catalog, stored.name)
    if isinstance(stored, StoredView):
        return Entry(name, View(stored.sql, stored.columns, stored.dialect, stored.materialized))
    ref = TableRef("temporary", stored.name) if name.schema == TEMPORARY else stored.ref
    schema = stored.schema
    references = tuple(
        Reference(k.fields, k.parent, k.parent_fields, k.enforced) for k in schema.foreign_keys
    )
    indexes = tuple((index.name, index.field) for index in schema.indexes)
    keys = schema.primary_key, schema.unique
    return Entry(name, ref, schema.not_null, *keys, schema.defaults, references, indexes)
