"""Classic histograms: series that differ in their `le` label are the cumulative buckets of one."""

from __future__ import annotations

import math
from dataclasses import replace

from oncedb.plan.expressions import WHOLE_PARTITION, Bound, Edge, Expr, Frame, FrameUnit, any_of, predicate
from oncedb.promql.aggregations import Windows, for_valid_rank
from oncedb.promql.expressions import NAN, cases, expr, op, sql
from oncedb.promql.values import Groups, Scalar, Vector

ROUNDING = 1e-12  # counts that differ by a smaller share are the same count
_SO_FAR = Frame(FrameUnit.ROWS)
_BEFORE = Frame(FrameUnit.ROWS, end=Bound(Edge.PRECEDING, expr(1)))


def _buckets(vector: Vector) -> tuple[Vector, Expr]:
    """A row for each bucket, under its histogram's labels, and the bucket's upper bound."""
    vector, bound = vector.define("le", op("parse_number", op("label", vector.labels, "le")))
    groups = Groups(vector.where(sql("is_not_null", bound)).dropping(frozenset({"le"})))
    upper = groups.key(bound)
    return groups.vector(groups.primitive("sum", vector.value)), upper


def histogram_quantile(rank: Scalar, vector: Vector) -> Vector:
    buckets, upper = _buckets(vector)
    windows = Windows(buckets, upper)
    previous, lower = windows.call("lag", buckets.value), windows.call("lag", upper)
    noise = op("*", op("+", sql("abs", buckets.value), sql("abs", previous)), ROUNDING)
    is_noise = op("<", sql("abs", op("-", buckets.value, previous)), noise)
    buckets = windows.vector().with_value(cases((is_noise, -math.inf), otherwise=buckets.value))

    windows = Windows(buckets, upper)  # a count that falls is taken to stay level
    count, before, total = (
        windows.call("max", buckets.value, frame=frame) for frame in (_SO_FAR, _BEFORE, WHOLE_PARTITION)
    )
    buckets, (q,) = windows.vector().reading(rank)
    wanted, is_last = op("*", q, total), op("==", upper, math.inf)
    start, below = sql("coalesce", lower, 0.0), sql("coalesce", before, 0.0)
    share = op("/", op("-", wanted, below), op("-", count, below))
    estimate = cases(
        (op("==", total, 0.0), NAN),
        (is_last, sql("coalesce", lower, NAN)),
        (predicate("and", sql("is_null", lower), op("<=", upper, 0.0)), upper),
        otherwise=op("+", start, op("*", op("-", upper, start), share)),
    )
    groups = Groups(buckets)
    found = groups.aggregate("arg_min", estimate, upper, where=any_of((op(">=", count, wanted), is_last)))
    value = cases((_is_whole(groups, upper), found), otherwise=NAN)
    return groups.vector(for_valid_rank(groups.any(q), value)).nameless()


def histogram_fraction(low: Scalar, high: Scalar, vector: Vector) -> Vector:
    buckets, upper = _buckets(vector)
    windows, count = Windows(buckets, upper), buckets.value
    below = sql("coalesce", windows.call("lag", count), 0.0)
    lower = sql(
        "coalesce", windows.call("lag", upper), cases((op(">", upper, 0.0), 0.0), otherwise=-math.inf)
    )
    buckets, limits = replace(buckets, plan=windows.vector().plan).reading(low, high)
    groups = Groups(buckets)
    total = groups.aggregate("arg_max", count, upper)

    def observations_up_to(limit: Expr) -> Expr:
        share = op("/", op("-", limit, lower), op("-", upper, lower))
        estimate = cases(
            (op(">=", lower, limit), below),
            (op("==", lower, -math.inf), count),
            otherwise=op("+", below, op("*", op("-", count, below), share)),
        )
        reached = any_of((op(">=", lower, limit), op(">", upper, limit)))
        return op(
            "min", sql("coalesce", groups.aggregate("arg_min", estimate, upper, where=reached), total), total
        )

    start, end = map(groups.any, limits)
    undefined = (
        sql("not", _is_whole(groups, upper)),
        op("==", total, 0.0),
        sql("isnan", start),
        sql("isnan", end),
    )
    inside = op("-", observations_up_to(limits[1]), observations_up_to(limits[0]))
    value = cases((any_of(undefined), NAN), (op(">=", start, end), 0.0), otherwise=op("/", inside, total))
    return groups.vector(value).nameless()


def _is_whole(groups: Groups, upper: Expr) -> Expr:
    return op("==", groups.primitive("max", upper), math.inf)
