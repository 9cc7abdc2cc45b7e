from __future__ import annotations

from dataclasses import replace

from oncedb.optimizer.context import Context
from oncedb.plan.nodes import Join, JoinKind, Plan, Recursive
from oncedb.plan.traversal import bottom_up, nodes, rounds_read


def probe_with_rounds(plan: Plan, context: Context) -> Plan:
    """Join(t, previous round)  =>  Join(previous round, t), for an inner join on keys within a recursion.

    The right side is then prepared once for all rounds, where the left would be scanned in each.
    """
    if not any(isinstance(node, Recursive) for node in nodes(plan)):
        return plan

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Join) or node.kind is not JoinKind.INNER or not node.keys:
            return node
        if rounds_read(node.left) < rounds_read(node.right):
            return replace(node, left=node.right, right=node.left)
        return node

    return bottom_up(plan, rewrite)
