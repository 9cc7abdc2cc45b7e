"""The aggregation operators, as SQL's aggregates and windows over a group's rows at each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from oncedb import functions
from oncedb.errors import InvalidInputError
from oncedb.functions.promql.folds import SHRINK
from oncedb.plan.expressions import (
    WHOLE_PARTITION,
    Column,
    Expr,
    Frame,
    Literal,
    SortKey,
    WindowCall,
    new_column,
)
from oncedb.plan.nodes import Window
from oncedb.promql.expressions import NAN, NO_LABELS, cases, double, op, sql
from oncedb.promql.syntax import Grouping
from oncedb.promql.values import Groups, Scalar, Vector


class Windows:
    """A Window in the making, whose partitions are the rows of a vector that share labels and step."""

    def __init__(self, rows: Vector, *order: Expr) -> None:
        self._rows, self._order = rows, tuple(map(SortKey, order))
        self._calls: dict[WindowCall, Column] = {}

    def call(self, name: str, *args: Expr, frame: Frame | None = None) -> Expr:
        return functions.window(name, args, self._define, window_order=self._order, frame=frame)

    def _define(self, call: WindowCall) -> Column:
        return self._calls.setdefault(call, new_column(call.name, call.type))

    def vector(self) -> Vector:
        rows, calls = self._rows, tuple((column, call) for call, column in self._calls.items())
        partition = tuple(key for key in (rows.labels, rows.step) if key.columns)
        return replace(rows, plan=Window(rows.plan, partition, self._order, calls))


def _negated(value: Expr) -> Expr:
    """SQL sorts NaN last. Negating the values turns the order around but for that."""
    return op("*", value, -1.0)


def _mean(groups: Groups, value: Expr) -> Expr:
    count = double(groups.count())
    mean, shrunk = (
        op("/", groups.primitive("compensated_sum", v), count) for v in (value, op("*", value, SHRINK))
    )
    return cases((sql("isfinite", mean), mean), otherwise=op("/", shrunk, SHRINK))


def _variance(groups: Groups, value: Expr) -> Expr:
    finite = cases((sql("isfinite", value), value), otherwise=NAN)
    return op("/", groups.primitive("squares", finite), double(groups.count()))


PLAIN: dict[str, Callable[[Groups, Expr], Expr | float]] = {
    "sum": lambda groups, value: groups.primitive("compensated_sum", value),
    "avg": _mean,
    "min": lambda groups, value: groups.primitive("min", value),
    "max": lambda groups, value: _negated(groups.primitive("min", _negated(value))),
    "count": lambda groups, value: double(groups.count()),
    "group": lambda groups, value: 1.0,
    "stdvar": _variance,
    "stddev": lambda groups, value: sql("sqrt", _variance(groups, value)),
}


def plain(operator: str, vector: Vector, grouping: Grouping) -> Vector:
    groups = Groups(vector.grouped(grouping))
    return groups.vector(PLAIN[operator](groups, vector.value))


def count_values(label: str, vector: Vector, grouping: Grouping) -> Vector:
    """Counts before it labels, so that a value is written out once for a group and a step."""
    groups = Groups(vector.grouped(grouping))
    value, negative = groups.key(vector.value), groups.key(sql("signbit", vector.value))
    counted = groups.vector(double(groups.count()))
    text = op("format_number", op("*", sql("abs", value), cases((negative, -1.0), otherwise=1.0)))
    labelled = counted.setting(label, text)
    return plain(
        "sum", labelled, replace(grouping, labels=grouping.labels | {label}) if grouping.keeps else grouping
    )


def ordered(vector: Vector, *, descending: bool) -> Vector:
    return replace(vector, order=(SortKey(_negated(vector.value) if descending else vector.value),))


def best(count: Scalar, vector: Vector, grouping: Grouping, *, greatest: bool) -> Vector:
    """topk and bottomk. Ties go by labels, so the best three are always the start of the best ten."""
    message = "the number of series to keep is NaN or too large"
    if isinstance(count.value, Literal) and not float(count.value.value or 0) < 2.0**63:
        raise InvalidInputError(message)
    vector, (k,) = vector.reading(count)
    groups, key = vector.grouped(grouping), _negated(vector.value) if greatest else vector.value
    windows = Windows(groups, *(each for each in (key, vector.labels) if each.columns))
    rank = windows.call("row_number")
    ranked = replace(vector, plan=windows.vector().plan, order=(SortKey(groups.labels), SortKey(rank)))
    if isinstance(k, Literal):
        return ranked.where(sql("<=", rank, int(max(float(k.value or 0), 0))))
    return ranked.where(op("check", op("<", k, 2.0**63), message, NO_LABELS), op("<=", double(rank), k))


def quantile(rows: Vector, q: Expr) -> Vector:
    """Over the rows that share their labels and step. NaN counts as the least value."""
    if isinstance(q, Literal) and isinstance(q.value, float) and 0 <= q.value <= 1:
        return _selected_quantile(rows, q)
    windows = Windows(rows, sql("not", sql("isnan", rows.value)), rows.value)
    place = double(sql("-", windows.call("row_number"), 1))
    last = double(sql("-", windows.call("count", frame=WHOLE_PARTITION), 1))
    rank = op("*", q, last)
    lower = sql("floor", rank)
    groups = Groups(windows.vector())
    below, above = (
        groups.aggregate("min", rows.value, where=op("==", place, at))
        for at in (lower, op("min", op("+", lower, 1.0), last))
    )
    weight = groups.any(op("-", rank, lower))
    between = op("+", op("*", below, op("-", 1.0, weight)), op("*", above, weight))
    return groups.vector(for_valid_rank(groups.any(q), between))


def _selected_quantile(rows: Vector, q: Literal) -> Vector:
    """By SQL's selection, without a sort.

    At a whole rank that gives one value twice. Prometheus adds 0 times the next, which is NaN unless finite.
    """
    groups, key = Groups(rows), _negated(rows.value)
    below, above = (
        _negated(groups.primitive(name, key, q, order=(SortKey(key, descending=True),)))
        for name in ("quantile_below", "quantile_above")
    )
    first_finite, past_finite = (
        double(groups.only(sql("not", op(test, rows.value, bound))).count())
        for test, bound in ((">", -math.inf), ("==", math.inf))
    )
    last = double(sql("-", groups.count(), 1))
    lower = sql("floor", rank := op("*", q, last))
    weight, upper = op("-", rank, lower), op("min", op("+", lower, 1.0), last)
    beyond = cases(
        (op(">", weight, 0.0), above),
        (op("<", upper, first_finite), NAN),
        (op("<", upper, past_finite), 0.0),
        otherwise=NAN,
    )
    return groups.vector(op("+", op("*", below, op("-", 1.0, weight)), op("*", beyond, weight)))


def for_valid_rank(q: Expr, value: Expr) -> Expr:
    return cases(
        (sql("isnan", q), NAN),
        (op("<", q, 0.0), -math.inf),
        (op(">", q, 1.0), math.inf),
        otherwise=sql("coalesce", value, NAN),
    )
