"""Aggregates of statistics: spread, shape, correlation and regression."""

from __future__ import annotations

import math
from collections.abc import Callable

from oncedb.codegen import Code, Float, Int
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import BIGINT, DOUBLE, INTEGER, UINTEGER, Kind
from oncedb.errors import OutOfRangeError
from oncedb.functions.aggregates.basic import (
    AGGREGATES,
    Primitives,
    declare_aggregate,
    is_present,
    null_unless,
)
from oncedb.functions.casts import coerce
from oncedb.functions.coercion import operand
from oncedb.functions.dates.gregorian import Interval
from oncedb.functions.dates.intervals import pack_checked
from oncedb.functions.registry import generated
from oncedb.functions.resolution import call
from oncedb.plan.expressions import Call, Expr, Literal


@dataclass(frozen=True)
class _Number:
    """A DOUBLE expression, so that formulas read as formulas."""

    expr: Expr

    def _with(self, name: str, other: _Number | float) -> _Number:
        operand = other.expr if isinstance(other, _Number) else Literal(float(other), DOUBLE)
        return _Number(call(name, [self.expr, operand]))

    def __add__(self, other: _Number | float) -> _Number:
        return self._with("+", other)

    def __sub__(self, other: _Number | float) -> _Number:
        return self._with("-", other)

    def __mul__(self, other: _Number | float) -> _Number:
        return self._with("*", other)

    def __truediv__(self, other: _Number | float) -> _Number:
        return self._with("/", other)

    def sqrt(self) -> _Number:
        return _Number(call("sqrt", [self.expr]))

    def finite(self) -> _Number:
        return _Number(Call("finite_moment", (self.expr,), DOUBLE))

    def only_if(self, number: _Number, above: float) -> _Number:
        return _Number(null_unless(number._with(">", above).expr, self.expr))

    def otherwise(self, value: float) -> _Number:
        return self._with("coalesce", value)


@dataclass(frozen=True)
class _Sample:
    """The statistics of one argument's values."""

    primitive: Primitives
    x: Expr

    @property
    def count(self) -> _Number:
        return _Number(coerce(self.primitive("count", (self.x,), BIGINT), DOUBLE))

    @property
    def squares(self) -> _Number:
        """The sum of the squared distances from the mean."""
        return _Number(self.primitive("squares", (self.x,), DOUBLE))

    @property
    def mean(self) -> _Number:
        return self.powers(1) / self.count

    def powers(self, exponent: int) -> _Number:
        power = x = _Number(self.x)
        for _ in range(exponent - 1):
            power *= x
        return _Number(self.primitive("sum", (power.expr,), DOUBLE))

    @property
    def compensated_sum(self) -> _Number:
        return _Number(self.primitive("compensated_sum", (self.x,), DOUBLE))

    def products(self, other: _Sample) -> _Number:
        return _Number(self.primitive("comoment", (self.x, other.x), DOUBLE))


@generated("finite_moment", "DOUBLE -> DOUBLE", can_raise=True, about="Checks a skewness or kurtosis.")
def _finite_moment(code: Code, call: Call, moment: Float) -> Float:
    code.fail_if(~(abs(moment) < math.inf), OutOfRangeError, "a skewness or kurtosis is out of range")
    return moment


def _as_double(x: Expr) -> Expr | None:
    takes = x.type.is_numeric or x.type.kind is Kind.NULL or operand(x).is_text_literal
    return coerce(x, DOUBLE) if takes else None


def _of_one(names: str, about: str, formula: Callable[[_Sample], _Number]) -> None:
    @declare_aggregate(names, about)
    def build(primitive: Primitives, x: Expr) -> Expr | None:
        number = _as_double(x)
        return number and formula(_Sample(primitive, number)).expr


def _of_two(names: str, about: str, formula: Callable[[_Sample, _Sample], _Number]) -> None:
    """Only rows with both values count."""

    @declare_aggregate(names, about)
    def build(primitive: Primitives, y: Expr, x: Expr) -> Expr | None:
        if not (first := _as_double(y)) or not (second := _as_double(x)):
            return None
        first, second = null_unless(is_present(x), first), null_unless(is_present(y), second)
        return formula(_Sample(primitive, first), _Sample(primitive, second)).expr


def _variance(x: _Sample) -> _Number:
    return (x.squares / (x.count - 1)).only_if(x.count, above=1)


def _central_moments(x: _Sample) -> tuple[_Number, _Number, _Number]:
    """The second, third and fourth."""
    mean, square, cube, fourth = (x.powers(exponent) / x.count for exponent in (1, 2, 3, 4))
    return (
        x.squares / x.count,
        cube - mean * square * 3 + mean * mean * mean * 2,
        fourth - mean * cube * 4 + mean * mean * square * 6 - mean * mean * mean * mean * 3,
    )


def _skewness(x: _Sample) -> _Number:
    n, (second, third, _) = x.count, _central_moments(x)
    skewness = (n * (n - 1)).sqrt() / (n - 2) * third / (second * second.sqrt())
    return skewness.finite().only_if(second, above=0).only_if(n, above=2)


def _population_kurtosis(x: _Sample) -> _Number:
    second, _, fourth = _central_moments(x)
    return (fourth / (second * second) - 3).finite().only_if(second, above=0)


def _kurtosis(x: _Sample) -> _Number:
    n = x.count
    return ((n - 1) * ((n + 1) * _population_kurtosis(x) + 6) / ((n - 2) * (n - 3))).only_if(n, above=3)


def _correlation(y: _Sample, x: _Sample) -> _Number:
    return y.products(x) / (y.squares.sqrt() * x.squares.sqrt())


def _slope(y: _Sample, x: _Sample) -> _Number:
    return y.products(x) / x.squares


def _determination(y: _Sample, x: _Sample) -> _Number:
    r = _correlation(y, x)
    return (r * r).only_if(y.squares, above=0).otherwise(1).only_if(x.squares, above=0)


_of_one("var_samp variance", "The sample variance.", _variance)
_of_one("var_pop", "The population variance.", lambda x: x.squares / x.count)
_of_one("stddev_samp stddev", "The sample standard deviation.", lambda x: _variance(x).sqrt())
_of_one("stddev_pop", "The population standard deviation.", lambda x: (x.squares / x.count).sqrt())
_of_one("sem", "The standard error of the mean.", lambda x: (x.squares / x.count).sqrt() / x.count.sqrt())
_of_one("skewness", "The sample skewness.", _skewness)
_of_one("kurtosis", "The sample excess kurtosis.", _kurtosis)
_of_one("kurtosis_pop", "The population excess kurtosis.", _population_kurtosis)
_of_one("fsum kahan_sum sumkahan", "The sum in DOUBLE, with less rounding.", lambda x: x.compensated_sum)
_of_one("favg", "The mean, with less rounding.", lambda x: x.compensated_sum / x.count)
_of_one("product", "The product of numbers.", lambda x: _Number(x.primitive("product", (x.x,), DOUBLE)))
_of_two("covar_pop", "The population covariance.", lambda y, x: y.products(x) / y.count)
_of_two(
    "covar_samp",
    "The sample covariance.",
    lambda y, x: (y.products(x) / (y.count - 1)).only_if(y.count, above=1),
)
_of_two("corr", "Pearson's correlation coefficient.", _correlation)
_of_two("regr_slope", "regr_slope(y, x): the slope of the least-squares line.", _slope)
_of_two(
    "regr_intercept",
    "The intercept of the least-squares line.",
    lambda y, x: (y.mean - _slope(y, x) * x.mean).only_if(x.squares, above=0),
)
_of_two("regr_r2", "The coefficient of determination.", _determination)
_of_two("regr_count", "The number of pairs.", lambda y, x: _Number(coerce(y.count.expr, UINTEGER)))
_of_two("regr_avgx", "The mean of x over the pairs (y, x).", lambda y, x: x.mean)
_of_two("regr_avgy", "The mean of y over the pairs (y, x).", lambda y, x: y.mean)
_of_two("regr_sxx", "The sum of the squared deviations of x.", lambda y, x: x.squares)
_of_two("regr_syy", "The sum of the squared deviations of y.", lambda y, x: y.squares)
_of_two("regr_sxy", "The sum of the products of the deviations.", lambda y, x: y.products(x))


@declare_aggregate("geomean geometric_mean", "The geometric mean.")
def _geometric_mean(primitive: Primitives, x: Expr) -> Expr | None:
    number = _as_double(x)
    return number and call("exp", [_Sample(primitive, call("ln", [number])).mean.expr])


@generated(
    "mean_time",
    *(f"{total}, BIGINT -> ?" for total in ("HUGEINT", "INTERVAL")),
    guarded=True,
    about="The same as mean_of, for times and intervals.",
)
def _mean_time(code: Code, call: Call, total: Int, count: Int) -> Int:
    if call.type.kind is not Kind.INTERVAL:
        return (total.quotient(count) + (total.remainder(count) * 2 > count).to_int()).within(
            *call.type.bounds
        )
    months, days, micros = Interval.unpack(total)
    spare_days = months.remainder(count) * 30
    spare_micros = (spare_days.remainder(count) + days.remainder(count)) * DAY
    mean = Interval(
        months.quotient(count),
        days.quotient(count) + spare_days.quotient(count),
        micros.quotient(count) + spare_micros.quotient(count),
    )
    return pack_checked(code, mean, "a mean")


@declare_aggregate("weighted_avg wavg", "weighted_avg(x, weight): the mean, by weight.")
def _weighted_average(primitive: Primitives, x: Expr, weight: Expr) -> Expr | None:
    parts = (
        call("*", [x, weight]),
        call("if", [is_present(x), weight, Literal(0, INTEGER)]),
    )
    total, weights = (AGGREGATES["sum"].build(primitive, part) for part in parts)
    return total and weights and call("/", [total, weights])
