"""Keeps links, and what has been learned about joins, for as long as their columns are unchanged."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from oncedb.plan.integers import extremes, is_ascending
from oncedb.plan.tables import Children, Link, LinkKey
from oncedb.plan.vectors import Packed
from oncedb.storage.link_files import Item, LinkFolder, Role, Versions, is_current
from oncedb.storage.snapshot import Snapshot


@dataclass(frozen=True)
class LinkEntry:
    """What is known of one join between stored tables, without loading its link."""

    key: LinkKey
    joins: int  # calls of `count_join`
    children_wanted: int  # calls of `count_children_wanted`
    not_unique: bool
    linked: bool  # a link is kept, and the fields below describe it
    has_children: bool
    orphans: int
    null_keys: int
    size: int  # in bytes, with the children
    _items: Mapping[Role, Item] = field(repr=False, compare=False)
    _rows: tuple[int, int] = field(repr=False, compare=False)  # of the child and the parent

    @property
    def files(self) -> list[str]:
        return [item.name for item in self._items.values()]


class LinkCache:
    """`Database.links`. The caller builds links and decides when; nothing here waits for a writer or fails.

    Everything is keyed by the versions of both sides' key columns in the snapshot that is passed, which
    may be a transaction's. It is shared with other processes wherever the folder can be written.
    """

    def __init__(self, folder: LinkFolder | None) -> None:
        self._folder = folder
        self._lock = threading.RLock()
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
                listing = self._listings[snapshot] = {entry.key: entry for entry in found if entry}
            return listing

    def load(self, entry: LinkEntry, check: Callable[[Link], bool]) -> Link | None:
        """An entry's link, the same object each time; None if it has none, or it proves damaged.

        A link from disk is verified at its first use, where `check` must vouch for its packed row numbers.
        Whatever is damaged is dropped, and leaves `entries`; damaged children leave the link itself.
        """
        if (parents := entry._items.get(Role.PARENTS)) is None:
            return None
        link = self._links.get(parents) or _read_link(parents, *entry._rows, check)
        if link is None:
            self._drop(parents)
            return None
        if item := entry._items.get(Role.CHILDREN):
            children = self._children.get(item) or _read_children(item, *entry._rows)
            if children is None or (link.parents.ascending and children.offsets[-1] != link.parents.rows):
                self._drop(item)
            elif children is not link.children:
                self._children[item] = children
                link = replace(link, children=children)
        self._links[parents] = link
        return link

    def put(self, snapshot: Snapshot, key: LinkKey, link: Link) -> None:
        """Keeps a link, and its children if it has them."""
        packed = link.parents
        facts = {
            "rows": packed.rows,
            "limit": packed.limit,
            "nullable": packed.nullable,
            "ascending": packed.ascending,
            "orphans": link.orphans,
            "null_keys": link.null_keys,
        }
        item = Item(
            _versions(snapshot, key), Role.PARENTS, {k: int(v) for k, v in facts.items()}, [packed.data]
        )
        self._links[item] = link
        if link.children is not None:
            self.put_children(snapshot, key, link.children)
        self._publish(item)

    def put_children(self, snapshot: Snapshot, key: LinkKey, children: Children) -> None:
        """Adds the backward index to a link."""
        arrays = [array.view(np.uint8) for array in (children.offsets, children.rows) if array is not None]
        item = Item(_versions(snapshot, key), Role.CHILDREN, {}, arrays)
        self._children[item] = children
        self._publish(item)

    def count_join(self, snapshot: Snapshot, key: LinkKey) -> int:
        """Adds one and returns the count. Processes that count at the same moment may count as one."""
        return self._count(snapshot, key, "joins")

    def count_children_wanted(self, snapshot: Snapshot, key: LinkKey) -> int:
        return self._count(snapshot, key, "children_wanted")

    def mark_not_unique(self, snapshot: Snapshot, key: LinkKey) -> None:
        self._count(snapshot, key, "not_unique")

    def forget_stale(self, latest: Snapshot) -> None:
        """Frees the memory of whatever the latest commit has outdated."""
        live = latest.columns_by_version
        with self._lock:
            self._items = {v: items for v, items in self._items.items() if is_current(v, live)}

    def remove_stale(self, latest: Snapshot) -> None:
        """Removes the files too. Only for the writer, who alone knows that no commit is under way."""
        self.forget_stale(latest)
        if self._folder:
            self._folder.remove_stale(latest.columns_by_version)

    def _catch_up(self) -> None:
        for item in self._folder.news() if self._folder else ():
            known = self._items.get(item.versions, {}).get(item.role)
            if known and item.role is Role.NOTES:
                names = {*known.facts, *item.facts}
                self._keep(
                    replace(item, facts={n: max(known.facts.get(n, 0), item.facts.get(n, 0)) for n in names})
                )
            elif not known:
                self._keep(item)

    def _keep(self, item: Item) -> None:
        self._items[item.versions] = {**self._items.get(item.versions, {}), item.role: item}
        self._listings.clear()

    def _publish(self, item: Item) -> None:
        with self._lock:
            self._keep(item)
        if self._folder:
            self._folder.write(item)

    def _drop(self, item: Item) -> None:
        with self._lock:
            self._listings.clear()
            if (items := self._items.get(item.versions, {})).get(item.role) is item:
                self._items[item.versions] = {role: kept for role, kept in items.items() if kept is not item}
                if self._folder:
                    self._folder.remove(item.name)

    def _count(self, snapshot: Snapshot, key: LinkKey, name: str) -> int:
        versions = _versions(snapshot, key)
        with self._lock:
            self._catch_up()
            notes = self._items.get(versions, {}).get(Role.NOTES)
            facts = dict(notes.facts) if notes else {}
            facts[name] = facts.get(name, 0) + 1
            self._publish(Item(versions, Role.NOTES, facts))
            return facts[name]


def _versions(snapshot: Snapshot, key: LinkKey) -> Versions:
    child, parent = (snapshot.table(ref.name).column_versions for ref in (key.child, key.parent))
    return tuple(child[f] for f in key.child_fields), tuple(parent[f] for f in key.parent_fields)


def _entry(snapshot: Snapshot, versions: Versions, items: Mapping[Role, Item]) -> LinkEntry | None:
    live = snapshot.columns_by_version
    if not items or not is_current(versions, live):
        return None
    child, parent = (live[side[0]][0] for side in versions)
    if any(
        live[v][0] is not table for side, table in zip(versions, (child, parent), strict=True) for v in side
    ):
        return None
    child_fields, parent_fields = (tuple(live[version][1] for version in side) for side in versions)
    linked = Role.PARENTS in items
    notes, link = (items[role].facts if role in items else {} for role in (Role.NOTES, Role.PARENTS))
    return LinkEntry(
        LinkKey(child.ref, child_fields, parent.ref, parent_fields),
        joins=notes.get("joins", 0),
        children_wanted=notes.get("children_wanted", 0),
        not_unique=bool(notes.get("not_unique")),
        linked=linked,
        has_children=linked and Role.CHILDREN in items,
        orphans=link.get("orphans", 0),
        null_keys=link.get("null_keys", 0),
        size=sum(item.size for item in items.values()) if linked else 0,
        _items=items,
        _rows=(child.rows, parent.rows),
    )


def _read_link(item: Item, child_rows: int, parent_rows: int, check: Callable[[Link], bool]) -> Link | None:
    facts = item.facts
    if len(item.arrays) != 1 or (facts.get("rows"), facts.get("limit")) != (child_rows, parent_rows):
        return None
    packed = Packed(
        item.arrays[0], child_rows, parent_rows, bool(facts.get("nullable")), bool(facts.get("ascending"))
    )
    if len(packed.data) * 8 < packed.rows * packed.bits or not item.is_intact():
        return None
    link = Link(packed, facts.get("orphans", 0), facts.get("null_keys", 0))
    return link if check(link) else None


def _read_children(item: Item, child_rows: int, parent_rows: int) -> Children | None:
    if len(item.arrays) not in (1, 2) or any(len(array) % 4 for array in item.arrays) or not item.is_intact():
        return None
    offsets = item.arrays[0].view(np.int32)
    rows = item.arrays[1].view(np.int32) if len(item.arrays) == 2 else None
    if len(offsets) != parent_rows + 1 or offsets[0] != 0 or not is_ascending(offsets):
        return None
    if offsets[-1] > child_rows or offsets[-1] != (child_rows if rows is None else len(rows)):
        return None
    if rows is not None and offsets[-1] > 0:
        low, high = extremes(rows[: offsets[-1]])
        if low < 0 or high >= child_rows:
            return None
    return Children(offsets, rows)
