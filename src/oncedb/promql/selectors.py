"""Range vectors: stored samples or a subquery's results, and the windows that are cut from them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from oncedb.errors import OutOfRangeError
from oncedb.functions.promql.labels import NAME
from oncedb.plan.expressions import Call, Column, Expr, Literal, new_column
from oncedb.plan.nodes import Filter, Grid, Join, JoinKind, Plan, Resample, Scan, Values
from oncedb.plan.types import DOUBLE, INTEGER, TIMESTAMP, VARCHAR
from oncedb.promql.expressions import anchored, micros_at, op, sql
from oncedb.promql.schema import SAMPLES, SERIES, MetricTable
from oncedb.promql.syntax import Matcher, Selector
from oncedb.promql.times import LATEST
from oncedb.promql.values import Known, Vector, every_step


@dataclass(frozen=True)
class Span:
    """A window for each step of `steps`. It closes at that step of `ends`, or at its only one under `@`."""

    steps: Grid
    ends: Grid
    width: int

    def __post_init__(self) -> None:
        if max(abs(self.opens), abs(self.ends.end)) > 2 * LATEST:
            raise OutOfRangeError("the query's offsets and ranges reach too far from the present")

    @property
    def opens(self) -> int:
        return self.ends.start - self.width

    def closes(self, step: Expr) -> Expr:
        return micros_at(self.ends, step) if self.ends.count > 1 else sql("+", self.ends.start, 0)


@dataclass(frozen=True)
class Matrix:
    """A range vector: a row of `plan` for each sample from the first window to the last."""

    plan: Plan
    labels: Expr
    time: Expr  # a TIMESTAMP
    value: Expr
    known: Known
    span: Span

    def live(self) -> Matrix:
        """Without stale markers."""
        return replace(self, plan=Filter(self.plan, (op("is_live", self.value),)))

    def resampled(self, *calls: tuple[str, *tuple[Expr, ...]]) -> tuple[Vector, list[Column]]:
        """Applies range functions, each a name and its arguments. The vector's value is the first's."""
        span, labels, step = self.span, new_column("labels", VARCHAR), new_column("step", INTEGER)
        defined = tuple((new_column(call[0], DOUBLE), Call(call[0], call[1:], DOUBLE)) for call in calls)
        sample = self.labels, self.time, self.value
        plan: Plan = Resample(self.plan, sample, span.ends, span.width, labels, step, defined)
        if span.ends.count < span.steps.count:
            steps = every_step(span.steps)
            plan, step = Join(JoinKind.INNER, plan, steps.plan), steps.step
        return Vector(plan, labels, step, defined[0][0], self.known), [column for column, _ in defined]

    def spread(self) -> Vector:
        """Each sample once for each window that it is in. This is no instant vector until it is grouped."""
        steps = every_step(self.span.steps)
        closes = self.span.closes(steps.step)
        opens = sql("-", closes, self.span.width)
        inside = (
            sql(">", self.time, sql("make_timestamp", opens)),
            sql("<=", self.time, sql("make_timestamp", closes)),
        )
        plan = Join(JoinKind.INNER, self.plan, steps.plan, inside)
        return Vector(plan, self.labels, steps.step, self.value, self.known)


def stored(selector: Selector, span: Span, *, has_tables: bool) -> Matrix:
    """The samples of the matching series, stale markers included."""
    series, (key, name, labels) = _scan(SERIES, has_tables)
    samples, (owner, time, value) = _scan(SAMPLES, has_tables)
    matchers = sorted(selector.matchers, key=lambda m: (m.label != NAME, m.label, m.operator, m.value))
    tests = (_test(m, name if m.label == NAME else op("label", labels, m.label)) for m in matchers)
    during = (
        sql(">", time, Literal(span.opens, TIMESTAMP)),
        sql("<=", time, Literal(span.ends.end, TIMESTAMP)),
    )
    plan = Join(
        JoinKind.INNER, Filter(samples, during), Filter(series, tuple(tests)), (sql("=", owner, key),)
    )
    one_name = any(matcher.label == NAME and matcher.operator == "=" for matcher in matchers)
    return Matrix(plan, labels, time, value, Known(one_name=one_name), span)


def _scan(table: MetricTable, exists: bool) -> tuple[Plan, tuple[Column, ...]]:
    columns = tuple(new_column(field.name, field.type) for field in table.fields)
    if not exists:
        return Values(columns, ()), columns
    return Scan(table.ref, tuple((column, at) for at, column in enumerate(columns)), table.name), columns


def _test(matcher: Matcher, value: Expr) -> Expr:
    if matcher.operator in ("=", "!="):
        return sql(matcher.operator, value, matcher.value)
    found = sql("regexp_matches", value, anchored(matcher.value))
    return found if matcher.operator == "=~" else sql("not", found)
