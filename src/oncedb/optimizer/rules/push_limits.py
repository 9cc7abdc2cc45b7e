from __future__ import annotations

from dataclasses import replace

from oncedb.optimizer.context import Context
from oncedb.plan.nodes import Compute, Limit, Plan
from oncedb.plan.traversal import bottom_up


def push_limits(plan: Plan, context: Context) -> Plan:
    """Limit(Compute(x))  =>  Compute(Limit(x)), so that a Limit sits on its Sort and makes it a top-k."""
    return bottom_up(plan, _push)


def _push(node: Plan) -> Plan:
    if isinstance(node, Limit) and isinstance(compute := node.input, Compute):
        return Compute(_push(replace(node, input=compute.input)), compute.definitions)
    return node
