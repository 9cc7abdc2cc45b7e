"""Everything that a connection can name: the database, its temporary objects, and what is attached."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os.path import expanduser, realpath
from pathlib import Path
from typing import TYPE_CHECKING

from oncedb.columns.tables import TableRef
from oncedb.credentials import Secret
from oncedb.datatypes.definitions import SEQUENCE, Definition
from oncedb.datatypes.types import SqlType
from oncedb.errors import CatalogError, InvalidInputError, TransactionError
from oncedb.loading import deferred
from oncedb.plan.expressions import Literal
from oncedb.session.catalog.external import ExternalTables
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.open_databases import OPEN_DATABASES
from oncedb.session.transactions import Store, Transactions
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, NamedIndex, Reference, Schema, View
from oncedb.sql.statements import Attach
from oncedb.storage import Database, Snapshot, StoredTable, StoredView

if TYPE_CHECKING:
    from oncedb.sources import git
else:
    git = deferred("oncedb.sources.git")

_TAKEN = TEMPORARY.catalog, "system", MAIN, "information_schema"


def catalog_name(path: str | None) -> str:
    name = "memory" if path is None else Path(path).name.lstrip(".").partition(".")[0] or "database"
    return f"{name}_db" if name.lower() in _TAKEN else name


class Namespace:
    """A database's part is read from the snapshot that each method is given."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions, path, temporaries = transactions, transactions.main.path, transactions.temporaries
        self.main = Schema(catalog_name(path), MAIN)
        self.current = self.main
        self.external = ExternalTables()
        self.temporaries = temporaries  # the session's own, and for a cursor then its connection's
        self.temporary = temporaries[0]
        self._seen: list[Snapshot] = []
        self._hides_temporaries = False
        self.attached: dict[str, git.GitFolder] = {}  # by catalog
        self.functions: dict[str, UserFunction] = {}  # by lower-case name
        self.secrets: dict[str, Secret] = {}  # likewise
        self.databases: dict[str, Database] = {}  # attached, by catalog
        self.variables: dict[str, Literal] = {}  # by lower-case name
        self.prepared: dict[str, str] = {}  # SQL, likewise

    @contextmanager
    def for_script(self, current: Schema) -> Iterator[None]:
        """A script that makes a database again must not reach temporary things of the same names."""
        earlier, self.current, self._hides_temporaries = self.current, current, True
        try:
            yield
        finally:
            self.current, self._hides_temporaries = earlier, False

    def _is_hidden(self, name: Name) -> bool:
        return self._hides_temporaries and name.schema == TEMPORARY

    def store(self, catalog: str) -> Store:
        """Of an attached database, or else of the connection's own."""
        attached = self.databases.get(catalog)
        return self._transactions.store_of(attached) if attached else self._transactions.main

    def definer(self, kind: str, name: str) -> Store:
        """Of the temporary macro or sequence that is stored under a name."""
        holders = (it for it in self.temporaries if (kind, name.lower()) in it.latest().manifest.definitions)
        return next(holders, self.temporary)

    def others(self) -> list[Store]:
        """The temporary stores and the attached databases."""
        return [*self.temporaries, *map(self.store, self.databases)]

    def holder(self, name: str) -> Store:
        """Of the temporary table or view that is stored under a name."""
        return next((store for store in self.temporaries if _stored(store.latest(), name)), self.temporary)

    def others_have_changed(self) -> bool:
        """Since this was last asked. A connection's temporary tables may be changed by its cursors."""
        stores = self.others() if self.databases else self.temporaries
        seen, self._seen = self._seen, [store.latest() for store in stores]
        return seen != self._seen

    def attach(self, statement: Attach) -> None:
        name, replaced, current = statement.name, self._attached_as(statement.name), self.current
        if name.lower() in (*_TAKEN, self.main.catalog.lower()) or (replaced and not statement.or_replace):
            if statement.if_not_exists:
                return
            raise CatalogError(f'the name "{name}" is taken', hint="Choose another with AS.")
        opened = git.GitFolder(statement.path) if statement.is_git else self._database(statement, replaced)
        self.detach(name, if_exists=True)
        if isinstance(opened, Database):
            self.databases[name] = opened
        else:
            self.attached[name] = opened
        self.current = current._replace(catalog=name) if current.catalog == replaced else current

    def _database(self, statement: Attach, replaced: str | None) -> Database:
        main, path = self._transactions.main, statement.path
        if path == ":memory:":
            return OPEN_DATABASES.get(None, read_only=bool(statement.read_only))
        if main.read_only and statement.read_only is False:
            raise InvalidInputError("a read-only connection can attach a database only to read it")
        for catalog, other in ((self.main.catalog, main.whole), *self.databases.items()):
            if catalog != replaced and other.path and realpath(other.path) == realpath(expanduser(path)):
                raise CatalogError(f'"{path}" is open already, as "{catalog}"')
        return OPEN_DATABASES.get(path, read_only=main.read_only or bool(statement.read_only))

    def _attached_as(self, name: str) -> str | None:
        return next(
            (known for known in (*self.attached, *self.databases) if known.lower() == name.lower()), None
        )

    def detach(self, name: str, if_exists: bool) -> None:
        if (catalog := self._attached_as(name)) is None:
            if not if_exists:
                raise CatalogError(f'nothing is attached as "{name}"')
            return
        if catalog in self.databases and self.store(catalog).is_writing:
            raise TransactionError(f'cannot detach "{catalog}" in a transaction that has changed it')
        self.attached.pop(catalog, None)
        self.databases.pop(catalog, None)
        if self.current.catalog == catalog:
            self.current = self.main

    def schemas(self, snapshot: Snapshot) -> tuple[Schema, ...]:
        own = (Schema(self.main.catalog, name) for name in snapshot.manifest.schemas)
        attached = [Schema(catalog, MAIN) for catalog in self.attached]
        for catalog in self.databases:
            attached += (
                Schema(catalog, name) for name in (MAIN, *self.store(catalog).latest().manifest.schemas)
            )
        return self.main, *own, TEMPORARY, *attached

    def find(self, name: Name, snapshot: Snapshot) -> Entry | None:
        if self._is_hidden(name):
            return None
        if folder := self.attached.get(name.schema.catalog):
            table = name.name.lower()
            ref = TableRef("git", table, (("folder", folder.path),))
            return Entry(Name(name.schema, table), ref) if table in git.TABLE_NAMES else None
        if name.schema == TEMPORARY:
            if registered := self.external.find(name.name):
                return Entry(Name(TEMPORARY, registered.name), registered)
            snapshot = self.holder(name.stored).latest()
        found = _stored(snapshot, name.stored)
        return _entry(name.schema.catalog, found, name.schema.catalog in self.databases) if found else None

    def find_type(self, name: Name, snapshot: Snapshot) -> SqlType | None:
        if name.schema.catalog in self.attached or self._is_hidden(name):
            return None
        holder = self.temporary.latest() if name.schema == TEMPORARY else snapshot
        return holder.manifest.types.get(name.stored.lower())

    def find_definition(self, kind: str, name: Name, snapshot: Snapshot) -> Definition | None:
        if name.schema.catalog in self.attached or self._is_hidden(name):
            return None
        holder = self.definer(kind, name.stored).latest() if name.schema == TEMPORARY else snapshot
        return holder.manifest.definitions.get((kind, name.stored.lower()))

    def macro_names(self, snapshot: Snapshot) -> frozenset[str]:
        parts = snapshot, *(store.latest() for store in self.others())
        keys = (key for part in parts for key in part.manifest.definitions)
        return frozenset(Name.of_stored("", name).name for kind, name in keys if kind != SEQUENCE)

    def parts(self, snapshot_of: Callable[[str], Snapshot]) -> list[tuple[str, Snapshot]]:
        """Each catalog that storage holds, with what it holds."""
        own, *attached = ((catalog, snapshot_of(catalog)) for catalog in (self.main.catalog, *self.databases))
        return [own, *((TEMPORARY.catalog, store.snapshot()) for store in self.temporaries), *attached]

    def names(self, snapshot_of: Callable[[str], Snapshot]) -> Iterator[Name]:
        for catalog, part in self.parts(snapshot_of):
            for entries in part.manifest.named_tables(), part.manifest.views.entries():
                yield from (Name.of_stored(catalog, entry.name) for entry in entries)
        yield from (Name(TEMPORARY, name) for name in self.external.names())
        yield from (
            Name(Schema(catalog, MAIN), name) for catalog in self.attached for name in git.TABLE_NAMES
        )


def _stored(snapshot: Snapshot, name: str) -> StoredTable | StoredView | None:
    return snapshot.find(name) or snapshot.manifest.views.get(name.lower())


def _entry(catalog: str, stored: StoredTable | StoredView, is_attached: bool) -> Entry:
    """Nothing is kept for an attached database, so its materialized views are read as plain ones."""
    name = Name.of_stored(catalog, stored.name)
    if isinstance(stored, StoredView):
        view = View(stored.sql, stored.columns, stored.dialect, stored.materialized and not is_attached)
        return Entry(name, view, remarks=stored.remarks)
    ref = TableRef("temporary", stored.name) if name.schema == TEMPORARY else stored.ref
    if stored.blocks:
        ref = TableRef("blocks", stored.name)
    if is_attached:
        ref = TableRef("attached", stored.name, (("catalog", catalog),))
    schema = stored.schema
    references = tuple(
        Reference(k.fields, k.parent, k.parent_fields, k.enforced) for k in schema.foreign_keys
    )
    indexes = tuple(NamedIndex(index.name, index.fields, index.unique) for index in schema.indexes)
    keys = schema.primary_key, schema.unique
    return Entry(
        name, ref, schema.not_null, *keys, schema.defaults, references, indexes, schema.rules, schema.remarks
    )


def catalog_of(attached: TableRef) -> str:
    return str(dict(attached.options)["catalog"])
