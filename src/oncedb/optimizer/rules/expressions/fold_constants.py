from __future__ import annotations

from operator import getitem
from typing import Any

from oncedb.datatypes.types import Datum
from oncedb.errors import ConversionError, InvalidInputError, OutOfMemoryError, OutOfRangeError
from oncedb.functions import is_volatile
from oncedb.functions.arguments import may_vary
from oncedb.optimizer.context import Context, Evaluate
from oncedb.plan.expressions import Call, Expr, Literal, Parameter, map_args, walk
from oncedb.plan.nodes import Plan
from oncedb.plan.tracing import EVALUATE, Traced
from oncedb.plan.traversal import bottom_up, expressions, map_expressions, nodes


def fold_constants(plan: Plan, context: Context) -> Plan:
    """1 + 2  =>  3, for all of a query's constants in one evaluation.

    One that raises stays as it is: the query may never evaluate it.
    """
    constants: dict[Expr, None] = {}
    pending = [expr for node in nodes(plan) for expr in expressions(node)]
    while pending:
        if isinstance(expr := pending.pop(), Call):
            if expr.columns or is_volatile(expr) or any(isinstance(part, Parameter) for part in walk(expr)):
                pending += expr.args
            else:
                constants[expr] = None
    if not constants or not (values := _values(list(constants), context.evaluate)):
        return plan

    def fold(expr: Expr) -> Expr:
        if not isinstance(expr, Call):
            return expr
        return values[expr] if not expr.columns and expr in values else map_args(expr, fold)

    return bottom_up(plan, lambda node: map_expressions(node, fold))


def _values(constants: list[Expr], evaluate: Evaluate) -> dict[Expr, Literal]:
    try:
        return dict(zip(constants, _literals(constants, evaluate), strict=True))
    except (ConversionError, InvalidInputError, OutOfMemoryError, OutOfRangeError):
        if not (half := len(constants) // 2):
            return {}
        return _values(constants[:half], evaluate) | _values(constants[half:], evaluate)


def _literals(constants: list[Expr], evaluate: Evaluate) -> list[Literal]:
    """If they have traced literals, the evaluation is a step of the trace, with those as its parameters."""
    given: list[Traced] = []

    def formula(expr: Expr, call: Call | None = None) -> Expr:
        if isinstance(expr, Call):
            return map_args(expr, lambda arg: formula(arg, expr))
        if not isinstance(expr, Traced):
            return expr
        if call and not expr.trace.is_pinned(expr.place) and may_vary(call, expr):
            given.append(expr)
            return Parameter(len(given) - 1, expr.type)
        return Literal(expr.value, expr.type)

    formulas = tuple(map(formula, constants))
    if not given:
        return [Literal(value, e.type) for e, value in zip(formulas, evaluate(formulas), strict=True)]
    trace = given[0].trace
    values = trace.step(_evaluated, [EVALUATE, *(each.place for each in given)], formulas)
    return [
        trace.literal(trace.step(getitem, [values], at), expr.type) or Literal(None, expr.type)
        if any(isinstance(part, Parameter) for part in walk(expr))
        else Literal(trace.values[values][at], expr.type)
        for at, expr in enumerate(formulas)
    ]


def _evaluated(evaluate: Evaluate, *given: Any) -> list[Datum]:
    *parameters, formulas = given
    return evaluate(formulas, parameters)
