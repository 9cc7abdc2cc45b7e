from __future__ import annotations

from collections import Counter

from oncedb.functions import is_volatile
from oncedb.optimizer.building import computed
from oncedb.optimizer.context import Context
from oncedb.optimizer.inlining import private_copy
from oncedb.plan.nodes import Compute, Filter, Join, Plan, Scan, Series, Shared, Values
from oncedb.plan.traversal import bottom_up, expressions, nodes

_MOST_TABLES = 3
_LEAST_GROWTH = 2


def inline_shared(plan: Plan, context: Context) -> Plan:
    """Shared(x)  =>  x, so that filters and joins can reach into it.

    Only if this is the one reader, or if x is cheaper to repeat than to keep and gives the same rows again.
    """
    readings = [node for node in nodes(plan) if isinstance(node, Shared)]
    if not readings:
        return plan
    readers = Counter(reading.input for reading in readings)
    alone = {reading.outputs for reading in readings if readers[reading.input] == 1 and reading.outputs}

    def rewrite(node: Plan) -> Plan:
        if isinstance(node, Shared):
            if node.outputs in alone:
                return computed(node.input, node.outputs)
            if not node.producer and (_is_cheap(node.input) or _multiplies(node.input, context)):
                return private_copy(node)
        return node

    return bottom_up(plan, rewrite)


def _is_cheap(plan: Plan) -> bool:
    while isinstance(plan, Filter | Compute) and not any(map(is_volatile, expressions(plan))):
        plan = plan.input
    return isinstance(plan, Scan | Values | Series)


def _multiplies(plan: Plan, context: Context) -> bool:
    """Whether it joins a few tables into many more rows than they hold."""
    parts = list(nodes(plan))
    scans = [part for part in parts if isinstance(part, Scan)]
    if len(scans) > _MOST_TABLES or not all(
        isinstance(part, Scan | Filter | Compute | Join) for part in parts
    ):
        return False
    if any(is_volatile(expr) for part in parts for expr in expressions(part)):
        return False
    return context.estimates.rows(plan) > _LEAST_GROWTH * sum(map(context.estimates.rows, scans))
