"""MySQL's functions of numbers. Outside its domain a function gives NULL, and an overflow is an error."""

from __future__ import annotations

from functools import partial

from oncedb import functions
from oncedb.datatypes.types import BIGINT, DOUBLE, HUGEINT, INTEGER, UBIGINT, VARCHAR
from oncedb.plan.expressions import Expr, Literal
from oncedb.sql.mysql.conversions import ours
from oncedb.sql.mysql.meanings import as_ours, means


def _checked(check: str, name: str, *args: Expr) -> Expr:
    return ours(check, ours(name, *(functions.cast(arg, DOUBLE) for arg in args)))


def _rounded(name: str, x: Expr, *places: Expr) -> Expr:
    if x.type.is_integer and not places:
        return x
    if x.type == UBIGINT:
        x = functions.cast(x, HUGEINT)
    return ours(name, x, *(functions.cast(each, INTEGER) for each in places))


_defined = partial(_checked, "mysql.finite")
_in_range = partial(_checked, "mysql.in_range")

as_ours("sign sin cos tan degrees radians", "number")
for _name in ("ln", "log2", "log10", "sqrt", "asin", "acos"):
    means(_name, "number")(partial(_defined, _name))
for _name in ("exp", "cot"):
    means(_name, "number")(partial(_in_range, _name))
means("pow power", "number, number")(partial(_in_range, "pow"))
means("ceil ceiling", "number")(partial(_rounded, "ceil"))
means("floor", "number")(partial(_rounded, "floor"))
means("round", "number, [integer]")(partial(_rounded, "round"))
means("truncate", "number, integer")(partial(_rounded, "trunc"))
means("rand", "")(partial(ours, "random"))
as_ours("bin", "bits")


@means("log", "number, [number]")
def _log(*args: Expr) -> Expr:
    """Natural, unless a base is given first."""
    *base, logarithm = (_defined("ln", arg) for arg in args)
    return ours("/", logarithm, ours("mysql.nonzero", *base)) if base else logarithm


@means("atan atan2", "number, [number]")
def _atan(*args: Expr) -> Expr:
    return ours("atan2" if args[1:] else "atan", *args)


@means("bit_count", "bits")
def _bit_count(bits: Expr) -> Expr:
    return functions.cast(ours("bit_count", functions.cast(bits, HUGEINT)), BIGINT)


@means("format", "number, integer")
def _format(number: Expr, places: Expr) -> Expr:
    return ours("mysql.format", functions.cast(number, VARCHAR), places)


def not_negative(count: Expr) -> Expr:
    if isinstance(count, Literal) and isinstance(count.value, int):
        return Literal(max(count.value, 0), count.type)
    return ours("mysql.greatest", count, 0)
