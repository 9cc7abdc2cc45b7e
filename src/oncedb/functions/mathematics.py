"""Rounding, powers, logarithms and trigonometry. Outside its domain a function gives NaN or infinity."""

from __future__ import annotations

import math
import random

from oncedb.codegen import Bool, Code, Float, Int
from oncedb.errors import BindError, OutOfRangeError
from oncedb.functions.arithmetic import checked
from oncedb.functions.batches import by_row
from oncedb.functions.casts import divide_rounding
from oncedb.functions.coercion import MAX_DIGITS
from oncedb.functions.registry import generated, rewritten
from oncedb.plan.expressions import Call, Expr, Literal
from oncedb.plan.types import BIGINT, DOUBLE, Kind, decimal

_UNARY = "DOUBLE -> DOUBLE"
_BINARY = "DOUBLE, DOUBLE -> DOUBLE"
_EXACT_ROUNDING = ("DECIMAL -> ?", "DECIMAL, INTEGER -> ?", "signed -> signed", "signed, INTEGER -> signed")


def _places(call: Call) -> int:
    """The decimal places to round to, which settle an exact number's type and so must be constant."""
    if len(call.args) == 1:
        return 0
    if not isinstance(places := call.args[1], Literal):
        raise BindError(f"{call.name} of a {call.args[0].type} needs a constant number of places")
    return max(int(places.value or 0), -MAX_DIGITS - 2)


def _bind_exact_rounding(call: Call) -> Expr:
    type, places = call.args[0].type, _places(call)
    if type.kind is Kind.DECIMAL:
        carries = call.name == "round" and type.scale == 0 and -type.precision <= places < 0
        type = decimal(min(type.precision + carries, MAX_DIGITS), min(max(places, 0), type.scale))
    return Call(call.name, call.args, type)


@generated("round", *_EXACT_ROUNDING, bind=_bind_exact_rounding, about="To some places; halves away from 0.")
@generated("trunc", *_EXACT_ROUNDING, bind=_bind_exact_rounding, about="To some places, toward zero.")
@generated("floor", "DECIMAL -> ?", bind=_bind_exact_rounding, about="Rounded down.")
@generated("ceil ceiling", "DECIMAL -> ?", bind=_bind_exact_rounding, about="Rounded up.")
def _round_exact(code: Code, call: Call, x: Int, *given: Int) -> Int:
    places = _places(call)
    unit = 10 ** max(call.args[0].type.scale - places, 0)
    match call.name:
        case "round":
            units = divide_rounding(x, unit)
        case "trunc":
            units = x.quotient(unit)
        case "floor":
            units = x // unit
        case _:
            units = (x + (unit - 1)) // unit
    return checked(code, call, units * 10 ** max(-places, 0), x, *given)


@generated("round", "float -> float")
@generated("trunc", "float -> float")
@generated("floor", "float -> float")
@generated("ceil", "float -> float")
@generated("sqrt", _UNARY, about="The square root.")
def _intrinsic(code: Code, call: Call, x: Float) -> Float:
    return x.apply(call.name)


@generated("round", "float, INTEGER -> float")
@generated("trunc", "float, INTEGER -> float")
def _round_float(code: Code, call: Call, x: Float, places: Int) -> Float:
    if isinstance(call.args[1], Literal):
        places = code.int(int(call.args[1].value or 0))
        unit = code.float(float(f"1e{abs(places.low)}"))
    else:
        unit = code.float(10.0).libm("pow", abs(places).to_float())
    wide, coarse = x.resize(64), places < 0
    whole = code.select(coarse, wide / unit, wide * unit).apply(call.name)
    rounded = code.select(coarse, whole * unit, whole / unit)
    fallback = code.select(coarse, code.float(0.0), wide) if call.name == "round" else wide
    return code.select(abs(rounded) < math.inf, rounded, fallback).resize(x.bits)


@generated("sign", "integer -> TINYINT", "float -> TINYINT", about="-1, 0 or 1.")
def _sign(code: Code, call: Call, x: Int | Float) -> Int:
    return (x > 0).to_int() - (x < 0).to_int()


def _from_libm(names: str, about: str, signature: str = _UNARY, symbol: str = "") -> None:
    @generated(names, signature, costly=True, about=about)
    def body(code: Code, call: Call, x: Float, *others: Float) -> Float:
        return x.libm(symbol or call.name, *others)


_from_libm("pow power ** ^", "A number raised to a power.", _BINARY)
_from_libm("exp", "e raised to a power.")
_from_libm("cbrt", "The cube root.")
_from_libm("ln", "The natural logarithm.", symbol="log")
_from_libm("log2", "The logarithm to base 2.")
_from_libm("log10", "The logarithm to base 10.")
_from_libm("log", "The logarithm to base 10, or to the base that is given first.", symbol="log10")
_from_libm("atan2", "The angle of the point (second, first), in radians.", _BINARY)
for _name, _about in {"sin": "sine", "cos": "cosine", "tan": "tangent"}.items():
    _from_libm(_name, f"The {_about} of an angle in radians.")
    _from_libm(f"a{_name}", f"The inverse {_about}, in radians.")
    _from_libm(f"{_name}h", f"The hyperbolic {_about}.")
    _from_libm(f"a{_name}h", f"The inverse hyperbolic {_about}.")


@generated("log", _BINARY, costly=True)
def _log_to_base(code: Code, call: Call, base: Float, x: Float) -> Float:
    return x.libm("log10") / base.libm("log10")


@generated("cot", _UNARY, costly=True, about="The cotangent of an angle in radians.")
def _cot(code: Code, call: Call, x: Float) -> Float:
    return code.float(1.0) / x.libm("tan")


@generated("degrees", _UNARY, about="Radians as degrees.")
@generated("radians", _UNARY, about="Degrees as radians.")
def _convert_angle(code: Code, call: Call, x: Float) -> Float:
    return x * (180 / math.pi if call.name == "degrees" else math.pi / 180)


@rewritten("pi", "-> DOUBLE", about="The ratio of a circle's circumference to its diameter.")
def _pi(call: Call) -> Expr:
    return Literal(math.pi, DOUBLE)


@generated("isnan", "float -> BOOLEAN", about="Whether a number is NaN.")
def _isnan(code: Code, call: Call, x: Float) -> Bool:
    return x.is_nan()


@generated("isinf", "float -> BOOLEAN", about="Whether a value is infinite.")
def _isinf(code: Code, call: Call, x: Float) -> Bool:
    return abs(x).equals(math.inf)


@generated("isfinite", "float -> BOOLEAN", about="Whether a value is neither infinite nor NaN.")
def _isfinite(code: Code, call: Call, x: Float) -> Bool:
    return abs(x) < math.inf


def _as_bigint(name: str, value: int) -> int:
    if value > BIGINT.bounds[1]:
        raise OutOfRangeError(f"overflow: the {name} {value} is out of range for BIGINT")
    return value


@by_row("gcd greatest_common_divisor", "BIGINT, BIGINT -> BIGINT", about="The greatest common divisor.")
def _gcd(a: int, b: int) -> int:
    return _as_bigint("gcd", math.gcd(a, b))


@by_row("lcm least_common_multiple", "BIGINT, BIGINT -> BIGINT", about="The least common multiple.")
def _lcm(a: int, b: int) -> int:
    return _as_bigint("lcm", math.lcm(a, b))


_RANDOM = random.Random()  # its own, so that queries leave the application's seeded sequence alone
by_row("random", "-> DOUBLE", volatile=True, about="A random number from 0 up to 1.")(_RANDOM.random)
