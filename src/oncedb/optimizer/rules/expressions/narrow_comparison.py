from __future__ import annotations

from oncedb.functions.narrowing import narrowed
from oncedb.plan.expressions import Call, Expr, Literal, predicate
from oncedb.plan.patterns import is_call
from oncedb.plan.tracing import derived


def narrow_comparison(comparison: Call) -> Expr | None:
    """CAST(day AS TIMESTAMP) < TIMESTAMP '2020-01-01'  =>  day < DATE '2020-01-01'

    The column is then compared as it is stored, and its bounds apply. Only for a cast that loses nothing,
    and literals that the column's type can express, or round to without changing the outcome.
    """
    cast = comparison.args[0]
    if not is_call(cast, "cast"):
        return None
    operand, limits = cast.args[0], []
    for literal in comparison.args[1:]:
        if not isinstance(literal, Literal):
            return None
        limit = derived(narrowed, literal, comparison.name, cast.type, operand.type, type=operand.type)
        if limit is None:
            return None
        limits.append(limit)
    return predicate(comparison.name, operand, *limits)
