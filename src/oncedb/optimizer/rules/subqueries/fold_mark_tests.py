from __future__ import annotations

from dataclasses import replace

from oncedb.optimizer.context import Context
from oncedb.plan.expressions import Call, Column, Expr, operands
from oncedb.plan.nodes import Filter, Join, JoinKind, Plan
from oncedb.plan.traversal import bottom_up, expressions, nodes


def fold_mark_tests(plan: Plan, context: Context) -> Plan:
    """x IN (SELECT y ...)  =>  EXISTS (SELECT ... WHERE x = y): a MARK join's test becomes a conjunct.

    That turns a NULL mark into FALSE. So either the test is never NULL, or no reader tells the two apart.
    """
    everything = list(nodes(plan))
    if not any(isinstance(node, Join) and node.test for node in everything):
        return plan
    exact = set(context.outputs)
    for node in everything:
        conditions = len(node.conjuncts) if isinstance(node, Filter | Join) else 0
        for position, expr in enumerate(expressions(node)):
            _note_exact_reads(expr, position < conditions, exact)

    def rewrite(node: Plan) -> Plan:
        if not isinstance(node, Join) or node.test is None:
            return node
        matches = Join(JoinKind.INNER, node.left, node.right, node.conjuncts)
        if node.mark in exact and context.facts.nullable(matches, node.test):
            return node
        return replace(node, conjuncts=node.conjuncts + operands("and", node.test), test=None)

    return bottom_up(plan, rewrite)


def _note_exact_reads(expr: Expr, only_truth_matters: bool, exact: set[Column]) -> None:
    """Adds the columns for which it matters to `expr` whether they are NULL or FALSE."""
    match expr:
        case Column() if not only_truth_matters:
            exact.add(expr)
        case Call("and" | "or", args):
            for arg in args:
                _note_exact_reads(arg, only_truth_matters, exact)
        case Call(name, args):
            for position, arg in enumerate(args):
                _note_exact_reads(
                    arg, name == "case" and position % 2 == 0 and position < len(args) - 1, exact
                )
