"""Functions of one sample: of its value, or of its labels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from oncedb import functions
from oncedb.datatypes.types import BIGINT, INTEGER
from oncedb.errors import InvalidInputError
from oncedb.plan.expressions import Expr, Literal
from oncedb.promql.expressions import NAN, Operand, cases, double, op, sql
from oncedb.promql.patterns import anchored, capturing, replacement_parts
from oncedb.promql.values import Vector

_LAST_SECOND = 9e12  # that a TIMESTAMP holds
_AS_IN_SQL = (
    "abs ceil floor exp sqrt ln log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
)


def _round(value: Expr, unit: Operand = 1.0) -> Expr:
    inverse = op("/", 1.0, unit)
    return op("/", sql("floor", op("+", op("*", value, inverse), 0.5)), inverse)


def _of_date(*names: str) -> Callable[[Expr], Expr]:
    """Applies these functions of SQL's in turn, to a number of seconds as a TIMESTAMP."""

    def part(seconds: Expr) -> Expr:
        result = sql("make_timestamp", sql("*", functions.cast(sql("trunc", seconds), BIGINT), 1_000_000))
        for name in names:
            result = sql(name, result)
        return cases((op("<", sql("abs", seconds), _LAST_SECOND), double(result)), otherwise=NAN)

    return part


# Each takes a sample's value, then the function's scalar arguments.
OF_VALUES: dict[str, Callable[..., Expr]] = {
    **{name: partial(sql, name) for name in _AS_IN_SQL.split()},
    "deg": lambda value: op("/", op("*", value, 180.0), math.pi),
    "rad": lambda value: op("/", op("*", value, math.pi), 180.0),
    "sgn": lambda value: cases((op("<", value, 0.0), -1.0), (op(">", value, 0.0), 1.0), otherwise=value),
    "round": _round,
    "clamp": lambda value, low, high: op("max", low, op("min", high, value)),
    "clamp_min": partial(op, "max"),
    "clamp_max": partial(op, "min"),
    "year": _of_date("year"),
    "month": _of_date("month"),
    "day_of_month": _of_date("day"),
    "day_of_week": _of_date("dayofweek"),
    "day_of_year": _of_date("dayofyear"),
    "days_in_month": _of_date("last_day", "day"),
    "hour": _of_date("hour"),
    "minute": _of_date("minute"),
}


def label_name(name: str, user: str) -> str:
    if not name:
        raise InvalidInputError(f"invalid label name in {user}: it is empty")
    return name


def label_join(vector: Vector, target: str, separator: str, *sources: str) -> Vector:
    values = [op("label", vector.labels, label_name(name, "label_join")) for name in sources]
    joined = _concatenated([part for value in values for part in (separator, value)][1:])
    return _with_label(vector, label_name(target, "label_join"), joined)


def replacement(template: str, pattern: str) -> list[str]:
    """The whole pattern, then the template: text, and by turns a pattern that extracts a group, and text."""
    pieces = [anchored(pattern), ""]
    for part in replacement_parts(template, pattern):
        if isinstance(part, str):
            pieces[-1] += part
        else:
            pieces += f"^(?s:{capturing(pattern, {part})})$" if part else "(?s)(.*)", ""
    return pieces


def label_replace(vector: Vector, target: str, source: str, whole: Operand, *template: Operand) -> Vector:
    """The last arguments are those of a `replacement`."""
    value = op("label", vector.labels, source)
    parts = [
        sql("regexp_extract", value, part, Literal(1, INTEGER)) if at % 2 else part
        for at, part in enumerate(template)
        if part != ""
    ]
    result = cases(
        (sql("regexp_matches", value, whole), _concatenated(parts)),
        otherwise=op("label", vector.labels, target),
    )
    return _with_label(vector, label_name(target, "label_replace"), result)


def _with_label(vector: Vector, name: str, value: Expr) -> Vector:
    result = vector.setting(name, value)
    return result.distinct() if vector.known.may_have(name) else result


def _concatenated(parts: Sequence[Operand]) -> Expr:
    return sql("concat", "", *parts)
