from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from oncedb.functions import is_volatile
from oncedb.optimizer.building import filtered
from oncedb.optimizer.context import Context
from oncedb.optimizer.rules.expressions.factor_or import factor_or
from oncedb.optimizer.rules.expressions.narrow_comparison import narrow_comparison
from oncedb.optimizer.rules.expressions.or_to_in import or_to_in
from oncedb.plan.expressions import (
    FALSE,
    TRUE,
    Call,
    Expr,
    Literal,
    all_of,
    any_of,
    map_args,
    operands,
    predicate,
)
from oncedb.plan.nodes import Filter, Join, Plan
from oncedb.plan.patterns import (
    MIRRORED,
    NEGATED,
    is_constant,
)
from oncedb.plan.traversal import bottom_up, map_expressions

EXPRESSION_RULES = (factor_or, or_to_in, narrow_comparison)


def simplify(plan: Plan, context: Context) -> Plan:
    """Boolean algebra that holds with NULLs too: NOT moves inward, TRUE, FALSE and repeats drop out.

    Afterwards no conjunct is an AND, and a comparison with a constant has it on the right.
    """

    def rewrite(node: Plan) -> Plan:
        node = map_expressions(node, lambda expr: simplified(expr, context))
        if isinstance(node, Filter | Join) and (flat := conjuncts_of(node.conjuncts)) != node.conjuncts:
            return filtered(node.input, flat) if isinstance(node, Filter) else replace(node, conjuncts=flat)
        return node

    return bottom_up(plan, rewrite)


def simplified(expr: Expr, context: Context) -> Expr:
    if not isinstance(expr, Call):
        return expr
    expr = map_args(expr, lambda arg: simplified(arg, context))
    while isinstance(expr, Call) and (simpler := _step(expr, context)) is not None:
        expr = simpler
    return expr


def conjuncts_of(conditions: Iterable[Expr]) -> tuple[Expr, ...]:
    """`conditions` split at each AND, in order, without TRUE or repeats."""
    return _terms("and", conditions, TRUE)


def _terms(name: str, terms: Iterable[Expr], neutral: Literal) -> tuple[Expr, ...]:
    kept: list[Expr] = []
    seen: set[Expr] = {neutral}
    for term in terms:
        for operand in operands(name, term):
            if operand not in seen or is_volatile(operand):
                seen.add(operand)
                kept.append(operand)
    return tuple(kept)


def _step(call: Call, context: Context) -> Expr | None:
    """Something simpler than `call`, whose operands are simple already."""
    name, args = call.name, call.args
    if name in MIRRORED:
        if is_constant(args[0]) and not is_constant(args[1]):
            return predicate(MIRRORED[name], args[1], args[0])
        return context.attempt(narrow_comparison, call)
    if name == "in":
        return predicate("=", *args) if len(args) == 2 else context.attempt(narrow_comparison, call)
    if name == "and":
        terms = _terms(name, args, TRUE)
        return FALSE if FALSE in terms else all_of(terms) if terms != args else None
    if name == "or":
        if TRUE in (terms := _terms(name, args, FALSE)):
            return TRUE
        if terms != args:
            return any_of(terms)
        merged = context.attempt(factor_or, call) or context.attempt(or_to_in, call)
        return merged and simplified(merged, context)
    if name == "not":
        return _negated(args[0], context)
    return _decided_case(call) if name == "case" else None


def _negated(operand: Expr, context: Context) -> Expr | None:
    match operand:
        case Literal(value):
            return operand if value is None else FALSE if value else TRUE
        case Call("not", (inner,)):
            return inner
        case Call("and" | "or" as name, args):
            connect = any_of if name == "and" else all_of
            return simplified(connect(predicate("not", arg) for arg in args), context)
        case Call(name, args) if name in NEGATED:
            return predicate(NEGATED[name], *args)
    return None


def _decided_case(case: Call) -> Expr | None:
    """`case` without its first branch whose condition is a literal."""
    args = case.args
    for position in range(0, len(args) - 1, 2):
        if isinstance(condition := args[position], Literal):
            rest = args[position + 1 : position + 2] if condition.value else args[position + 2 :]
            args = args[:position] + rest
            return Call("case", args, case.type) if len(args) > 1 else args[0]
    return None
