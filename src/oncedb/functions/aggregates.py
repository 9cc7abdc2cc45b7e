"""Aggregate functions, as expressions over the primitives: count, sum, min, max and any_value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oncedb.codegen import Code, Float, Int
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import MAX_DIGITS, operand
from oncedb.functions.registry import generated
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, SortKey
from oncedb.plan.types import BIGINT, BOOLEAN, DOUBLE, HUGEINT, TINYINT, Form, Kind, SqlType, decimal

# Gives the column of a primitive, from its name, its arguments and its type.
Primitive = Callable[[str, tuple[Expr, ...], SqlType], Column]
# Gives an aggregate's value from its argument, or None if it does not take that type.
Build = Callable[[Primitive, Expr], Expr | None]


@dataclass(frozen=True)
class Aggregate:
    name: str
    about: str
    build: Build
    depends_on_order: bool


AGGREGATES: dict[str, Aggregate] = {}  # by every name
_UNSUPPORTED = """
    median quantile quantile_cont quantile_disc percentile_cont percentile_disc approx_quantile mode mad
    stddev stddev_samp stddev_pop variance var_samp var_pop corr covar_pop covar_samp skewness kurtosis
    arg_min arg_max argmin argmax min_by max_by last string_agg group_concat listagg list array_agg
    approx_count_distinct product bit_and bit_or bit_xor histogram entropy
"""
_UNSUPPORTED_NAMES = frozenset(_UNSUPPORTED.split())


def is_aggregate(name: str) -> bool:
    return name in AGGREGATES or name in _UNSUPPORTED_NAMES


def aggregate(
    name: str,
    args: Sequence[Expr],
    define: Callable[[AggregateCall], Column],
    *,
    distinct: bool = False,
    filter: Expr | None = None,
    order: Sequence[SortKey] = (),
) -> Expr:
    """The aggregate's value, as an expression over primitives to which `define` gives columns."""
    declared = AGGREGATES.get(name)
    if declared is None:
        raise UnsupportedError(f'the aggregate function "{name}" is not supported')
    if order and declared.depends_on_order:
        raise UnsupportedError(f"ORDER BY within {name} is not supported")
    condition = filter and coerce(filter, BOOLEAN)

    def primitive(name: str, args: tuple[Expr, ...], type: SqlType) -> Column:
        return define(AggregateCall(name, args, type, distinct and name in ("count", "sum"), condition))

    if declared.name == "count" and not args:
        if distinct:
            raise BindError("count(DISTINCT ...) needs an argument")
        return primitive("count", (), BIGINT)
    if declared.name in ("min", "max") and len(args) == 2:
        raise UnsupportedError(f"{name} of several values gives a list, which is not supported")
    if len(args) != 1 or (value := declared.build(primitive, args[0])) is None:
        given = ", ".join(str(arg.type) for arg in args)
        raise BindError(f"no aggregate function matches {name}({given})", hint=declared.about)
    return value


def _declare(names: str, about: str, *, depends_on_order: bool = False) -> Callable[[Build], Build]:
    def decorate(build: Build) -> Build:
        declared = Aggregate(names.split()[0], about, build, depends_on_order)
        AGGREGATES.update(dict.fromkeys(names.split(), declared))
        return build

    return decorate


@_declare("count count_star", "The number of rows, or of values that are not NULL.")
def _count(primitive: Primitive, x: Expr) -> Expr:
    return primitive("count", (x,), BIGINT)


@_declare("sum", "The sum of numbers; exact, but for floating point.")
def _sum(primitive: Primitive, x: Expr) -> Expr | None:
    if x.type.kind in (Kind.BOOLEAN, Kind.NULL):
        x = coerce(x, TINYINT)
    if x.type.form is Form.FLOAT:
        return primitive("sum", (coerce(x, DOUBLE),), DOUBLE)
    if x.type.kind is Kind.DECIMAL:
        return primitive("sum", (x,), decimal(MAX_DIGITS, x.type.scale))
    return primitive("sum", (x,), HUGEINT) if x.type.is_integer else None


@_declare("avg mean", "The mean of numbers, as a DOUBLE.")
def _avg(primitive: Primitive, x: Expr) -> Expr | None:
    if x.type.kind in (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.INTERVAL):
        raise UnsupportedError(f"avg of {x.type} values is not supported")
    if x.type.kind is Kind.BOOLEAN or (total := _sum(primitive, x)) is None:
        return None
    return Call("mean_of", (total, _count(primitive, x)), DOUBLE)


@generated(
    "mean_of",
    *(f"{total}, BIGINT -> DOUBLE" for total in ("HUGEINT", "DECIMAL", "DOUBLE")),
    about="A sum divided by a count, rounded once: the last step of avg.",
)
def _mean_of(code: Code, call: Call, total: Int | Float, count: Int) -> Float:
    dividend = total if isinstance(total, Float) else total.to_float()
    return dividend / (count.to_float() * float(10 ** call.args[0].type.scale))


@_declare("min", "The least value.")
def _min(primitive: Primitive, x: Expr) -> Expr:
    return primitive("min", (x,), x.type)


@_declare("max", "The greatest value.")
def _max(primitive: Primitive, x: Expr) -> Expr:
    return primitive("max", (x,), x.type)


@_declare("any_value first arbitrary", "One of the values that are not NULL.", depends_on_order=True)
def _any_value(primitive: Primitive, x: Expr) -> Expr:
    return primitive("any_value", (x,), x.type)


def _of_booleans(build: Build) -> Build:
    def checked(primitive: Primitive, x: Expr) -> Expr | None:
        takes = x.type.kind in (Kind.BOOLEAN, Kind.NULL) or operand(x).is_text_literal
        return build(primitive, coerce(x, BOOLEAN)) if takes else None

    return checked


_declare("count_if countif", "The number of BOOLEAN values that are true.")(_of_booleans(_sum))
_declare("bool_and", "Whether every BOOLEAN value is true.")(_of_booleans(_min))
_declare("bool_or", "Whether any BOOLEAN value is true.")(_of_booleans(_max))
