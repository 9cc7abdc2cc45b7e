from __future__ import annotations

from collections import Counter

from oncedb.functions import is_volatile
from oncedb.optimizer.building import computed
from oncedb.optimizer.context import Context
from oncedb.optimizer.copying import private_copy
from oncedb.plan.nodes import Compute, Filter, Plan, Scan, Series, Shared, Values
from oncedb.plan.traversal import bottom_up, expressions, nodes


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
            if _is_cheap(node.input) and not node.producer:
                return private_copy(node)
        return node

    return bottom_up(plan, rewrite)


def _is_cheap(plan: Plan) -> bool:
    while isinstance(plan, Filter | Compute) and not any(map(is_volatile, expressions(plan))):
        plan = plan.input
    return isinstance(plan, Scan | Values | Series)
