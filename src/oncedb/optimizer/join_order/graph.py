"""The conditions and links between a block's leaves. A set of leaves is an integer, a bit for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from oncedb.columns.tables import Slot
from oncedb.optimizer.building import filtered
from oncedb.optimizer.context import Context
from oncedb.optimizer.facts import origin
from oncedb.optimizer.predicates import without_widening
from oncedb.plan.expressions import Column, Expr, is_equality, is_null_safe, predicate
from oncedb.plan.nodes import Aggregate, Compute, Filter, Join, Plan, Scan
from oncedb.plan.patterns import column_test


class _EquivalenceClass(NamedTuple):
    """Expressions that must all be equal, each over one leaf."""

    operator: str
    members: dict[int, list[Expr]]  # by leaf


class _Edge(NamedTuple):
    """A key that two leaves share. Edges sort by how much they say: the widest key first."""

    narrowness: int
    values: float  # one pair of rows in this many agrees on it
    classes: int  # a bit for each


class _Condition(NamedTuple):
    leaves: int
    conjunct: Expr
    selectivity: float


class LinkEdge(NamedTuple):
    """A stored link from the leaf `child`, and its own pair of expressions for each class that it covers."""

    child: int
    pairs: dict[int, tuple[Expr, Expr]]


def members(leaves: int) -> Iterator[int]:
    while leaves:
        lowest = leaves & -leaves
        yield lowest.bit_length() - 1
        leaves ^= lowest


class Graph:
    def __init__(
        self, whole: Plan, leaves: Sequence[Plan], conjuncts: Sequence[Expr], context: Context
    ) -> None:
        """`whole` is any plan that has the columns of all `leaves`."""
        self._context = context
        self.leaves = list(leaves)
        self.constants: list[Expr] = []  # the conjuncts that read no leaf
        self.neighbours = [0] * len(leaves)
        self.links_to: list[list[LinkEdge]] = [[] for _ in leaves]
        self._leaf_of = {
            column.id: position for position, leaf in enumerate(leaves) for column in leaf.columns
        }
        self._classes: list[_EquivalenceClass] = []
        self._conditions: list[_Condition] = []
        self._edges: dict[tuple[int, int], list[_Edge]] = {}
        self._sort_conjuncts(whole, conjuncts)
        self.parents = [_parent_scan(leaf) for leaf in self.leaves]  # None where a link cannot lead to it
        self._lookups = [
            context.estimates.lookup_columns(scan) if scan else frozenset() for scan in self.parents
        ]
        self._connect()
        self.rows = [context.estimates.rows(leaf) for leaf in self.leaves]

    def leaves_of(self, columns: frozenset[Column]) -> int:
        return sum({1 << self._leaf_of[column.id] for column in columns if column.id in self._leaf_of})

    def grouping_rows(self, leaf: int) -> float:
        """The rows that a leaf has to aggregate before it yields any."""
        plan = self.leaves[leaf]
        while isinstance(plan, Filter | Compute):
            plan = plan.input
        return self._context.estimates.rows(plan.input) if isinstance(plan, Aggregate) and plan.keys else 0.0

    def rows_read(self, leaf: int, others: int = 0, keys: float = 0.0) -> float:
        """The rows that a leaf reads from a table that looks keys up, given `keys` from `others`."""
        if (scan := self.parents[leaf]) is None or not (lookups := self._lookups[leaf]):
            return 0.0
        estimates, plan = self._context.estimates, self.leaves[leaf]
        tests = map(column_test, plan.conjuncts if isinstance(plan, Filter) else ())
        counts = [(test[0], float(len(test[2]))) for test in tests if test and test[1] in ("=", "in")]
        for operator, by_leaf in self._classes:
            if operator == "=" and leaf in by_leaf and any(others >> other & 1 for other in by_leaf):
                counts += [(expr, keys) for expr in by_leaf[leaf] if isinstance(expr, Column)]
        shares = (count / estimates.distinct(scan, column) for column, count in counts if column in lookups)
        return estimates.rows(scan) * min([1.0, *shares])

    def selectivity(self, left: int, right: int) -> float:
        """The share of the pairs of rows from two sets of leaves that their join keeps."""
        edges = [
            edge
            for ours in members(left)
            for theirs in members(self.neighbours[ours] & right)
            for edge in self._edges.get((ours, theirs), ())
        ]
        share, covered = 1.0, 0
        for _, values, classes in sorted(edges):
            if not classes & covered:
                share, covered = share / values, covered | classes
        for condition in self._conditions_between(left, right):
            share *= condition.selectivity
        return share

    def conjuncts_between(self, left: int, right: int, link: LinkEdge | None) -> tuple[Expr, ...]:
        """An equality for each class on both sides, the link's first, and the conditions that need both."""
        pairs = dict(link.pairs) if link else {}
        for number, (_, by_leaf) in enumerate(self._classes):
            ours = [leaf for leaf in by_leaf if left >> leaf & 1]
            theirs = [leaf for leaf in by_leaf if right >> leaf & 1]
            if ours and theirs and number not in pairs:
                # The largest leaf on the left, whose scan gains most from the right side's keys.
                pairs[number] = by_leaf[max(ours, key=self.rows.__getitem__)][0], by_leaf[theirs[0]][0]
        keys = (predicate(self._classes[number].operator, *pair) for number, pair in pairs.items())
        return (*keys, *(condition.conjunct for condition in self._conditions_between(left, right)))

    def _conditions_between(self, left: int, right: int) -> list[_Condition]:
        outside = ~(left | right)
        return [
            c for c in self._conditions if c.leaves & left and c.leaves & right and not c.leaves & outside
        ]

    def _sort_conjuncts(self, whole: Plan, conjuncts: Sequence[Expr]) -> None:
        equal: list[dict[Expr, int]] = []
        for conjunct in conjuncts:
            leaves = self.leaves_of(conjunct.columns)
            if not leaves:
                self.constants.append(conjunct)
            elif leaves.bit_count() == 1:
                self._filter(leaves.bit_length() - 1, [conjunct])
            elif not (sides := self._sides(conjunct)):
                share = self._context.estimates.pair_selectivity(whole, conjunct)
                self._conditions.append(_Condition(leaves, conjunct, share))
            elif is_equality(conjunct) and is_null_safe(conjunct):
                self._classes.append(
                    _EquivalenceClass(conjunct.name, {leaf: [expr] for expr, leaf in sides.items()})
                )
            else:
                for other in [other for other in equal if not other.keys().isdisjoint(sides)]:
                    equal.remove(other)
                    sides = other | sides
                equal.append(sides)
        for exprs in equal:
            by_leaf: dict[int, list[Expr]] = {}
            for expr, leaf in exprs.items():
                by_leaf.setdefault(leaf, []).append(expr)
            for leaf, (first, *others) in by_leaf.items():
                self._filter(leaf, [predicate("=", first, other) for other in others])
            self._classes.append(_EquivalenceClass("=", by_leaf))

    def _filter(self, leaf: int, conjuncts: list[Expr]) -> None:
        self.leaves[leaf] = filtered(self.leaves[leaf], conjuncts)

    def _sides(self, conjunct: Expr) -> dict[Expr, int] | None:
        """The operands of an equality with their leaves, if each reads just one."""
        if is_equality(conjunct):
            sides = {arg: self.leaves_of(arg.columns) for arg in conjunct.args}
            if all(leaves.bit_count() == 1 for leaves in sides.values()):
                return {arg: leaves.bit_length() - 1 for arg, leaves in sides.items()}
        return None

    def _connect(self) -> None:
        shared: dict[tuple[int, int], list[int]] = {}
        for number, (_, by_leaf) in enumerate(self._classes):
            for pair in combinations(sorted(by_leaf), 2):
                shared.setdefault(pair, []).append(number)
        for (one, other), numbers in shared.items():
            keys = [[number] for number in numbers] + ([numbers] if len(numbers) > 1 else [])
            self._edges[one, other] = self._edges[other, one] = [self._edge(one, other, key) for key in keys]
            for child, parent in ((one, other), (other, one)):
                self.neighbours[child] |= 1 << parent
                self._find_links(child, parent, numbers)
        # A comparison with a single row is as good as a filter, and need not wait for the keyed joins.
        for condition in self._conditions:
            ends = list(members(condition.leaves))
            if len(ends) == 2 and any(self._context.facts.has_at_most_one_row(self.leaves[e]) for e in ends):
                for one, other in permutations(ends):
                    self.neighbours[one] |= 1 << other

    def _edge(self, one: int, other: int, numbers: list[int]) -> _Edge:
        ours, theirs = ([self._classes[n].members[leaf][0] for n in numbers] for leaf in (one, other))
        values = self._context.estimates.key_values(self.leaves[one], ours, self.leaves[other], theirs)
        return _Edge(-len(numbers), values, sum(1 << number for number in numbers))

    def _find_links(self, child: int, parent: int, numbers: list[int]) -> None:
        if (target := self.parents[parent]) is None:
            return
        equated: dict[Scan, dict[tuple[Slot, Slot], tuple[int, tuple[Expr, Expr]]]] = {}
        for number in numbers:
            if self._classes[number].operator == "=":
                for ours, scan, field in self._fields(child, number):
                    if any(link.parent == target.table for link in self._context.facts.links(scan.table)):
                        for theirs, _, parent_field in self._fields(parent, number):
                            equated.setdefault(scan, {})[field, parent_field] = number, (ours, theirs)
        for scan, pairs in equated.items():
            for link in self._context.facts.links(scan.table):
                fields = list(zip(link.child_fields, link.parent_fields, strict=True))
                if link.parent == target.table and all(pair in pairs for pair in fields):
                    self.links_to[parent].append(LinkEdge(child, dict(pairs[pair] for pair in fields)))

    def _fields(self, leaf: int, number: int) -> Iterator[tuple[Expr, Scan, Slot]]:
        for expr in self._classes[number].members[leaf]:
            column = without_widening(expr)
            if isinstance(column, Column) and (source := origin(self.leaves[leaf], column)):
                yield expr, *source


def _parent_scan(plan: Plan) -> Scan | None:
    """The scan of which `plan` is some rows, each at most once."""
    while not isinstance(plan, Scan):
        if isinstance(plan, Filter | Compute):
            plan = plan.input
        elif isinstance(plan, Join) and not plan.kind.keeps_right_columns:
            plan = plan.left
        else:
            return None
    return plan
