"""Percentiles of one value in the same groups are read from one sort. Other aggregates come along."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.functions import aggregate_traits
from oncedb.optimizer.building import column_for, computed
from oncedb.optimizer.estimates import Estimates
from oncedb.plan.display import show_expr
from oncedb.plan.expressions import AggregateCall, Expr, SortKey, new_column
from oncedb.plan.nodes import Aggregate, Plan
from oncedb.sharing.predicates import calls_in_order

_Key = tuple[Plan, tuple[Expr, ...], frozenset[tuple[SortKey, ...]]]
_Calls = frozenset[AggregateCall]


class Percentiles:
    name = "percentile ranks"

    def read(self, node: Plan) -> tuple[_Key, _Calls] | None:
        if not isinstance(node, Aggregate):
            return None
        calls = frozenset(call for _, call in node.aggregates)
        orders = frozenset(call.order for call in calls if aggregate_traits(call).quantile)
        return ((node.input, tuple(expr for _, expr in node.keys), orders), calls) if orders else None

    def cover(self, needs: Sequence[_Calls]) -> _Calls:
        return frozenset[AggregateCall]().union(*needs)

    def produce(self, key: _Key, cover: _Calls, estimates: Estimates) -> Plan:
        rows, keys, _ = key
        calls = tuple((new_column(call.name, call.type), call) for call in calls_in_order(cover))
        return Aggregate(rows, tuple((column_for(expr), expr) for expr in keys), calls)

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        assert isinstance(reader, Aggregate) and isinstance(producer, Aggregate)
        made = {what: column for column, what in (*producer.keys, *producer.aggregates)}
        return computed(producer, ((c, made[what]) for c, what in (*reader.keys, *reader.aggregates)))

    def describe(self, need: _Calls) -> str:
        ranks = sorted({show_expr(call.args[1]) for call in need if aggregate_traits(call).quantile})
        return f"rank{'s' * (len(ranks) > 1)} {', '.join(ranks)}"
