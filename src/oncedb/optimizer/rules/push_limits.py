from __future__ import annotations

from dataclasses import replace

from oncedb.functions import is_volatile
from oncedb.optimizer.building import filtered
from oncedb.optimizer.context import Context
from oncedb.plan.nodes import Compute, Filter, Limit, Plan, Recursive, Window
from oncedb.plan.patterns import is_row_number
from oncedb.plan.traversal import bottom_up


def push_limits(plan: Plan, context: Context) -> Plan:
    """Limit(Compute(x))  =>  Compute(Limit(x)), so that a Limit sits on its Sort and makes it a top-k.

    It is repeated below `row_number() OVER ()`, which would otherwise hold all its input.
    A Recursive below a Limit is told when it has enough rows, as it might never end by itself.
    """
    return bottom_up(plan, _push)


def _only_numbers_rows(window: Window) -> bool:
    """Whether no row's value depends on the rows after it."""
    numbers = all(is_row_number(call) for _, call in window.calls)
    return numbers and not window.partition and not window.order


def _push(node: Plan) -> Plan:
    if isinstance(node, Limit) and isinstance(compute := node.input, Compute):
        return Compute(_push(replace(node, input=compute.input)), compute.definitions)
    if isinstance(node, Limit) and node.count is not None:
        below = node.input
        if isinstance(below, Window) and _only_numbers_rows(below):
            rows = _push(Limit(below.input, node.count + node.offset))
            return replace(node, input=replace(below, input=rows))
        source, wanted = (below.input, below.conjuncts) if isinstance(below, Filter) else (below, ())
        if isinstance(source, Recursive) and not source.shows_all and not any(map(is_volatile, wanted)):
            stopping = replace(source, enough=node.count + node.offset, wanted=wanted)
            return replace(node, input=filtered(stopping, wanted))
    return node
