from __future__ import annotations

from dataclasses import replace

from oncedb import functions
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, HUGEINT, Form
from oncedb.functions import aggregate_traits, is_volatile
from oncedb.optimizer.building import computed, only_if, or_else
from oncedb.optimizer.context import Context
from oncedb.optimizer.estimates import Estimates
from oncedb.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    Literal,
    columns_of,
    fresh,
    new_column,
    predicate,
    substitute,
)
from oncedb.plan.nodes import Aggregate, Compute, Filter, Join, JoinKind, Plan
from oncedb.plan.traversal import bottom_up, expressions, inputs, map_expressions, map_inputs

_LEAST_ROWS = 500_000  # of the join; fewer do not repay two more kernels
_LEAST_REPEATS = 8
_LEAST_GROWTH = 4  # of a join's rows over the larger of its sides
_MOST_DIGITS = 26  # of a value that can be multiplied by a count of rows


@dataclass(frozen=True)
class _Counted:
    """A plan in which one row stands for `weight` of the original's, and some columns have new `names`."""

    plan: Plan
    names: dict[Column, Expr]
    weight: Expr


def count_early(plan: Plan, context: Context) -> Plan:
    """sum(x) over Join(a, b)  =>  sum(x * n) over Join(a, the distinct rows of b, each with its count n)

    (1) Each aggregate is a count, a sum, or one that repeats make no difference to.
    (2) Only steady filters, computed columns and joins that keep or drop each row by itself lie between.
    (3) The join multiplies rows, and what is read of one side repeats, in values that are the very same.
    """

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Aggregate) or not all(_can_weigh(call) for _, call in node.aggregates):  # (1)
            return node
        read = expressions(node)
        if any(map(is_volatile, read)) or not (
            found := _counted(node.input, columns_of(read), context.estimates)
        ):
            return node
        renamed = map_expressions(node, lambda expr: substitute(expr, found.names))
        assert isinstance(renamed, Aggregate)
        return _weighed(renamed, found)

    return bottom_up(plan, rewrite)


def _can_weigh(call: AggregateCall) -> bool:
    traits = aggregate_traits(call)
    if call.order or not traits.additive or call.distinct:
        return not call.order and (traits.ignores_repeats or (call.distinct and traits.additive))
    if traits.counts:
        return True
    type = call.args[0].type  # a float's product overflows only if some order of the additions would
    return call.name == "sum" and (
        type.form is Form.FLOAT or (type.is_numeric and type.bounds[1] < 10**_MOST_DIGITS)
    )


def _counted(plan: Plan, needed: frozenset[Column], estimates: Estimates) -> _Counted | None:
    is_rowwise = isinstance(plan, Filter | Compute) or (
        isinstance(plan, Join) and plan.kind is not JoinKind.FULL
    )
    if not is_rowwise or any(map(is_volatile, expressions(plan))):  # (2)
        return None
    needed |= columns_of(expressions(plan))
    sides = inputs(plan)
    if isinstance(plan, Join) and plan.kind not in (JoinKind.INNER, JoinKind.LEFT):
        sides = sides[:1]
    elif isinstance(plan, Join) and (side := _repeating_side(plan, needed, estimates)):
        return _within(plan, side, _distinct_rows(side, needed))
    for side in sides:
        if found := _counted(side, needed, estimates):
            return _within(plan, side, found)
    return None


def _repeating_side(join: Join, needed: frozenset[Column], estimates: Estimates) -> Plan | None:  # (3)
    rows = estimates.rows(join)
    # A LEFT join cannot swap its sides, so it may have a large one to build its table of.
    most = estimates.rows(join.left) if join.kind is JoinKind.LEFT else max(map(estimates.rows, inputs(join)))
    if rows < max(_LEAST_ROWS, _LEAST_GROWTH * most):
        return None
    repeats = {
        side: estimates.rows(side) / estimates.combinations(side, needed)
        for side in inputs(join)
        if (read := needed & side.columns) and all(column.type.is_plain for column in read)
    }
    return max(
        (side for side in repeats if repeats[side] >= _LEAST_REPEATS), key=repeats.__getitem__, default=None
    )


def _distinct_rows(side: Plan, needed: frozenset[Column]) -> _Counted:
    names = {column: fresh(column) for column in sorted(needed & side.columns)}
    count = new_column("repeats", BIGINT)
    keys = tuple((new, old) for old, new in names.items())
    return _Counted(Aggregate(side, keys, ((count, AggregateCall("count", (), BIGINT)),)), dict(names), count)


def _within(plan: Plan, side: Plan, found: _Counted) -> _Counted:
    renamed = map_expressions(plan, lambda expr: substitute(expr, found.names))
    is_padded = isinstance(plan, Join) and plan.kind is JoinKind.LEFT and side is plan.right
    weight = or_else(found.weight, Literal(1, BIGINT)) if is_padded else found.weight
    return _Counted(
        map_inputs(renamed, lambda each: found.plan if each is side else each), found.names, weight
    )


def _weighed(node: Aggregate, found: _Counted) -> Plan:
    totals: list[tuple[Column, AggregateCall]] = []
    counts: list[tuple[Column, Expr]] = []
    for column, call in node.aggregates:
        traits = aggregate_traits(call)
        if call.distinct or traits.ignores_repeats:
            totals.append((column, call))
        elif traits.counts:
            weight = (
                only_if(predicate("is_not_null", call.args[0]), found.weight) if call.args else found.weight
            )
            totals.append(
                (
                    total := new_column(column.label, HUGEINT),
                    AggregateCall("sum", (weight,), HUGEINT, filter=call.filter),
                )
            )
            counts.append((column, or_else(Call("cast", (total,), call.type), Literal(0, call.type))))
        else:
            totals.append((column, replace(call, args=(_times(call, found.weight),))))
    return computed(Aggregate(found.plan, node.keys, tuple(totals)), counts)


def _times(call: AggregateCall, weight: Expr) -> Expr:
    """The sum's argument, multiplied in the sum's own type."""
    product = functions.call("*", (functions.cast(call.args[0], call.type), weight))
    return functions.cast(product, call.type)
