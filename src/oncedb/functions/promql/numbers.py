"""Arithmetic and comparison by IEEE rules, where SQL's differ, and the checks that a plan makes."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

import numpy as np

from oncedb.codegen import Bool, Bytes, Code, Float, SqlValue
from oncedb.datatypes.types import VARCHAR
from oncedb.errors import InvalidInputError
from oncedb.functions.batches import by_row
from oncedb.functions.registry import generated
from oncedb.plan.expressions import Call, Literal

STALE_BITS = 0x7FF0000000000002  # the NaN that marks the end of a series
FLOAT_PATTERN = r"(?i:[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf(?:inity)?|nan))"


def _binary(name: str, result: str, compute: Callable[[Float, Float], Float | Bool]) -> None:
    @generated(f"promql.{name}", f"DOUBLE, DOUBLE -> {result}")
    def body(code: Code, call: Call, a: Float, b: Float) -> Float | Bool:
        return compute(a, b)


_binary("+", "DOUBLE", operator.add)
_binary("-", "DOUBLE", operator.sub)
_binary("*", "DOUBLE", operator.mul)
_binary("/", "DOUBLE", operator.truediv)
_binary("%", "DOUBLE", lambda a, b: a.libm("fmod", b))
_binary("^", "DOUBLE", lambda a, b: a.libm("pow", b))
_binary("atan2", "DOUBLE", lambda a, b: a.libm("atan2", b))
_binary("max", "DOUBLE", lambda a, b: a.code.select((a > b) | a.is_nan(), a, b))
_binary("min", "DOUBLE", lambda a, b: a.code.select((a < b) | a.is_nan(), a, b))
_binary("==", "BOOLEAN", lambda a, b: a.equals(b))
_binary("!=", "BOOLEAN", lambda a, b: ~a.equals(b))
_binary("<", "BOOLEAN", operator.lt)
_binary("<=", "BOOLEAN", operator.le)
_binary(">", "BOOLEAN", operator.gt)
_binary(">=", "BOOLEAN", operator.ge)


@generated("promql.is_live", "DOUBLE -> BOOLEAN")
def is_live(code: Code, call: Call | None, value: Float) -> Bool:
    """Whether a value is anything but the stale marker."""
    return ~value.word().equals(STALE_BITS)


@generated("promql.check", "BOOLEAN, VARCHAR, VARCHAR -> BOOLEAN", can_raise=True)
def _check(code: Code, call: Call, holds: Bool, message: Bytes, labels: Bytes) -> Bool:
    """TRUE, or an error. The message is a literal, which may have a `{}` for the labels."""
    literal = call.args[1]
    assert isinstance(literal, Literal)
    code.fail_if(~holds, InvalidInputError, str(literal.value), SqlValue.of(VARCHAR, labels))
    return holds


@by_row("promql.parse_number", "VARCHAR -> DOUBLE")
def parse_number(text: str) -> float | None:
    return float(text) if re.fullmatch(FLOAT_PATTERN, text) else None


@by_row("promql.format_number", "DOUBLE -> VARCHAR")
def format_number(value: float) -> str:
    text = np.format_float_positional(value, trim="-")
    return {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}.get(text, text)
