"""Comparisons, choices and arithmetic, whose operands are converted to suit each other."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from oncedb import functions
from oncedb.datatypes import types
from oncedb.datatypes.types import BIGINT, BLOB, BOOLEAN, DATE, INTERVAL, NULL, VARCHAR, Form, Kind
from oncedb.errors import BindError, UnsupportedError
from oncedb.plan.expressions import Expr, Literal, Parameter, all_of, any_of
from oncedb.sql.mysql.conversions import MOMENTS, STRINGS, Conversions, is_call, literal, ours
from oncedb.sql.mysql.json_functions import is_json, unquoted
from oncedb.sql.mysql.meanings import as_ours, by_types, constant, means

_WHOLE_DAYS = "to_days", "to_weeks", "to_months", "to_quarters", "to_years"
_FLOAT_AS_DECIMAL = types.decimal(38, 12)

# Comparisons


def _is_number(value: Expr) -> bool:
    return value.type.is_numeric or value.type == BOOLEAN


def _beside(convert: Conversions, value: Expr, other: Expr) -> Expr:
    """`value`, as it is compared with `other`."""
    is_string = value.type.kind in STRINGS
    if is_json(value) and not is_json(other):
        value = unquoted(value)
    if is_string and isinstance(value, Parameter) and (_is_number(other) or other.type.kind in MOMENTS):
        constant(value, "text that is compared with a number or a date")
    if other.type.kind in MOMENTS and (is_string or value.type.is_numeric):
        must_be_one = convert.strict or isinstance(value, Literal) or not is_string
        return replace(convert, strict=must_be_one).moment(value)
    if is_string and _is_number(other):
        if isinstance(value, Literal) and re.fullmatch(r" *[-+]?[0-9]{1,30} *", digits := str(value.value)):
            return literal(int(digits))  # so that every digit counts, and a key is looked up
        return convert.number(value)
    if value.type == VARCHAR and other.type == BLOB:
        return convert.blob(value)
    is_widened = value.type == types.FLOAT or (value.type == BOOLEAN and other.type.kind in STRINGS)
    return convert.number(value) if is_widened and other.type != value.type else value


@by_types("= <> < <= > >= is_not_distinct")
def _compare(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    if len(args) != 2:
        return ours(name, *args)
    left, right = args
    if is_json(left) and is_json(right) and name not in ("=", "<>", "is_not_distinct"):
        raise UnsupportedError(f"{name} between two JSON values is not supported", hint="Cast one of them.")
    return ours(name, _beside(convert, left, right), _beside(convert, right, left))


@by_types("in")
def _in(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    """Each candidate is compared in its own way."""
    value, *candidates = args
    readings = {each.type: _beside(convert, value, each) for each in {c.type: c for c in candidates}.values()}
    alike: dict[Expr, list[Expr]] = {}
    for candidate in candidates:
        alike.setdefault(readings[candidate.type], []).append(_beside(convert, candidate, value))
    return any_of(ours(name, reading, *others) for reading, others in alike.items())


def compare_rows(
    call: Callable[..., Expr], operator: str, left: Sequence[Expr], right: Sequence[Expr]
) -> Expr:
    """A NULL that would decide it makes it NULL."""
    if len(left) != len(right):
        raise BindError(f"cannot compare a row of {len(left)} values with one of {len(right)}")
    pairs = list(zip(left, right, strict=True))
    if operator in ("=", "<>"):
        return (all_of if operator == "=" else any_of)(call(operator, *pair) for pair in pairs)
    result = call(operator, *pairs.pop())
    for pair in reversed(pairs):
        result = any_of([call(operator[0], *pair), all_of([call("=", *pair), result])])
    return result


# Choices


def alike(convert: Conversions, values: Sequence[Expr]) -> Sequence[Expr]:
    """A BLOB among them makes all BLOBs, and a text all texts."""
    kinds = {value.type.kind for value in values}
    if Kind.BLOB in kinds or (Kind.VARCHAR in kinds and not any(value.type.is_nested for value in values)):
        return list(map(convert.blob if Kind.BLOB in kinds else convert.text, values))
    is_mixed = len(kinds - {Kind.NULL}) > 1
    return [convert.number(value) if is_mixed and _is_number(value) else value for value in values]


@by_types("coalesce ifnull")
def _coalesce(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    return ours(name, *alike(convert, args))


@by_types("case if")
def _case(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    if len(args) < 3:
        return ours(name, *args)
    *results, otherwise = alike(convert, [*args[1::2], args[-1]])
    branches = zip(map(convert.truth, args[:-1:2]), results, strict=False)
    return ours(name, *(part for branch in branches for part in branch), otherwise)


@by_types("nullif")
def _nullif(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    if len(args) != 2:
        return ours(name, *args)
    return ours("if", _compare(convert, "=", args), Literal(None, args[0].type), args[0])


@by_types("greatest least")
def _extreme(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    if any(arg.type.kind in MOMENTS for arg in args):
        args = list(map(convert.moment, args))
    elif any(map(_is_number, args)) and any(arg.type.kind in STRINGS for arg in args):
        hint = "MySQL's versions compare them in different ways. Cast them to one type."
        raise UnsupportedError(f"{name.upper()} of both numbers and text is not supported", hint=hint)
    return ours(f"mysql.{name}", *alike(convert, args)) if args else ours(name)


# Arithmetic


def _widened(*numbers: Expr) -> Sequence[Expr]:
    """Integers are computed in 64 bits."""
    if all(number.type.is_integer for number in numbers):
        return [functions.cast(each, BIGINT) if BIGINT.holds(each.type) else each for each in numbers]
    return numbers


@by_types("+ - *")
def _arithmetic(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    if len(args) == 1:
        return args[0] if name == "+" else ours(name, *args)
    if name == "*" or [arg.type for arg in args].count(INTERVAL) != 1:
        return ours(name, *_widened(*map(convert.number, args)))
    return shifted(name, *map(convert.moment, args))


def shifted(operator: str, *operands: Expr) -> Expr:
    """A moment and an interval. A date stays one unless the interval has hours."""
    result = ours(operator, *operands)
    has_no_time = all(each.type == DATE or _is_whole_days(each) for each in operands)
    return functions.cast(result, DATE) if has_no_time else result


def _is_whole_days(interval: Expr) -> bool:
    if isinstance(interval, Literal) and interval.type == INTERVAL:
        return not int(interval.value or 0) >> 64
    return is_call(interval, *_WHOLE_DAYS)


def _divisor(value: Expr) -> Expr:
    """Division by zero gives NULL."""
    is_safe = value.type == NULL or (isinstance(value, Literal) and value.value != 0)
    return value if is_safe or not value.type.is_numeric else ours("mysql.nonzero", value)


@means("/", "number, number")
def _divide(dividend: Expr, divisor: Expr) -> Expr:
    return ours("/", dividend, _divisor(divisor))


@means("% mod", "number, number")
def _remainder(dividend: Expr, divisor: Expr) -> Expr:
    return ours("%", dividend, _divisor(divisor))


@means("//", "number, number")
def _quotient(*operands: Expr) -> Expr:
    """DIV gives an integer, whatever it is given."""
    dividend, divisor = (
        functions.cast(each, _FLOAT_AS_DECIMAL) if each.type.form is Form.FLOAT else each for each in operands
    )
    if Kind.DECIMAL not in (dividend.type.kind, divisor.type.kind):
        return ours("//", dividend, _divisor(divisor))
    multiple = ours("-", dividend, _remainder(dividend, divisor))
    return functions.cast(_divide(multiple, divisor), BIGINT)


for _name in ("negate", "abs"):
    means(_name, "number")(functools.partial(lambda name, x: ours(name, *_widened(x)), _name))
as_ours("& | >>", "bits, bits")
as_ours("<<", "bits, bits", "mysql.")
as_ours("~", "bits")
