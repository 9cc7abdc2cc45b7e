"""When links are built. Storage keeps them, the engine makes them, and the optimizer uses them.

A declared link is built as soon as a query joins on it. Any other is learned: built the second time
its join runs. After appends and deletions, the next statement over both tables extends the link. After
any other change to a key it is retired, and built again as soon as its join runs.
"""

from __future__ import annotations

import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from oncedb.errors import FileError, OutOfMemoryError, OutOfRangeError, UnsupportedError
from oncedb.execution import build_children, check_link, count_from, lasting_row_numbers
from oncedb.plan.tables import Link, LinkKey, TableRef
from oncedb.plan.vectors import Array, Flat, Packed
from oncedb.session.linking import Linker
from oncedb.session.runner import Runner
from oncedb.storage import ForeignKey, LinkCache, LinkEntry, Snapshot, StoredTable

Candidate = tuple[LinkKey, ...]  # one join's directions, likeliest first

_USES_TO_LEARN = 2
# No reason to fail a query, which can do without the link.
_OBSTACLES = (OutOfMemoryError, MemoryError, FileError, OutOfRangeError, UnsupportedError)


def link_key(snapshot: Snapshot, child: StoredTable, key: ForeignKey) -> LinkKey:
    parent_fields, fields = zip(*sorted(zip(key.parent_fields, key.fields, strict=True)), strict=True)
    return LinkKey(child.ref, fields, snapshot.table(key.parent).ref, parent_fields)


def declared_links(snapshot: Snapshot, children: Iterable[StoredTable]) -> list[LinkKey]:
    return [link_key(snapshot, child, key) for child in children for key in child.schema.foreign_keys]


class _Tools:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def check(self, link: Link) -> bool:
        return check_link(self._runner.new_run(), link)

    def count_from(self, keys: Flat, first: int, limit: int) -> Packed:
        return count_from(self._runner.new_run(), keys, first, limit)

    def row_numbers(self, count: int) -> Array:
        return lasting_row_numbers(self._runner.new_run(), count)


class LinkPolicy:
    def __init__(self, cache: LinkCache, runner: Runner) -> None:
        self.cache = cache
        self.build_seconds = 0.0  # spent on links and their backward indexes, in all
        self._runner, self._tools = runner, _Tools(runner)

    def load(self, entry: LinkEntry) -> Link | None:
        """None if it proves damaged; it is then dropped, and can be built again. Also if it has no room."""
        with suppress(*_OBSTACLES):
            return self.cache.load(entry, self._tools)
        return None

    def build(self, snapshot: Snapshot, key: LinkKey) -> Link | None:
        """Builds and keeps a link. None, and remembered, if the parent's key is not unique."""
        with self._building(f"linking {key.child.name} to {key.parent.name}"):
            if (link := Linker(self._runner, snapshot, key).build()) is None:
                self.cache.mark_not_unique(snapshot, key)
            else:
                self.cache.put(snapshot, key, link)
        return link

    def catch_up(self, snapshot: Snapshot, tables: Container[TableRef]) -> Mapping[LinkKey, LinkEntry]:
        """The cache's entries, once the outdated links among some tables are extended or retired."""
        for key, entry in self.cache.entries(snapshot).items():
            if entry.outdated and key.child in tables and key.parent in tables:
                with suppress(*_OBSTACLES), self._building(f"linking {key.child.name} to {key.parent.name}"):
                    self._extend(snapshot, entry)
        return self.cache.entries(snapshot)

    def _extend(self, snapshot: Snapshot, entry: LinkEntry) -> None:
        linker, link = Linker(self._runner, snapshot, entry.key), None
        if earlier := self.cache.load_earlier(snapshot, entry, self._tools):
            if linker.repeats_a_key(earlier):
                self.cache.mark_not_unique(snapshot, entry.key)
            else:
                link = linker.extend(earlier)
        if link:
            self.cache.put(snapshot, entry.key, link, extended=True)
        elif not snapshot.is_draft:  # whose changes may be taken back
            self.cache.retire(entry)

    def before_run(
        self, snapshot: Snapshot, candidates: Sequence[Candidate], *, count: bool
    ) -> list[Candidate]:
        """Builds the links that are due, and returns the candidates that a later run may yet build.

        Without `count` this is no run, and only declared links are due.
        """
        waiting = []
        for candidate in candidates:
            with suppress(*_OBSTACLES):
                if not self._settle(snapshot, candidate, count):
                    waiting.append(candidate)
        return waiting

    def children_wanted(self, snapshot: Snapshot, key: LinkKey, link: Link) -> bool:
        """Notes that a run would have used the link backward. Returns whether to keep noting it."""
        indexes = snapshot.table(key.child.name).schema.indexes
        if all(index.field not in key.child_fields for index in indexes):
            if not self._runner.settings.learn_links:
                return False
            if self.cache.count_children_wanted(snapshot, key) < _USES_TO_LEARN:
                return True
        with suppress(*_OBSTACLES), self._building(f"linking {key.parent.name} back to {key.child.name}"):
            children = build_children(self._runner.new_run(), link)
            self.cache.put_children(snapshot, key, children)
        return False

    def why_no_link(self, snapshot: Snapshot, key: LinkKey) -> str:
        settings = self._runner.settings
        if not settings.links:
            return "links are switched off"
        for ref in (key.child, key.parent):
            if ref.source != "stored":
                return f"{ref.name} is not a stored table"
        entries = self.cache.entries(snapshot)
        if _is_known_to_repeat(entries, key):
            return f"the key is not unique in {key.parent.name}"
        noted = [entry for other, entry in entries.items() if _join_of(other) == _join_of(key)]
        if linked := next((entry.key for entry in noted if entry.linked), None):
            return f"the link goes from {linked.child.name} to {linked.parent.name}"
        runs = sum(entry.joins for entry in noted)
        if runs >= _USES_TO_LEARN or _is_declared(snapshot, key):
            return "the link could not be built; it may need a higher memory_limit"
        if not settings.learn_links:
            return "no foreign key is declared, and learn_links is off"
        return f"not learned yet: a link is built on the {'next' if runs else 'second'} run of this join"

    def _settle(self, snapshot: Snapshot, candidate: Candidate, count: bool) -> bool:
        """Whether nothing is left to do for a candidate, once whatever is due has been built."""
        entries = self.cache.entries(snapshot)
        linked = {key for key in candidate if key in entries and entries[key].linked}
        possible = [key for key in candidate if not _is_known_to_repeat(entries, key)]
        for key in [key for key in possible if _is_declared(snapshot, key)]:
            if key in linked or self.build(snapshot, key):
                return True
            possible.remove(key)
        if linked or not possible or not self._runner.settings.learn_links:
            return True
        # Queries may list a join's directions in different orders, and must all count the same one.
        if not count or self.cache.count_join(snapshot, min(candidate, key=repr)) < _USES_TO_LEARN:
            return False
        for key in possible:
            if self.build(snapshot, key):
                break
        return True

    @contextmanager
    def _building(self, label: str) -> Iterator[None]:
        self._runner.report(label, 0.0)
        started = time.perf_counter()
        yield
        self.build_seconds += time.perf_counter() - started


def distinct_joins(candidates: Iterable[Candidate]) -> list[Candidate]:
    """A query that makes the same join twice has still run it only once."""
    return list({_join_of(candidate[0]): candidate for candidate in candidates if candidate}.values())


def _join_of(key: LinkKey) -> frozenset[object]:
    """The same for both directions."""
    pairs = list(zip(key.child_fields, key.parent_fields, strict=True))
    forward, backward = frozenset(pairs), frozenset(pair[::-1] for pair in pairs)
    return frozenset({(key.child, key.parent, forward), (key.parent, key.child, backward)})


def _is_declared(snapshot: Snapshot, key: LinkKey) -> bool:
    return key in declared_links(snapshot, [snapshot.table(key.child.name)])


def _is_known_to_repeat(entries: Mapping[LinkKey, LinkEntry], key: LinkKey) -> bool:
    """The verdict is about the parent's columns, so one reached for any child holds for all."""
    return any(
        entry.not_unique and other.parent == key.parent and other.parent_fields == key.parent_fields
        for other, entry in entries.items()
    )
