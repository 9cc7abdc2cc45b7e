"""The tables and links that one statement sees."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from oncedb.columns.datum import to_datums
from oncedb.columns.tables import NUMBERED, Link, LinkKey, Table, TableRef
from oncedb.datatypes.definitions import SEQUENCE, Definition, NumberSequence
from oncedb.datatypes.types import Datum, SqlType
from oncedb.engine.runner import Runner
from oncedb.errors import CatalogError
from oncedb.functions import PythonFunction
from oncedb.learned.file_links import FileLinks
from oncedb.learned.kept_files import Columns, KeptFile
from oncedb.learned.kept_listing import KEPT_LISTING, list_kept
from oncedb.learned.kept_table import KeptTable
from oncedb.learned.link_listing import LINK_LISTING, list_links
from oncedb.learned.work import SUMMARY_LISTING, LearnedWork
from oncedb.loading import loading
from oncedb.plan.expressions import Expr, Literal
from oncedb.plan.nodes import Aggregate, Compute, Limit, Plan, Query, Scan, Sort, Window
from oncedb.plan.traversal import inputs
from oncedb.session.catalog.namespace import Namespace, catalog_of
from oncedb.sql.commands.bulk_insert import PARAMETER_TABLE
from oncedb.sql.names import INPUT, TEMPORARY, Entry, Inventory, Name, Schema, View
from oncedb.storage import LinkEntry, Snapshot, StoredTable

if TYPE_CHECKING:
    from oncedb.session.catalog.counters import Counter
    from oncedb.sources import Source
    from oncedb.sources.git import GitSnapshot

_GIT_SHARE_OF_MEMORY = 0.1  # of `memory_limit`, for what is kept of git's objects


class StatementCatalog:
    """What a statement's names stand for in one snapshot, and the tables and links that it has opened."""

    def __init__(
        self, snapshot: Snapshot, namespace: Namespace, learned: LearnedWork, runner: Runner
    ) -> None:
        self.snapshot = snapshot
        self.lasts = True  # False once it has opened something that may differ in the next run, unnoticed
        self._namespace = namespace
        self._external = namespace.external
        self._schemas = namespace.schemas(snapshot)
        self._repositories: dict[str, GitSnapshot] = {}  # by folder
        self._attached: dict[str, Snapshot] = {}  # by catalog
        self._learned, self._kept_files = learned.links, learned.kept_files
        self._work, self._runner = learned, runner
        self._tables: dict[TableRef, Table] = {}
        self._sources: dict[TableRef, Source] = {}  # files and registered data
        self._columns: list[Columns] = []  # what it reads of the files that can be kept
        self._shelved: dict[TableRef, KeptFile] = {}
        self.file_links = FileLinks(runner, self._tables, self._shelved)
        self._file_links: Mapping[LinkKey, Link] = {}
        self._linkable: Collection[TableRef] = ()
        self._links: dict[LinkKey, Link] = {}
        # Weak, since a listing holds other tables' links too. None: the statement can use no links.
        self._listing: weakref.ref[Mapping[LinkKey, LinkEntry]] | None = None

    def schemas(self) -> Sequence[Schema]:
        return self._schemas

    def current_schema(self) -> Schema:
        """If another connection has dropped that one, the database's `main`."""
        return self._namespace.current if self._namespace.current in self._schemas else self._schemas[0]

    def find(self, name: Name) -> Entry | None:
        return self._namespace.find(name, self._snapshot_of(name.schema.catalog))

    def find_type(self, name: Name) -> SqlType | None:
        return self._namespace.find_type(name, self._snapshot_of(name.schema.catalog))

    def find_definition(self, kind: str, name: Name) -> Definition | None:
        return self._namespace.find_definition(kind, name, self._snapshot_of(name.schema.catalog))

    def macro_names(self) -> frozenset[str]:
        return self._namespace.macro_names(self.snapshot)

    def counter(self, name: Name) -> Counter | None:
        if not isinstance(sequence := self.find_definition(SEQUENCE, name), NumberSequence):
            return None
        with loading():
            from oncedb.session.catalog.counters import counter_of

        namespace = self._namespace
        store = (
            namespace.definer(SEQUENCE, name.stored)
            if name.schema == TEMPORARY
            else namespace.store(name.schema.catalog)
        )
        return counter_of(store.whole, sequence)

    def attached_databases(self) -> frozenset[str]:
        return frozenset(self._namespace.databases)

    def sql_variable(self, name: str) -> Literal | None:
        return self._namespace.variables.get(name)

    def inventory(self) -> Inventory:
        with loading():
            from oncedb.session.catalog.inventory import inventory

        return inventory(self._namespace, self._snapshot_of, self._runner.settings)

    def _snapshot_of(self, catalog: str) -> Snapshot:
        if catalog not in self._namespace.databases:
            return self.snapshot
        if catalog not in self._attached:
            self.lasts = False  # so that a transaction which starts later takes its own
            self._attached[catalog] = self._namespace.store(catalog).snapshot()
        return self._attached[catalog]

    def names(self) -> Sequence[Name]:
        return list(dict.fromkeys(self._namespace.names(self._snapshot_of)))

    def entries(self) -> Sequence[Entry]:
        return list(dict.fromkeys(filter(None, map(self.find, self._namespace.names(self._snapshot_of)))))

    def variable(self, name: str) -> TableRef | View | None:
        # The parameters of `executemany` and a relation's inputs pose as variables, and are no way out.
        if not self._runner.settings.enable_external_access and not name.startswith((PARAMETER_TABLE, INPUT)):
            return None
        if (table := self._external.variable(name)) is None:
            return None
        self.lasts = False
        if isinstance(table, View):
            return table
        self._tables[ref := TableRef("variable", name)] = table
        return ref

    def python_function(self, name: str) -> PythonFunction | None:
        return self._namespace.functions.get(name)

    def git_folders(self) -> Sequence[str]:
        attached = self._namespace.attached
        return [attached[name].path for name in sorted(attached, key=self._namespace.current.catalog.__ne__)]

    def git_budget(self) -> int:
        settings = self._runner.settings
        return int(settings.memory_limit * _GIT_SHARE_OF_MEMORY) if settings.keep_files else 0

    def evaluate(self, expr: Expr) -> Datum:
        return self._runner.evaluate([expr])[0]

    def rows(self, query: Query) -> Sequence[tuple[Datum, ...]]:
        return list(zip(*map(to_datums, self._runner.run_once(query, self).vectors), strict=True))

    def table(self, ref: TableRef) -> Table:
        if (table := self._tables.get(ref)) is None:
            table = self._tables[ref] = self._open(ref)
        return table

    def origin(self, ref: TableRef) -> StoredTable | Source:
        """A stored table, or a file itself, whatever is kept of it."""
        table = self.table(ref)
        return table if isinstance(table, StoredTable) else self._sources[ref]

    def prefer_kept(self, wanted: Iterable[tuple[TableRef, frozenset[int]]]) -> list[TableRef]:
        """Puts a kept table in the place of each file that has these fields kept. Returns those files."""
        for ref, fields in wanted:
            self.table(ref)
            if columns := self._kept_files.columns(ref, self._sources[ref], fields):
                self._columns.append(columns)
                self._shelved[ref] = columns.file
                if (kept := columns.file.table) and fields <= kept.columns.keys():
                    self._tables[ref] = kept
        return [ref for ref in self._shelved if isinstance(self._tables[ref], KeptTable)]

    def keep_files(self, scanned: Container[TableRef]) -> None:
        """Counts a run towards keeping the columns that it reads, and keeps those that are due."""
        for columns in (each for each in self._columns if each.file.ref in scanned):
            columns.file.uses += 1
            columns.file.credit += 1
            self._kept_files.want(self.snapshot, columns, saving=1)

    def open_links(self, tables: Collection[TableRef]) -> Mapping[LinkKey, Link]:
        """Takes the links among some tables, verifying any that come from disk."""
        if self._runner.settings.links and any(ref.source == "stored" for ref in tables):
            self._linkable = tables
            self._listing = weakref.ref(entries := self._learned.entries_among(self.snapshot, tables))
            loaded = {entry.key: self._learned.load(entry) for entry in self._usable(entries)}
            self._links = {key: link for key, link in loaded.items() if link}
        if self._runner.settings.links and self._shelved:
            for ref in (each for each in tables if each.source == "stored"):
                self.table(ref)
            built = self.file_links.built().items()
            self._file_links = {
                key: link for key, link in built if key.child in tables and key.parent in tables
            }
        return {**self._links, **self._file_links}

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return [key for key in (*self._links, *self._file_links) if key.child == child]

    def link(self, key: LinkKey) -> Link:
        return self._links.get(key) or self._file_links[key]

    def why_no_link(self, key: LinkKey) -> str:
        if self._runner.settings.links and not key.is_stored:
            return self.file_links.why_none(key)
        return self._learned.why_none(self.snapshot, key)

    def require_certain_types(self) -> None:
        """Of its files, before rows are stored or sent where they cannot be taken back."""
        self._external.require_certain()

    def require_types_for(self, plan: Plan, rows: int) -> None:
        """Before a query's rows are shown. Only a LIMIT excuses a scan that has not read its file through.

        `plan` is as it was bound: optimizing may have dropped a scan on the strength of a wrong type.
        """
        if not self._external.is_certain:
            whole = [self._tables.get(ref) for ref in _scanned_whole(plan, rows)]  # a kept one has its types
            self._external.require_certain(each for each in self._sources.values() if each in whole)

    def is_current(self) -> bool:
        """Whether it serves another run on the same snapshot and names."""
        return (
            self.lasts
            and all(map(self._external.can_use, self._sources.values()))
            and self.has_current_links()
        )

    def has_current_links(self) -> bool:
        """False once a link among its tables has come, gone, or gained its backward index."""
        if (
            self._listing is None
            or (entries := self._learned.cache.entries(self.snapshot)) is self._listing()
        ):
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
            return self._namespace.holder(ref.name).snapshot().table(ref.name)
        if ref.source == "attached":
            if (catalog := catalog_of(ref)) not in self._namespace.databases:
                raise CatalogError(f'nothing is attached as "{catalog}"')
            table = self._snapshot_of(catalog).table(ref.name)
            return _with_blocks(self._snapshot_of(catalog), ref) if table.blocks else table
        if ref.source == "blocks":
            return _with_blocks(self.snapshot, ref)
        if ref.source == "git":
            return self._git_snapshot(str(dict(ref.options)["folder"])).table(ref.name)
        if ref == LINK_LISTING:
            self.lasts = False
            return list_links(self.snapshot, self._learned, build=self._runner.settings.links)
        if isinstance(outline := dict(ref.options).get("outline"), Table):  # each run is handed the rows
            return outline
        if ref == SUMMARY_LISTING:
            self.lasts = False
            with loading():
                from oncedb.learned.summaries.describing import list_summaries

            of_files = self._runner.settings.enable_external_access
            return list_summaries(self._work.summaries.shelf, of_files=of_files)
        if ref == KEPT_LISTING:
            self.lasts = False
            self._runner.settings.require_external_access("list the kept files")
            return list_kept()
        if ref.source != "registered":
            self._runner.settings.require_external_access(f'read "{ref.name}"')
        with loading():
            from oncedb.sources import reporting_to

        with reporting_to(self._runner.report):
            self._sources[ref] = source = self._external.source(ref, self._kept_files.last_opened(ref))
        return source

    def _git_snapshot(self, path: str) -> GitSnapshot:
        self.lasts = False  # refs move
        if path not in self._repositories:
            folder = next(folder for folder in self._namespace.attached.values() if folder.path == path)
            settings = self._runner.settings
            self._repositories[path] = folder.snapshot(
                max_blob_size=settings.git_max_blob_size,
                skip_unreadable=settings.git_skip_unreadable,
                progress=self._runner.report,
                budget=self.git_budget(),
            )
        return self._repositories[path]

    def _usable(self, entries: Mapping[LinkKey, LinkEntry]) -> list[LinkEntry]:
        tables = self._linkable
        return [e for key, e in entries.items() if e.linked and key.child in tables and key.parent in tables]


def _with_blocks(snapshot: Snapshot, ref: TableRef) -> Table:
    with loading():
        from oncedb.metrics.sample_table import SampleTable

    return SampleTable(snapshot, ref.name, numbered=NUMBERED in ref.options)


def _scanned_whole(plan: Plan, rows: int) -> set[TableRef]:
    """The tables with a scan that no LIMIT can have cut short, in a query that gave so many rows."""
    while isinstance(plan, Compute) or (isinstance(plan, Limit) and rows < (plan.count or 0)):
        plan = plan.input
    found, seen = set[TableRef](), set[tuple[Plan, bool]]()
    pending: list[tuple[Plan, bool]] = [(plan, False)]
    while pending:
        node, is_limited = visit = pending.pop()
        if visit in seen or (isinstance(node, Limit) and node.count == 0):
            continue
        seen.add(visit)
        if isinstance(node, Scan) and not is_limited:
            found.add(node.table)
        elif isinstance(node, Limit) and node.count and rows:
            is_limited = True
        elif isinstance(node, Aggregate | Sort | Window):
            is_limited = False
        pending += [(each, is_limited) for each in inputs(node)]
    return found
