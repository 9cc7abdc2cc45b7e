"""The share of rows that a condition lets through, judged from the domains of its columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from math import prod
from typing import Any, NamedTuple

from oncedb.datatypes.types import Datum
from oncedb.functions import traits_of
from oncedb.plan.expressions import Call, Column, Expr, Literal, Parameter
from oncedb.plan.patterns import column_test
from oncedb.plan.tracing import peek

_UNKNOWN = 1 / 3
_UNKNOWN_VALUES = 20.0  # the distinct values assumed where nothing is known
_PATTERN = 0.1
_NULLS = 0.05


class Domain(NamedTuple):
    """The values that some columns are drawn from. A filter on other columns does not shrink it."""

    fewest: float  # distinct values; the same as `most` where they were counted
    most: float
    rows: float  # of the table that they come from
    bounds: tuple[int, int] | None = None

    def shared_with(self, other: Domain) -> float:
        """One in how many pairs of values is equal.

        Where values were not counted, one side is taken to refer to the other, so that it has no more
        values than the other has rows.
        """
        return max(self.fewest, other.fewest, min(self.most, other.rows), min(other.most, self.rows), 1.0)


def selectivity(conjuncts: Iterable[Expr], domain: Callable[[Column], Domain]) -> float:
    """Conjuncts count as independent, except that the limits on one column make one range."""
    ranges, others = ranges_among(conjuncts, domain)
    return prod(each.share() for each in ranges) * prod(_share(conjunct, domain) for conjunct in others)


class Range(NamedTuple):
    """The limits that some conjuncts set on one column."""

    bounds: tuple[int, int]  # of the column
    operators: tuple[str, ...] = ()
    limits: tuple[Literal | Parameter, ...] = ()

    def share(self) -> float:
        return share_within(self.bounds, self.operators, map(_likely, self.limits))


def ranges_among(
    conjuncts: Iterable[Expr], domain: Callable[[Column], Domain]
) -> tuple[Collection[Range], list[Expr]]:
    """With the conjuncts that are part of none."""
    ranges: dict[Column, Range] = {}
    others = []
    for conjunct in conjuncts:
        match column_test(conjunct):
            case (column, "<" | "<=" | ">" | ">=" as operator, (Literal() | Parameter() as limit,)) if (
                isinstance(_likely(limit), int) and (bounds := domain(column).bounds)
            ):
                _, operators, limits = ranges.get(column, Range(bounds))
                ranges[column] = Range(bounds, (*operators, operator), (*limits, limit))
            case _:
                others.append(conjunct)
    return ranges.values(), others


def share_within(bounds: tuple[int, int], operators: Iterable[str], limits: Iterable[Any]) -> float:
    low, high = bounds
    for operator, limit in zip(operators, limits, strict=True):
        if operator[0] == "<":
            high = min(high, limit - (operator == "<"))
        else:
            low = max(low, limit + (operator == ">"))
    return max(high - low + 1, 0.1) / max(bounds[1] - bounds[0] + 1, 1)


def _likely(constant: Literal | Parameter) -> Datum:
    return constant.likely if isinstance(constant, Parameter) else peek(constant)


def _share(condition: Expr, domain: Callable[[Column], Domain]) -> float:
    match condition:
        case Literal(value):
            return float(value is True)
        case Call("and", args):
            return selectivity(args, domain)
        case Call("or", args):
            return 1 - prod(1 - selectivity((arg,), domain) for arg in args)
        case Call("not", args):
            return max(1 - selectivity(args, domain), _NULLS)
        case Call("=" | "is_not_distinct", args):
            return 1 / max(_values(arg, domain) for arg in args)
        case Call("<>", args):
            return max(1 - 1 / max(_values(arg, domain) for arg in args), _NULLS)
        case Call("in", args):
            return min((len(args) - 1) / _values(args[0], domain), 1.0)
        case Call("is_null"):
            return _NULLS
        case Call("is_not_null"):
            return 1 - _NULLS
        case Call() if traits_of(condition).searches_text:
            return _PATTERN
    return _UNKNOWN


def _values(expr: Expr, domain: Callable[[Column], Domain]) -> float:
    match expr:
        case Column():
            fewest, most, _, bounds = domain(expr)
            return max(most if bounds else min(most, _UNKNOWN_VALUES), fewest, 1.0)
        case Call("cast", (operand,)):
            return _values(operand, domain)
    return _UNKNOWN_VALUES if expr.columns else 1.0
