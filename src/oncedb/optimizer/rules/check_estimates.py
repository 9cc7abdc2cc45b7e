from __future__ import annotations

from typing import Any

from oncedb.optimizer.context import Context
from oncedb.optimizer.selectivity import ranges_among, share_within
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Filter, Join, Plan
from oncedb.plan.tracing import checked
from oncedb.plan.traversal import nodes

_TOLERANCE = 8
_FEW = 0.005  # smaller shares of the rows all count as this one


def check_estimates(plan: Plan, context: Context) -> Plan:
    """Changes nothing. The order of joins is to serve only literals that let about as many rows through."""
    planned = list(nodes(plan))
    for node in planned if any(isinstance(each, Join) for each in planned) else ():
        if isinstance(node, Filter):
            _check_ranges(node, context)
    return plan


def _check_ranges(node: Filter, context: Context) -> None:
    ranges, _ = ranges_among(node.conjuncts, lambda c: context.estimates.domain(node.input, c.columns))
    for each in ranges:
        if len(limits := [one for one in each.limits if isinstance(one, Literal)]) == len(each.limits):
            checked(_is_about, limits, each.bounds, each.operators, each.share())


def _is_about(*given: Any) -> bool:
    *limits, bounds, operators, planned = given
    ratio: float = max(share_within(bounds, operators, limits), _FEW) / max(planned, _FEW)
    return 1 / _TOLERANCE <= ratio <= _TOLERANCE
