"""Aggregate functions, each an expression over primitives. These are the basic ones.

Primitives with a fixed state are in `accumulators`; the holistic ones need a group's rows side by side.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

from oncedb.codegen import Code, Float, Int
from oncedb.codegen.ratios import nearest_ratio
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import STEPS
from oncedb.datatypes.types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    HUGEINT,
    MAX_DIGITS,
    TIMESTAMP,
    TIMESTAMP_NS,
    TINYINT,
    Form,
    Kind,
    SqlType,
    decimal,
)
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import operand
from oncedb.functions.nested.equality import as_key, as_keys
from oncedb.functions.registry import generated
from oncedb.functions.text import collations
from oncedb.functions.traits import NO_AGGREGATE_TRAITS, PRIMITIVES
from oncedb.plan.expressions import AggregateCall, Call, Column, Expr, Literal, SortKey, all_of, predicate

QUANTILES = frozenset(name for name, traits in PRIMITIVES.items() if traits.quantile)


@dataclass(frozen=True)
class Primitives:
    """Gives columns to the primitives of one aggregate, passing on its DISTINCT, FILTER and ORDER BY."""

    define: Callable[[AggregateCall], Column]
    args: tuple[Expr, ...]
    distinct: bool
    filter: Expr | None
    order: tuple[SortKey, ...]
    in_window: bool

    def __call__(
        self,
        name: str,
        args: tuple[Expr, ...],
        type: SqlType,
        *,
        order: tuple[SortKey, ...] | None = None,
        without_nulls: Expr | None = None,
    ) -> Column:
        """A DISTINCT primitive gets the aggregate's own arguments after its own: they tell rows apart."""
        traits = PRIMITIVES.get(name, NO_AGGREGATE_TRAITS)
        if distinct := self.distinct and not traits.ignores_repeats:
            args += tuple(arg for arg in self.args if arg not in args and not isinstance(arg, Literal))
        tests = [test for test in (self.filter, without_nulls and is_present(without_nulls)) if test]
        rounds = name == "sum" and type.form is Form.FLOAT  # differently in each order
        order = as_keys(self.order if order is None else order) if traits.ordered or rounds else ()
        return self.define(AggregateCall(name, args, type, distinct, all_of(tests) if tests else None, order))


# Gives an aggregate's value from a `Primitives` and its arguments, or None if it does not take their types.
Build = Callable[..., Expr | None]


@dataclass(frozen=True)
class Aggregate:
    name: str
    about: str
    build: Build
    arguments: range


AGGREGATES: dict[str, Aggregate] = {}  # by every name
_BY_BYTES = "median", "quantile_disc", "approx_quantile", "entropy", "approx_top_k", "mode", "histogram"
_BY_BYTES_OF_ORDER = "mode", "percentile_disc"  # WITHIN GROUP
_DISTINCT_BY_COLLATION = "count", "approx_count_distinct", "min", "max"
_UNSUPPORTED = """
    histogram_exact bitstring_agg arg_min_nulls_last arg_max_nulls_last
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
    in_window: bool = False,
) -> Expr:
    """The aggregate's value, as an expression over primitives to which `define` gives columns.

    `order` is the ORDER BY among the arguments, or that of WITHIN GROUP.
    """
    declared = AGGREGATES.get(name)
    if declared is None:
        raise UnsupportedError(f'the aggregate function "{name}" is not supported')
    if distinct and not args:
        raise BindError(f"{name}(DISTINCT ...) needs an argument")
    by_bytes = declared.name in _BY_BYTES or (distinct and declared.name not in _DISTINCT_BY_COLLATION)
    compared = [*args[:by_bytes], *(key.expr for key in order if declared.name in _BY_BYTES_OF_ORDER)]
    if any(collations.folding([expr]) for expr in compared):
        raise UnsupportedError(
            f"{name}{'(DISTINCT ...)' * distinct} of texts with a collation is not supported"
        )
    keys = tuple(key for key in order if not isinstance(key.expr, Literal) or name.startswith("percentile"))
    primitive = Primitives(define, tuple(args), distinct, filter and coerce(filter, BOOLEAN), keys, in_window)
    if len(args) not in declared.arguments or (value := declared.build(primitive, *args)) is None:
        given = ", ".join(str(arg.type) for arg in args)
        raise BindError(f"no aggregate function matches {name}({given})", hint=declared.about)
    return value


def declare_aggregate(names: str, about: str) -> Callable[[Build], Build]:
    def decorate(build: Build) -> Build:
        _, *parameters = inspect.signature(build).parameters.values()
        required = sum(parameter.default is parameter.empty for parameter in parameters)
        declared = Aggregate(names.split()[0], about, build, range(required, len(parameters) + 1))
        AGGREGATES.update(dict.fromkeys(names.split(), declared))
        return build

    return decorate


def as_written(fraction: float) -> Fraction:
    """So that 0.28 of 25 rows is exactly 7."""
    return Fraction(repr(fraction)).limit_denominator(10**9)


def is_present(x: Expr) -> Expr:
    return predicate("is_not_null", x)


def null_unless(condition: Expr, value: Expr) -> Expr:
    return Call("case", (condition, value, Literal(None, value.type)), value.type)


@declare_aggregate("count count_star", "The number of rows, or of values that are not NULL.")
def _count(primitive: Primitives, x: Expr | None = None) -> Expr:
    if x and primitive.distinct and as_key(x) is not x:
        x = as_key(x)
        primitive = replace(primitive, args=(x,))
    return primitive("count", (x,) if x else (), BIGINT)


@declare_aggregate("approx_count_distinct", "The number of distinct values; here it is exact.")
def _count_distinct(primitive: Primitives, x: Expr) -> Expr:
    return primitive.define(AggregateCall("count", (as_key(x),), BIGINT, True, primitive.filter))


@declare_aggregate("sum", "The sum of numbers or intervals; exact, but for floating point.")
def _sum(primitive: Primitives, x: Expr) -> Expr | None:
    if x.type.kind in (Kind.BOOLEAN, Kind.NULL):
        x = coerce(x, TINYINT)
    if x.type.form is Form.FLOAT:
        return primitive("sum", (coerce(x, DOUBLE),), DOUBLE)
    if x.type.kind is Kind.INTERVAL:
        return primitive("interval_sum", (x,), x.type)
    if x.type.kind is Kind.DECIMAL:
        return primitive("sum", (x,), decimal(MAX_DIGITS, x.type.scale))
    return primitive("sum", (x,), HUGEINT) if x.type.is_integer else None


@declare_aggregate("avg mean", "The mean of numbers, as a DOUBLE; or of times or intervals.")
def _avg(primitive: Primitives, x: Expr) -> Expr | None:
    x = coerce(x, TIMESTAMP_NS) if x.type.kind in STEPS else x
    if x.type.base.kind in (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ, Kind.INTERVAL):
        x = coerce(x, TIMESTAMP) if x.type.kind is Kind.DATE else x
        summed = _sum(primitive, x) or primitive("sum", (x,), HUGEINT)
        return Call("mean_time", (summed, primitive("count", (x,), BIGINT)), x.type)
    if x.type.kind is Kind.BOOLEAN or (total := _sum(primitive, x)) is None:
        return None
    return Call("mean_of", (total, primitive("count", (x,), BIGINT)), DOUBLE)


@generated(
    "mean_of",
    *(f"{total}, BIGINT -> DOUBLE" for total in ("HUGEINT", "DECIMAL", "DOUBLE")),
    about="A sum divided by a count, rounded once: the last step of avg.",
)
def _mean_of(code: Code, call: Call, total: Int | Float, count: Int) -> Float:
    if isinstance(total, Float):
        return total / count.to_float()
    return nearest_ratio(total, count * 10 ** call.args[0].type.scale)


@declare_aggregate("decimal_average", "The mean of DECIMALs, in their own type; a half is rounded to even.")
def _decimal_average(primitive: Primitives, x: Expr) -> Expr | None:
    if x.type.kind is not Kind.DECIMAL:
        return None
    total = primitive("sum", (Call("unscaled", (x,), HUGEINT),), HUGEINT)
    return Call("mean_to_even", (total, primitive("count", (x,), BIGINT)), x.type)


generated("unscaled", "DECIMAL -> HUGEINT")(lambda code, call, digits: digits)


@generated("mean_to_even", "HUGEINT, BIGINT -> DECIMAL", guarded=True)
def _mean_to_even(code: Code, call: Call, total: Int, count: Int) -> Int:
    count = count.greatest(1)
    whole = total.quotient(count).within(*call.type.bounds)
    step = (2 * abs(total.remainder(count)) + (whole & 1) > count).to_int()
    return (whole + code.select(total < 0, -step, step)).within(*call.type.bounds)


def _of_booleans(name: str) -> Build:
    def build(primitive: Primitives, x: Expr) -> Expr | None:
        if x.type.kind not in (Kind.BOOLEAN, Kind.NULL) and not operand(x).is_text_literal:
            return None
        x = coerce(x, BOOLEAN)
        return _sum(primitive, x) if name == "sum" else primitive(name, (x,), BOOLEAN)

    return build


declare_aggregate("count_if countif", "The number of BOOLEAN values that are true.")(_of_booleans("sum"))
declare_aggregate("bool_and", "Whether every BOOLEAN value is true.")(_of_booleans("min"))
declare_aggregate("bool_or", "Whether any BOOLEAN value is true.")(_of_booleans("max"))


def _of_bits(name: str) -> Build:
    def build(primitive: Primitives, x: Expr) -> Expr | None:
        x = coerce(x, BIGINT) if x.type.kind is Kind.NULL else x
        return primitive(name, (x,), x.type) if x.type.is_integer else None

    return build


declare_aggregate("bit_and", "The bitwise AND of integers.")(_of_bits("bit_and"))
declare_aggregate("bit_or", "The bitwise OR of integers.")(_of_bits("bit_or"))
declare_aggregate("bit_xor", "The bitwise exclusive OR of integers.")(_of_bits("bit_xor"))
