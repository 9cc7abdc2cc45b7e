from __future__ import annotations

from dataclasses import replace

from oncedb.optimizer.predicates import is_safe
from oncedb.plan.expressions import AggregateCall, all_of, operands
from oncedb.plan.nodes import Aggregate, Filter


def hoist_filter(aggregate: Aggregate) -> Aggregate | None:
    """sum(x) FILTER (p AND q), count(*) FILTER (p)  =>  sum(x) FILTER (q), count(*), of the rows WHERE p.

    Only without keys: a group whose rows all fail p must still appear.
    """
    filters = [operands("and", call.filter) if call.filter else () for _, call in aggregate.aggregates]
    if aggregate.keys or not filters:
        return None
    if not (common := tuple(c for c in filters[0] if is_safe(c) and all(c in own for own in filters))):
        return None

    def without_common(call: AggregateCall) -> AggregateCall:
        rest = [c for c in operands("and", call.filter) if c not in common] if call.filter else []
        return replace(call, filter=all_of(rest) if rest else None)

    calls = tuple((column, without_common(call)) for column, call in aggregate.aggregates)
    return Aggregate(Filter(aggregate.input, common), (), calls)
