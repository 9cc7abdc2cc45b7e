"""What the executor may ask about the finished plan."""

from __future__ import annotations

from oncedb.datatypes.types import BOOLEAN
from oncedb.optimizer.estimates import Estimates
from oncedb.plan.expressions import Expr
from oncedb.plan.nodes import Plan


class Advice(Estimates):
    def values(self, plan: Plan, expr: Expr) -> float:
        return 2.0 if expr.type == BOOLEAN else max(self.domain(plan, expr.columns).most, 1.0)

    def nullable(self, plan: Plan, expr: Expr) -> bool:
        return self._facts.nullable(plan, expr)

    def has_at_most_one_row(self, plan: Plan) -> bool:
        return self._facts.has_at_most_one_row(plan)
