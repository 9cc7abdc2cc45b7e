from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.context import Context
from oncedb.optimizer.predicates import is_safe
from oncedb.optimizer.rules.expressions.simplify import simplified
from oncedb.plan.expressions import TRUE, Column, Expr, all_of, any_of, operands
from oncedb.plan.patterns import is_call


def derive_from_or(conjuncts: Sequence[Expr], columns: frozenset[Column], context: Context) -> list[Expr]:
    """(a.x = 1 AND b.y = 2) OR (a.x = 3 AND b.y = 4)  implies  a.x IN (1, 3)

    Returns what the ORs among `conjuncts` imply about `columns` alone. Each branch must say something.
    """
    implied = (
        _restricted(conjunct, columns)
        for conjunct in conjuncts
        if is_call(conjunct, "or") and not conjunct.columns <= columns and conjunct.columns & columns
    )
    return [term for expr in implied if expr != TRUE for term in operands("and", simplified(expr, context))]


def _restricted(condition: Expr, columns: frozenset[Column]) -> Expr:
    """A safe condition over `columns` that is TRUE wherever `condition` is."""
    if condition.columns <= columns and is_safe(condition):
        return condition
    if is_call(condition, "and"):
        return all_of(term for arg in condition.args if (term := _restricted(arg, columns)) != TRUE)
    if is_call(condition, "or") and TRUE not in (terms := [_restricted(a, columns) for a in condition.args]):
        return any_of(terms)
    return TRUE
