from __future__ import annotations

from oncedb.errors import ConversionError, InvalidInputError, OutOfMemoryError, OutOfRangeError
from oncedb.functions import is_volatile
from oncedb.optimizer.context import Context, Evaluate
from oncedb.plan.expressions import Call, Expr, Literal, Parameter, map_args, walk
from oncedb.plan.nodes import Plan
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
        return {e: Literal(value, e.type) for e, value in zip(constants, evaluate(constants), strict=True)}
    except (ConversionError, InvalidInputError, OutOfMemoryError, OutOfRangeError):
        if not (half := len(constants) // 2):
            return {}
        return _values(constants[:half], evaluate) | _values(constants[half:], evaluate)
