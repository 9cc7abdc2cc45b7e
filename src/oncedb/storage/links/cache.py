"""Keeps links, and what has been learned about joins, for as long as their columns exist."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import field, replace
from weakref import WeakKeyDictionary

import numpy as np
from xxhash import xxh3_64_intdigest

from oncedb.columns.tables import Children, Link, LinkKey
from oncedb.data_classes import dataclass
from oncedb.forking import new_reentrant_lock
from oncedb.storage.columns import Mark
from oncedb.storage.links.files import Item, LinkFolder, Role, Versions, is_current
from oncedb.storage.links.forms import (
    LinkTools,
    Sides,
    compact_children,
    compact_parents,
    is_worth_rebuilding,
    read_children,
    read_link,
)
from oncedb.storage.snapshot import Snapshot

_COUNTS = "joins", "children_wanted"
_SAVED_EVERY = 16  # an extended link is written again once it has grown by a sixteenth


@dataclass(frozen=True)
class LinkEntry:
    """What is known of one join between stored tables, without loading its link."""

    key: LinkKey
    joins: int  # calls of `count_join`
    children_wanted: int  # calls of `count_children_wanted`
    not_unique: bool
    outdated: bool  # a link is kept, but for another state of the tables
    linked: bool  # a link is kept for this one, and the fields below describe it
    has_children: bool
    orphans: int
    null_keys: int
    size: int  # in bytes as it is kept, with the children
    _items: Mapping[Role, Item] = field(repr=False, compare=False)
    _sides: Sides = field(repr=False, compare=False)

    @property
    def children_size(self) -> int:
        return self._items[Role.CHILDREN].size if self.has_children else 0

    @property
    def files(self) -> list[str]:
        return [item.name for item in self._items.values()]


@dataclass(frozen=True)
class EarlierLink:
    """A link for a state of the tables since which their keys have only had rows appended and deleted."""

    link: Link
    deleted_children: int  # how many of `StoredTable.deleted_rows` there were
    deleted_parents: int


class _Listing(dict[LinkKey, LinkEntry]):
    """Unlike a plain dict, it can be referred to weakly."""


class LinkCache:
    """`Database.links`. The caller builds links and decides when; nothing here waits for a writer or fails.

    Everything is keyed by the ids of both sides' key columns in the snapshot that is passed, which may be
    a transaction's. A link has the marks of the state that it holds for.
    It is shared with other processes wherever the folder can be written.
    """

    def __init__(self, folder: LinkFolder | None) -> None:
        self._folder = folder
        self._lock = new_reentrant_lock()
        self._items: dict[Versions, Mapping[Role, Item]] = {}
        self._listings: WeakKeyDictionary[Snapshot, Mapping[LinkKey, LinkEntry]] = WeakKeyDictionary()
        self._links: WeakKeyDictionary[Item, Link] = WeakKeyDictionary()  # built here, or verified
        self._children: WeakKeyDictionary[Item, Children] = WeakKeyDictionary()

    def entries(self, snapshot: Snapshot) -> Mapping[LinkKey, LinkEntry]:
        """What is current in a snapshot: the same object while nothing changes, for one stat.

        Keys name their tables by `StoredTable.ref`.
        """
        with self._lock:
            self._catch_up()
            if (listing := self._listings.get(snapshot)) is None:
                found = (_entry(snapshot, versions, items) for versions, items in self._items.items())
                listing = self._listings[snapshot] = _Listing((entry.key, entry) for entry in found if entry)
            return listing

    def load(self, entry: LinkEntry, tools: LinkTools) -> Link | None:
        """An entry's link, the same object each time; None if it has none, or it proves damaged.

        A link from disk is verified at its first use.
        Whatever is damaged is dropped, and leaves `entries`; damaged children leave the link itself.
        """
        return self._load(entry._items, entry._sides, tools) if entry.linked else None

    def load_earlier(self, snapshot: Snapshot, entry: LinkEntry, tools: LinkTools) -> EarlierLink | None:
        """An outdated entry's link, if it can be brought up to date."""
        key, marks = entry.key, entry._items[Role.PARENTS].marks
        half = len(key.child_fields) + 1
        child, parent = marks[:half], marks[half:]
        if len(parent) != half or not (
            snapshot.table(key.child.name).continues(key.child_fields, child)
            and snapshot.table(key.parent.name).continues(key.parent_fields, parent)
        ):
            return None
        rows = [mark[0] if mark else 0 for mark in (child[0], parent[0], child[-1], parent[-1])]
        link = self._load(entry._items, replace(entry._sides, child_rows=rows[0], parent_rows=rows[1]), tools)
        return EarlierLink(link, rows[2], rows[3]) if link else None

    def _load(self, items: Mapping[Role, Item], sides: Sides, tools: LinkTools) -> Link | None:
        parents = items[Role.PARENTS]
        link = self._links.get(parents) or read_link(parents, sides, tools)
        if link is None:
            self._drop(parents)
            return None
        if item := items.get(Role.CHILDREN):
            children = self._children.get(item) or read_children(item, link, sides, tools)
            if children is None or (link.parents.ascending and children.offsets[-1] != link.parents.rows):
                self._drop(item)
            elif children is not link.children:
                self._children[item] = children
                link = replace(link, children=children)
        self._links[parents] = link
        return link

    def put(self, snapshot: Snapshot, key: LinkKey, link: Link, *, extended: bool = False) -> None:
        """Keeps a link, and its children if it has them.

        One that was `extended` replaces its file only once it has outgrown that, since others can extend
        the file as cheaply. Writing then takes time in proportion to the new rows.
        """
        packed, versions = link.parents, _versions(snapshot, key)
        size = (
            packed.rows + packed.limit + sum(snapshot.table(r.name).deleted for r in (key.child, key.parent))
        )
        earlier = self._items.get(versions, {}).get(Role.PARENTS) if extended else None
        saved = earlier.facts.get("saved", 0) if earlier else 0
        save = not extended or (not snapshot.is_draft and size - saved >= saved // _SAVED_EVERY)
        facts = {
            "rows": packed.rows,
            "limit": packed.limit,
            "nullable": packed.nullable,
            "ascending": packed.ascending,
            "orphans": link.orphans,
            "null_keys": link.null_keys,
            "saved": size if save else saved,
        }
        marks = _marks(snapshot, key)
        item = Item(versions, Role.PARENTS, {k: int(v) for k, v in facts.items()}, [packed.data], marks=marks)
        if save and self._folder:
            item = compact_parents(item, link, _sides(snapshot, key), snapshot.manifest.size)
        self._links[item] = link
        if link.children is not None:
            self.put_children(snapshot, key, link.children, save=save, is_implied="families" in item.facts)
        self._publish(item, save)

    def put_children(
        self,
        snapshot: Snapshot,
        key: LinkKey,
        children: Children,
        *,
        save: bool = True,
        is_implied: bool = False,
    ) -> None:
        """Adds the backward index to a link, whose own file may imply it."""
        arrays = [array.view(np.uint8) for array in (children.offsets, children.rows) if array is not None]
        item = Item(_versions(snapshot, key), Role.CHILDREN, {}, arrays, marks=_marks(snapshot, key))
        save = save and (children.rows is None or _shares_children(snapshot, key))
        if save and self._folder:
            item = replace(item, arrays=()) if is_implied else compact_children(item, children)
        self._children[item] = children
        self._publish(item, save)

    def retire(self, entry: LinkEntry) -> None:
        """Drops an outdated link that is of no more use."""
        for role, item in entry._items.items():
            if role is not Role.NOTES:
                self._drop(item)

    def forget(self, entry: LinkEntry) -> None:
        """Drops all that is known of a join."""
        for item in entry._items.values():
            self._drop(item)

    def forget_children(self, snapshot: Snapshot, entry: LinkEntry) -> None:
        """Drops a link's backward index, and how often it was wanted."""
        if children := entry._items.get(Role.CHILDREN):
            self._drop(children)
            self._links.pop(entry._items[Role.PARENTS], None)
        self._note(snapshot, entry.key, "children_wanted", lambda _: 0)

    def count_join(self, snapshot: Snapshot, key: LinkKey) -> int:
        """Adds one and returns the count. Processes that count at the same moment may count as one."""
        return self._note(snapshot, key, "joins", lambda count: count + 1)

    def count_children_wanted(self, snapshot: Snapshot, key: LinkKey) -> int:
        """Only within this process, if no other would get the index."""
        return self._note(snapshot, key, "children_wanted", lambda n: n + 1, _shares_children(snapshot, key))

    def mark_not_unique(self, snapshot: Snapshot, key: LinkKey) -> None:
        """The verdict lasts while the parent only has rows appended, unless it is about a draft."""
        self._note(snapshot, key, "repeats_in", lambda _: _as_fact(snapshot.table(key.parent.name).lineage))

    def forget_columns(self, ids: Set[str]) -> None:
        """Frees the memory of what is known of columns that have gone."""
        with self._lock:
            self._items = {v: items for v, items in self._items.items() if ids.isdisjoint(v[0] + v[1])}

    def remove_stale(self, latest: Snapshot) -> None:
        """Removes the files too. Only for the writer, who alone knows that no commit is under way."""
        exists = latest.manifest.column_owner
        with self._lock:
            self._items = {v: items for v, items in self._items.items() if is_current(v, exists)}
        if self._folder:
            self._folder.remove_stale(exists)

    def _catch_up(self) -> None:
        for item in self._folder.news() if self._folder else ():
            known = self._items.get(item.versions, {}).get(item.role)
            if known and item.role is Role.NOTES:
                counts = {name: max(known.facts.get(name, 0), item.facts.get(name, 0)) for name in _COUNTS}
                self._keep(replace(item, facts={**known.facts, **item.facts, **counts}))
            elif not known or known.marks != item.marks:
                self._keep(item)

    def _keep(self, item: Item) -> None:
        self._items[item.versions] = {**self._items.get(item.versions, {}), item.role: item}
        self._listings.clear()

    def _publish(self, item: Item, save: bool = True) -> None:
        with self._lock:
            self._keep(item)
        if self._folder and save:
            self._folder.write(item)

    def _drop(self, item: Item) -> None:
        with self._lock:
            self._listings.clear()
            if (items := self._items.get(item.versions, {})).get(item.role) is item:
                self._items[item.versions] = {role: kept for role, kept in items.items() if kept is not item}
                if self._folder:
                    self._folder.remove(item.name)

    def _note(
        self, snapshot: Snapshot, key: LinkKey, name: str, change: Callable[[int], int], save: bool = True
    ) -> int:
        versions = _versions(snapshot, key)
        with self._lock:
            self._catch_up()
            notes = self._items.get(versions, {}).get(Role.NOTES)
            facts = dict(notes.facts) if notes else {}
            facts[name] = change(facts.get(name, 0))
            self._publish(Item(versions, Role.NOTES, facts), save)
            return facts[name]


def _versions(snapshot: Snapshot, key: LinkKey) -> Versions:
    child, parent = (snapshot.table(ref.name).column_ids for ref in (key.child, key.parent))
    return tuple(child[f] for f in key.child_fields), tuple(parent[f] for f in key.parent_fields)


def _sides(snapshot: Snapshot, key: LinkKey) -> Sides:
    child, parent = (snapshot.table(ref.name) for ref in (key.child, key.parent))
    return Sides(key, child, parent, child.rows, parent.rows)


def _shares_children(snapshot: Snapshot, key: LinkKey) -> bool:
    return not is_worth_rebuilding(_sides(snapshot, key), snapshot.manifest.size)


def _marks(snapshot: Snapshot, key: LinkKey) -> tuple[Mark, ...]:
    child, parent = (snapshot.table(ref.name) for ref in (key.child, key.parent))
    return *child.marks(key.child_fields), *parent.marks(key.parent_fields)


def _as_fact(lineage: str | None) -> int:
    return xxh3_64_intdigest(str(lineage).encode()) >> 3


def _holds(item: Item, snapshot: Snapshot, key: LinkKey) -> bool:
    """One without marks is from format version 1, where a column's id was its version."""
    if item.marks:
        return item.marks == _marks(snapshot, key)
    sides = (
        (snapshot.table(key.child.name), key.child_fields),
        (snapshot.table(key.parent.name), key.parent_fields),
    )
    return all(
        not t.deleted and t.column_versions[f] == t.column_ids[f] for t, fields in sides for f in fields
    )


def _entry(snapshot: Snapshot, versions: Versions, items: Mapping[Role, Item]) -> LinkEntry | None:
    ours, theirs = (snapshot.manifest.column_owner(side[0]) for side in versions)
    if not (items and ours and theirs):
        return None
    child, parent = snapshot.table(ours.name), snapshot.table(theirs.name)
    try:
        child_fields = tuple(map(child.column_ids.index, versions[0]))
        parent_fields = tuple(map(parent.column_ids.index, versions[1]))
    except ValueError:
        return None
    key, parents = LinkKey(child.ref, child_fields, parent.ref, parent_fields), items.get(Role.PARENTS)
    linked = parents is not None and _holds(parents, snapshot, key)
    children = items.get(Role.CHILDREN)
    if (
        parents
        and children
        and not (_holds(children, snapshot, key) if linked else children.marks == parents.marks)
    ):
        items = {role: item for role, item in items.items() if item is not children}
    notes = items[Role.NOTES].facts if Role.NOTES in items else {}
    link = parents.facts if parents and linked else {}
    lineages = parent.lineage, snapshot.manifest.tables[parent.name.lower()].lineage
    return LinkEntry(
        key,
        joins=notes.get("joins", 0),
        children_wanted=notes.get("children_wanted", 0),
        not_unique=notes.get("repeats_in") in [_as_fact(lineage) for lineage in lineages],
        outdated=parents is not None and not linked,
        linked=linked,
        has_children=linked and Role.CHILDREN in items,
        orphans=link.get("orphans", 0),
        null_keys=link.get("null_keys", 0),
        size=sum(item.size for item in items.values()) if linked else 0,
        _items=items,
        _sides=_sides(snapshot, key),
    )
