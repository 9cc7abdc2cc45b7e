from __future__ import annotations

from dataclasses import replace

from oncedb.data_classes import dataclass
from oncedb.functions import is_volatile
from oncedb.optimizer.building import reading
from oncedb.optimizer.combining import can_roll_up, rolled_up
from oncedb.optimizer.context import Context
from oncedb.plan.expressions import AggregateCall, Column, Expr, fresh, substitute
from oncedb.plan.nodes import Aggregate, Compute, Plan, Shared, UnionAll
from oncedb.plan.traversal import bottom_up, expressions


def roll_up(plan: Plan, context: Context) -> Plan:
    """sum(x) by (a, b) UNION ALL sum(x) by a  =>  the second from the groups of the first, as in ROLLUP.

    (1) Each branch aggregates the same shared rows, with calls whose partial results can be combined.
    (2) One branch has all the keys. Without it, each set of keys might have few groups and their union many.
    """

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, UnionAll) or len(node.inputs) < 2:
            return node
        sets = [found for branch in node.inputs if (found := _grouping_set(branch))]
        if len(sets) < len(node.inputs) or any(each.rows is not sets[0].rows for each in sets):  # (1)
            return node
        keys = list(dict.fromkeys(expr for each in sets for _, expr in each.keys))
        if all(len(each.key_set) < len(keys) for each in sets) or context.facts.outer_columns(node):  # (2)
            return node
        return replace(node, inputs=_from_finer_sets(node.inputs, sets, keys))

    return bottom_up(plan, rewrite)


@dataclass(frozen=True)
class _GroupingSet:
    """An Aggregate of shared `rows`, in terms of their own columns."""

    rows: Plan
    keys: tuple[tuple[Column, Expr], ...]
    calls: tuple[tuple[Column, AggregateCall], ...]

    @property
    def key_set(self) -> frozenset[Expr]:
        return frozenset(expr for _, expr in self.keys)


@dataclass(frozen=True)
class _Groups:
    plan: Plan
    keys: dict[Expr, Column]
    calls: dict[AggregateCall, Column]


def _grouping_set(node: Plan) -> _GroupingSet | None:
    while isinstance(node, Compute):
        node = node.input
    if not isinstance(node, Aggregate) or not isinstance(shared := node.input, Shared):
        return None
    if not all(can_roll_up(call) for _, call in node.aggregates):
        return None
    if any(map(is_volatile, expressions(node))):
        return None
    sources = dict(shared.outputs)
    keys = tuple((column, substitute(expr, sources)) for column, expr in node.keys)
    calls = tuple((column, call.map(lambda e: substitute(e, sources))) for column, call in node.aggregates)
    return _GroupingSet(shared.input, keys, calls)


def _from_finer_sets(
    branches: tuple[Plan, ...], sets: list[_GroupingSet], keys: list[Expr]
) -> tuple[Plan, ...]:
    made = {frozenset(keys): _finest(sets)}
    for key_set in sorted((each.key_set for each in sets), key=len, reverse=True):
        if key_set not in made:
            made[key_set] = _coarser(
                made[min((finer for finer in made if key_set < finer), key=len)], key_set
            )

    def rebuilt(node: Plan, grouping: _GroupingSet) -> Plan:
        if isinstance(node, Compute):
            return replace(node, input=rebuilt(node.input, grouping))
        groups = made[grouping.key_set]
        outputs = [(column, groups.keys[expr]) for column, expr in grouping.keys]
        outputs += ((column, groups.calls[call]) for column, call in grouping.calls)
        return Shared(groups.plan, tuple(outputs), "groups")

    return tuple(map(rebuilt, branches, sets))


def _finest(sets: list[_GroupingSet]) -> _Groups:
    keys = {expr: fresh(column) for each in sets for column, expr in each.keys}
    calls = {call: fresh(column) for each in sets for column, call in each.calls}
    rows, names = reading(sets[0].rows, sorted(sets[0].rows.columns))
    plan = Aggregate(
        rows,
        tuple((column, substitute(expr, names)) for expr, column in keys.items()),
        tuple((column, call.map(lambda expr: substitute(expr, names))) for call, column in calls.items()),
    )
    return _Groups(plan, keys, calls)


def _coarser(finer: _Groups, key_set: frozenset[Expr]) -> _Groups:
    kept = {expr: column for expr, column in finer.keys.items() if expr in key_set}
    rows, names = reading(finer.plan, (*kept.values(), *finer.calls.values()), "groups")
    keys = {expr: fresh(column) for expr, column in kept.items()}
    calls = {call: fresh(column) for call, column in finer.calls.items()}
    plan = rolled_up(
        rows,
        ((keys[expr], names[column]) for expr, column in kept.items()),
        ((calls[call], call, names[part]) for call, part in finer.calls.items()),
    )
    return _Groups(plan, keys, calls)
