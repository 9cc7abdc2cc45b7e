"""The first few rows of an order are the start of the first many: overall, or within each partition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from oncedb.optimizer.estimates import Estimates
from oncedb.plan.expressions import Literal, predicate
from oncedb.plan.nodes import Filter, Limit, Plan, Sort, Window
from oncedb.plan.patterns import last_rank


class TopK:
    """A need is the last place that is wanted; infinite for a whole sort."""

    name = "exact top-k"

    def read(self, node: Plan) -> tuple[Sort | Window, float] | None:
        match node:
            case Sort():
                return node, math.inf
            case Limit(Sort() as sort, count, offset):
                return sort, math.inf if count is None else count + offset
            case Filter(Window() as window) if (last := last_rank(node)) is not None:
                return window, last
        return None

    def cover(self, needs: Sequence[float]) -> float:
        return max(needs)

    def produce(self, key: Sort | Window, cover: float, estimates: Estimates) -> Plan:
        if isinstance(key, Sort):
            return key if cover == math.inf else Limit(key, int(cover))
        ((rank, _),) = key.calls
        return Filter(key, (predicate("<=", rank, Literal(cover, rank.type)),))

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        return replace(reader, input=producer) if isinstance(reader, Limit | Filter) else producer

    def describe(self, need: float) -> str:
        return "every row in order" if need == math.inf else f"the first {need}"
