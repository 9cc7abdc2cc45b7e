"""What each node of a normal plan would cost once it is optimized, in about nanoseconds of one thread.

Every cost is in proportion to rows, so a small table makes the same choices as a large one like it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field

from oncedb.columns.tables import Catalog, ResidentTable, StreamedTable
from oncedb.data_classes import dataclass
from oncedb.functions import aggregate_traits
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts, origin
from oncedb.plan.expressions import Call, Column, Expr, columns_of, walk
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Filter,
    Join,
    Limit,
    Panes,
    Plan,
    Resample,
    Scan,
    Shared,
    Sort,
    Window,
)
from oncedb.plan.patterns import column_test
from oncedb.plan.traversal import feeds_readers_in_one_pass, inputs
from oncedb.sharing.sample_costs import for_each_series

# For each row
_MAPPED, _DECODED, _REREAD, _PASSED_ON = 0.3, 20.0, 0.3, 0.05
_IN_SIMD, _BY_ROW = 0.15, 0.8  # a conjunct
_JOINED = 0.7
_COLUMN, _OPERATION = 0.7, 0.2
_GROUPED, _DISTINCT = 0.5, 12.0
_TABLE_MISSES = ((1_000_000, 25.0), (100_000, 8.0), (10_000, 2.0))  # from so many groups
_TOP, _SELECTED, _SORTED, _WINDOWED = 1.5, 12.0, 25.0, 40.0
_SKETCHED = {"kll": 30.0, "hll": 120.0}  # no less than sorting or hashing: a sketch saves memory
_OTHER = 3.0
_KEPT = 1.0

_LEAST_REACHED = 0.25  # of an aggregate's work, when a join filters its keys


@dataclass(frozen=True)
class NodeCost:
    own: float
    inputs: tuple[tuple[Plan, float], ...]  # each with how much of its work this node causes


def flows(node: Plan) -> bool:
    """Whether the optimizer moves filters and joins through it."""
    return isinstance(node, Scan | Filter | Compute | Join)


def stands_alone(node: Plan, parent: Plan) -> bool:
    """Whether a node is worked out whole. One that is not, such as a join's table, is never a reader."""
    return not flows(node) or not (flows(parent) or isinstance(parent, Limit))


@dataclass
class _Block:
    """Filters and joins, down to the nodes that they read. Each leaf comes with its renaming, or itself."""

    leaves: list[tuple[Plan, Plan]] = field(default_factory=list)
    conjuncts: list[Expr] = field(default_factory=list)
    joins: int = 0


class Costs:
    def __init__(
        self, catalog: Catalog, facts: Facts, estimates: Estimates, shares: Mapping[Shared, float]
    ) -> None:
        self._catalog, self._facts, self._estimates, self._shares = catalog, facts, estimates, shares
        self._rows = estimates.rows
        self._work: dict[Plan, NodeCost] = {}
        self._from_scratch: dict[Plan, float] = {}

    def work(self, node: Plan) -> NodeCost:
        if (work := self._work.get(node)) is None:
            work = self._work[node] = self._derive(node)
        return work

    def keeping(self, producer: Plan) -> float:
        """What it costs to have a node's rows for several readers."""
        if not feeds_readers_in_one_pass(producer):
            return self._rows(producer) * _KEPT
        scans = [leaf for leaf, _ in self._block(producer).leaves if isinstance(leaf, Scan)]
        by_partition = sum(bool(self._catalog.table(scan.table).partitioned_by) for scan in scans) > 1
        return self._rows(producer) * _WINDOWED * by_partition  # an exchange would hold the whole join

    def deriving(self, producer: Plan) -> float:
        """About what one more reader of a producer would cost."""
        return self._rows(producer) * (_BY_ROW if feeds_readers_in_one_pass(producer) else _OTHER)

    def _derive(self, node: Plan) -> NodeCost:
        if isinstance(node, Compute):
            return NodeCost(0.0, ((node.input, 1.0),))
        if flows(node):
            return self._of_block(node)
        if isinstance(node, Shared):
            share = self._shares[node]
            passed_on = node.producer and feeds_readers_in_one_pass(node.input)
            each = _PASSED_ON if passed_on else _REREAD if share < 1 else 0.0
            return NodeCost(self._rows(node) * each, ((node.input, share),) if share else ())
        if isinstance(node, Limit) and node.count is not None:
            share = min((node.count + node.offset) / self._rows(node.input), 1.0)
            if isinstance(sort := node.input, Sort):
                return NodeCost(self._rows(sort) * (_TOP + _SORTED * share), ((sort.input, 1.0),))
            if flows(node.input):
                block = self._of_block(node.input)
                return NodeCost(block.own * share + self._rows(node), block.inputs)
        if isinstance(node, Resample | Panes) and node.stored:
            return NodeCost(
                self._rows(node.input) * for_each_series(node, self._catalog), ((node.input, 1.0),)
            )
        consumed = sum(map(self._rows, inputs(node)))
        own = consumed * self._for_each_row(node) + self._rows(node) * _OTHER
        return NodeCost(own, tuple((child, 1.0) for child in inputs(node)))

    def _for_each_row(self, node: Plan) -> float:
        if not isinstance(node, Aggregate):
            return _SORTED if isinstance(node, Sort) else _WINDOWED if isinstance(node, Window) else _OTHER
        calls = [call for _, call in node.aggregates]
        orders = {
            (c.order, aggregate_traits(c).quantile) for c in calls if aggregate_traits(c).holistic or c.order
        }
        misses = next((cost for groups, cost in _TABLE_MISSES if self._rows(node) >= groups), 0.0)
        keys = self._without_dependents(node.input, [expr for _, expr in node.keys])
        read = [*keys, *(expr for call in calls for expr in call.expressions)]
        return (
            _GROUPED
            + _evaluating(read)
            + _OPERATION * (len(keys) + len(calls))
            + misses
            + sum(_SELECTED if is_quantile else _WINDOWED for _, is_quantile in orders)
            + sum(_SKETCHED.get(call.name, 0.0) for call in calls)
            + _DISTINCT * len({call.args for call in calls if call.distinct})
        )

    def _without_dependents(self, rows: Plan, keys: list[Expr]) -> list[Expr]:
        """Beside a parent's key, its other columns are fetched once for each group."""
        for key in list(keys):
            if isinstance(key, Column) and key in keys and (found := origin(rows, key)):
                scan = found[0]
                if self._facts.is_unique(scan, {key}):
                    keys = [other for other in keys if other == key or not other.columns <= scan.columns]
        return keys

    def from_scratch(self, node: Plan) -> float:
        """The cost of a node and of all below it, producers too."""
        if (cost := self._from_scratch.get(node)) is None:
            work = self.work(node)
            below = ((node.input, 1.0),) if isinstance(node, Shared) else work.inputs
            cost = self._from_scratch[node] = work.own + sum(
                share * self.from_scratch(n) for n, share in below
            )
        return cost

    def _block(self, top: Plan) -> _Block:
        block, pending = _Block(), [top]
        while pending:
            node = leaf = pending.pop()
            if isinstance(node, Shared) and self._shares[node] == 1 and flows(node.input):
                leaf = node.input
                node = node if isinstance(leaf, Scan) else leaf
            if isinstance(node, Filter | Join):
                block.conjuncts += node.conjuncts
            if isinstance(node, Join):
                block.joins += 1
                pending += (node.left,) if self._facts.is_dependent(node) else (node.left, node.right)
            elif isinstance(node, Filter | Compute):
                pending.append(node.input)
            else:
                block.leaves.append((leaf, node))
        return block

    def _of_block(self, top: Plan) -> NodeCost:
        block, read = self._block(top), list[tuple[Plan, float]]()
        cost = self._rows(top) * block.joins * _JOINED
        tested = [(leaf, named, _own(block.conjuncts, named)) for leaf, named in block.leaves]
        for leaf, named, own in tested:
            rows, passing = self._rows(leaf), self._estimates.selectivity(named, own)
            if isinstance(leaf, Scan):
                rows *= self._estimates.selectivity(named, self._skipping(leaf, named, own))
                cost += rows * (
                    _DECODED if isinstance(self._catalog.table(leaf.table), StreamedTable) else _MAPPED
                )
            else:
                is_pruned = any(theirs for other, _, theirs in tested if other is not leaf)
                joined = self._rows(top) / (rows * passing) if is_pruned else 1.0
                read.append((leaf, self._reached(leaf, own, joined)))
            cost += rows * _testing(own, in_simd=not _arrives_by_row(leaf))
            cost += self._rows(leaf) * passing * _JOINED * bool(block.joins)
        return NodeCost(cost, tuple(read))

    def _skipping(self, scan: Scan, named: Plan, conjuncts: Iterable[Expr]) -> list[Expr]:
        """Those that spare the scan the rows that fail them."""
        table, fields = self._catalog.table(scan.table), dict(scan.slots)
        if isinstance(named, Shared):
            fields = {new: fields[old] for new, old in named.outputs}

        def skips(conjunct: Expr) -> bool:
            if not (test := column_test(conjunct)) or not isinstance(at := fields[test[0]], int):
                return False
            if isinstance(table, ResidentTable) and table.index(at) is not None:
                return True
            looked_up = table.lookup_fields if isinstance(table, StreamedTable) else ()
            return at in (*table.partitioned_by, *looked_up) or table.statistics(at).ascending

        return list(filter(skips, conjuncts))

    def _reached(self, leaf: Plan, conjuncts: Iterable[Expr], joined: float) -> float:
        """Filters on an aggregate's keys go down into it, unless it is shared."""
        if not isinstance(leaf, Aggregate) or not leaf.keys:
            return 1.0
        keys = frozenset(column for column, _ in leaf.keys)
        by_filters = self._estimates.selectivity(leaf, [c for c in conjuncts if c.columns <= keys])
        return by_filters * min(max(joined, _LEAST_REACHED), 1.0)


def _own(conjuncts: Iterable[Expr], leaf: Plan) -> list[Expr]:
    return [conjunct for conjunct in conjuncts if conjunct.columns and conjunct.columns <= leaf.columns]


def _arrives_by_row(leaf: Plan) -> bool:
    """A producer's readers can filter in SIMD only if it hands them consecutive rows."""
    is_branch = isinstance(leaf, Shared) and leaf.producer and feeds_readers_in_one_pass(leaf.input)
    return is_branch and isinstance(leaf, Shared) and not isinstance(leaf.input, Scan)


def _testing(conjuncts: Iterable[Expr], *, in_simd: bool) -> float:
    """Each conjunct is taken to halve the rows that the next one sees."""
    sizes = sorted(max(sum(isinstance(part, Call) for part in walk(c)), 1) for c in conjuncts)
    return (_IN_SIMD if in_simd else _BY_ROW) * sum(size * 0.5**at for at, size in enumerate(sizes))


def _evaluating(exprs: list[Expr]) -> float:
    operations = {part for expr in exprs for part in walk(expr) if isinstance(part, Call)}
    return _COLUMN * len(columns_of(exprs)) + _OPERATION * len(operations)
