"""Top-down rewrites of a DAG. A fragment is the root or a shared input, down to its own Shared nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from oncedb.plan.nodes import Plan, Shared
from oncedb.plan.traversal import inputs, map_inputs


def rewrite_fragments(plan: Plan, rewrite: Callable[[Plan], Plan]) -> Plan:
    """Rewrites each fragment once, after all those that read it. `rewrite` leaves shared inputs alone."""
    rewritten = {fragment: rewrite(fragment) for fragment in reversed(_producers_first(plan))}
    if len(rewritten) == 1:
        return rewritten[plan]
    finished: dict[Plan, Plan] = {}

    def reconnect(node: Plan) -> Plan:
        if not isinstance(node, Shared):
            return map_inputs(node, reconnect)
        return node if (source := finished[node.input]) is node.input else replace(node, input=source)

    for fragment in reversed(rewritten):
        finished[fragment] = reconnect(rewritten[fragment])
    return finished[plan]


def _producers_first(plan: Plan) -> list[Plan]:
    fragments: dict[Plan, None] = {}

    def visit(fragment: Plan) -> None:
        pending = [fragment]
        while pending:
            if not isinstance(node := pending.pop(), Shared):
                pending += inputs(node)
            elif node.input not in fragments:
                visit(node.input)
        fragments[fragment] = None

    visit(plan)
    return list(fragments)
