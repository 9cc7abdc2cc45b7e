"""Range vectors: stored samples or a subquery's results, and the windows that are cut from them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import DOUBLE, INTEGER, VARCHAR
from oncedb.functions.promql.labels import NAME, encode
from oncedb.metrics.schema import SAMPLES, SERIES, MetricTable
from oncedb.plan.expressions import Call, Column, Expr, Parameter, any_of, new_column
from oncedb.plan.nodes import (
    Filter,
    GivenGrid,
    Grid,
    Join,
    JoinKind,
    Plan,
    Resample,
    Scan,
    StoredSamples,
    Values,
)
from oncedb.promql.expressions import expr, from_origin, micros_at, op, sql
from oncedb.promql.patterns import anchored
from oncedb.promql.syntax import Matcher, Node, Range, Selector
from oncedb.promql.timing import Span
from oncedb.promql.values import Known, Vector, every_step


@dataclass(frozen=True)
class GivenMatcher(Matcher):
    """Stands for a matcher in a query's shape. Its value is only for display."""

    sought: tuple[Parameter, ...]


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
    matchers = in_order(selector.matchers)
    series = Filter(series, tuple([_test(matcher, name, labels) for matcher in matchers]))
    during = _during(time, *_extent(span))
    live = Filter(samples, (*during, op("is_live", value)))
    plan = Join(JoinKind.INNER, live, series, (sql("=", owner, key),))
    one_name = any(matcher.label == NAME and matcher.operator == "=" for matcher in matchers)
    source = (StoredSamples(SAMPLES.ref, _spelled(matchers)), series, key) if has_tables else None
    return Matrix(plan, labels, time, value, Known(one_name=one_name), span, source)


def in_order(matchers: Sequence[Matcher]) -> tuple[Matcher, ...]:
    if any(isinstance(matcher, GivenMatcher) for matcher in matchers):
        return tuple(matchers)
    return tuple(sorted(matchers, key=lambda m: (m.label != NAME, m.label, m.operator, m.value)))


def absent_labels(operand: Node) -> dict[str, str]:
    """Those of `absent(operand)`: each that a selector matches once, and by equality."""
    selector = operand.selector if isinstance(operand, Range) else operand
    matchers = selector.matchers if isinstance(selector, Selector) else ()
    uses = Counter(matcher.label for matcher in matchers)
    return {
        m.label: m.value for m in matchers if m.operator == "=" and uses[m.label] == 1 and m.label != NAME
    }


def _extent(span: Span) -> tuple[Expr, Expr]:
    """When the first window opens and the last one closes."""
    if isinstance(ends := span.ends, Grid) and isinstance(span.width, int):
        return from_origin(ends, ends.start - span.width), from_origin(ends, ends.end)
    assert isinstance(ends, GivenGrid)
    return sql("-", from_origin(ends, ends.start), span.width), micros_at(ends, sql("-", ends.instants, 1))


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


def sought(matcher: Matcher) -> tuple[str, ...]:
    """A value or a pattern; or else the two ways in which a label set can spell the label with its value.

    Label sets are written in one way only, so those are found without decoding them.
    """
    if "~" in matcher.operator:
        return (anchored(matcher.value),)
    if (
        matcher.operator != "="
        or matcher.label == NAME
        or not matcher.value
        or not matcher.label.isidentifier()
    ):
        return (matcher.value,)
    pair = encode({matcher.label: matcher.value})[1:-1]
    return f",{pair}", f"{{{pair}"


def _test(matcher: Matcher, name: Expr, labels: Expr) -> Expr:
    wanted, *at_start = matcher.sought if isinstance(matcher, GivenMatcher) else map(expr, sought(matcher))
    if at_start:
        return any_of((sql("contains", labels, wanted), sql("starts_with", labels, *at_start)))
    value = name if matcher.label == NAME else op("label", labels, matcher.label)
    if matcher.operator in ("=", "!="):
        return sql(matcher.operator, value, wanted)
    found = sql("regexp_matches", value, wanted)
    return found if matcher.operator == "=~" else sql("not", found)
