from __future__ import annotations

from oncedb.functions import aggregate_traits
from oncedb.optimizer.building import column_for, computed, or_else, value_or_empty
from oncedb.optimizer.context import Context
from oncedb.optimizer.predicates import is_null_without, is_safe
from oncedb.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    Literal,
    columns_of,
    fresh,
    predicate,
    substitute,
)
from oncedb.plan.nodes import Aggregate, Compute, Join, JoinKind, Plan
from oncedb.plan.traversal import bottom_up, expressions, map_expressions

_LEAST_SHARE_JOINED = 0.7


def aggregate_early(plan: Plan, context: Context) -> Plan:
    """Aggregate(Join(one, many), by one.key)  =>  Join(one, Aggregate(many, by its join key))

    (1) The join is INNER, or LEFT with `one` on the left, and has only plain equalities.
    (2) The group keys read only `one`, and include a unique key of it on which it is joined: each of its
        rows is a group. If unmatched rows are kept, that key has no NULLs, which would share a group.
    (3) The aggregates read only `many`, and cannot raise on rows that the join would have dropped.
    (4) The join drops few of those rows, or aggregating them all would cost more than it saves.
    """

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Aggregate) or not node.keys or not node.aggregates:
            return node
        aggregate = _past_computes(node)
        join = aggregate.input
        if not isinstance(join, Join) or join.kind not in (JoinKind.INNER, JoinKind.LEFT):  # (1)
            return node
        if join.residual or not join.keys or any(key.null_safe for key in join.keys):
            return node
        result = _pushed(aggregate, join, join.left, join.right, context)
        if result is None and join.kind is JoinKind.INNER:
            result = _pushed(aggregate, join, join.right, join.left, context)
        return result or node

    return bottom_up(plan, rewrite)


def _past_computes(aggregate: Aggregate) -> Aggregate:
    compute = aggregate.input
    if not isinstance(compute, Compute) or not all(map(is_safe, expressions(compute))):
        return aggregate
    definitions = dict(compute.definitions)
    inlined = map_expressions(aggregate, lambda expr: substitute(expr, definitions))
    assert isinstance(inlined, Aggregate)
    return _past_computes(Aggregate(compute.input, inlined.keys, inlined.aggregates))


def _pushed(aggregate: Aggregate, join: Join, one: Plan, many: Plan, context: Context) -> Plan | None:
    facts, estimates = context.facts, context.estimates
    padded = join.kind is JoinKind.LEFT
    pairs = [(key.left, key.right) if one is join.left else (key.right, key.left) for key in join.keys]
    grouped = {expr for _, expr in aggregate.keys}
    key = {ours for ours, _ in pairs if isinstance(ours, Column) and ours in grouped}
    calls = [call for _, call in aggregate.aggregates]
    if not key or not columns_of(grouped) <= one.columns or not facts.is_unique(one, key):  # (2)
        return None
    if padded and (
        any(facts.nullable(one, c) for c in key) or not all(_is_known_when_padded(c, many) for c in calls)
    ):
        return None
    if not all(e.columns <= many.columns for call in calls for e in call.expressions):  # (3)
        return None
    if not all(map(is_safe, (*expressions(aggregate), *join.conjuncts))):
        return None
    matches = Join(JoinKind.INNER, one, many, join.conjuncts)
    if estimates.rows(matches) < _LEAST_SHARE_JOINED * estimates.rows(many):  # (4)
        return None

    keys = {theirs: column_for(theirs) for _, theirs in pairs}
    results = {column: (fresh(column), call) for column, call in aggregate.aggregates}
    groups = Aggregate(many, tuple((column, expr) for expr, column in keys.items()), tuple(results.values()))
    left, right = (one, groups) if padded or estimates.rows(one) >= estimates.rows(groups) else (groups, one)
    joined = Join(join.kind, left, right, tuple(predicate("=", ours, keys[theirs]) for ours, theirs in pairs))
    values = ((c, _padded_value(call, result) if padded else result) for c, (result, call) in results.items())
    return computed(joined, (*aggregate.keys, *values))


def _is_known_when_padded(call: AggregateCall, many: Plan) -> bool:
    """Whether `_padded_value` knows the value of `call` over one padded row."""
    if not call.args:
        return call.filter is None
    return aggregate_traits(call).skips_nulls and is_null_without(call.args[0], many.columns)


def _padded_value(call: AggregateCall, result: Column) -> Expr:
    return value_or_empty(call, result) if call.args else or_else(result, Literal(1, result.type))
