"""Which traced literals a run can be handed as parameters."""

from __future__ import annotations

from dataclasses import replace

from oncedb.datatypes.types import Kind
from oncedb.functions.resolution import takes_any_constant
from oncedb.plan.expressions import Call, Expr, Literal, Parameter
from oncedb.plan.nodes import Aggregate, Plan, Query, Recursive, Window
from oncedb.plan.tracing import Traced, pinned
from oncedb.plan.traversal import bottom_up, map_expressions

_MOMENTS = Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ  # no function needs to know one beforehand


def may_vary(call: Call, literal: Literal) -> bool:
    """Whether the call is computed in the same way if a parameter takes the literal's place."""
    return literal.type.base.kind in _MOMENTS or takes_any_constant(call)


def without_traced(query: Query, first: int) -> Query:
    """Each traced literal becomes a parameter, numbered from `first`, or is pinned to its value."""

    def visit(expr: Expr) -> Expr:
        if isinstance(expr, Traced) and not expr.trace.is_pinned(expr.place):
            return Parameter(first + expr.trace.output(expr.place), expr.type, expr.sample)
        if not isinstance(expr, Call):
            return pinned(expr)
        args = [pinned(a) if isinstance(a, Traced) and not may_vary(expr, a) else visit(a) for a in expr.args]
        unchanged = all(new is old for new, old in zip(args, expr.args, strict=True))
        return expr if unchanged else Call(expr.name, tuple(args), expr.type)

    def rewrite(node: Plan) -> Plan:
        for setting in _settings(node):
            if isinstance(setting, Traced):
                pinned(setting)
        if isinstance(node, Recursive) and node.wanted:
            return replace(node, wanted=tuple(map(visit, node.wanted)))
        return map_expressions(node, visit)

    return replace(query, plan=bottom_up(query.plan, rewrite))


def _settings(node: Plan) -> list[Expr]:
    """The arguments of aggregates and window functions that may be read beforehand, such as a quantile."""
    if isinstance(node, Aggregate):
        return [arg for _, call in node.aggregates for arg in call.args[1:]]
    return [arg for _, call in node.calls for arg in call.args] if isinstance(node, Window) else []
