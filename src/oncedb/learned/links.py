"""Links as learned work. Storage keeps them, the engine makes them, and the optimizer uses them.

A declared link is built as soon as a query joins on it. Any other is learned: built the second time
its join runs. After appends and deletions, the next statement over both tables extends the link. After
any other change to a key it is retired, and built again as soon as its join runs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress

from oncedb.columns.surveys import Surveyor
from oncedb.columns.tables import Link, LinkKey, TableRef
from oncedb.columns.vectors import Array, Flat, Packed
from oncedb.engine.runner import Runner
from oncedb.execution import SURVEYOR, check_link, count_from, lasting_row_numbers
from oncedb.learned.kind import OBSTACLES, Item, Kind
from oncedb.learned.linker import Linker
from oncedb.storage import ForeignKey, LinkCache, LinkEntry, Snapshot, StoredTable

Candidate = tuple[LinkKey, ...]  # one join's directions, likeliest first

COST_IN_RUNS = 2  # building one takes about as long as so many runs of its join
_LEAST_BUDGET = 1 << 28  # bytes; beyond that, they may take as much as the tables do


def link_key(snapshot: Snapshot, child: StoredTable, key: ForeignKey) -> LinkKey:
    parent_fields, fields = zip(*sorted(zip(key.parent_fields, key.fields, strict=True)), strict=True)
    return LinkKey(child.ref, fields, snapshot.table(key.parent).ref, parent_fields)


def declared_links(snapshot: Snapshot, children: Iterable[StoredTable]) -> list[LinkKey]:
    return [link_key(snapshot, child, key) for child in children for key in child.schema.foreign_keys]


class _Tools:
    surveyor: Surveyor | None = SURVEYOR

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def check(self, link: Link) -> bool:
        return check_link(self._runner.new_run(), link)

    def count_from(self, keys: Flat, first: int, limit: int) -> Packed:
        return count_from(self._runner.new_run(), keys, first, limit)

    def row_numbers(self, count: int) -> Array:
        return lasting_row_numbers(self._runner.new_run(), count)


class Links(Kind[Candidate]):
    def __init__(self, cache: LinkCache, runner: Runner) -> None:
        super().__init__(runner)
        self.cache, self._tools = cache, _Tools(runner)

    def load(self, entry: LinkEntry) -> Link | None:
        """None if it proves damaged; it is then dropped, and can be built again. Also if it has no room."""
        with suppress(*OBSTACLES):
            return self.cache.load(entry, self._tools)
        return None

    def built(self, snapshot: Snapshot, key: LinkKey) -> Link | None:
        """Builds and keeps a link. None, and remembered, if the parent's key is not unique."""
        with self._working_on((key,)):
            return self._link(snapshot, key)

    def entries_among(self, snapshot: Snapshot, tables: Container[TableRef]) -> Mapping[LinkKey, LinkEntry]:
        """The cache's entries, once the outdated links among some tables are extended or retired."""
        if any(entry.outdated for entry in self.cache.entries(snapshot).values()):
            self.catch_up(snapshot, lambda keys: keys[0].child in tables and keys[0].parent in tables)
        return self.cache.entries(snapshot)

    def why_none(self, snapshot: Snapshot, key: LinkKey) -> str:
        """For EXPLAIN."""
        if not self._runner.settings.links:
            return "links are switched off"
        for ref in (key.child, key.parent):
            if ref.source != "stored":
                return f"{ref.name} is not a stored table"
        entries = self.cache.entries(snapshot)
        if _is_known_to_repeat(entries, key):
            return f"the key is not unique in {key.parent.name}"
        noted = _in_either_direction(entries, key)
        if linked := next((entry.key for entry in noted if entry.linked), None):
            return f"the link goes from {linked.child.name} to {linked.parent.name}"
        runs = sum(entry.joins for entry in noted)
        if runs >= COST_IN_RUNS or _is_declared(snapshot, key):
            return "the link could not be built; it may need a higher memory_limit"
        if not self.learns:
            return "no foreign key is declared, and learn_links is off"
        return f"not learned yet: a link is built on the {'next' if runs else 'second'} run of this join"

    @property
    def are_on(self) -> bool:
        return self._runner.settings.links

    @property
    def learns(self) -> bool:
        return self._runner.settings.learn_links

    def items(self, snapshot: Snapshot) -> Mapping[Candidate, Item]:
        entries = self.cache.entries(snapshot)
        credit = Counter[object]()
        for key, entry in entries.items():
            credit[_join_of(key)] += entry.joins
        kept = (entry for entry in entries.values() if entry.linked or entry.outdated)
        return {(e.key,): Item(e.linked, e.size, credit[_join_of(e.key)]) for e in kept}

    def is_declared(self, snapshot: Snapshot, key: Candidate) -> bool:
        return any(_is_declared(snapshot, each) for each in self._directions(snapshot, key))

    def _directions(self, snapshot: Snapshot, candidate: Candidate) -> list[LinkKey]:
        """Those that may have a link. A declared one rules out the others."""
        entries = self.cache.entries(snapshot)
        possible = [key for key in candidate if not _is_known_to_repeat(entries, key)]
        return [key for key in possible if _is_declared(snapshot, key)] or possible

    def _is_settled(self, snapshot: Snapshot, key: Candidate) -> bool:
        directions, entries = self._directions(snapshot, key), self.cache.entries(snapshot)
        return not directions or any(each in entries and entries[each].linked for each in directions)

    def _add_credit(self, snapshot: Snapshot, key: Candidate, saving: float) -> float:
        # Queries may list a join's directions in different orders, and must all count the same one.
        return self.cache.count_join(snapshot, min(key, key=repr))

    def _cost(self, snapshot: Snapshot, key: Candidate) -> float:
        return COST_IN_RUNS

    def _budget(self, snapshot: Snapshot) -> int:
        return budget_for_links(snapshot)

    def _describe(self, key: Candidate) -> str:
        return f"linking {key[0].child.name} to {key[0].parent.name}"

    def _build(self, snapshot: Snapshot, key: Candidate) -> None:
        for direction in self._directions(snapshot, key):
            if self._link(snapshot, direction):
                break

    def _link(self, snapshot: Snapshot, key: LinkKey) -> Link | None:
        if (link := Linker(self._runner, snapshot, key).build()) is None:
            self.cache.mark_not_unique(snapshot, key)
        else:
            self.cache.put(snapshot, key, link)
        return link

    def _extend(self, snapshot: Snapshot, key: Candidate) -> None:
        if (entry := self.cache.entries(snapshot).get(key[0])) is None or not entry.outdated:
            return  # another connection has seen to it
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

    def _drop(self, snapshot: Snapshot, key: Candidate) -> None:
        for entry in _in_either_direction(self.cache.entries(snapshot), key[0]):
            self.cache.forget(entry)

    def _is_same(self, item: Candidate, wanted: Candidate) -> bool:
        return item[0] in wanted


def budget_for_links(snapshot: Snapshot) -> int:
    return max(snapshot.manifest.size, _LEAST_BUDGET)


def _in_either_direction(entries: Mapping[LinkKey, LinkEntry], key: LinkKey) -> list[LinkEntry]:
    return [entry for other, entry in entries.items() if _join_of(other) == _join_of(key)]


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
