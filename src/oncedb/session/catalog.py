"""The tables and links that one statement sees."""

from __future__ import annotations

import time
import weakref
from collections.abc import Mapping, Sequence

from oncedb.errors import BindError
from oncedb.functions import PythonFunction, is_volatile
from oncedb.plan.expressions import Expr
from oncedb.plan.tables import Field, Link, LinkKey, Table, TableRef
from oncedb.plan.types import Datum
from oncedb.session.external import copy_ref, file_ref
from oncedb.session.link_listing import LINK_LISTING, list_links
from oncedb.session.links import LinkPolicy
from oncedb.session.namespace import Namespace
from oncedb.session.runner import Runner
from oncedb.sources import FileSource, reporting_to
from oncedb.sources.git import GitSnapshot
from oncedb.sql.many import PARAMETER_TABLE
from oncedb.sql.names import Entry, Name, Schema
from oncedb.storage import LinkEntry, Snapshot, StoredTable

_GROWTH, _FEW_ROWS = 8, 10_000


class StatementCatalog:
    """`Names` for the binder, and `Catalog` for the rest.

    It remembers every answer that it gave. A plan is valid for as long as it would give the same ones.
    """

    def __init__(self, snapshot: Snapshot, namespace: Namespace, links: LinkPolicy, runner: Runner) -> None:
        self.snapshot = snapshot
        self.is_repeatable = True  # False once it has given an answer that nothing can vouch for later
        self._namespace = namespace
        self._external = namespace.external
        self._schemas = namespace.schemas(snapshot)
        self._current_schema = namespace.current
        self._now: int | None = None
        self._repositories: dict[str, GitSnapshot] = {}  # by folder
        self._policy = links
        self._runner = runner
        self._found: dict[Name, Entry | None] = {}
        self._tables: dict[TableRef, Table] = {}
        self._growing: dict[TableRef, int] = {}  # tables that may gain rows, up to so many; 0 if they may not
        self._fields: dict[TableRef, Sequence[Field]] = {}  # of tables whose rows do not matter
        self._files: list[FileSource] = []
        self._links: dict[LinkKey, Link] = {}
        # Weak, since a listing holds other tables' links too. None: the statement can use no links.
        self._listing: weakref.ref[Mapping[LinkKey, LinkEntry]] | None = None

    def schemas(self) -> Sequence[Schema]:
        return self._schemas

    def current_schema(self) -> Schema:
        """If another connection has dropped that one, the database's `main`."""
        return self._current_schema if self._current_schema in self._schemas else self._schemas[0]

    def find(self, name: Name) -> Entry | None:
        entry = self._found[name] = self._namespace.find(name, self.snapshot)
        return entry

    def entries(self) -> Sequence[Entry]:
        self.is_repeatable = False
        return list(dict.fromkeys(filter(None, map(self.find, self._namespace.names(self.snapshot)))))

    def now(self) -> int:
        self.is_repeatable = False
        self._now = self._now or time.time_ns() // 1000
        return self._now

    def variable(self, name: str) -> TableRef | None:
        # The parameters of `executemany` pose as a variable, and are no way out.
        if not self._runner.settings.enable_external_access and name != PARAMETER_TABLE:
            return None
        if (table := self._external.variable(name)) is None:
            return None
        self.is_repeatable = False
        self._tables[ref := TableRef("variable", name)] = table
        return ref

    def python_function(self, name: str) -> PythonFunction | None:
        return self._namespace.functions.get(name)

    def git_folders(self) -> Sequence[str]:
        self.is_repeatable = False
        attached = self._namespace.attached
        return [attached[name].path for name in sorted(attached, key=self._current_schema.catalog.__ne__)]

    def function(self, name: str, args: Sequence[object], options: Mapping[str, object]) -> TableRef:
        if name == LINK_LISTING.name and (args or options):
            raise BindError(f"{name} takes no arguments")
        ref = LINK_LISTING if name == LINK_LISTING.name else file_ref(name, args, options)
        self.table(ref)  # so that an unreadable file is reported where the SQL names it
        return ref

    def file_into(self, path: str, fields: Sequence[Field], options: Mapping[str, object]) -> TableRef:
        return copy_ref(path, fields, options)

    def evaluate(self, expr: Expr) -> Datum:
        self.is_repeatable &= not is_volatile(expr)
        return self._runner.evaluate([expr])[0]

    def table(self, ref: TableRef) -> Table:
        if (table := self._tables.get(ref)) is None:
            table = self._tables[ref] = self._open(ref)
        return table

    def allow_appends(self, ref: TableRef, allowed: bool) -> None:
        """If all its parts allow, the plan outlasts appends to a stored table until its estimates are off."""
        most = max(_GROWTH * self.table(ref).rows, _FEW_ROWS)
        self._growing[ref] = most if allowed and self._growing.get(ref, most) else 0

    def need_only_fields(self, ref: TableRef) -> None:
        """For a table that the plan writes and does not read. The plan then outlasts changes to its rows."""
        self._fields[ref] = self._tables.pop(ref).fields

    def open_links(self) -> None:
        """After binding: takes the links among the statement's tables, verifying any that come from disk."""
        if self._runner.settings.links and any(ref.source == "stored" for ref in self._tables):
            self._listing = weakref.ref(entries := self._policy.catch_up(self.snapshot, self._tables))
            loaded = {entry.key: self._policy.load(entry) for entry in self._usable(entries)}
            self._links = {key: link for key, link in loaded.items() if link}

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return [key for key in self._links if key.child == child]

    def link(self, key: LinkKey) -> Link:
        return self._links[key]

    def why_no_link(self, key: LinkKey) -> str:
        return self._policy.why_no_link(self.snapshot, key)

    def move_to(self, snapshot: Snapshot) -> bool:
        """Takes another snapshot as its own, if its names and tables would be the same there."""
        namespace = self._namespace
        if namespace.current != self._current_schema or namespace.schemas(snapshot) != self._schemas:
            return False
        if any(namespace.find(name, snapshot) != entry for name, entry in self._found.items()):
            return False
        for ref, fields in self._fields.items():
            holder = snapshot if ref.source == "stored" else namespace.temporary.latest()
            if holder.table(ref.name).fields != fields:
                return False
        grown = {}
        for ref, table in self._tables.items():
            if ref.source == "stored" and (current := snapshot.find(ref.name)) is not table:
                if current is None or not self._may_become(ref, current):
                    return False
                grown[ref] = current
            if ref.source == "temporary" and namespace.temporary.latest().find(ref.name) is not table:
                return False
            if ref.source == "registered" and self._external.source(ref) is not table:
                return False
        self.snapshot = snapshot
        self._tables.update(grown)
        return True

    def _may_become(self, ref: TableRef, table: StoredTable) -> bool:
        old = self._tables[ref]
        return (
            self._may_grow(ref)
            and isinstance(old, StoredTable)
            and table.rows <= self._growing[ref]
            and (table.lineage, table.schema) == (old.lineage, old.schema)
            and len(table.schema.not_null) == len(table.fields)
            and not table.partitioned_by
        )

    def _may_grow(self, ref: TableRef) -> bool:
        """Never if SQL has named the table."""
        return bool(self._growing.get(ref)) and all(not e or e.content != ref for e in self._found.values())

    def has_current_files(self) -> bool:
        return not self._files or all(file.is_current() for file in self._files)

    def has_current_links(self) -> bool:
        """False once a link among its tables has come, gone, or gained its backward index."""
        if self._listing is None or (entries := self._policy.cache.entries(self.snapshot)) is self._listing():
            return True
        held = {key: link.children is not None for key, link in self._links.items()}
        if held != {entry.key: entry.has_children for entry in self._usable(entries)}:
            return False
        self._listing = weakref.ref(entries)
        return True

    def _open(self, ref: TableRef) -> Table:
        if ref.source == "stored":
            return self.snapshot.table(ref.name)
        if ref.source == "temporary":
            return self._namespace.temporary.snapshot().table(ref.name)
        if ref.source == "git":
            return self._git_snapshot(str(dict(ref.options)["folder"])).table(ref.name)
        if ref == LINK_LISTING:
            self.is_repeatable = False
            return list_links(self.snapshot, self._policy, build=self._runner.settings.links)
        if ref.source != "registered":
            self._runner.settings.require_external_access(f'read "{ref.name}"')
        with reporting_to(self._runner.report):
            source = self._external.source(ref)
        if isinstance(source, FileSource):
            self._files.append(source)
        return source

    def _git_snapshot(self, path: str) -> GitSnapshot:
        self.is_repeatable = False  # refs move
        if path not in self._repositories:
            folder = next(folder for folder in self._namespace.attached.values() if folder.path == path)
            settings = self._runner.settings
            self._repositories[path] = folder.snapshot(
                max_blob_size=settings.git_max_blob_size,
                skip_unreadable=settings.git_skip_unreadable,
                progress=self._runner.report,
            )
        return self._repositories[path]

    def _usable(self, entries: Mapping[LinkKey, LinkEntry]) -> list[LinkEntry]:
        tables = {ref for ref in self._tables if not self._may_grow(ref)}
        return [e for key, e in entries.items() if e.linked and key.child in tables and key.parent in tables]
