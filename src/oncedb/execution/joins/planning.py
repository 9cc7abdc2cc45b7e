"""Choosing how each join runs, and putting together those that need a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.execution.collecting import collect
from oncedb.execution.joins import existence
from oncedb.execution.joins.arms import backward_key, link_key
from oncedb.execution.joins.filters import Pending, destinations
from oncedb.execution.joins.linked import LinkJoin, single_row_join
from oncedb.execution.joins.sides import Side
from oncedb.execution.joins.steps import Probe
from oncedb.execution.joins.tables import KeyTable, SizeCheck
from oncedb.execution.joins.verdicts import Conversion, Fact
from oncedb.execution.kernel import Getter
from oncedb.execution.pipeline import Stream
from oncedb.execution.run import Late, Run
from oncedb.execution.scans import over
from oncedb.execution.selection import Condition
from oncedb.execution.spilling.joins import by_partition, check_side
from oncedb.execution.table_scan import children_of
from oncedb.plan.expressions import Column, Expr, Literal, columns_of, predicate
from oncedb.plan.nodes import Join, JoinKey, JoinKind, Plan, Scan
from oncedb.plan.tables import StreamedTable
from oncedb.plan.traversal import expressions, rounds_read
from oncedb.plan.vectors import Relation

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

# The left side runs first, to filter the right, if it has this share of the right's keys and work at most.
_LEFT_FIRST_KEYS = 0.25
_LEFT_FIRST_ROWS = 0.125
# What it costs to look among one parent's children, against scanning a child and marking its parent.
_ADJACENT_VISIT = 8
_SCATTERED_VISIT = 30
_SPILLED = "spilled", "both sides, by partition"


def lower_join(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream:
    if join.kind is JoinKind.FULL:
        return _full_join(lowering, join, needed)
    if key := link_key(join):
        return LinkJoin(lowering, join, key, needed).lower()
    if not join.keys and lowering.advice.has_at_most_one_row(join.right):
        return single_row_join(lowering, join, needed)
    return _through_children(lowering, join, needed) or _TableJoin(lowering, join, needed).lower()


def _through_children(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream | None:
    if join.kind.keeps_right_columns or not (found := backward_key(join)):
        return None
    key, link_name = found
    link = lowering.catalog.link(link_name)
    visit = _ADJACENT_VISIT if link.parents.ascending else _SCATTERED_VISIT
    if lowering.advice.rows(join.left) * visit > link.parents.rows:
        return None
    if not link.children:
        lowering.wanted_children.add(link_name)
        return None
    wanted = needed | columns_of(expressions(join))
    arm, stream = lowering.arm(join.right, wanted), lowering.stream(join.left, wanted)
    lowering.conclude(
        stream, join, existence.among_children(stream.scope, join, key, arm, children_of(link_name))
    )
    kept = ("filter", "kept"), ("reason", "few rows reach it, so each looks among its own children")
    lowering.describe(join, lambda run: [("method", "link+backward"), *(kept if run else ())])
    return stream


class _TableJoin:
    def __init__(self, lowering: Lowering, join: Join, needed: frozenset[Column]) -> None:
        self._lowering, self._join, self._needed = lowering, join, needed
        self._wanted = needed | columns_of(expressions(join))
        self._filters = lowering.join_filter_limit > 0 and not any(map(functions.is_volatile, join.conjuncts))
        self._drops = join.kind in (JoinKind.INNER, JoinKind.SEMI)
        self._is_partitioned = join in (lowering.partitioned or ())
        self._conversion: Conversion | None = None
        self._reductions: list[Conversion] = []

    def lower(self) -> Stream:
        lowering, join = self._lowering, self._join
        left = self._left_first()
        compared = join.key_of(join.test) if join.test else None
        compared = None if compared and compared.null_safe else compared
        keys = [key.right for key in join.keys]
        keys += (compared.right, predicate("is_null", compared.right)) if compared else ()
        others = [*join.residual, *([join.test] if join.test and not compared else [])]
        read = (self._needed | columns_of(others)) & join.right.columns
        hashed = (*join.keys, *([compared] if compared else [])) if self._is_partitioned else ()
        right = self._partitioned(lowering.stream(join.right, self._wanted), join.right, hashed)
        side = Side(right, keys, read, [key.right for key in hashed], _size_check(lowering, join))
        only_keys = not join.kind.keeps_right_columns and not others
        table = (
            side.members(join.keys, lowering.advice.rows(join.right))
            if only_keys and not hashed
            else side.table(join.keys)
        )
        pending, matching = self._convert(side, table, bool(read))
        if left is None:
            for keys_filter in pending:
                lowering.push(join.left, keys_filter)
            left = lowering.stream(join.left, self._wanted)
        else:
            for keys_filter in pending:
                left.require(keys_filter.keys.condition(left.scope, keys_filter.expr))
        left = self._partitioned(left, join.left, hashed)
        converted = self._conversion.is_full if self._conversion else lambda _: False
        if join.kind.keeps_right_columns:
            _probe(left, join, side, table, matching, converted)
            if join.kind is JoinKind.INNER:
                lowering.require(left, Join(JoinKind.INNER, join.left, join.right), join.residual)
        elif compared:
            lowering.conclude(left, join, existence.null_aware(left.scope, side, join, compared))
        else:
            exists = existence.in_table(left.scope, side, table, join.keys, join.residual, join.test)
            if self._conversion:
                share = 0.5 if join.residual else 1.0
                left.require(Condition(exists, lambda run: None if converted(run) else matching(run) * share))
            else:
                lowering.conclude(left, join, exists)
        lowering.describe(join, lambda run: self._facts(run, table))
        return left

    def _partitioned(self, stream: Stream, plan: Plan, keys: Sequence[JoinKey]) -> Stream:
        exprs = [key.left if plan is self._join.left else key.right for key in keys]
        return by_partition(stream, exprs, sorted(self._wanted & plan.columns)) if keys else stream

    def _convert(self, side: Side, table: KeyTable, read: bool) -> tuple[list[Pending], Getter[float]]:
        """The filters for the left side, and the share of the rows that pass them which have a match."""
        lowering, join = self._lowering, self._join
        if not self._drops or not join.keys or self._is_partitioned:
            return [], lambda _: 1.0
        obstacle = (
            "its key has several columns" if len(join.keys) > 1
            else "it has other conditions" if join.residual
            else "its columns are read" if read
            else ""
        )  # fmt: skip
        limit = lowering.join_filter_limit if self._filters else 0
        self._conversion = Conversion(table, limit, obstacle, needs_unique=join.kind is JoinKind.INNER)
        pending, shares = [], []
        for key in join.keys if limit else ():
            column = table if len(join.keys) == 1 else side.table([key])
            keys, share = self._conversion.filter(
                column, lowering.advice.values(join.left, key.left), varies=lowering.varies(join.right)
            )
            pending.append(Pending(keys, key.left))
            shares.append(share)
        return pending, shares[0] if len(shares) == 1 else lambda _: 1.0

    def _left_first(self) -> Stream | None:
        """Finishes a small left side, and filters the right by its keys."""
        lowering, join, advice = self._lowering, self._join, self._lowering.advice
        if (
            not self._filters
            or lowering.is_in_arm(join)
            or lowering.varies(join.left) > lowering.varies(join.right)
        ):
            return None
        if self._drops and any(self._is_looked_up(join.left, key.left) for key in join.keys):
            return None  # without the right side's keys, the left would be read whole
        if lowering.rounds and rounds_read(join.left) > rounds_read(join.right):
            return None  # unfiltered, the right side serves every round of the recursion
        keys = [
            key
            for key in join.keys
            if advice.distinct(join.left, key.left) <= _LEFT_FIRST_KEYS * advice.values(join.right, key.right)
            and advice.rows(join.left) <= _LEFT_FIRST_ROWS * self._rows_reached(join.right, key.right)
        ]
        if not keys:
            return None
        columns = sorted(self._wanted & join.left.columns)
        relation = collect(lowering.stream(join.left, self._wanted), columns)
        for key in keys:
            flipped = [JoinKey(key.right, key.left, key.null_safe)]
            table = Side(over(relation, columns), [key.left], ()).table(flipped)
            self._reductions.append(
                reduction := Conversion(table, lowering.join_filter_limit, "", needs_unique=False)
            )
            keys_filter, _ = reduction.filter(
                table, advice.values(join.right, key.right), varies=lowering.varies(join.left)
            )
            lowering.push(join.right, Pending(keys_filter, key.right))
        return over(relation, columns, "left side")

    def _is_looked_up(self, plan: Plan, expr: Expr) -> bool:
        if isinstance(plan, Scan):
            table = self._lowering.catalog.table(plan.table)
            fields = table.lookup_fields if isinstance(table, StreamedTable) else ()
            return any(column == expr and slot in fields for column, slot in plan.slots)
        return any(self._is_looked_up(*destination) for destination in destinations(plan, expr))

    def _rows_reached(self, plan: Plan, expr: Expr) -> float:
        """The most rows among which a filter on `expr` will get to choose."""
        below = (self._rows_reached(*destination) for destination in destinations(plan, expr))
        return max(below, default=self._lowering.advice.rows(plan))

    def _facts(self, run: Run | None, table: KeyTable) -> Iterator[Fact]:
        join = self._join
        dense = run is not None and run.known.get(table.bitmap) is not None
        method = "loop" if not join.keys else "array" if dense else "hash"
        yield "method", f"link+{method}" if join.linked else method
        if run is None:
            return
        if self._conversion:
            yield from self._conversion.facts(run)
        elif self._is_partitioned:
            yield from (("filter", "kept"), ("reason", "its right side is larger than memory"), _SPILLED)
        else:
            yield "filter", "kept"
            yield (
                "reason",
                "it has no key"
                if self._drops
                else f"a {join.kind.value} join needs the rows without a match",
            )
        if self._reductions:
            yield "right rows saved", str(sum(run.tallies[each, "rows saved"] for each in self._reductions))


def _size_check(lowering: Lowering, join: Join) -> SizeCheck | None:
    """None if the join is partitioned already, or cannot be."""
    keyed = join.keys or (join.test and (compared := join.key_of(join.test)) and not compared.null_safe)
    if lowering.partitioned is None or join in lowering.partitioned or lowering.is_in_arm(join) or not keyed:
        return None
    return partial(check_side, lowering.root, join)


def _probe(
    stream: Stream, join: Join, side: Side, table: KeyTable, matching: Getter[float], converted: Getter[bool]
) -> None:
    scope, keys = stream.scope, [key.left for key in join.keys]
    first, match = table.first(scope, keys), side.bind(scope)
    stream.steps.append(Probe(join.kind, table, keys, first, match, join.residual, matching, converted))


def _full_join(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream:
    """The LEFT join, and then the right rows that have no match."""
    wanted = needed | columns_of(expressions(join))
    ours, theirs = (sorted(wanted & side.columns) for side in (join.left, join.right))
    hashed = join.keys if join in (lowering.partitioned or ()) else ()

    def rows(plan: Plan, keys: Sequence[Expr], columns: Sequence[Column]) -> Late[Relation]:
        stream = lowering.stream(plan, frozenset(columns))
        return collect(by_partition(stream, keys, columns) if keys else stream, columns)

    left = rows(join.left, [key.left for key in hashed], ours)
    right = rows(join.right, [key.right for key in hashed], theirs)
    outputs = sorted(needed & join.columns)

    def prepared(of: Join, stream: Stream, columns: Sequence[Column]) -> tuple[Side, KeyTable]:
        keys = [key.right for key in of.keys]
        side = Side(stream, keys, columns, keys if hashed else (), _size_check(lowering, join))
        return side, side.table(of.keys)

    matched, outer = over(left, ours), replace(join, kind=JoinKind.LEFT)
    _probe(matched, outer, *prepared(outer, over(right, theirs), theirs), lambda _: 1.0, lambda _: False)
    unmatched, anti = over(right, theirs), Join(JoinKind.ANTI, join.right, join.left, join.conjuncts)
    side, table = prepared(anti, over(left, ours), ours)
    exists = existence.in_table(unmatched.scope, side, table, anti.keys, anti.residual, None)
    unmatched.require(Condition(predicate("not", exists)))
    padded = [column if column in join.right.columns else Literal(None, column.type) for column in outputs]
    kept = ("filter", "kept"), ("reason", "a full join needs the rows without a match")
    lowering.describe(join, lambda run: [("method", "hash" if join.keys else "loop"), *(kept if run else ())])
    lowering.describe(join, lambda _: [_SPILLED] if hashed else ())
    parts = collect(matched, outputs), collect(unmatched, padded)
    return lowering.concatenated(lambda run: [part(run) for part in parts], outputs)
