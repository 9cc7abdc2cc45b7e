"""The tables and links that one statement sees."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from oncedb.errors import BindError
from oncedb.functions import is_volatile
from oncedb.plan.expressions import Expr
from oncedb.plan.tables import Link, LinkKey, Table, TableRef
from oncedb.plan.types import Datum
from oncedb.session.external import ExternalTables, file_ref
from oncedb.session.link_listing import LINK_LISTING, list_links
from oncedb.session.links import LinkPolicy
from oncedb.session.runner import Runner
from oncedb.sources import FileSource
from oncedb.storage import LinkEntry, Snapshot


class StatementCatalog:
    """`Names` for the binder, and `Catalog` for the rest.

    It remembers every answer that it gave. A plan is valid for as long as it would give the same ones.
    """

    def __init__(
        self, snapshot: Snapshot, external: ExternalTables, links: LinkPolicy, runner: Runner
    ) -> None:
        self.snapshot = snapshot
        self.is_repeatable = True  # False once it has given an answer that nothing can vouch for later
        self._external = external
        self._policy = links
        self._runner = runner
        self._found: dict[str, TableRef | None] = {}
        self._tables: dict[TableRef, Table] = {}
        self._files: list[FileSource] = []
        self._links: dict[LinkKey, Link] = {}
        self._entries: Mapping[LinkKey, LinkEntry] | None = None  # None: the statement can use no links

    def find(self, name: str) -> TableRef | None:
        ref = self._found[name] = self._look_up(name, self.snapshot)
        return ref

    def table_names(self) -> Sequence[str]:
        return [*self._external.names(), *(table.name for table in self.snapshot.tables)]

    def function(self, name: str, args: Sequence[object], options: Mapping[str, object]) -> TableRef:
        if name == LINK_LISTING.name and (args or options):
            raise BindError(f"{name} takes no arguments")
        ref = LINK_LISTING if name == LINK_LISTING.name else file_ref(name, args, options)
        self.table(ref)  # so that an unreadable file is reported where the SQL names it
        return ref

    def evaluate(self, expr: Expr) -> Datum:
        self.is_repeatable &= not is_volatile(expr)
        return self._runner.engine.evaluate([expr])[0]

    def table(self, ref: TableRef) -> Table:
        if (table := self._tables.get(ref)) is None:
            table = self._tables[ref] = self._open(ref)
        return table

    def open_links(self) -> None:
        """After binding: takes the links among the statement's tables, verifying any that come from disk."""
        if self._runner.settings.links and any(ref.source == "stored" for ref in self._tables):
            self._entries = self._policy.cache.entries(self.snapshot)
            loaded = {entry.key: self._policy.load(entry) for entry in self._usable(self._entries)}
            self._links = {key: link for key, link in loaded.items() if link}

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return [key for key in self._links if key.child == child]

    def link(self, key: LinkKey) -> Link:
        return self._links[key]

    def why_no_link(self, key: LinkKey) -> str:
        return self._policy.why_no_link(self.snapshot, key)

    def move_to(self, snapshot: Snapshot) -> bool:
        """Takes another snapshot as its own, if its names and tables would be the same there."""
        if any(self._look_up(name, snapshot) != ref for name, ref in self._found.items()):
            return False
        for ref, table in self._tables.items():
            if ref.source == "stored" and snapshot.find(ref.name) is not table:
                return False
            if ref.source == "registered" and self._external.source(ref) is not table:
                return False
        self.snapshot = snapshot
        return True

    def has_current_files(self) -> bool:
        return not self._files or all(file.is_current() for file in self._files)

    def has_current_links(self) -> bool:
        """False once a link among its tables has come, gone, or gained its backward index."""
        if self._entries is None or (entries := self._policy.cache.entries(self.snapshot)) is self._entries:
            return True
        held = {key: link.children is not None for key, link in self._links.items()}
        if held != {entry.key: entry.has_children for entry in self._usable(entries)}:
            return False
        self._entries = entries
        return True

    def _look_up(self, name: str, snapshot: Snapshot) -> TableRef | None:
        stored = snapshot.find(name)
        return self._external.find(name) or (stored.ref if stored else None)

    def _open(self, ref: TableRef) -> Table:
        if ref.source == "stored":
            return self.snapshot.table(ref.name)
        if ref == LINK_LISTING:
            self.is_repeatable = False
            return list_links(self.snapshot, self._policy, build=self._runner.settings.links)
        source = self._external.source(ref)
        if isinstance(source, FileSource):
            self._files.append(source)
        return source

    def _usable(self, entries: Mapping[LinkKey, LinkEntry]) -> list[LinkEntry]:
        tables = self._tables
        return [e for key, e in entries.items() if e.linked and key.child in tables and key.parent in tables]
