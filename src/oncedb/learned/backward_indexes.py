"""Backward indexes as learned work: for a link whose children lie scattered, each parent's list of them.

One is built the second time that a run would have used it, or the first if the children's key has an index.
It is stored with its link, and does not outlast a change to either table.
"""

from __future__ import annotations

from collections.abc import Mapping

from oncedb.columns.tables import LinkKey
from oncedb.engine.runner import Runner
from oncedb.execution import build_children
from oncedb.learned.kind import Item, Kind
from oncedb.learned.links import COST_IN_RUNS, Links, budget_for_links
from oncedb.storage import Snapshot


class BackwardIndexes(Kind[LinkKey]):
    def __init__(self, links: Links, runner: Runner) -> None:
        super().__init__(runner)
        self._links, self._cache = links, links.cache

    @property
    def learns(self) -> bool:
        return self._links.learns

    def items(self, snapshot: Snapshot) -> Mapping[LinkKey, Item]:
        """Those that came with their links have no credit, and are no items."""
        entries = self._cache.entries(snapshot).items()
        return {
            key: Item(True, e.children_size, e.children_wanted)
            for key, e in entries
            if e.has_children and e.children_wanted
        }

    def is_declared(self, snapshot: Snapshot, key: LinkKey) -> bool:
        return any(index.field in key.child_fields for index in snapshot.table(key.child.name).schema.indexes)

    def _is_settled(self, snapshot: Snapshot, key: LinkKey) -> bool:
        entry = self._cache.entries(snapshot).get(key)
        return entry is None or not entry.linked or entry.has_children

    def _add_credit(self, snapshot: Snapshot, key: LinkKey, saving: float) -> float:
        return self._cache.count_children_wanted(snapshot, key)

    def _cost(self, snapshot: Snapshot, key: LinkKey) -> float:
        return COST_IN_RUNS

    def _budget(self, snapshot: Snapshot) -> int:
        return budget_for_links(snapshot)

    def _describe(self, key: LinkKey) -> str:
        return f"linking {key.parent.name} back to {key.child.name}"

    def _build(self, snapshot: Snapshot, key: LinkKey) -> None:
        if (entry := self._cache.entries(snapshot).get(key)) and (link := self._links.load(entry)):
            self._cache.put_children(snapshot, key, build_children(self._runner.new_run(), link))

    def _drop(self, snapshot: Snapshot, key: LinkKey) -> None:
        if entry := self._cache.entries(snapshot).get(key):
            self._cache.forget_children(snapshot, entry)
