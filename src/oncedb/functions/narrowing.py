"""Comparing a value with a constant of a wider type, in the value's own type."""

from __future__ import annotations

import math

from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import DATE, DOUBLE, TIMESTAMP, Datum, Kind, SqlType


def narrowed(constant: Datum, operator: str, wide: SqlType, narrow: SqlType) -> int | None:
    """The `c` for which `x operator c` says the same as `CAST(x AS wide) operator constant`.

    None if the cast loses something, or if `narrow` has no such value.
    """
    if isinstance(constant, int) and (factor := _factor(narrow, wide)):
        value, remainder = divmod(constant, factor)
    elif isinstance(constant, float) and math.isfinite(constant) and wide == DOUBLE and _fits_double(narrow):
        numerator, denominator = constant.as_integer_ratio()
        value, remainder = divmod(numerator, denominator)
    else:
        return None
    if remainder and operator in ("=", "<>", "in"):
        return None
    value += bool(remainder) and operator in ("<", ">=")
    return value if narrow.bounds[0] <= value <= narrow.bounds[1] else None


def _fits_double(type: SqlType) -> bool:
    return type.is_integer and type.bounds[1] < 2**53


def _factor(source: SqlType, target: SqlType) -> int | None:
    """What a cast multiplies machine values by, if that is all it does."""
    if (source, target) == (DATE, TIMESTAMP):
        return DAY
    if all(t.is_integer or t.kind is Kind.DECIMAL for t in (source, target)) and target.scale >= source.scale:
        factor: int = 10 ** (target.scale - source.scale)
        if target.bounds[0] <= source.bounds[0] * factor and source.bounds[1] * factor <= target.bounds[1]:
            return factor
    return None
