from __future__ import annotations

from oncedb.plan.expressions import Call, Expr, Literal, predicate
from oncedb.plan.moments import DAY
from oncedb.plan.patterns import is_call
from oncedb.plan.types import DATE, TIMESTAMP, Kind, SqlType


def narrow_comparison(comparison: Call) -> Expr | None:
    """CAST(day AS TIMESTAMP) < TIMESTAMP '2020-01-01'  =>  day < DATE '2020-01-01'

    The column is then compared as it is stored, and its bounds apply. Only for a cast that loses nothing,
    and literals that the column's type can express, or round to without changing the outcome.
    """
    cast = comparison.args[0]
    if not is_call(cast, "cast") or (factor := _factor(cast.args[0].type, cast.type)) is None:
        return None
    operand = cast.args[0]
    low, high = operand.type.bounds
    narrowed = []
    for literal in comparison.args[1:]:
        if not (isinstance(literal, Literal) and isinstance(literal.value, int)):
            return None
        value, remainder = divmod(literal.value, factor)
        if remainder and comparison.name in ("<", ">="):
            value += 1
        if not low <= value <= high or (remainder and comparison.name in ("=", "<>", "in")):
            return None
        narrowed.append(Literal(value, operand.type))
    return predicate(comparison.name, operand, *narrowed)


def _factor(source: SqlType, target: SqlType) -> int | None:
    """What a cast multiplies machine values by, if that is all it does."""
    if (source, target) == (DATE, TIMESTAMP):
        return DAY
    if all(t.is_integer or t.kind is Kind.DECIMAL for t in (source, target)) and target.scale >= source.scale:
        factor: int = 10 ** (target.scale - source.scale)
        if target.bounds[0] <= source.bounds[0] * factor and source.bounds[1] * factor <= target.bounds[1]:
            return factor
    return None
