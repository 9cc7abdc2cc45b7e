"""The first few rows of an order are the start of the first many: overall, or within each partition."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.predicates import column_test
from oncedb.plan.expressions import Literal, predicate
from oncedb.plan.nodes import Filter, Limit, Plan, Sort, Window

_RANKS = ("row_number", "rank", "dense_rank")


class TopK:
    """A need is the last place that is wanted; infinite for a whole sort."""

    name = "exact top-k"

    def read(self, node: Plan) -> tuple[Sort | Window, float] | None:
        match node:
            case Sort():
                return node, math.inf
            case Limit(Sort() as sort, count, offset):
                return sort, math.inf if count is None else count + offset
            case Filter(Window(calls=((rank, call),)) as window, conjuncts) if call.name in _RANKS:
                for test in map(column_test, conjuncts):
                    match test:
                        case (column, "<=" | "=" | "<" as sign, (Literal(int(last)),)) if column == rank:
                            return window, max(last - (sign == "<"), 0)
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
