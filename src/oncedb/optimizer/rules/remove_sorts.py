from __future__ import annotations

from oncedb.optimizer.context import Context
from oncedb.optimizer.fragments import rewrite_fragments
from oncedb.plan.nodes import Aggregate, Join, Limit, Plan, Shared, Sort, Window
from oncedb.plan.traversal import map_inputs

_ORDER_BLIND = ("count", "sum", "min", "max")


def remove_sorts(plan: Plan, context: Context) -> Plan:
    """Sort(x)  =>  x, unless the order reaches the result, a Limit, a Window, or an ordered aggregate."""
    observed_fragments = {plan}

    def visit(node: Plan, observed: bool) -> Plan:
        if isinstance(node, Join):
            observed = False
        elif isinstance(node, Sort):
            if not observed:
                return visit(node.input, False)
            observed = False
        elif isinstance(node, Limit | Window):
            observed = True
        elif isinstance(node, Aggregate):
            observed = any(call.name not in _ORDER_BLIND and not call.order for _, call in node.aggregates)
        elif isinstance(node, Shared):
            if observed:
                observed_fragments.add(node.input)
            return node
        return map_inputs(node, lambda child: visit(child, observed))

    return rewrite_fragments(plan, lambda fragment: visit(fragment, fragment in observed_fragments))
