"""Range vectors: stored samples or a subquery's results, and the windows that are cut from them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from oncedb.functions.promql.labels import NAME, encode
from oncedb.plan.expressions import Call, Column, Expr, any_of, new_column
from oncedb.plan.nodes import Filter, Join, JoinKind, Plan, Resample, Scan, StoredSamples, Values
from oncedb.plan.types import DOUBLE, INTEGER, VARCHAR
from oncedb.promql.expressions import anchored, from_origin, micros_at, op, sql
from oncedb.promql.schema import SAMPLES, SERIES, MetricTable
from oncedb.promql.syntax import Matcher, Selector
from oncedb.promql.timing import Span
from oncedb.promql.values import Known, Vector, every_step


def closes(span: Span, step: Expr) -> Expr:
    return micros_at(span.ends, step) if span.ends.count > 1 else from_origin(span.ends, span.ends.start)


@dataclass(frozen=True)
class Matrix:
    """A range vector: a row of `plan` for each sample from the first window to the last."""

    plan: Plan
    labels: Expr
    time: Expr  # a TIMESTAMP
    value: Expr
    known: Known
    span: Span
    stored: tuple[StoredSamples, Plan, Column] | None = None  # and just the series, with their ids

    def resampled(self, *calls: tuple[str, *tuple[Expr, ...]]) -> tuple[Vector, list[Column]]:
        """Applies range functions, each a name and its arguments. The vector's value is the first's."""
        span, labels, step = self.span, new_column("labels", VARCHAR), new_column("step", INTEGER)
        defined = tuple((new_column(call[0], DOUBLE), Call(call[0], call[1:], DOUBLE)) for call in calls)
        stored, rows, *sample = self.stored or (None, self.plan, self.time, self.value)
        plan: Plan = Resample(
            rows, (self.labels, *sample), span.ends, span.width, labels, step, defined, stored
        )
        if span.ends.count < span.steps.count:
            steps = every_step(span.steps)
            plan, step = Join(JoinKind.INNER, plan, steps.plan), steps.step
        return Vector(plan, labels, step, defined[0][0], self.known), [column for column, _ in defined]

    def spread(self) -> Vector:
        """Each sample once for each window that it is in. This is no instant vector until it is grouped."""
        steps = every_step(self.span.steps)
        end = closes(self.span, steps.step)
        inside = _during(self.time, sql("-", end, self.span.width), end)
        plan = Join(JoinKind.INNER, self.plan, steps.plan, inside)
        return Vector(plan, self.labels, steps.step, self.value, self.known)


def stored(selector: Selector, span: Span, *, has_tables: bool) -> Matrix:
    """The samples of the matching series. Only `resampled` can see stale markers."""
    series, (key, name, labels) = _scan(SERIES, has_tables)
    samples, (owner, time, value) = _scan(SAMPLES, has_tables)
    matchers = sorted(selector.matchers, key=lambda m: (m.label != NAME, m.label, m.operator, m.value))
    tests = (_test(m, name) if m.label == NAME else _label_test(m, labels) for m in matchers)
    series = Filter(series, tuple(tests))
    during = _during(time, from_origin(span.ends, span.opens), from_origin(span.ends, span.ends.end))
    live = Filter(samples, (*during, op("is_live", value)))
    plan = Join(JoinKind.INNER, live, series, (sql("=", owner, key),))
    one_name = any(matcher.label == NAME and matcher.operator == "=" for matcher in matchers)
    source = (StoredSamples(SAMPLES.ref, _spelled(matchers)), series, key) if has_tables else None
    return Matrix(plan, labels, time, value, Known(one_name=one_name), span, source)


def _during(time: Expr, opens: Expr, end: Expr) -> tuple[Expr, Expr]:
    return sql(">", time, sql("make_timestamp", opens)), sql("<=", time, sql("make_timestamp", end))


def _spelled(matchers: Sequence[Matcher]) -> str:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    labels = (m.label if m.label.isidentifier() else quoted(m.label) for m in matchers)
    return (
        "{"
        + ",".join(f"{label}{m.operator}{quoted(m.value)}" for label, m in zip(labels, matchers, strict=True))
        + "}"
    )


def _scan(table: MetricTable, exists: bool) -> tuple[Plan, tuple[Column, ...]]:
    columns = tuple(new_column(field.name, field.type) for field in table.fields)
    if not exists:
        return Values(columns, ()), columns
    return Scan(table.ref, tuple((column, at) for at, column in enumerate(columns)), table.name), columns


def _label_test(matcher: Matcher, labels: Expr) -> Expr:
    """Label sets are written in one way only, so a given value is found without decoding them."""
    if matcher.operator != "=" or not matcher.value or not matcher.label.isidentifier():
        return _test(matcher, op("label", labels, matcher.label))
    pair = encode({matcher.label: matcher.value})[1:-1]
    return any_of((sql("contains", labels, f",{pair}"), sql("starts_with", labels, f"{{{pair}")))


def _test(matcher: Matcher, value: Expr) -> Expr:
    if matcher.operator in ("=", "!="):
        return sql(matcher.operator, value, matcher.value)
    found = sql("regexp_matches", value, anchored(matcher.value))
    return found if matcher.operator == "=~" else sql("not", found)
