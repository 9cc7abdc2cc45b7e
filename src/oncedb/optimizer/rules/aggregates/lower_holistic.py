from __future__ import annotations

from dataclasses import replace

from oncedb.datatypes.types import BIGINT, BOOLEAN
from oncedb.functions import aggregate_traits, is_volatile
from oncedb.optimizer.building import column_for, computed, only_if, value_or_empty
from oncedb.optimizer.context import Context
from oncedb.optimizer.rules.aggregates.lower_distinct import can_lower
from oncedb.plan.expressions import (
    AggregateCall,
    Column,
    Expr,
    SortKey,
    WindowCall,
    fresh,
    new_column,
    predicate,
)
from oncedb.plan.nodes import Aggregate, Plan, Window
from oncedb.plan.traversal import bottom_up

_Over = tuple[tuple[Expr, ...], tuple[SortKey, ...]]


def lower_holistic(plan: Plan, context: Context) -> Plan:
    """mode(x) by k  =>  any_value(m) by k, over a Window that gives each row its partition's mode m.

    So for every aggregate that needs its group's rows side by side or in order. `first` and `last` need
    only a number on each row, and become `arg_min` and `arg_max` of that. The executor makes lists, and finds
    the quantiles of machine numbers, by itself.
    """

    def rewrite(node: Plan) -> Plan:
        if isinstance(node, Aggregate) and any(_needs_window(call) for _, call in node.aggregates):
            return _Lowering(node).result()
        return node

    return bottom_up(plan, rewrite)


def _needs_window(call: AggregateCall) -> bool:
    traits = aggregate_traits(call)
    if traits.quantile and not call.distinct and call.type.is_machine_number and call.type != BOOLEAN:
        return False
    if traits.lists:
        return call.type.is_nested and not call.type.has_child_columns
    return traits.holistic or bool(call.order) or (call.distinct and not can_lower(call))


class _Lowering:
    def __init__(self, aggregate: Aggregate) -> None:
        self._aggregate = aggregate
        self._settled: dict[Expr, Column] = {}
        self._keys = tuple((column, self._once(expr)) for column, expr in aggregate.keys)
        self._windows: dict[_Over, dict[WindowCall, Column]] = {}
        self._aggregates: list[tuple[Column, AggregateCall]] = []

    def result(self) -> Plan:
        values = []
        reorders = any(call.order and _needs_window(call) for _, call in self._aggregate.aggregates)
        for column, call in self._aggregate.aggregates:
            if not _needs_window(call):
                if reorders and aggregate_traits(call).lists:
                    call = replace(call, order=(*call.order, SortKey(self._row_number(()))))
                self._aggregates.append((column, call))
            elif (picking := aggregate_traits(call).by_position) and not call.distinct:
                values.append((column, self._by_number(column, picking, call.map(self._once))))
            else:
                values.append((column, self._by_partition(column, call.map(self._once))))
        plan = computed(self._aggregate.input, ((column, expr) for expr, column in self._settled.items()))
        # Those that go by the input's own order come before any that sorts it.
        for over in sorted(self._windows, key=lambda over: (len(over[1]), len(over[0]))):
            plan = Window(plan, *over, tuple((column, call) for call, column in self._windows[over].items()))
        return computed(Aggregate(plan, self._keys, tuple(self._aggregates)), values)

    def _once(self, expr: Expr) -> Expr:
        return self._settled.setdefault(expr, column_for(expr)) if is_volatile(expr) else expr

    def _over(self, over: _Over, call: WindowCall) -> Column:
        return self._windows.setdefault(over, {}).setdefault(call, new_column(call.name, call.type))

    def _row_number(self, order: tuple[SortKey, ...]) -> Column:
        return self._over(((), order), WindowCall("row_number", (), BIGINT))

    def _grouped(self, column: Column, call: AggregateCall) -> Column:
        self._aggregates.append((column, call))
        return column

    def _by_number(self, column: Column, name: str, call: AggregateCall) -> Expr:
        number, value = self._row_number(call.order), call.args[0]
        present = AggregateCall(name, (number, predicate("is_not_null", value)), BOOLEAN, filter=call.filter)
        chosen = replace(present, args=(number, value), type=call.type)
        return only_if(
            self._grouped(new_column("present", BOOLEAN), present), self._grouped(fresh(column), chosen)
        )

    def _by_partition(self, column: Column, call: AggregateCall) -> Expr:
        over = tuple(expr for _, expr in self._keys), call.order
        value = self._over(
            over, WindowCall(call.name, call.args, call.type, distinct=call.distinct, filter=call.filter)
        )
        return value_or_empty(
            call, self._grouped(fresh(column), AggregateCall("any_value", (value,), call.type))
        )
