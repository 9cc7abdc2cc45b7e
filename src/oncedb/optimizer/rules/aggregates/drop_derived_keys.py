from __future__ import annotations

from dataclasses import replace

from oncedb.functions import can_raise, is_volatile
from oncedb.optimizer.building import computed
from oncedb.optimizer.context import Context
from oncedb.plan.expressions import Column, Expr, substitute
from oncedb.plan.nodes import Aggregate, Plan
from oncedb.plan.traversal import bottom_up


def drop_derived_keys(plan: Plan, context: Context) -> Plan:
    """GROUP BY x, x - 1, 'a'  =>  GROUP BY x, and compute the others once for each group.

    (1) A derived key reads only keys whose equal values are the very same: 0.0 and -0.0 share a group.
    (2) One key stays, since without any there would be a group even of no rows.
    (3) One that can raise stays, since afterwards it may be computed for only some groups, or for none.
    """

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Aggregate) or len(node.keys) < 2:
            return node
        grouped: dict[Column, Expr] = {
            e: key for key, e in node.keys if isinstance(e, Column) and e.type.is_plain
        }
        derived = {
            key: substitute(expr, grouped)
            for key, expr in node.keys
            if not isinstance(expr, Column)
            and expr.columns <= grouped.keys()
            and not is_volatile(expr)  # (1)
            and not can_raise(expr)  # (3)
        }
        kept = tuple(pair for pair in node.keys if pair[0] not in derived)
        return computed(replace(node, keys=kept), derived.items()) if kept and derived else node  # (2)

    return bottom_up(plan, rewrite)
