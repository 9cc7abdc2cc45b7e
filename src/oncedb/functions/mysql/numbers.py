"""Numbers as MySQL reads, writes and computes them. It has no NaN and no infinity."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from oncedb.codegen import Code, Float, Int, SqlValue, all_valid, choose
from oncedb.errors import ConversionError, OutOfRangeError
from oncedb.functions.arithmetic import like_first_argument
from oncedb.functions.batches import by_array, by_row, matches, text_scalar
from oncedb.functions.comparisons import bind_to_common_type
from oncedb.functions.mysql.folding import folded
from oncedb.functions.registry import emitted, generated
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call

_SPACE = r'[\s"]*'  # JSON is held as text, and its strings are numbers too
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BITS = 2**64 - 1
_MOST_PLACES = 30


def _leading(texts: pa.Array, pattern: str, whole: bool) -> pa.Array:
    if whole and len(odd := texts.filter(pc.invert(matches(texts, _SPACE + pattern + _SPACE)))):
        raise ConversionError(f"cannot read {odd[0].as_py()[:80]!r} as a number in a statement that writes")
    (found,) = pc.extract_regex(texts, f"^{_SPACE}(?P<number>{pattern})").flatten()
    return pc.coalesce(found, text_scalar("0"))


@by_array("mysql.number", "VARCHAR, BOOLEAN -> DOUBLE", bind=folded, can_raise=True)
def _number(texts: pa.Array, whole: bool) -> pa.Array:
    """The number that a text starts with, or 0. If `whole`, anything else in it is an error."""
    return _leading(texts, _NUMBER, whole).cast(pa.float64())


@by_array("mysql.numeral", "VARCHAR, BOOLEAN, BOOLEAN -> VARCHAR", bind=folded, can_raise=True)
def _numeral(texts: pa.Array, whole: bool, is_integer: bool) -> pa.Array:
    """The same as text, for the types that hold more digits than a DOUBLE."""
    return _leading(texts, r"[-+]?\d+" if is_integer else _NUMBER, whole)


@by_row("mysql.float_text", "VARCHAR -> VARCHAR", bind=folded)
def _float_text(ours: str) -> str | None:
    if not (number := Decimal(ours).normalize()).is_finite():
        return None
    return f"{number:f}" if -16 < number.adjusted() < 15 else f"{number:e}".replace("+", "")


@by_row("mysql.format", "VARCHAR, BIGINT -> VARCHAR")
def _format(numeral: str, places: int) -> str | None:
    if not (number := Decimal(numeral)).is_finite():
        return None
    unit = Decimal(1).scaleb(-min(max(places, 0), _MOST_PLACES))
    rounded = number.quantize(unit, ROUND_HALF_UP, Context(prec=400))
    return f"{rounded or abs(rounded):,f}"


@generated("mysql.finite", "DOUBLE -> DOUBLE")
def _finite(code: Code, call: Call, x: Float) -> SqlValue:
    return SqlValue.of(call.type, x).only_if(abs(x) < math.inf)


@generated("mysql.in_range", "DOUBLE -> DOUBLE")
def _in_range(code: Code, call: Call, x: Float) -> Float:
    code.fail_if(~(abs(x) < math.inf), OutOfRangeError, "the result is out of range for DOUBLE")
    return x


@generated("mysql.nonzero", "integer -> integer", "float -> float", "DECIMAL -> ?", bind=like_first_argument)
def _nonzero(code: Code, call: Call, x: Int | Float) -> SqlValue:
    return SqlValue.of(call.type, x).only_if(~x.equals(0))


@generated("mysql.unsigned", "integer -> UBIGINT")
def _unsigned(code: Code, call: Call, x: Int) -> Int:
    """The low 64 bits."""
    return x & _BITS


@generated("mysql.signed", "integer -> BIGINT")
def _signed(code: Code, call: Call, x: Int) -> Int:
    return (x + 2**63 & _BITS) - 2**63


@by_row("mysql.<<", "UBIGINT, UBIGINT -> UBIGINT", bind=folded)
def _shift_left(bits: int, count: int) -> int:
    return bits << min(count, 64) & _BITS


@emitted("mysql.greatest", "ANY... -> ?", bind=bind_to_common_type)
@emitted("mysql.least", "ANY... -> ?", bind=bind_to_common_type)
def _extreme(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    def better(best: SqlValue, other: SqlValue) -> SqlValue:
        return choose(best.less(other) if call.name == "mysql.greatest" else other.less(best), other, best)

    return SqlValue(call.type, functools.reduce(better, args).data, all_valid(code, args))
