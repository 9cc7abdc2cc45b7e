from __future__ import annotations

from dataclasses import replace

from oncedb.optimizer.context import Context
from oncedb.plan.nodes import Join, JoinKind, Plan
from oncedb.plan.traversal import bottom_up


def single_to_left(plan: Plan, context: Context) -> Plan:
    """SINGLE  =>  LEFT, where a second match, and so the error for it, is impossible."""

    def rewrite(node: Plan) -> Plan:
        if (
            isinstance(node, Join)
            and node.kind is JoinKind.SINGLE
            and context.facts.matches_at_most_once(node)
        ):
            return replace(node, kind=JoinKind.LEFT)
        return node

    return bottom_up(plan, rewrite)
