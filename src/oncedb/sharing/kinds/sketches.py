"""Sketches of the same values in the same groups come from one, of the largest size that any needs.

Each reader makes its own estimates from it, and its guarantee is worked out again from that size.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oncedb.functions.sketches import SKETCHES, is_sketch, size_of
from oncedb.optimizer.building import column_for, computed
from oncedb.optimizer.estimates import Estimates
from oncedb.plan.display import show_expr
from oncedb.plan.expressions import AggregateCall, Expr, new_column
from oncedb.plan.nodes import Aggregate, Plan
from oncedb.sharing.predicates import calls_in_order, in_order

Calls = frozenset[AggregateCall]  # a reader's sketches, and any exact aggregates beside them


class Sketched(NamedTuple):
    input: Plan
    keys: frozenset[Expr]
    values: frozenset[tuple[str, Expr]]  # each with its family of sketch


class Sketches:
    name = "summary capacity"

    def read(self, node: Plan) -> tuple[Sketched, Calls] | None:
        if not isinstance(node, Aggregate):
            return None
        calls = frozenset(call for _, call in node.aggregates)
        if not (values := frozenset(_largest(calls))):
            return None
        return Sketched(node.input, frozenset(expr for _, expr in node.keys), values), calls

    def cover(self, needs: Sequence[Calls]) -> Calls:
        calls = frozenset.union(*needs)
        return frozenset(call for call in calls if not is_sketch(call)).union(_largest(calls).values())

    def produce(self, key: Sketched, cover: Calls, estimates: Estimates) -> Plan:
        keys = tuple((column_for(expr), expr) for expr in in_order(key.keys))
        calls = tuple((new_column(call.name, call.type), call) for call in calls_in_order(cover))
        return Aggregate(key.input, keys, calls)

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        assert isinstance(reader, Aggregate) and isinstance(producer, Aggregate)
        keys = {expr: column for column, expr in producer.keys}
        made = {call: column for column, call in producer.aggregates}
        largest = _largest(made)
        results = [
            (column, made[largest[call.name, call.args[0]] if is_sketch(call) else call])
            for column, call in reader.aggregates
        ]
        return computed(producer, [*((column, keys[expr]) for column, expr in reader.keys), *results])

    def describe(self, need: Calls) -> str:
        return "; ".join(sorted(map(_described, _largest(need).values())))


def _largest(calls: Iterable[AggregateCall]) -> dict[tuple[str, Expr], AggregateCall]:
    sketches = sorted((call for call in calls if is_sketch(call)), key=size_of)
    return {(call.name, call.args[0]): call for call in sketches}


def _described(call: AggregateCall) -> str:
    size = size_of(call)
    error = SKETCHES[call.name].error(size)
    return (
        f"{call.name.upper()} sketch of {show_expr(call.args[0])}, size {size}, for an error of {error:.2g}"
    )
