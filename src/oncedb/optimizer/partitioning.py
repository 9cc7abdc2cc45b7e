"""Which subplans can run one partition at a time, and the exchanges that make them do so.

A table that is partitioned by (a, b) is also partitioned by (a), so each key column is followed on its own,
as a *dimension*. A subplan can be split as long as one dimension is left.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from oncedb import functions
from oncedb.columns.tables import Catalog
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form
from oncedb.optimizer.combining import rolled_up
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.links.row_numbers import equals_of
from oncedb.optimizer.predicates import without_widening
from oncedb.plan.expressions import Column, Expr, fresh, new_column
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    JoinKind,
    Limit,
    Plan,
    Recursive,
    Scan,
    Shared,
    Sort,
    Split,
    UnionAll,
    Unnest,
    Window,
)
from oncedb.plan.traversal import expressions, inputs, map_inputs, nodes

_Path = tuple[int, ...]  # which input to take at each node, down to a scan


class _Dimension(NamedTuple):
    fields: tuple[tuple[_Path, int], ...]  # of the scans that are split by it
    column: Column | None  # holds its value on every row; None once that is lost

    def under(self, position: int) -> _Dimension:
        return _Dimension(tuple(((position, *path), field) for path, field in self.fields), self.column)


@dataclass(frozen=True)
class _Partitioning:
    """The plan's rows are those that it yields for each partition alone, put together."""

    dimensions: tuple[_Dimension, ...] = ()
    gains: bool = False  # something within holds rows, and would hold only one partition's


_NONE = _Partitioning()


def with_exchanges(plan: Plan, catalog: Catalog, *, distributed: bool = False) -> Plan:
    """`distributed` is for a cluster, where an exchange gains by the work that it shares out as well."""
    if not _has_partitioned_table(plan, catalog):
        return plan
    return _Placement(plan, catalog, distributed).visit(plan)


def _has_partitioned_table(plan: Plan, catalog: Catalog) -> bool:
    return any(isinstance(node, Scan) and catalog.table(node.table).partitioned_by for node in nodes(plan))


class _Partitionings:
    def __init__(self, root: Plan, catalog: Catalog) -> None:
        self._catalog, self._facts = catalog, Facts(catalog)
        self._facts.survey(root)
        self._known: dict[Plan, _Partitioning] = {}

    def of(self, plan: Plan) -> _Partitioning:
        if plan not in self._known:
            found = self._derive(plan)
            self._known[plan] = found if found.dimensions else _NONE
        return self._known[plan]

    def _derive(self, plan: Plan) -> _Partitioning:
        match plan:
            case Scan():
                return _Partitioning(tuple(self._of_table(plan)))
            case Filter() | Compute() | Unnest():
                below = self.of(plan.input)
                return replace(below, dimensions=tuple(each.under(0) for each in below.dimensions))
            case Aggregate():
                return self._keyed(plan.input, plan.keys)
            case Window():
                return self._keyed(plan.input, [(e, e) for e in plan.partition if isinstance(e, Column)])
            case Shared(producer=False) if not any(
                functions.is_volatile(e) for node in nodes(plan.input) for e in expressions(node)
            ):
                below = self.of(plan.input)
                renamed = (
                    each.under(0)._replace(column=self._name(plan.input, each, plan.outputs))
                    for each in below.dimensions
                )
                return replace(below, dimensions=tuple(renamed))
            case Join():
                return self._joined(plan)
            case UnionAll():
                return self._united(plan)
        return _NONE

    def _of_table(self, scan: Scan) -> Iterator[_Dimension]:
        read, table = {slot: column for column, slot in scan.slots}, self._catalog.table(scan.table)
        for field in table.partitioned_by:
            if (type := table.fields[field].type).is_ordinal or type.form is Form.TEXT:
                yield _Dimension((((), field),), read.get(field) or new_column("unread", type))

    def _name(self, plan: Plan, dimension: _Dimension, names: Iterable[tuple[Column, Expr]]) -> Column | None:
        return next((name for name, expr in names if self._holds(plan, dimension, expr)), None)

    def _holds(self, plan: Plan, dimension: _Dimension, expr: Expr) -> bool:
        source = without_widening(expr)
        if not isinstance(source, Column) or dimension.column is None:
            return False
        if isinstance(plan, Compute) and source not in plan.input.columns:
            return self._holds(plan.input, dimension, dict(plan.definitions)[source])
        return source in equals_of(dimension.column, self._facts.equivalences(plan))

    def _keyed(self, plan: Plan, keys: Sequence[tuple[Column, Expr]]) -> _Partitioning:
        named = (
            each.under(0)._replace(column=self._name(plan, each, keys)) for each in self.of(plan).dimensions
        )
        return _Partitioning(tuple(each for each in named if each.column), gains=True)

    def matched(self, join: Join) -> list[tuple[_Dimension, _Dimension]]:
        """The dimensions of the two sides that the join equates."""
        pairs, unused = [], list(self.of(join.right).dimensions)
        for ours in self.of(join.left).dimensions:
            probes = [key.right for key in join.keys if self._holds(join.left, ours, key.left)]
            if theirs := next(
                (each for each in unused if any(self._holds(join.right, each, e) for e in probes)), None
            ):
                unused.remove(theirs)
                pairs.append((ours, theirs))
        return pairs

    def _joined(self, join: Join) -> _Partitioning:
        """If no dimension is matched, each partition of the left side meets the whole of the right."""
        full = join.kind is JoinKind.FULL
        if pairs := self.matched(join):
            merged = (
                _Dimension(a.under(0).fields + b.under(1).fields, None if full else a.column)
                for a, b in pairs
            )
            return _Partitioning(tuple(merged), gains=True)
        left = self.of(join.left)
        return _NONE if full else replace(left, dimensions=tuple(each.under(0) for each in left.dimensions))

    def _united(self, union: UnionAll) -> _Partitioning:
        dimensions = []
        for position, output in enumerate(union.outputs):
            found = [
                next(
                    (
                        each.under(at)
                        for each in self.of(branch).dimensions
                        if self._holds(branch, each, source[position])
                    ),
                    None,
                )
                for at, (branch, source) in enumerate(zip(union.inputs, union.sources, strict=True))
            ]
            if all(found):
                dimensions.append(
                    _Dimension(tuple(field for each in found if each for field in each.fields), output)
                )
        return _Partitioning(tuple(dimensions), any(self.of(branch).gains for branch in union.inputs))


_Marks = dict[_Path, tuple[int, ...]]


class _Placement:
    def __init__(self, root: Plan, catalog: Catalog, distributed: bool) -> None:
        self._partitionings, self._distributed = _Partitionings(root, catalog), distributed
        self._done: dict[Plan, Plan] = {}
        self._restricted: set[Plan] = set()  # a join's keys may spare it most of its rows, if it runs here
        for node in nodes(root) if distributed else ():
            if isinstance(node, Join) and node not in self._restricted:
                self._restricted.update(each for side in inputs(node) for each in nodes(side))

    def visit(self, plan: Plan) -> Plan:
        if plan not in self._done:
            self._done[plan] = self._place(plan)
        return self._done[plan]

    def _gains(self, plan: Plan, *, reduced: bool = False) -> bool:
        """`reduced`: the exchange would yield only an aggregate of the rows, or the top few."""
        found = self._partitionings.of(plan)
        if found.gains or not (self._distributed and found.dimensions):
            return found.gains
        return reduced or (plan not in self._restricted and any(map(_is_work, nodes(plan))))

    def _place(self, plan: Plan) -> Plan:
        if isinstance(plan, Recursive):
            return plan
        if self._gains(plan) and not isinstance(plan, Shared):
            return Exchange(self._split(plan))
        if (
            isinstance(plan, Aggregate)
            and self._gains(plan.input, reduced=True)
            and (merged := self._in_two_phases(plan))
        ):
            return merged
        if isinstance(plan, Limit) and plan.count is not None:
            end, sort = plan.count + plan.offset, plan.input if isinstance(plan.input, Sort) else None
            if self._gains(below := sort.input if sort else plan.input, reduced=sort is not None):
                if sort is None:
                    return replace(plan, input=Exchange(Limit(self._split(below), end), enough=end))
                each = Limit(replace(sort, input=self._split(below)), end)
                return replace(plan, input=replace(sort, input=Exchange(each)))
        return map_inputs(plan, self.visit)

    def _in_two_phases(self, node: Aggregate) -> Plan | None:
        if not all(functions.aggregate_traits(call).combines for _, call in node.aggregates):
            return None
        keys = [(column, fresh(column), expr) for column, expr in node.keys]
        partials = [(column, fresh(column), call) for column, call in node.aggregates]
        first = Aggregate(
            self._split(node.input), tuple(key[1:] for key in keys), tuple(each[1:] for each in partials)
        )
        merged = ((column, call, partial) for column, partial, call in partials)
        return rolled_up(Exchange(first), (key[:2] for key in keys), merged)

    def _split(self, plan: Plan) -> Plan:
        """`plan` with the scans marked that are to read one partition at a time."""
        marks: _Marks = {}
        for dimension in self._partitionings.of(plan).dimensions:
            for path, field in dimension.fields:
                marks[path] = (*marks.get(path, ()), field)
        return self._marked(plan, marks, True, {})

    def _marked(self, plan: Plan, marks: _Marks, required: bool, copies: dict[object, Plan]) -> Plan:
        """`required`: where this subplan has no rows, nor has the whole."""
        if not marks:
            return self.visit(plan)
        if isinstance(plan, Scan):
            return replace(plan, split=Split(marks[()], required))
        key = plan, tuple(sorted(marks.items())), required and not isinstance(plan, Shared)
        if key not in copies:
            below = []
            for position, side in enumerate(inputs(plan)):
                inner = {path[1:]: fields for path, fields in marks.items() if path[0] == position}
                below.append(self._marked(side, inner, key[2] and _is_required(plan, position), copies))
            sides = iter(below)
            copies[key] = map_inputs(plan, lambda _: next(sides))
        return copies[key]


def _is_work(node: Plan) -> bool:
    """Whether it may be quicker to have workers send the node's rows than to work them out here."""
    return isinstance(node, Filter | Join | Unnest) or (isinstance(node, Scan) and node.table.source == "git")


def _is_required(plan: Plan, position: int) -> bool:
    if isinstance(plan, Join):
        return plan.kind in (JoinKind.INNER, JoinKind.SEMI) or (
            position == 0 and plan.kind is not JoinKind.FULL
        )
    return not isinstance(plan, UnionAll)


def explain_whole_joins(plan: Plan, catalog: Catalog, *, enabled: bool) -> Plan:
    """Says on each join over a partitioned table why it is not partition-wise, unless it is."""
    if not _has_partitioned_table(plan, catalog):
        return plan
    partitioning = _Partitionings(plan, catalog)

    def why_not(join: Join) -> str:
        sides = {"left": join.left, "right": join.right}
        if not enabled:
            return "partition_joins is off"
        if plain := [name for name, side in sides.items() if not _has_partitioned_table(side, catalog)]:
            return f"its {plain[0]} side is not partitioned"
        for name, side in sides.items():
            if not any(each.column for each in partitioning.of(side).dimensions):
                return f"its {name} side has lost its partition key"
        return "its condition does not equate the partition keys"

    done: dict[Plan, Plan] = {}

    def visit(old: Plan) -> Plan:
        if old not in done:
            new = done[old] = map_inputs(old, visit)
            over_partitions = isinstance(old, Join) and _has_partitioned_table(old, catalog)
            if (
                over_partitions
                and isinstance(old, Join)
                and isinstance(new, Join)
                and not (enabled and partitioning.matched(old))
            ):
                done[old] = replace(new, notes=(("not partition-wise", why_not(old)),))
        return done[old]

    return visit(plan)
