"""Numbers and the units of intervals, as DuckDB reads them."""

from __future__ import annotations

from sqlglot import exp

from oncedb.datatypes import types
from oncedb.datatypes.types import MAX_DIGITS
from oncedb.errors import ParseError, UnsupportedError
from oncedb.plan.expressions import Literal
from oncedb.sql.syntax import unwrap

# `INTERVAL n unit` is `to_<plural>(n)`, where n is truncated to this type unless that is DOUBLE.
INTERVAL_UNITS = {
    "millennium": ("millennia", types.INTEGER),
    "century": ("centuries", types.INTEGER),
    **{unit: (f"{unit}s", types.INTEGER) for unit in ("decade", "year", "quarter", "month", "week", "day")},
    **{unit: (f"{unit}s", types.BIGINT) for unit in ("hour", "minute", "microsecond")},
    **{unit: (f"{unit}s", types.DOUBLE) for unit in ("second", "millisecond")},
}
_UNIT_SPELLINGS = {word: unit for unit, (plural, _) in INTERVAL_UNITS.items() for word in (unit, plural)}


def interval_unit(word: str) -> str | None:
    """The key of `INTERVAL_UNITS` that a word spells."""
    return _UNIT_SPELLINGS.get(word.lower())


def signed_number(node: exp.Expr) -> tuple[exp.Literal, bool] | None:
    """If `node` is a number under any minus signs: that number, and whether it is negated."""
    negative = False
    while isinstance(node := unwrap(node), exp.Neg):
        node, negative = node.this, not negative
    return (node, negative) if isinstance(node, exp.Literal) and not node.is_string else None


def number(text: str, negative: bool = False) -> Literal:
    """The type follows from the digits alone: -2147483648 is a BIGINT."""
    sign = -1 if negative else 1
    whole, point, fraction = text.partition(".")
    digits = whole + fraction
    if digits.isdecimal() and not point:
        if len(digits.lstrip("0")) <= MAX_DIGITS + 1:
            value = int(digits.lstrip("0") or 0)
            for type in (types.INTEGER, types.BIGINT, types.HUGEINT):
                if value <= type.bounds[1] or (type is types.HUGEINT and sign * value == type.bounds[0]):
                    return Literal(sign * value, type)
        raise UnsupportedError("an integer beyond the range of HUGEINT is not supported")
    if digits.isdecimal() and len(digits) <= MAX_DIGITS:
        return Literal(sign * int(digits), types.decimal(len(digits), len(fraction)))
    try:
        return Literal(sign * float(text), types.DOUBLE)
    except ValueError:
        raise ParseError(f'"{text}" is not a number') from None
