from __future__ import annotations

from dataclasses import replace

from oncedb.functions import is_volatile
from oncedb.optimizer.building import column_for, reading, same_value
from oncedb.optimizer.context import Context
from oncedb.plan.copying import copy_plan
from oncedb.plan.expressions import AggregateCall, substitute
from oncedb.plan.nodes import Aggregate, Filter, Join, JoinKind, Plan, Shared, Window
from oncedb.plan.patterns import last_rank
from oncedb.plan.traversal import bottom_up, expressions

_LEAST_ROWS = 500_000  # fewer do not repay more kernels
_LEAST_ROWS_PER_PARTITION = 16


def keep_leaders(plan: Plan, context: Context) -> Plan:
    """rank() OVER (PARTITION BY k ORDER BY t) = 1  =>  the same, of only the rows whose t is min(t) by k

    Grouping and a join take less time than sorting. Not where a NULL would come first, which `min` skips.
    """

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Filter) or last_rank(node) != 1:
            return node
        window = node.input
        assert isinstance(window, Window)
        return (
            replace(node, input=replace(window, input=_leaders(window, context)))
            if _pays(window, context)
            else node
        )

    return bottom_up(plan, rewrite)


def _pays(window: Window, context: Context) -> bool:
    if not window.order or window.calls[0][1].order or any(map(is_volatile, expressions(window))):
        return False
    first, source = window.order[0], window.input
    if not all(expr.columns for expr in (*window.partition, first.expr)):
        return False
    if first.nulls_first and context.facts.nullable(source, first.expr):
        return False
    if any(expr.type.is_nested for expr in (*window.partition, first.expr)):
        return False
    partitions = Aggregate(source, tuple((column_for(expr), expr) for expr in window.partition), ())
    return context.estimates.rows(source) >= max(
        _LEAST_ROWS, _LEAST_ROWS_PER_PARTITION * context.estimates.rows(partitions)
    )


def _leaders(window: Window, context: Context) -> Plan:
    copy, names = copy_plan(window.input)
    rows = Shared(copy, tuple((column, names[column]) for column in sorted(window.input.columns)))
    again, renamed = reading(copy, (names[column] for column in sorted(window.input.columns)))
    inner = {column: renamed[names[column]] for column in window.input.columns}
    first, exprs = window.order[0], (*window.partition, window.order[0].expr)
    *keys, best = theirs = [column_for(expr) for expr in exprs]
    *grouped, value = (substitute(expr, inner) for expr in exprs)
    call = AggregateCall("max" if first.descending else "min", (value,), value.type)
    groups = Aggregate(again, tuple(zip(keys, grouped, strict=True)), ((best, call),))
    same = (same_value(rows, a, groups, b, context.facts) for a, b in zip(exprs, theirs, strict=True))
    return Join(JoinKind.SEMI, rows, groups, tuple(same))
