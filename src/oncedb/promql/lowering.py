"""From PromQL's syntax tree to a plan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from oncedb.data_classes import dataclass
from oncedb.errors import BindError, UnsupportedError
from oncedb.functions.promql.labels import encode
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.plan.expressions import Expr, Parameter, SortKey, new_column
from oncedb.plan.nodes import AnyGrid, Compute, Join, JoinKind, Plan, Query, Sort
from oncedb.promql import aggregations, histograms, instant_functions
from oncedb.promql.aligning import aligned
from oncedb.promql.expressions import NAN, cases, double, expr, micros_at, op, seconds_at, sql
from oncedb.promql.operators import binary
from oncedb.promql.selectors import Matrix, absent_labels, closes, stored
from oncedb.promql.syntax import Aggregation, Binary, Function, Node, Range, Selector, Shift, Subquery
from oncedb.promql.timing import LOOKBACK, Nesting, Span, Timing, nested
from oncedb.promql.values import STEP, Groups, Known, Scalar, Vector, as_vector, every_step, no_series

KEEP_THE_NAME = ("first_over_time", "last_over_time")
_OF_NATIVE_HISTOGRAMS = tuple(f"histogram_{name}" for name in ("avg", "count", "sum", "stddev", "stdvar"))


def lower(node: Node, timing: Timing, *, has_tables: bool, ordered: bool = True) -> Query:
    """The outputs are a label set, a timestamp and a value. Without tables, no selector finds anything."""
    grid = timing.grid
    lowering = _Lowering(grid, timing, has_tables)
    if isinstance(node, str | Range | Subquery) and not timing.is_instant:
        kind = "string" if isinstance(node, str) else "range vector"
        raise BindError(f"a range query needs a scalar or an instant vector, not a {kind}")
    if isinstance(node, Range | Subquery):
        matrix = lowering.matrix(node)
        return _query(matrix.plan, matrix.labels, matrix.time, matrix.value, (), matrix.time)
    vector = as_vector(Scalar(expr(node)), grid) if isinstance(node, str) else lowering.vector(node)
    time = sql("make_timestamp", micros_at(grid, vector.step))
    order = vector.order if timing.is_instant else ()
    return _query(vector.plan, vector.labels, time, vector.value, order, vector.step if ordered else None)


def _query(
    plan: Plan, labels: Expr, time: Expr, value: Expr, order: tuple[SortKey, ...], by: Expr | None
) -> Query:
    """Without `by`, the rows are in no order."""
    names, values = ("labels", "timestamp", "value"), (labels, time, value)
    outputs = tuple(new_column(name, each.type) for name, each in zip(names, values, strict=True))
    if labels.columns:  # so that they are worked out once, for both the order and the result
        plan = Compute(plan, ((label_sets := new_column("labels", labels.type), labels),))
        values = label_sets, time, value
    if by is not None:
        plan = Sort(plan, tuple(key for key in (*order, SortKey(values[0]), SortKey(by)) if key.expr.columns))
    return Query(Compute(plan, tuple(zip(outputs, values, strict=True))), outputs, names)


@dataclass(frozen=True)
class _Lowering:
    grid: AnyGrid  # a subquery has its own
    timing: Timing
    has_tables: bool
    nesting: Nesting = ()

    def value(self, node: Node) -> Scalar | Vector:
        match node:
            case float() | int():
                return Scalar(expr(float(node)))
            case Parameter():
                return Scalar(node)
            case Selector():
                return self._latest(node, "latest")
            case Binary():
                return aligned(node, self.grid.count, self.value) or binary(
                    node, self.value(node.left), self.value(node.right)
                )
            case Aggregation():
                return self._aggregation(node)
            case Function():
                return self._function(node.name, node.args)
            case str() | Range() | Subquery():
                raise BindError("a string or a range vector is given where numbers are needed")
            case _:
                assert_never(node)

    def vector(self, node: Node) -> Vector:
        value = self.value(node)
        return as_vector(value, self.grid) if isinstance(value, Scalar) else value

    def scalar(self, node: Node | None) -> Scalar:
        if node is None or not isinstance(value := self.value(node), Scalar):
            raise BindError("an instant vector is given where a scalar is needed")
        return value

    def matrix(self, node: Node) -> Matrix:
        if isinstance(node, Range):
            span = self._span(node.selector.shift, node.width)
            return stored(node.selector, span, has_tables=self.has_tables)
        if not isinstance(node, Subquery):
            raise BindError("a range vector is needed")
        span, nesting = self._span(node.shift, node.width), nested(self.nesting, node)
        grid = dict(self.timing.subqueries)[nesting]
        body = replace(self, grid=replace(grid, count=max(grid.count, 1)), nesting=nesting).vector(node.body)
        body = body if grid.count else no_series()
        time = sql("make_timestamp", micros_at(grid, body.step))
        return Matrix(body.plan, body.labels, time, body.value, body.known, span)

    def _span(self, shift: Shift, width: int) -> Span:
        return self.timing.span(self.grid, shift, width)

    def _latest(self, selector: Selector, function: str) -> Vector:
        matrix = stored(selector, self._span(selector.shift, LOOKBACK), has_tables=self.has_tables)
        return matrix.resampled((function,))[0]

    def _aggregation(self, node: Aggregation) -> Vector:
        operator, vector, grouping = node.operator, self.vector(node.operand), node.grouping
        if operator in aggregations.PLAIN:
            return aggregations.plain(operator, vector, grouping)
        if operator in ("topk", "bottomk"):
            return aggregations.best(
                self.scalar(node.parameter), vector, grouping, greatest=operator == "topk"
            )
        if operator == "quantile":
            vector, (q,) = vector.reading(self.scalar(node.parameter))
            return aggregations.quantile(vector.grouped(grouping), q)
        if operator == "count_values":
            label = instant_functions.label_name(_string(node.parameter), operator)
            return aggregations.count_values(label, vector, grouping)
        raise UnsupportedError(f'the experimental PromQL aggregation "{operator}" is not supported')

    def _function(self, name: str, args: tuple[Node, ...]) -> Scalar | Vector:
        if name in instant_functions.OF_VALUES:
            return self._of_values(name, args or (Function("time", ()),))
        match name, args:
            case "pi", ():
                return Scalar(expr(math.pi))
            case "time", ():
                return Scalar(seconds_at(self.grid, STEP))
            case "vector", (operand,):
                return self.vector(operand)
            case "scalar", (operand,):
                return _only_value(self.vector(operand))
            case "timestamp", (Selector() as selector,):
                return self._latest(selector, "latest_time").nameless()
            case "timestamp", (operand,):
                vector = self.vector(operand)
                return vector.with_value(seconds_at(self.grid, vector.step)).nameless()
            case "sort" | "sort_desc", (operand,):
                return aggregations.ordered(self.vector(operand), descending=name == "sort_desc")
            case "absent" | "absent_over_time", (operand,):
                labels = absent_labels(operand)
                return self._absent(name, operand, expr(encode(labels)), list(labels))
            case "absent" | "absent_over_time", (operand, Parameter() as given, *names):  # in a shape
                return self._absent(name, operand, given, list(map(_string, names)))
            case "label_replace", (operand, target, template, source, pattern):
                pieces = instant_functions.replacement(_string(template), _string(pattern))
                return self._function("relabel", (operand, target, source, *pieces))
            case "relabel", (operand, target, source, *rest):
                texts = (each if isinstance(each, Parameter) else _string(each) for each in rest)
                return instant_functions.label_replace(
                    self.vector(operand), _string(target), _string(source), *texts
                )
            case "label_join", (operand, *strings):
                return instant_functions.label_join(self.vector(operand), *map(_string, strings))
            case "histogram_quantile", (rank, operand):
                return histograms.histogram_quantile(self.scalar(rank), self.vector(operand))
            case "histogram_fraction", (low, high, operand):
                return histograms.histogram_fraction(
                    self.scalar(low), self.scalar(high), self.vector(operand)
                )
            case "quantile_over_time", (rank, operand):
                return _quantile_over_time(self.scalar(rank), self.matrix(operand)).nameless()
            case "predict_linear", (operand, ahead):
                return _predict_linear(self.matrix(operand), self.scalar(ahead)).nameless()
            case _, (operand,) if name in RANGE_FUNCTIONS:
                vector = self.matrix(operand).resampled((name,))[0]
                return vector if name in KEEP_THE_NAME else vector.nameless()
            case _ if name in _OF_NATIVE_HISTOGRAMS:  # they pass over floats, and nothing else is stored
                return no_series()
        raise UnsupportedError(f'the experimental PromQL function "{name}" is not supported')

    def _of_values(self, name: str, args: tuple[Node, ...]) -> Vector:
        vector, scalars = self.vector(args[0]).reading(*map(self.scalar, args[1:]))
        if name == "clamp":
            vector = vector.where(sql("not", op(">", *scalars)))
        return vector.with_value(instant_functions.OF_VALUES[name](vector.value, *scalars)).nameless()

    def _absent(self, function: str, operand: Node, labels: Expr, names: Sequence[str]) -> Vector:
        present = (
            self.vector(operand)
            if function == "absent"
            else self.matrix(operand).resampled(("present_over_time",))[0]
        )
        steps = every_step(self.grid)
        plan = Join(JoinKind.ANTI, steps.plan, present.plan, (sql("=", steps.step, present.step),))
        return replace(steps, plan=plan, labels=labels, known=Known(within=frozenset(names)))


def _string(node: Node | None) -> str:
    if not isinstance(node, str):
        raise BindError("a string is needed")
    return node


def _only_value(vector: Vector) -> Scalar:
    groups = Groups(vector.keeping(frozenset()))
    only = groups.vector(cases((sql("=", groups.count(), 1), groups.any(vector.value)), otherwise=NAN))
    return Scalar(sql("coalesce", only.value, NAN), ((only.plan, only.step),))


def _quantile_over_time(rank: Scalar, matrix: Matrix) -> Vector:
    if not rank.value.columns:
        return matrix.resampled(("quantile_over_time", rank.value))[0]
    rows, (q,) = matrix.spread().reading(rank)
    return aggregations.quantile(rows, q)


def _predict_linear(matrix: Matrix, ahead: Scalar) -> Vector:
    """`ahead` counts from the step's own time, wherever `offset` and `@` have put the window."""
    vector, (slope, at_close) = matrix.resampled(("deriv",), ("intercept",))
    vector, (seconds,) = vector.reading(ahead)
    since = sql("-", micros_at(matrix.span.steps, vector.step), closes(matrix.span, vector.step))
    return vector.with_value(op("+", at_close, op("*", slope, op("+", seconds, op("/", double(since), 1e6)))))
