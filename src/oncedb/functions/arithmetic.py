"""The arithmetic and bitwise operators on numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from oncedb.codegen import Code, Float, Int
from oncedb.datatypes.types import DOUBLE, HUGEINT, MAX_DIGITS, Datum, SqlType, decimal
from oncedb.errors import OutOfRangeError
from oncedb.functions import resolution
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import whole_digits
from oncedb.functions.registry import declare, generated, rewritten, shown
from oncedb.functions.traits import ARITHMETIC, Traits
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.tracing import derived

_INTEGERS = "integer, integer -> integer"
_FLOATS = "float, float -> float"
_DECIMALS = "DECIMAL, DECIMAL -> ?"
_UNARY = ("integer -> integer", "float -> float", "DECIMAL -> ?")
_OVERFLOWS = Traits(overflows=True)
_DIGITS_IN_64_BITS = 18
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "xor": operator.xor,
}


def checked(code: Code, call: Call, result: Int, *operands: Int) -> Int:
    """`result`, if the call's type holds it."""
    infix = len(operands) == 2 and not call.name.isidentifier()
    spelled = f"{{}} {call.name} {{}}" if infix else f"{call.name}({', '.join('{}' for _ in operands)})"
    message = f"overflow: {spelled} is out of range for {call.type}"
    return code.fit(result, call.type, OutOfRangeError, message, *shown(call, *operands))


def like_first_argument(call: Call) -> Call:
    return Call(call.name, call.args, call.args[0].type)


def _aligned(call: Call, spare_digits: int) -> Call:
    """A decimal call with room for both operands. Its code brings them to one scale, but for literals."""
    scale = max(arg.type.scale for arg in call.args)
    whole = max(whole_digits(arg.type) for arg in call.args)
    type = decimal(min(whole + scale + spare_digits, MAX_DIGITS), scale)
    return Call(call.name, tuple(coerce(a, type) if isinstance(a, Literal) else a for a in call.args), type)


def _at_result_scale(call: Call, *operands: Int) -> list[Int]:
    return [x * 10 ** (call.type.scale - arg.type.scale) for x, arg in zip(operands, call.args, strict=True)]


def _bind_decimal_sum(call: Call) -> Call:
    return _aligned(call, 1)


@generated("+ add", _INTEGERS, traits=ARITHMETIC, about="Addition.")
@generated("+", _DECIMALS, bind=_bind_decimal_sum)
@generated("- subtract", _INTEGERS, traits=ARITHMETIC, about="Subtraction.")
@generated("-", _DECIMALS, bind=_bind_decimal_sum)
def _add_or_subtract(code: Code, call: Call, a: Int, b: Int) -> Int:
    return checked(code, call, _OPERATORS[call.name](*_at_result_scale(call, a, b)), a, b)


def _bind_decimal_product(call: Call) -> Call:
    """A product of operands of up to 18 digits stays within 18, and may then overflow."""
    a, b = (arg.type for arg in call.args)
    scale = a.scale + b.scale
    if scale > MAX_DIGITS:
        raise OutOfRangeError(
            f"the product of {a} and {b} needs {scale} decimal places, and {MAX_DIGITS} is the most",
            hint="Cast an operand to DOUBLE, or to a DECIMAL with fewer places.",
        )
    narrow = max(a.precision, b.precision) <= _DIGITS_IN_64_BITS and scale < _DIGITS_IN_64_BITS
    precision = min(a.precision + b.precision, _DIGITS_IN_64_BITS if narrow else MAX_DIGITS)
    return Call(call.name, call.args, decimal(precision, scale))


@generated("* multiply", _INTEGERS, traits=ARITHMETIC, about="Multiplication.")
@generated("*", _DECIMALS, bind=_bind_decimal_product)
def _multiply(code: Code, call: Call, a: Int, b: Int) -> Int:
    return checked(code, call, a * b, a, b)


@generated("+", _FLOATS)
@generated("-", _FLOATS)
@generated("*", _FLOATS)
@generated("&", _INTEGERS, about="Bitwise AND.")
@generated("|", _INTEGERS, about="Bitwise OR.")
@generated("xor", _INTEGERS, about="Bitwise exclusive OR.")
def _never_overflowing(code: Code, call: Call, a: Int | Float, b: Int | Float) -> Int | Float:
    result: Int | Float = _OPERATORS[call.name](a, b)
    return result


@generated("/", _FLOATS, about="Division, in floating point.")
def _divide(code: Code, call: Call, a: Float, b: Float) -> Float:
    return a / b


def _refuse_zero(code: Code, call: Call, a: Int | Float, b: Int | Float) -> None:
    code.fail_if(b.equals(0), OutOfRangeError, f"division by zero: {{}} {call.name} {{}}", *shown(call, a, b))


@generated(
    "// divide",
    _INTEGERS,
    guarded=True,
    can_raise=True,
    traits=_OVERFLOWS,
    about="Division; of integers, toward zero.",
)
def _divide_integers(code: Code, call: Call, a: Int, b: Int) -> Int:
    _refuse_zero(code, call, a, b)
    return checked(code, call, a.quotient(b), a, b)


@generated("//", _FLOATS, can_raise=True)
def _divide_floats(code: Code, call: Call, a: Float, b: Float) -> Float:
    _refuse_zero(code, call, a, b)
    return a / b


def _bind_decimal_remainder(call: Call) -> Call:
    aligned = _aligned(call, 0)
    if all(whole_digits(arg.type) <= whole_digits(aligned.type) for arg in call.args):
        return aligned
    # A HUGEINT may have more digits than the decimal that it was cast to.
    given = (
        a.args[0] if isinstance(a, Call) and a.name == "cast" and a.args[0].type == HUGEINT else a
        for a in call.args
    )
    return Call("__remainder", tuple(coerce(arg, DOUBLE) for arg in given), DOUBLE)


@generated(
    "% mod",
    _INTEGERS,
    guarded=True,
    can_raise=True,
    traits=_OVERFLOWS,
    about="The remainder, with the dividend's sign.",
)
@generated("%", _DECIMALS, guarded=True, can_raise=True, bind=_bind_decimal_remainder)
def _remainder(code: Code, call: Call, a: Int, b: Int) -> Int:
    _refuse_zero(code, call, a, b)
    dividend, divisor = _at_result_scale(call, a, b)
    return dividend.remainder(divisor)


@generated("%", _FLOATS, costly=True)
@generated("__remainder", "DOUBLE, DOUBLE -> DOUBLE", costly=True, can_raise=True)  # of wide decimals
def _float_remainder(code: Code, call: Call, a: Float, b: Float) -> Float:
    if call.name != "%":
        code.fail_if(b.equals(0), OutOfRangeError, "division by zero: {} % {}", *shown(call, a, b))
    return a.libm("fmod", b).resize(a.bits)


def _bind_negation(call: Call) -> Expr:
    """A negated literal is a literal, so that `-1` adapts as `1` does."""
    (arg,) = call.args
    if not isinstance(arg, Literal):
        return like_first_argument(call)
    return derived(_negated, arg, arg.type, type=arg.type, is_cast=arg.is_cast) or like_first_argument(call)


def _negated(value: Datum, type: SqlType) -> Datum:
    if isinstance(value, int):
        return -value if type.bounds[0] <= -value <= type.bounds[1] else None
    return -value if isinstance(value, float) else None


@generated("negate", *_UNARY, bind=_bind_negation, traits=ARITHMETIC, about="The unary minus.")
def _negate(code: Code, call: Call, x: Int | Float) -> Int | Float:
    return -x if isinstance(x, Float) else checked(code, call, -x, x)


declare("-", *_UNARY, "INTERVAL -> INTERVAL", bind=lambda call: resolution.call("negate", call.args))


@rewritten("+", *_UNARY)
def _unary_plus(call: Call) -> Expr:
    return call.args[0]


@generated("abs @", *_UNARY, bind=like_first_argument, traits=_OVERFLOWS, about="The absolute value.")
def _abs(code: Code, call: Call, x: Int | Float) -> Int | Float:
    return abs(x) if isinstance(x, Float) else checked(code, call, abs(x), x)


@generated("~", "integer -> integer", about="Bitwise NOT.")
def _complement(code: Code, call: Call, x: Int) -> Int:
    return sum(call.type.bounds) - x


def power_of(code: Code, base: int, exponent: Int, most: int) -> Int:
    """Of an exponent that counts as `most` if it is greater."""
    exponent = exponent.greatest(0).least(most)
    power = code.int(1)
    for bit in (1 << position for position in range(most.bit_length())):
        power = code.select((exponent & bit).equals(0), power, power * base**bit).within(1, base**most)
    return power


@generated("<<", _INTEGERS, can_raise=True, about="Bitwise shift to the left.")
def _shift_left(code: Code, call: Call, x: Int, count: Int) -> Int:
    message = "cannot shift with a negative number: {} << {}"
    code.fail_if((x < 0) | (count < 0), OutOfRangeError, message, *shown(call, x, count))
    return checked(code, call, x * power_of(code, 2, count, call.type.bounds[1].bit_length()), x, count)


@generated(">>", _INTEGERS, guarded=True, about="Bitwise shift to the right.")
def _shift_right(code: Code, call: Call, x: Int, count: Int) -> Int:
    low, high = call.type.bounds
    bits = (high - low).bit_length()
    power = power_of(code, 2, count, bits)
    shifted = code.select(x < 0, x - power + 1, x).quotient(power).within(min(x.low, 0), max(x.high, 0))
    return code.select(count.outside(0, bits - 1), code.int(0), shifted)
