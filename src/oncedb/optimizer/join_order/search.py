"""The cheapest tree of joins: dynamic programming over connected sets of leaves, or greedy if too many.

Costs are in hash probes. A join through a link needs an *arm* on its right: one parent table, perhaps
filtered, with further branches linked to it.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

from oncedb.optimizer.estimates import MOST_ROWS
from oncedb.optimizer.join_order.graph import Graph, LinkEdge, members

_BUILD = 3.0  # per right row
_LINK = 0.2  # per left row
_BITMAP = 0.05  # per parent row that passes its filters
_READ = 100.0  # per row read from a table that can look keys up, such as a git repository
_OUTPUT = 0.1  # per joined row
_LEAST_PRUNED = 0.1  # of an aggregate's work, however few keys reach its scan

_MOST_LEAVES = 12
_MOST_SPLITS = 40_000  # a few milliseconds; a dozen leaves that all share a key have 260,000


@dataclass(slots=True)
class Tree:
    leaves: int
    rows: float
    cost: float
    left: Tree | None = None
    right: Tree | None = None
    link: LinkEdge | None = None
    parent: int = -1  # for an arm, the leaf whose rows it has
    first: int = 0  # the leaf that is scanned while the others are probed
    read: float = 0.0  # its `rows_read`, which the keys of later joins may cut


def cheapest_tree(graph: Graph) -> Tree:
    search = _Search(graph)
    singles = [1 << leaf for leaf in range(len(graph.leaves))]
    if len(singles) <= _MOST_LEAVES and (connected := _connected_sets(graph)) is not None:
        search.exhaust(connected)
        parts = [leaves for leaves, around in connected.items() if not around & ~leaves]
    else:
        parts = search.merge_greedily(singles, only_neighbours=True)
    (everything,) = search.merge_greedily(parts, only_neighbours=False)
    return search.best[everything]


def _connected_sets(graph: Graph) -> dict[int, int] | None:
    """Each connected set with its neighbours, smallest first; None if they have too many splits to try."""
    found = {1 << leaf: around for leaf, around in enumerate(graph.neighbours)}
    pending, splits = list(found), 0
    for leaves in pending:
        for leaf in members(found[leaves] & ~leaves):
            if (grown := leaves | 1 << leaf) not in found:
                found[grown] = found[leaves] | graph.neighbours[leaf]
                pending.append(grown)
                splits += 1 << leaves.bit_count()
        if splits > _MOST_SPLITS:
            return None
    return found


class _Search:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.best: dict[int, Tree] = {}
        self._arms: dict[int, Tree] = {}
        self._rows: dict[int, float] = {}
        self._unfiltered = {
            1 << leaf for leaf, plan in enumerate(graph.leaves) if plan is graph.parents[leaf]
        }
        for leaf, rows in enumerate(graph.rows):
            read = graph.rows_read(leaf)
            tree = Tree(
                1 << leaf, rows, graph.grouping_rows(leaf) + _READ * read, parent=leaf, first=leaf, read=read
            )
            self.best[tree.leaves] = tree
            if graph.parents[leaf] and graph.links_to[leaf]:
                self._arms[tree.leaves] = tree

    def exhaust(self, connected: dict[int, int]) -> None:
        best = self.best
        for leaves in connected:
            part = rest = leaves & leaves - 1  # without the lowest leaf, so that each split comes once
            while part:
                if part in best and leaves ^ part in best:
                    self._join(leaves ^ part, part)
                part = part - 1 & rest

    def merge_greedily(self, parts: list[int], *, only_neighbours: bool) -> list[int]:
        """Joins the two parts with the smallest result until no two can be joined."""
        around = {part: self._around(part) if only_neighbours else -1 for part in parts}
        while pairs := [(one, other) for one, other in combinations(around, 2) if around[one] & other]:
            one, other = min(pairs, key=lambda pair: self._joined_rows(*pair))
            self._join(one, other)
            around[one | other] = around.pop(one) | around.pop(other)
        return list(around)

    def _around(self, leaves: int) -> int:
        around = 0
        for leaf in members(leaves):
            around |= self._graph.neighbours[leaf]
        return around

    def _joined_rows(self, one: int, other: int) -> float:
        if (rows := self._rows.get(one | other)) is None:
            rows = self.best[one].rows * self.best[other].rows * self._graph.selectivity(one, other)
            rows = self._rows[one | other] = min(max(rows, 1.0), MOST_ROWS)
        return rows

    def _join(self, one: int, other: int) -> None:
        """Tries each way to join two sets, and keeps the cheapest tree and the cheapest arm."""
        rows = self._joined_rows(one, other)
        for ours, theirs in ((one, other), (other, one)):
            left, right = self.best[ours], self.best[theirs]
            # The right side's keys prune the scan under an aggregate on the left.
            below = left.cost if left.left else left.cost * min(max(rows / left.rows, _LEAST_PRUNED), 1.0)
            if read := left.read:  # or they are looked up
                read = min(read, self._graph.rows_read(left.first, theirs, right.rows))
                below = left.cost - _READ * (left.read - read)
            cost = below + right.cost + left.rows + _BUILD * right.rows + _OUTPUT * rows
            if (known := self.best.get(one | other)) is None or cost < known.cost:
                self.best[one | other] = Tree(
                    one | other, rows, cost, left, right, first=left.first, read=read
                )
            if arm := self._arms.get(theirs):
                for link in self._graph.links_to[arm.parent]:
                    if ours >> link.child & 1:
                        self._link(self.best, left, arm, link, rows)
                        if (stem := self._arms.get(ours)) is not None:
                            self._link(self._arms, stem, arm, link, rows)

    def _link(self, table: dict[int, Tree], left: Tree, arm: Tree, link: LinkEdge, rows: float) -> None:
        bitmap = 0.0 if arm.leaves in self._unfiltered else _BITMAP * arm.rows
        cost = left.cost + arm.cost + bitmap + _LINK * left.rows + _OUTPUT * rows
        leaves = left.leaves | arm.leaves
        if (known := table.get(leaves)) is None or cost < known.cost:
            table[leaves] = Tree(leaves, rows, cost, left, arm, link, left.parent)
