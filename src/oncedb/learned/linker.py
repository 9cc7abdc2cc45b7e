"""Makes the link between two stored tables: anew, or from one that appends and deletions have outdated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import take
from oncedb.columns.packing import appended, with_numbers
from oncedb.columns.tables import Children, Link, LinkKey, ResidentTable
from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Array, Flat, Packed, Vector, padded
from oncedb.engine.keys import Lookup, find_repeat, is_whole
from oncedb.engine.runner import Runner
from oncedb.execution import build_link, rows_without_parent
from oncedb.storage import EarlierLink, Snapshot

_FEW_ROWS = 2048
_REBUILD_SHARE = 16  # past one row in so many, building is quicker than looking each up


class Linker:
    def __init__(self, runner: Runner, snapshot: Snapshot, key: LinkKey) -> None:
        self._runner, self._key = runner, key
        self._child, self._parent = snapshot.table(key.child.name), snapshot.table(key.parent.name)

    def build(self) -> Link | None:
        """None if the parent's key is not unique."""
        if (link := link_between(self._runner, self._key, self._child, self._parent)) is None:
            return None
        orphans, null_keys = self._unmatched(link.parents, self._child.deleted_rows())
        return replace(link, orphans=link.orphans - orphans, null_keys=link.null_keys - null_keys)

    def repeats_a_key(self, earlier: EarlierLink) -> bool:
        """Whether a parent that has been appended since does."""
        parent, fields, first = self._parent, self._key.parent_fields, earlier.link.parents.limit
        if first == parent.rows or any(set(key) <= set(fields) for key in parent.unique_keys):
            return False
        rows = parent.left_of(np.arange(first, parent.rows))
        keys = [take(parent.vector(field), rows) for field in fields]
        if find_repeat(self._runner, keys) is not None:
            return True
        return Lookup(self._runner, parent, fields, first).find(keys, present=True) is not None

    def extend(self, earlier: EarlierLink) -> Link | None:
        """Looks up the new children, and those that may have lost or gained a parent. None if too many."""
        link, old, child, limit = earlier.link, earlier.link.parents, self._child, self._parent.rows
        most = max(_FEW_ROWS, child.rows // _REBUILD_SHARE)
        if replace(old, limit=limit).bits != old.bits or child.rows - old.rows > most:
            return None
        if len(unsettled := self._unsettled(earlier)) > most:
            return None
        rows = np.append(unsettled, np.arange(old.rows, child.rows))
        found = Lookup(self._runner, self._parent, self._key.parent_fields).rows(self._keys(rows))
        numbers = np.where(found < 0, limit, found)
        # Once the parents are more, the old number for NULL is a row's, and only deleted children have it.
        nullable = bool((found < 0).any()) or (old.nullable and limit == old.limit)
        ascending = old.ascending and not nullable and not len(unsettled) and _goes_on_ascending(old, numbers)
        packed = with_numbers(old, Packed(old.data, child.rows, limit, nullable, ascending), rows, numbers)

        deleted = child.deleted_rows()[earlier.deleted_children :]
        gone = self._unmatched(old, np.append(unsettled, deleted[deleted < old.rows]))
        come = self._unmatched(packed, child.left_of(rows))
        children = link.children if limit == old.limit and not len(rows) else None
        # Another process may have listed them, from a link that gives deleted children other parents.
        if children is None and ascending and link.children and link.children.rows is None:
            children = _more_children(link.children, packed, numbers)
        return Link(packed, link.orphans - gone[0] + come[0], link.null_keys - gone[1] + come[1], children)

    def _unsettled(self, earlier: EarlierLink) -> Array:
        """The children of deleted parents, and, if there are new parents, those that have none."""
        link, parent = earlier.link, self._parent
        unmatched = parent.rows > link.parents.limit and link.orphans + link.null_keys > 0
        live = parent.live() if parent.deleted > earlier.deleted_parents else None
        if live is None and not unmatched:
            return np.zeros(0, np.int64)
        rows = rows_without_parent(self._runner.new_run(), link.parents, live, unmatched=unmatched)
        return self._child.left_of(rows.astype(np.int64))

    def _keys(self, rows: Array) -> list[Vector]:
        return [take(self._child.vector(field), rows) for field in self._key.child_fields]

    def _unmatched(self, packed: Packed, rows: Array) -> tuple[int, int]:
        """How many of these children are orphans, and how many have a NULL in their key."""
        if not packed.nullable or not len(rows):
            return 0, 0
        pieces = np.array_split(rows, len(rows) // (1 << 18) + 1)
        whole = is_whole(
            self._keys(np.concatenate([p[packed.numbers_at(p) == packed.limit] for p in pieces]))
        )
        return int(whole.sum()), int((~whole).sum())


def link_between(runner: Runner, key: LinkKey, child: ResidentTable, parent: ResidentTable) -> Link | None:
    """None if the parent's key is not unique. Its counts take in the children that are deleted."""
    first, *others = (parent.vector(field) for field in key.parent_fields)
    if (live := live_flags(parent)) is not None:  # a key with a NULL is no parent's
        first = replace(first, valid=padded(live if first.valid is None else live & first.valid, np.uint8))
        first = replace(first, ascending=False) if isinstance(first, Flat) else first
    return build_link(runner.new_run(), [child.vector(field) for field in key.child_fields], [first, *others])


def _goes_on_ascending(packed: Packed, numbers: Array) -> bool:
    joined = np.append(packed.numbers_at(np.arange(max(packed.rows - 1, 0), packed.rows)), numbers)
    return bool((joined[1:] >= joined[:-1]).all())


def _more_children(children: Children, packed: Packed, numbers: Array) -> Children:
    """For children that lie in their parents' order, the last of which are new and have these parents."""
    offsets, before = children.offsets, packed.rows - len(numbers)
    if len(numbers) and numbers[0] + 1 < len(offsets):
        offsets = offsets[: numbers[0] + 1]
    later = before + numbers.searchsorted(np.arange(len(offsets), packed.limit + 1))
    return Children(appended(offsets, later), None)
