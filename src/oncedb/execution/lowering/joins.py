"""Choosing how each join runs, and putting together those that need a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

from oncedb import functions
from oncedb.columns.tables import StreamedTable
from oncedb.columns.vectors import Relation
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.lowering.addressable import backward_key, has_batch_calls, link_key
from oncedb.execution.lowering.context import Lowering
from oncedb.execution.lowering.link_joins import link_join, single_row_join
from oncedb.execution.lowering.pushdown import PushedFilter, destinations
from oncedb.execution.operators.join.build import BuildSide
from oncedb.execution.operators.join.existence import among_children, in_table, null_aware
from oncedb.execution.operators.join.filters import Decision, JoinFilters, share_with_match
from oncedb.execution.operators.join.probe import Probe, calls_batches
from oncedb.execution.operators.join.ranges import JoinTable, RangeTable, inequalities
from oncedb.execution.operators.join.spilling import by_partition, check_side
from oncedb.execution.operators.scan.table import link_named
from oncedb.execution.structures.collect import collect
from oncedb.execution.structures.key_tables import KeyTable, SizeCheck
from oncedb.execution.structures.relations import end_to_end, over
from oncedb.physical.methods import BackwardJoinMethod, TableJoinMethod
from oncedb.physical.values import NOTHING, Constant, Fact, Value, tuple_of
from oncedb.plan.expressions import Column, Expr, Literal, columns_of, predicate
from oncedb.plan.nodes import Join, JoinKey, JoinKind, Plan, Scan
from oncedb.plan.traversal import expressions, rounds_read

# The left side runs first, to filter the right, if it has this share of the right's keys and work at most.
_LEFT_FIRST_KEYS = 0.25
_LEFT_FIRST_ROWS = 0.125
# What it costs to look among one parent's children, against scanning a child and marking its parent.
_ADJACENT_VISIT = 8
_SCATTERED_VISIT = 30
_CACHED_ROWS, _LONG_CHAIN = 1 << 18, 4
_ALL, _NEVER = Constant(1.0), Constant(False)


def lower_join(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream:
    if join.kind is JoinKind.FULL:
        return _full_join(lowering, join, needed)
    if key := link_key(join):
        return link_join(lowering, join, key, needed)
    if not join.keys and lowering.advice.has_at_most_one_row(join.right):
        return single_row_join(lowering, join, needed)
    return _through_children(lowering, join, needed) or _TableJoin(lowering, join, needed).lower()


def _through_children(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream | None:
    if join.kind.keeps_right_columns or has_batch_calls(join) or not (found := backward_key(join)):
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
    right, stream = lowering.addressed(join.right, wanted), lowering.stream(join.left, wanted)
    children = link_named(link_name).attr("children")
    lowering.conclude(stream, join, among_children(stream.scope, join, key, right, children))
    lowering.methods[join].append(BackwardJoinMethod())
    return stream


class _TableJoin:
    def __init__(self, lowering: Lowering, join: Join, needed: frozenset[Column]) -> None:
        self._lowering, self._join, self._needed = lowering, join, needed
        self._wanted = needed | columns_of(expressions(join))
        self._filters = lowering.join_filter_limit > 0 and not any(map(functions.is_volatile, join.conjuncts))
        self._drops = join.kind in (JoinKind.INNER, JoinKind.SEMI)
        self._is_partitioned = join in (lowering.partitioned or ())
        self._join_filters: JoinFilters | None = None
        self._reductions: list[Value[Decision]] = []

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
        sorted_by = keys if not hashed and self._has_long_chains() else ()
        side = BuildSide(
            right, keys, read, [key.right for key in hashed], _size_check(lowering, join), sorted_by
        )
        only_keys = not join.kind.keeps_right_columns and not others
        table = (
            side.members(join.keys, lowering.advice.rows(join.right))
            if only_keys and not hashed
            else side.table(join.keys)
        )
        pushed, matching = self._convert(side, table, bool(read))
        if left is None:
            for each in pushed:
                lowering.push(join.left, each)
            left = lowering.stream(join.left, self._wanted)
        else:
            for each in pushed:
                each.apply_to(left)
        left = self._partitioned(left, join.left, hashed)
        converted = self._join_filters.is_full if self._join_filters else _NEVER
        probed = table if hashed or compared else _in_ranges(lowering, join, side, table)
        if join.kind.keeps_right_columns:
            _probe(left, join, side, probed, matching, converted)
            if join.kind is JoinKind.INNER:
                lowering.require(left, Join(JoinKind.INNER, join.left, join.right), join.residual)
        elif compared:
            lowering.conclude(left, join, null_aware(left.scope, side, join, compared))
        else:
            exists = _exists(left, join, side, probed, may_add_step=not lowering.is_addressed(join))
            if self._join_filters:
                share = 0.5 if join.residual else 1.0
                left.require(Condition(exists, Fact(share_with_match, converted, matching, passing=share)))
            else:
                lowering.conclude(left, join, exists)
        decision = self._join_filters.decision if self._join_filters else None
        lowering.methods[join].append(
            TableJoinMethod(
                table.bitmap,
                decision,
                self._is_partitioned,
                self._reductions,
                probed.sorted if isinstance(probed, RangeTable) else None,
            )
        )
        return left

    def _has_long_chains(self) -> bool:
        """Whether probes will visit most rows of a large right side, many for each key.

        Each step along a chain waits for memory, unless a key's rows lie together.
        """
        join, advice = self._join, self._lowering.advice
        rows = advice.rows(join.right)
        if not (
            join.kind.keeps_right_columns and join.keys and advice.rows(join) >= rows / 2 >= _CACHED_ROWS
        ):
            return False
        return prod(advice.distinct(join.right, key.right) for key in join.keys) * _LONG_CHAIN <= rows

    def _partitioned(self, stream: Stream, plan: Plan, keys: Sequence[JoinKey]) -> Stream:
        exprs = [key.left if plan is self._join.left else key.right for key in keys]
        return by_partition(stream, exprs, sorted(self._wanted & plan.columns)) if keys else stream

    def _convert(
        self, side: BuildSide, table: KeyTable, read: bool
    ) -> tuple[list[PushedFilter], Value[float]]:
        """The filters for the left side, and the share of the rows that pass them which have a match."""
        lowering, join = self._lowering, self._join
        if not self._drops or not join.keys or self._is_partitioned:
            return [], _ALL
        obstacle = (
            "its key has several columns" if len(join.keys) > 1
            else "it has other conditions" if join.residual
            else "its columns are read" if read
            else ""
        )  # fmt: skip
        limit = lowering.join_filter_limit if self._filters else 0
        self._join_filters = JoinFilters(table, limit, obstacle, needs_unique=join.kind is JoinKind.INNER)
        pushed, shares = [], []
        for key in join.keys if limit else ():
            column = table if len(join.keys) == 1 else side.table([key])
            keys, share = self._join_filters.by(
                column,
                lowering.advice.values(join.left, key.left),
                varies=lowering.varies(join.right),
                probed=read and column is table and join.kind.keeps_right_columns,
            )
            pushed.append(PushedFilter(keys, key.left))
            shares.append(share)
        return pushed, shares[0] if len(shares) == 1 else _ALL

    def _left_first(self) -> Stream | None:
        """Finishes a small left side, and filters the right by its keys."""
        lowering, join, advice = self._lowering, self._join, self._lowering.advice
        if (
            not self._filters
            or lowering.is_addressed(join)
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
            table = BuildSide(over(relation, columns), [key.left], ()).table(flipped)
            reduction = JoinFilters(table, lowering.join_filter_limit, "", needs_unique=False)
            self._reductions.append(reduction.decision)
            keys_filter, _ = reduction.by(
                table, advice.values(join.right, key.right), varies=lowering.varies(join.left)
            )
            lowering.push(join.right, PushedFilter(keys_filter, key.right))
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


def _in_ranges(lowering: Lowering, join: Join, side: BuildSide, table: KeyTable) -> JoinTable:
    bounds, probes = inequalities(join), max(lowering.advice.rows(join.left), 1)
    return RangeTable(side, table, join.keys, bounds, probes) if bounds else table


def _size_check(lowering: Lowering, join: Join) -> SizeCheck | None:
    """None if the join is partitioned already, or cannot be."""
    keyed = join.keys or (join.test and (compared := join.key_of(join.test)) and not compared.null_safe)
    if (
        lowering.partitioned is None
        or join in lowering.partitioned
        or lowering.is_addressed(join)
        or not keyed
    ):
        return None
    return partial(check_side, lowering.root, join)


def _probe(
    stream: Stream,
    join: Join,
    side: BuildSide,
    table: JoinTable,
    matching: Value[float],
    converted: Value[bool],
) -> Column:
    """Returns the match."""
    scope, keys = stream.scope, [key.left for key in join.keys]
    first, match = table.first(scope, keys), side.bind(scope)
    step = Probe(join.kind, table, keys, first, match, scope.carry(), join.residual, matching, converted)
    stream.steps.append(step)
    return match


def _exists(stream: Stream, join: Join, side: BuildSide, table: JoinTable, *, may_add_step: bool) -> Expr:
    """Of a SEMI, ANTI or MARK join. It takes a step only where that saves calling Python for each pair."""
    if join.residual and may_add_step and not join.test:
        side.bind(stream.scope)
        if calls_batches(stream.scope, join.residual):
            return predicate("is_not_null", _probe(stream, join, side, table, _ALL, _NEVER))
    return in_table(stream.scope, side, table, join.keys, join.residual, join.test)


def _full_join(lowering: Lowering, join: Join, needed: frozenset[Column]) -> Stream:
    """The LEFT join, and then the right rows that have no match."""
    wanted = needed | columns_of(expressions(join))
    ours, theirs = (sorted(wanted & side.columns) for side in (join.left, join.right))
    hashed = join.keys if join in (lowering.partitioned or ()) else ()

    def rows(plan: Plan, keys: Sequence[Expr], columns: Sequence[Column]) -> Value[Relation]:
        stream = lowering.stream(plan, frozenset(columns))
        return collect(by_partition(stream, keys, columns) if keys else stream, columns)

    left = rows(join.left, [key.left for key in hashed], ours)
    right = rows(join.right, [key.right for key in hashed], theirs)
    outputs = sorted(needed & join.columns)

    def prepared(of: Join, stream: Stream, columns: Sequence[Column]) -> tuple[BuildSide, JoinTable]:
        keys = [key.right for key in of.keys]
        side = BuildSide(stream, keys, columns, keys if hashed else (), _size_check(lowering, join))
        table = side.table(of.keys)
        return side, table if hashed else _in_ranges(lowering, of, side, table)

    matched, outer = over(left, ours), replace(join, kind=JoinKind.LEFT)
    _probe(matched, outer, *prepared(outer, over(right, theirs), theirs), _ALL, _NEVER)
    unmatched, anti = over(right, theirs), Join(JoinKind.ANTI, join.right, join.left, join.conjuncts)
    side, table = prepared(anti, over(left, ours), ours)
    unmatched.require(Condition(predicate("not", _exists(unmatched, anti, side, table, may_add_step=True))))
    padded = [column if column in join.right.columns else Literal(None, column.type) for column in outputs]
    lowering.methods[join].append(TableJoinMethod(NOTHING, None, bool(hashed)))
    parts = collect(matched, outputs), collect(unmatched, padded)
    return over(end_to_end(tuple_of(parts)), outputs, "union")
