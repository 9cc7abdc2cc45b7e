"""Aggregates of one input are grouped again from one aggregate by all their keys.

A conjunct that only some readers have becomes a key too, and they filter the groups. So do the arguments of
a DISTINCT aggregate, which cannot be combined once it is finished.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from oncedb.functions import aggregate_traits
from oncedb.optimizer.building import column_for, computed, filtered
from oncedb.optimizer.combining import can_roll_up, rolled_up
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.predicates import is_safe
from oncedb.plan.display import show_aggregate, show_expr
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, map_args, new_column
from oncedb.plan.nodes import Aggregate, Filter, Plan
from oncedb.plan.patterns import NEGATED
from oncedb.plan.traversal import expressions
from oncedb.sharing import predicates
from oncedb.sharing.predicates import Conjuncts, calls_in_order, in_order, split


class Grouping(NamedTuple):
    filters: frozenset[Conjuncts]
    keys: frozenset[Expr]
    calls: frozenset[AggregateCall]


class GroupBys:
    name = "different group-bys"

    def read(self, node: Plan) -> tuple[Plan, Grouping] | None:
        if not isinstance(node, Aggregate):
            return None
        calls = [call for _, call in node.aggregates]
        if not all(can_roll_up(call) or is_of_distinct_values(call) for call in calls):
            return None
        source, conjuncts = _rows_of(node)
        keys = {expr for _, expr in node.keys}.union(*(call.expressions for call in calls if call.distinct))
        combinable = frozenset(filter(can_roll_up, calls))
        return source, Grouping(frozenset((frozenset(conjuncts),)), frozenset(keys), combinable)

    def cover(self, needs: Sequence[Grouping]) -> Grouping:
        filters, keys, calls = zip(*needs, strict=True)
        return Grouping(frozenset.union(*filters), frozenset.union(*keys), frozenset.union(*calls))

    def produce(self, key: Plan, cover: Grouping, estimates: Estimates) -> Plan:
        tested = frozenset[Expr]().union(*cover.filters) - predicates.common(cover.filters)
        wanted = cover.keys | _keys_to_test(key, tested, estimates)
        keys = [expr for expr in in_order(wanted) if not (expr.columns and _follows_from(expr, wanted))]
        return Aggregate(
            filtered(key, predicates.union(key, cover.filters, estimates)),
            tuple((column_for(expr), expr) for expr in keys),
            tuple((new_column(call.name, call.type), call) for call in calls_in_order(cover.calls)),
        )

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        assert isinstance(reader, Aggregate) and isinstance(producer, Aggregate)
        made = {expr: column for column, expr in producer.keys}
        partial = {call: column for column, call in producer.aggregates}
        applied = split(producer.input)[1]
        own = [over_groups(conjunct, made) for conjunct in _rows_of(reader)[1] if conjunct not in applied]
        groups = Filter(producer, tuple(own)) if own else producer
        keys = tuple((column, over_groups(expr, made)) for column, expr in reader.keys)
        parts = [(column, call, partial[call]) for column, call in reader.aggregates if not call.distinct]
        distinct = [
            (c, call.map(lambda e: over_groups(e, made)), None)
            for c, call in reader.aggregates
            if call.distinct
        ]
        if {expr for _, expr in keys} == set(made.values()) and not distinct and (keys or not own):
            return computed(groups, (*keys, *((column, part) for column, _, part in parts)))
        return rolled_up(groups, keys, (*parts, *distinct))

    def describe(self, need: Grouping) -> str:
        keys = f"by {', '.join(map(show_expr, in_order(need.keys)))}" if need.keys else "in one group"
        calls = ", ".join(sorted(map(show_aggregate, need.calls))) or "groups"
        return f"{calls} {keys}, of {predicates.describe(need.filters)}"


def is_of_distinct_values(call: AggregateCall) -> bool:
    return call.distinct and aggregate_traits(call).additive and not call.order


def _rows_of(node: Aggregate) -> tuple[Plan, tuple[Expr, ...]]:
    """If anything can raise, the filter must be equal too: it may be there to keep bad rows away."""
    source, conjuncts = split(node.input)
    return (source, conjuncts) if all(map(is_safe, (*conjuncts, *expressions(node)))) else (node.input, ())


def _keys_to_test(source: Plan, conjuncts: Collection[Expr], estimates: Estimates) -> set[Expr]:
    """The conjuncts themselves, or a column in place of those on it, if it has fewer values than they do."""
    by_column: defaultdict[frozenset[Column], list[Expr]] = defaultdict(list)
    for conjunct in conjuncts:
        by_column[conjunct.columns].append(conjunct)
    keys: set[Expr] = set()
    for columns, tests in by_column.items():
        few = estimates.combinations(source, columns) <= 2 ** min(len(tests), 40)
        keys.update(columns if columns and few and all(c.type.is_plain for c in columns) else tests)
    return keys


def _follows_from(expr: Expr, keys: Collection[Expr]) -> bool:
    """Whether it can be computed for each group, from other keys."""
    return isinstance(expr, Call) and all(
        (arg in keys and arg.type.is_plain) or not arg.columns or _follows_from(arg, keys)
        for arg in expr.args
    )


def over_groups(expr: Expr, made: Mapping[Expr, Expr], *, whole: bool = True) -> Expr:
    """In terms of the keys `made`. A group of 0.0 and -0.0 can be compared, but not computed with."""
    if expr in made and (whole or expr.type.is_plain):
        return made[expr]
    compares = isinstance(expr, Call) and (expr.name in NEGATED or expr.name in ("in", "is_not_distinct"))
    return map_args(expr, lambda arg: over_groups(arg, made, whole=compares))
