"""Aggregates from their results over parts of the rows: over finer groups, or over partitions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from oncedb.datatypes.types import BIGINT, DOUBLE, HUGEINT
from oncedb.functions import aggregate_traits
from oncedb.optimizer.building import computed, or_else
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal, new_column
from oncedb.plan.nodes import Aggregate, Plan


def can_roll_up(call: AggregateCall) -> bool:
    """Whether a rule may compute it from finer groups."""
    return aggregate_traits(call).rolls_up and not call.distinct and not call.order


def states_of(call: AggregateCall) -> tuple[AggregateCall, ...]:
    """The results for finer groups that `pooled` or `rolled_up` needs, to give the call's."""
    if not aggregate_traits(call).pools:
        return (call,)
    means = (AggregateCall("running_mean", (arg,), DOUBLE, filter=call.filter) for arg in call.args)
    return *means, count_of(call), *[call] * (call.name != "running_mean")


def count_of(call: AggregateCall) -> AggregateCall:
    """The number of values that the call takes in."""
    return AggregateCall("count", call.args[:1], BIGINT, filter=call.filter)


def pooled(call: AggregateCall, states: Mapping[AggregateCall, Expr]) -> AggregateCall:
    """A moment, as a call over the finer groups that have these states."""
    parts = (states[state] for state in states_of(call))
    args = tuple(part if part.type == DOUBLE else Call("cast", (part,), DOUBLE) for part in parts)
    return AggregateCall("pooled_mean" if call.name == "running_mean" else "pooled_comoment", args, DOUBLE)


def rolled_up(
    parts: Plan,
    keys: Iterable[tuple[Column, Expr]],
    aggregates: Iterable[tuple[Column, AggregateCall, Expr | None]],
) -> Plan:
    """`parts` grouped by `keys`.

    Each aggregate is its result, its call, and the call's partial results in `parts`.
    A call without those is applied to `parts` as it stands.
    """
    totals: list[tuple[Column, AggregateCall]] = []
    counts: list[tuple[Column, Expr]] = []
    for column, call, partial in aggregates:
        if partial is None:
            totals.append((column, call))
        elif aggregate_traits(call).counts:
            total = new_column(column.label, HUGEINT)
            totals.append((total, AggregateCall("sum", (partial,), HUGEINT)))
            counts.append((column, or_else(Call("cast", (total,), call.type), Literal(0, call.type))))
        else:
            totals.append((column, AggregateCall(call.name, (partial,), call.type)))
    return computed(Aggregate(parts, tuple(keys), tuple(totals)), counts)
