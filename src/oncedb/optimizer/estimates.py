"""How many rows and distinct values a plan is likely to have. Nothing here may decide an answer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod, sqrt
from typing import assert_never

from oncedb.columns.tables import Catalog, LinkKey, RowId, RowNumber, Slot, StreamedTable, Subfield
from oncedb.datatypes.types import BOOLEAN
from oncedb.optimizer.distinct_values import most_values
from oncedb.optimizer.facts import Facts
from oncedb.optimizer.selectivity import Domain, selectivity
from oncedb.plan.expressions import Call, Column, Expr, columns_of
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    JoinKind,
    Limit,
    Panes,
    Plan,
    PreviousRound,
    Recursive,
    Resample,
    Scan,
    Series,
    Shared,
    Sort,
    Together,
    UnionAll,
    Unnest,
    Values,
    Window,
)
from oncedb.plan.patterns import is_call

MOST_ROWS = 1e100  # keeps long cross products finite
_LEAST_UNMATCHED = 0.1
_LEAST_OR_ACROSS_TABLES = 0.25  # the filters derived from such an OR have done most of its work
_ELEMENTS_PER_LIST = 5.0
_ROUNDS = 10.0
_ROWS_PER_ROUND = 100.0
_ONE_VALUE = Domain(1.0, 1.0, 1.0)


class Estimates:
    def __init__(self, catalog: Catalog, facts: Facts | None = None) -> None:
        self._catalog = catalog
        self._facts = facts or Facts(catalog)
        self._rows: dict[Plan, float] = {}
        self._domains: dict[tuple[Plan, frozenset[Column]], Domain] = {}

    def rows(self, plan: Plan) -> float:
        """At least 1, so that it can be divided by."""
        if (rows := self._rows.get(plan)) is None:
            self._facts.survey(plan)
            rows = self._rows[plan] = min(max(self._derive_rows(plan), 1.0), MOST_ROWS)
        return rows

    def distinct(self, plan: Plan, expr: Expr) -> float:
        """The number of values that `expr` takes on the rows of `plan`; at least 1."""
        values = self.combinations(plan, expr.columns)
        return min(values, 2.0) if expr.type == BOOLEAN else values

    def combinations(self, plan: Plan, columns: frozenset[Column]) -> float:
        """The number of distinct rows that `plan` has in `columns` alone."""
        if not (columns := columns & plan.columns):
            return 1.0
        match plan:
            case Join():
                below = self.combinations(plan.left, columns) * self.combinations(plan.right, columns)
                below *= 2 if plan.mark in columns else 1
            case Compute():
                below = self.combinations(plan.input, _sources(columns, plan.definitions))
            case Filter() | Sort() | Limit() | Exchange() | Panes():
                below = self.combinations(plan.input, columns)
            case _:
                below = MOST_ROWS
        return max(min(below, self.rows(plan), self.domain(plan, columns).most), 1.0)

    def lookup_columns(self, scan: Scan) -> frozenset[Column]:
        """Those whose values the table can look up, and so need not scan."""
        table = self._catalog.table(scan.table)
        fields = table.lookup_fields if isinstance(table, StreamedTable) else ()
        return frozenset(column for column, slot in scan.slots if slot in fields)

    def selectivity(self, plan: Plan, conjuncts: Iterable[Expr]) -> float:
        return selectivity(conjuncts, lambda column: self.domain(plan, column.columns))

    def pair_selectivity(self, plan: Plan, conjunct: Expr) -> float:
        """The share of pairs that pass a conjunct which is not a key. `plan` has both sides' columns."""
        share = self.selectivity(plan, (conjunct,))
        return max(share, _LEAST_OR_ACROSS_TABLES) if is_call(conjunct, "or") else share

    def key_values(self, left: Plan, ours: Sequence[Expr], right: Plan, theirs: Sequence[Expr]) -> float:
        """One in how many pairs of rows agree on a key, which is judged whole and not column by column."""
        return self.domain(left, columns_of(ours)).shared_with(self.domain(right, columns_of(theirs)))

    def domain(self, plan: Plan, columns: frozenset[Column]) -> Domain:
        if not (columns := columns & plan.columns):
            return _ONE_VALUE
        if (domain := self._domains.get((plan, columns))) is None:
            domain = self._domains[plan, columns] = self._derive_domain(plan, columns)
        return domain

    def _derive_rows(self, plan: Plan) -> float:
        match plan:
            case Scan():
                return float(self._catalog.table(plan.table).rows)
            case Values():
                return float(len(plan.rows))
            case Series():
                return float(plan.count)
            case Filter():
                return self.rows(plan.input) * self.selectivity(plan.input, plan.conjuncts)
            case Compute() | Exchange() | Sort() | Window() | Shared() | Panes():
                return self.rows(plan.input)
            case Join():
                return self._joined_rows(plan)
            case Aggregate():
                return self._groups(plan.input, [expr for _, expr in plan.keys])
            case Limit():
                rows = self.rows(plan.input) - plan.offset
                return rows if plan.count is None else min(rows, float(plan.count))
            case UnionAll() | Together():
                return sum(map(self.rows, plan.inputs))
            case Unnest():
                return self.rows(plan.input) * _ELEMENTS_PER_LIST
            case Resample():
                return self.combinations(plan.input, plan.sample[0].columns) * plan.grid.count
            case Recursive():
                return self.rows(plan.inputs[0]) + _ROUNDS * self.rows(plan.inputs[1])
            case PreviousRound():
                return _ROWS_PER_ROUND
            case _:
                assert_never(plan)

    def _groups(self, plan: Plan, keys: Sequence[Expr]) -> float:
        calls = [key for key in keys if isinstance(key, Call)]
        columns = columns_of(key for key in keys if key not in calls)
        computed = (key for key in calls if not key.columns <= columns)
        each = prod(most_values(key, lambda column: self.domain(plan, column.columns)) for key in computed)
        return min(self.combinations(plan, columns_of(keys)), self.combinations(plan, columns) * each)

    def _joined_rows(self, join: Join) -> float:
        left, right = self.rows(join.left), self.rows(join.right)
        if join.kind in (JoinKind.MARK, JoinKind.SINGLE):
            return left
        theirs = [key.right for key in join.keys]
        values = self.key_values(join.left, [key.left for key in join.keys], join.right, theirs)
        both = Join(JoinKind.INNER, join.left, join.right) if join.residual else join
        matches = right / values * prod(self.pair_selectivity(both, c) for c in join.residual)  # per left row
        if join.kind is JoinKind.INNER:
            return left * matches
        if join.kind.keeps_right_columns:
            return max(left * matches, left, right if join.kind is JoinKind.FULL else 0.0)
        matched = min(self.combinations(join.right, columns_of(theirs)) / values, matches, 1.0)
        return left * (matched if join.kind is JoinKind.SEMI else max(1 - matched, _LEAST_UNMATCHED))

    def _derive_domain(self, plan: Plan, columns: frozenset[Column]) -> Domain:
        match plan:
            case Scan():
                return self._scanned_domain(plan, [slot for column, slot in plan.slots if column in columns])
            case Window() | Unnest() if columns <= plan.input.columns:
                return self.domain(plan.input, columns)
            case Resample():
                values = self.rows(plan) / plan.grid.count if columns == {plan.series} else self.rows(plan)
                values = float(plan.grid.count) if columns == {plan.step} else values
                return Domain(values, values, values)
            case Values() | Window() | Unnest() | Recursive() | PreviousRound() | Together():
                return Domain(1.0, self.rows(plan), self.rows(plan))
            case Series():
                ends = plan.start, plan.start + plan.step * (plan.count - 1)
                return Domain(self.rows(plan), self.rows(plan), self.rows(plan), (min(ends), max(ends)))
            case Filter():
                fewest, most, rows, bounds = self.domain(plan.input, columns)
                own = [conjunct for conjunct in plan.conjuncts if conjunct.columns <= columns]
                share = self.selectivity(plan.input, own) if own else 1.0
                return Domain(max(fewest * share, 1.0), max(most * share, 1.0), rows, bounds)
            case Compute():
                return self._defined_domain(plan.input, columns, plan.definitions)
            case Join():
                sides = [side for side in (plan.left, plan.right) if not columns.isdisjoint(side.columns)]
                return _combined([self.domain(side, columns) for side in sides] or [Domain(2.0, 2.0, 2.0)])
            case Aggregate():
                if all(column not in columns for column, _ in plan.aggregates):
                    return self._defined_domain(plan.input, columns, plan.keys)
                groups = self.rows(plan)  # sums seldom repeat and counts often do
                return Domain(sqrt(groups), groups, groups)
            case Sort() | Limit() | Exchange() | Panes():
                return self.domain(plan.input, columns)
            case UnionAll():
                parts = [
                    self._defined_domain(branch, columns, tuple(zip(plan.outputs, source, strict=True)))
                    for branch, source in zip(plan.inputs, plan.sources, strict=True)
                ]
                most, rows = sum(part.most for part in parts), sum(part.rows for part in parts)
                return Domain(max(part.fewest for part in parts), most, rows)
            case Shared():
                return self._defined_domain(plan.input, columns, plan.outputs)
            case _:
                assert_never(plan)

    def _defined_domain(
        self, source: Plan, columns: frozenset[Column], definitions: Sequence[tuple[Column, Expr]]
    ) -> Domain:
        domain = self.domain(source, _sources(columns, definitions))
        if all(isinstance(expr, Column) for column, expr in definitions if column in columns):
            return domain
        return Domain(1.0, domain.most, domain.rows)

    def _scanned_domain(self, scan: Scan, slots: list[Slot]) -> Domain:
        rows = self.rows(scan)
        whole = _combined([self._slot_domain(scan, slot, rows) for slot in slots])
        read = set(slots)
        if RowNumber.SLOT in read or any(map(read.issuperset, self._facts.table_keys(scan.table))):
            return Domain(rows, rows, rows, whole.bounds)
        most = min(whole.most, rows)
        for link in self._facts.links(scan.table):
            if read == set(link.child_fields):
                most = min(most, max(float(self._catalog.table(link.parent).rows), 1.0))
        return Domain(min(whole.fewest, most), most, rows, whole.bounds)

    def _slot_domain(self, scan: Scan, slot: Slot, rows: float) -> Domain:
        if isinstance(slot, RowId):
            return Domain(rows, rows, rows)
        if isinstance(slot, Subfield):
            return Domain(1.0, rows, rows)
        if isinstance(slot, RowNumber | LinkKey):
            count = max(self._catalog.table(slot.parent if isinstance(slot, LinkKey) else scan.table).rows, 1)
            fields = slot.child_fields if isinstance(slot, LinkKey) else ()
            used = prod(self._slot_domain(scan, field, rows).most for field in fields) if fields else count
            return Domain(min(used, count), min(used, count), rows, (0, count - 1))
        statistics = self._catalog.table(scan.table).statistics(slot)
        bounds = statistics.bounds
        if statistics.distinct is not None:
            return Domain(max(statistics.distinct, 1.0), max(statistics.distinct, 1.0), rows, bounds)
        return Domain(1.0, min(max(bounds[1] - bounds[0] + 1.0, 1.0), rows) if bounds else rows, rows, bounds)


def _sources(columns: frozenset[Column], definitions: Iterable[tuple[Column, Expr]]) -> frozenset[Column]:
    """`columns`, and those that the defined ones among them are computed from."""
    return columns | columns_of(expr for column, expr in definitions if column in columns)


def _combined(parts: Sequence[Domain]) -> Domain:
    if len(parts) == 1:
        return parts[0]
    most = min(prod(part.most for part in parts), MOST_ROWS)
    return Domain(max(part.fewest for part in parts), most, max(part.rows for part in parts))
