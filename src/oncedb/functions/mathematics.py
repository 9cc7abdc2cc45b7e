"""Rounding, powers, logarithms and trigonometry. Outside its domain a function gives NaN or infinity."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from oncedb.codegen import Bool, Code, Float, Int
from oncedb.columns.vectors import Flat, Vector
from oncedb.datatypes.types import BIGINT, DOUBLE, INTEGER, MAX_DIGITS, SMALLINT, TINYINT, Kind, decimal
from oncedb.errors import BindError, OutOfRangeError, UnsupportedError
from oncedb.functions import resolution
from oncedb.functions.arithmetic import checked, power_of
from oncedb.functions.batches import by_batch, by_vector, data_of, row_by_row
from oncedb.functions.casts import divide_rounding
from oncedb.functions.registry import Values, generated, rewritten
from oncedb.plan.expressions import Call, Expr, Literal

_EXACT_POWERS = 22  # of ten, in a double
_UNARY = "DOUBLE -> DOUBLE"
_BINARY = "DOUBLE, DOUBLE -> DOUBLE"
_EXACT_ROUNDING = ("DECIMAL -> ?", "DECIMAL, INTEGER -> ?", "signed -> signed", "signed, INTEGER -> signed")


def _places(call: Call) -> int:
    """The decimal places to round to, which settle a decimal's type and so must be constant."""
    if len(call.args) == 1:
        return 0
    if not isinstance(places := call.args[1], Literal):
        error = BindError if places.columns else UnsupportedError
        raise error(f"{call.name} of a {call.args[0].type} needs a literal number of places")
    return max(int(places.value or 0), -MAX_DIGITS - 2)


def _bind_exact_rounding(call: Call) -> Expr:
    if (type := call.args[0].type).kind is Kind.DECIMAL:
        places = _places(call)
        carries = call.name != "trunc" and type.scale == 0 and -type.precision <= places < 0
        type = decimal(min(type.precision + carries, MAX_DIGITS), min(max(places, 0), type.scale))
    return Call(call.name, call.args, type)


@generated("round", *_EXACT_ROUNDING, bind=_bind_exact_rounding, about="To some places; halves away from 0.")
@generated("trunc", *_EXACT_ROUNDING, bind=_bind_exact_rounding, about="To some places, toward zero.")
@generated(
    "round_even roundbankers",
    _EXACT_ROUNDING[1],
    _EXACT_ROUNDING[3],
    bind=_bind_exact_rounding,
    about="Halves to even.",
)
@generated("trunc", "unsigned -> unsigned", "unsigned, INTEGER -> unsigned")
@generated("floor", "DECIMAL -> ?", bind=_bind_exact_rounding, about="Rounded down.")
@generated("ceil ceiling", "DECIMAL -> ?", bind=_bind_exact_rounding, about="Rounded up.")
def _round_exact(code: Code, call: Call, x: Int, *given: Int) -> Int:
    unit: Int | int
    if given and not isinstance(call.args[1], Literal):
        unit = scale = power_of(code, 10, -given[0], MAX_DIGITS + 2)
    else:
        unit = 10 ** max(call.args[0].type.scale - _places(call), 0)
        scale = code.int(10 ** max(-_places(call), 0))
    match call.name:
        case "round":
            units = divide_rounding(x, unit)
        case "round_even":
            units = divide_rounding(x, unit)
            halfway = (abs(x).remainder(unit) * 2).equals(unit) & (units & 1).equals(1)
            units = code.select(halfway, x.quotient(unit), units)
        case "trunc":
            units = x.quotient(unit)
        case "floor":
            units = x // 10 ** call.args[0].type.scale
        case _:
            units = -(-x // 10 ** call.args[0].type.scale)
    return checked(code, call, units * scale, x, *given)


@generated("round", "float -> float")
@generated("trunc", "float -> float")
@generated("floor", "float -> float")
@generated("ceil", "float -> float")
@generated("sqrt", _UNARY, about="The square root.")
def _intrinsic(code: Code, call: Call, x: Float) -> Float:
    return x.apply(call.name)


@generated("round", "float, INTEGER -> float")
@generated("trunc", "float, INTEGER -> float")
@generated("round_even", "DOUBLE, INTEGER -> DOUBLE", "FLOAT, INTEGER -> FLOAT")
def _round_float(code: Code, call: Call, x: Float, places: Int) -> Float:
    if isinstance(call.args[1], Literal):
        places = code.int(int(call.args[1].value or 0))
        unit = code.float(math.pow(10, abs(places.low)) if abs(places.low) <= 308 else math.inf)
    else:
        unit = code.float(10.0).libm("pow", abs(places).to_float())
    wide, coarse = x.resize(64), places < 0
    scaled = code.select(coarse, wide / unit, wide * unit)
    whole = scaled.apply(call.name.replace("_", ""))
    fallback = wide
    if call.name != "trunc":
        # A product can be rounded to a half, as 2.675 * 100 is. What it lost then says which way to go.
        lost = wide.times_plus(unit, -scaled)
        seeming_half = abs(whole - scaled).equals(0.5) & ~lost.equals(0) & ~places.outside(0, _EXACT_POWERS)
        nearest = code.select(lost > 0, scaled.apply("ceil"), scaled.apply("floor"))
        whole = code.select(seeming_half, nearest, whole)
        vanishes = coarse & unit.equals(math.inf) & (abs(wide) < math.inf)
        fallback = code.select(vanishes, code.float(0.0), wide)
    rounded = code.select(coarse, whole * unit, whole / unit).resize(x.bits)
    return code.select(abs(rounded) < math.inf, rounded, fallback.resize(x.bits))


@generated("sign", "integer -> TINYINT", "float -> TINYINT", about="-1, 0 or 1.")
def _sign(code: Code, call: Call, x: Int | Float) -> Int:
    return (x > 0).to_int() - (x < 0).to_int()


def _from_libm(names: str, about: str, signature: str = _UNARY, symbol: str = "") -> None:
    @generated(names, signature, costly=True, about=about)
    def body(code: Code, call: Call, x: Float, *others: Float) -> Float:
        return x.libm(symbol or call.name, *others)


_from_libm("pow power ** ^", "A number raised to a power.", _BINARY)
_from_libm("exp", "e raised to a power.")
_from_libm("gamma", "The gamma function: the factorial of x - 1.", symbol="tgamma")
_from_libm("lgamma", "The natural logarithm of the gamma function.")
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


@generated("signbit", "float -> BOOLEAN", about="Whether the sign bit is set, as it is in -0.0.")
def _signbit(code: Code, call: Call, x: Float) -> Bool:
    return x.word().to_int() < 0


@generated("even", _UNARY, about="Rounded away from zero to an even number.")
def _even(code: Code, call: Call, x: Float) -> Float:
    magnitude = (abs(x).apply("ceil") / 2.0).apply("ceil") * 2.0
    return code.select(x < 0, -magnitude, code.select(x > 0, magnitude, x))


@rewritten("fdiv", "ANY, ANY -> ?", about="The quotient, rounded down.")
@rewritten("fmod", "ANY, ANY -> ?", about="The remainder, with the divisor's sign.")
def _floored_division(call: Call) -> Expr:
    quotient = resolution.call("floor", [resolution.call("/", call.args)])
    if call.name == "fdiv":
        return quotient
    return resolution.call("-", (call.args[0], resolution.call("*", (call.args[1], quotient))))


@generated("bit_count", *(f"{type} -> TINYINT" for type in (TINYINT, SMALLINT, INTEGER, BIGINT)))
@generated("bit_count", "HUGEINT -> SMALLINT", about="The number of bits that are set.")
def _bit_count(code: Code, call: Call, x: Int) -> Int:
    unsigned = x & call.args[0].type.bounds[1] * 2 + 1
    count = unsigned.word().count_ones() + (
        (unsigned >> 64).word().count_ones() if unsigned.high >> 64 else 0
    )
    return count


@by_vector("nextafter", "float, float -> float", about="The next number after the first, toward the second.")
def _nextafter(call: Call, x: Values, toward: Values) -> Values:
    with np.errstate(all="ignore"):
        return Flat(call.type, np.nextafter(data_of(x), data_of(toward)))


def _exactly(names: str, signatures: tuple[str, ...], about: str, function: Callable[..., int]) -> None:
    @by_batch(names, *signatures, can_raise=True, about=about)
    def batch(call: Call, args: Sequence[Values], rows: int) -> Vector:
        def one(*numbers: int) -> int:
            spelled = f"{call.name}({', '.join(map(str, numbers))})"
            try:
                result = function(*numbers)
            except ValueError:
                raise OutOfRangeError(f"{spelled} is not defined") from None
            if result > call.type.bounds[1]:
                raise OutOfRangeError(f"overflow: {spelled} is out of range for {call.type}")
            return result

        return row_by_row(one)(call, args, rows)


def _binomial(n: int, k: int) -> int:
    return math.comb(n, k if not 0 <= k <= n else min(k, n - k, 128))  # 128 of 256 overflow already


_WIDE_PAIRS = ("BIGINT, BIGINT -> BIGINT", "HUGEINT, HUGEINT -> HUGEINT")
_exactly("gcd greatest_common_divisor", _WIDE_PAIRS, "The greatest common divisor.", math.gcd)
_exactly("lcm least_common_multiple", _WIDE_PAIRS, "The least common multiple.", math.lcm)
_exactly("factorial", ("INTEGER -> HUGEINT",), "The product of 1 to n.", lambda n: math.factorial(min(n, 40)))
_exactly("binom", ("INTEGER, INTEGER -> HUGEINT",), "The ways to choose k of n.", _binomial)


@by_batch("random", "-> DOUBLE", volatile=True, about="A random number from 0 up to 1.")
def _random(call: Call, args: Sequence[Values], rows: int) -> Values:
    return Flat(DOUBLE, np.random.default_rng().random(rows))
