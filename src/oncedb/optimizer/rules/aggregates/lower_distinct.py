from __future__ import annotations

from oncedb.datatypes.types import BIGINT
from oncedb.functions import aggregate_traits, cast
from oncedb.functions.sketches import is_sketch
from oncedb.optimizer.building import column_for, computed, only_if, reading, same_value
from oncedb.optimizer.combining import can_roll_up, rolled_up
from oncedb.optimizer.context import Context
from oncedb.optimizer.facts import Facts
from oncedb.plan.expressions import (
    AggregateCall,
    Call,
    Column,
    Expr,
    SortKey,
    fresh,
    new_column,
    predicate,
    substitute,
)
from oncedb.plan.nodes import Aggregate, Join, JoinKind, Plan
from oncedb.plan.traversal import bottom_up

_Calls = list[tuple[Column, AggregateCall]]


def lower_distinct(plan: Plan, context: Context) -> Plan:
    """count(DISTINCT x) by k  =>  count(x) by k, over the groups of (k, x).

    `histogram(x)` lists those groups with their sizes. Other aggregates are computed per inner group and
    combined. Each further distinct argument takes another pass over the input, and the passes are joined on
    the keys. So do sketches, which the executor builds apart from all else.
    """

    def rewrite(node: Plan) -> Plan:
        if isinstance(node, Aggregate) and _needs_passes(node):
            return _lowered(node, context.facts)
        return node

    return bottom_up(plan, rewrite)


def can_lower(call: AggregateCall) -> bool:
    """Whether it takes one argument, or a cast of the value that tells its rows apart."""
    match call.args:
        case (_,):
            return aggregate_traits(call).additive
        case (Call("cast", (source,)), value):
            return aggregate_traits(call).additive and source == value
    return False


def _needs_passes(aggregate: Aggregate) -> bool:
    calls = [call for _, call in aggregate.aggregates]
    return any(map(_is_by_value, calls)) or len({is_sketch(call) for call in calls}) > 1


def _is_by_value(call: AggregateCall) -> bool:
    traits = aggregate_traits(call)
    return traits.tallies or (call.distinct and not traits.lists)


def _lowered(aggregate: Aggregate, facts: Facts) -> Plan:
    distinct: dict[Expr, _Calls] = {}
    plain: _Calls = []
    sketches: _Calls = []
    for column, call in aggregate.aggregates:
        if is_sketch(call):
            sketches.append((column, call))
        elif not _is_by_value(call):
            plain.append((column, call))
        else:  # `lower_holistic` leaves only those that skip NULLs, so a FILTER can become one
            argument = only_if(call.filter, call.args[-1]) if call.filter else call.args[-1]
            distinct.setdefault(argument, []).append((column, call))
    passes: list[tuple[Expr | None, _Calls]] = list(distinct.items())
    if passes and all(aggregate_traits(call).beside_distinct and can_roll_up(call) for _, call in plain):
        passes[0][1].extend(plain)
    else:
        passes.append((None, plain))
    if sketches:
        passes.append((None, sketches))
    if len(passes) == 1:
        return _one_pass(aggregate.input, aggregate.keys, *passes[0])
    return _joined_passes(aggregate, passes, facts)


def _joined_passes(aggregate: Aggregate, passes: list[tuple[Expr | None, _Calls]], facts: Facts) -> Plan:
    values = [(column_for(expr), expr) for _, expr in aggregate.keys]  # once, as they may be volatile
    source = computed(aggregate.input, values)
    outputs = [column for column, _ in aggregate.keys]

    def one_pass(columns: list[Column], argument: Expr | None, calls: _Calls) -> Plan:
        rows, names = reading(source, sorted(source.columns))
        keys = tuple((column, names[value]) for column, (value, _) in zip(columns, values, strict=True))
        calls = [(column, call.map(lambda expr: substitute(expr, names))) for column, call in calls]
        return _one_pass(rows, keys, argument and substitute(argument, names), calls)

    plan = one_pass(outputs, *passes[0])
    for argument, calls in passes[1:]:
        theirs = list(map(fresh, outputs))
        right = one_pass(theirs, argument, calls)
        same = tuple(same_value(plan, a, right, b, facts) for a, b in zip(outputs, theirs, strict=True))
        plan = Join(JoinKind.INNER, plan, right, same)
    return plan


def _one_pass(
    source: Plan, keys: tuple[tuple[Column, Expr], ...], argument: Expr | None, calls: _Calls
) -> Plan:
    """Aggregates `source`. Those of `calls` that go by value all take `argument`."""
    if argument is None:
        return Aggregate(source, keys, tuple(calls))
    inner_keys = {expr: column_for(expr) for expr in (*(expr for _, expr in keys), argument)}
    value, size = inner_keys[argument], new_column("size", BIGINT)
    finals = [(column, _of_groups(call, value, size), None) for column, call in calls if _is_by_value(call)]
    parts = [(column, call, fresh(column)) for column, call in calls if not _is_by_value(call)]
    partials = [(partial, call) for _, call, partial in parts]
    if any(aggregate_traits(call).tallies for _, call in calls):
        partials.append((size, AggregateCall("count", (), BIGINT)))
    inner = Aggregate(source, tuple((column, expr) for expr, column in inner_keys.items()), tuple(partials))
    return rolled_up(inner, ((column, inner_keys[expr]) for column, expr in keys), (*finals, *parts))


def _of_groups(call: AggregateCall, value: Column, size: Column) -> AggregateCall:
    """The same, from a row for each value."""
    if not aggregate_traits(call).tallies:
        return AggregateCall(call.name, (cast(value, call.args[0].type),), call.type)
    entry = Call("row", (value, cast(size, call.type.value)), call.type.element)
    return AggregateCall(
        "list", (entry,), call.type, False, predicate("is_not_null", value), (SortKey(value),)
    )
