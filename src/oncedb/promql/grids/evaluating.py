"""From a syntax tree to a function that evaluates it, on the tables of one snapshot."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import SECOND
from oncedb.execution.runtime.run import Run
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.metrics.directory import Directory
from oncedb.metrics.resampling.slots import Windows
from oncedb.metrics.resampling.steps import LEAST_MEMORY, RecentSteps, computed
from oncedb.metrics.times import Period
from oncedb.plan.nodes import Grid
from oncedb.promql.grids.functions import best, histogram_quantile, label_replace
from oncedb.promql.grids.operators import OF_VALUES, OPERATORS, SET_OPERATORS, binary
from oncedb.promql.grids.vectors import AGGREGATIONS, NeedsPlan, Scalar, Vector, only_value
from oncedb.promql.label_sets import SeriesRuns
from oncedb.promql.lowering import KEEP_THE_NAME
from oncedb.promql.matching import matches
from oncedb.promql.syntax import Aggregation, Binary, Function, Node, Range, Selector, all_parts
from oncedb.promql.timing import LOOKBACK, Timing
from oncedb.storage import Snapshot, StoredTable

MOST_SERIES, MOST_CELLS = 4096, 1 << 20  # of one selector

HURRIED_WORK = 1 << 21  # in samples read

_WORK_OF_CELL, _CELLS_PER_SERIES = 8, 100
_MOST_PARTS = 200
_BYTES_PER_CELL = 256  # of memory_limit, which does not count what NumPy makes
_NO_CONSTANTS = np.zeros(0)


class Context:
    """One evaluation, in a database that has metrics."""

    def __init__(
        self,
        run: Run,
        snapshot: Snapshot,
        tables: tuple[StoredTable, StoredTable],
        period: Period,
        *,
        keeps_steps: bool,
        hurried: bool,
    ) -> None:
        """If it is `hurried`, it gives up on whatever would take more than a few milliseconds."""
        self.run, self.grid = run, period.grid
        self._timing = Timing(period.grid, Grid(period.end, SECOND, 1), period.is_instant)
        self._snapshot, (self._series, self._samples) = snapshot, tables
        self._recent = (
            RecentSteps.of(self._samples) if keeps_steps and run.memory.limit >= LEAST_MEMORY else None
        )
        self.most_cells = min(MOST_CELLS, run.memory.limit // _BYTES_PER_CELL)
        self._budget = HURRIED_WORK if hurried else math.inf

    @cached_property
    def _directory(self) -> Directory:
        return Directory.of(self._snapshot, self._samples)

    def spend(self, work: float) -> None:
        self._budget -= work
        if self._budget < 0:
            raise NeedsPlan

    def windows(
        self, selector: Selector, width: int, function: str, constants: Sequence[float] = ()
    ) -> Vector:
        self.run.check()
        ends, width = self._timing.ends(self.grid, selector.shift, width)
        if max(self._series.rows, self._samples.rows // 4) > self._budget:  # which may have to be indexed
            raise NeedsPlan
        found = matches(self._series, selector.matchers, self.spend if self._budget < math.inf else None)
        self.spend(len(found.rows) * (self.grid.count + _CELLS_PER_SERIES) * _WORK_OF_CELL)
        if len(found.rows) > MOST_SERIES or len(found.rows) * self.grid.count > self.most_cells:
            raise NeedsPlan
        series, labels = found.series(self._series)
        calls = ((function, len(constants)),), np.array(constants) if constants else _NO_CONSTANTS
        windows = Windows(self._directory, series, ends.start, ends.step, ends.count, width, *calls)
        if self._recent:
            steps = self._recent.steps(self.run, selector.shift, windows, self.spend)
        else:
            steps = computed(self.run, windows, self.spend)
        if ends.count < self.grid.count:  # under `@`
            return Vector(labels, *(each.repeat(self.grid.count, axis=1) for each in steps))
        return Vector(labels, *steps)

    def times(self) -> Array:
        return _times(self.grid.start, self.grid.step, self.grid.count)

    def unordered(self, evaluator: Evaluator) -> Vector:
        """For an operator that would put an instant query's result in order."""
        if self._timing.is_instant:
            raise NeedsPlan
        return self.vector(evaluator(self))

    def vector(self, value: Scalar | Vector) -> Vector:
        if isinstance(value, Vector):
            return value
        return Vector(["{}"], np.full((1, self.grid.count), value), np.ones((1, self.grid.count), np.bool_))


@lru_cache(4)
def _times(start: int, step: int, count: int) -> Array:
    """A dashboard's panels have the same. Nothing changes them."""
    return start + step * np.arange(count)


Evaluator = Callable[[Context], Scalar | Vector]


def evaluator_of(tree: Node) -> Evaluator | None:
    """None if it needs a plan, whatever the data."""
    try:
        return _evaluator(tree) if len(all_parts(tree)) <= _MOST_PARTS else None
    except NeedsPlan:
        return None


def evaluate(evaluator: Evaluator, context: Context) -> SeriesRuns | None:
    """In order of their labels. None if it needs a plan after all, or more time."""
    try:
        context.spend(context.grid.count * _WORK_OF_CELL)
        if context.grid.count > context.most_cells:
            return None
        with np.errstate(all="ignore"):
            vector = context.vector(evaluator(context))
    except NeedsPlan:
        return None
    if np.count_nonzero(vector.present) == vector.present.size:
        sizes = [context.grid.count] * len(vector.labels)
    else:
        sizes = vector.present.sum(axis=1).tolist()
    rows = sorted((row for row, size in enumerate(sizes) if size), key=vector.labels.__getitem__)
    labels, values, present = vector.rows(rows)
    edges = np.fromiter(itertools.accumulate((sizes[row] for row in rows), initial=0), np.int64)
    times = context.times()[None].repeat(len(rows), axis=0)
    if edges[-1] == present.size:
        return SeriesRuns(labels, edges, times.ravel(), values.ravel())
    return SeriesRuns(labels, edges, times[present], values[present])


def _evaluator(node: Node) -> Evaluator:
    match node:
        case float():
            return lambda _: np.float64(node)
        case Selector():
            return lambda it: it.windows(node, LOOKBACK, "latest")
        case Binary() if node.operator in OPERATORS or node.operator in SET_OPERATORS:
            left, right = _evaluator(node.left), _evaluator(node.right)
            return lambda it: binary(node, left(it), right(it))
        case Aggregation() if node.operator in AGGREGATIONS:
            aggregate, operand = AGGREGATIONS[node.operator], _evaluator(node.operand)
            return lambda it: aggregate(it.vector(operand(it)), node.grouping)
        case Aggregation("topk" | "bottomk", parameter=float() as count) if count < 2.0**63:
            ranked = _evaluator(node.operand)
            greatest = node.operator == "topk"
            return lambda it: best(it.unordered(ranked), count, node.grouping, greatest=greatest)
        case Function():
            return _function(node.name, node.args)
    raise NeedsPlan


def _function(name: str, args: tuple[Node, ...]) -> Evaluator:
    match name, args:
        case "pi", ():
            return _evaluator(math.pi)
        case "time", ():
            return lambda it: it.times() / 1e6
        case "timestamp", (Selector() as selector,):
            return lambda it: it.windows(selector, LOOKBACK, "latest_time").nameless()
        case "quantile_over_time", (float() as rank, Range(selector, width)):
            return lambda it: it.windows(selector, width, name, [rank]).nameless()
        case _, (Range(selector, width),) if name in KEEP_THE_NAME:
            return lambda it: it.windows(selector, width, name)
        case _, (Range(selector, width),) if name in RANGE_FUNCTIONS:
            return lambda it: it.windows(selector, width, name).nameless()
        case "vector" | "scalar", (operand,):
            inner, finish = _evaluator(operand), only_value if name == "scalar" else lambda vector: vector
            return lambda it: finish(it.vector(inner(it)))
        case "histogram_quantile", (given, operand):
            ranks, buckets = _evaluator(given), _evaluator(operand)
            return lambda it: histogram_quantile(cast(Scalar, ranks(it)), it.vector(buckets(it)))
        case "label_replace", (
            operand,
            str() as target,
            str() as template,
            str() as source,
            str() as pattern,
        ) if target:
            old = _evaluator(operand)
            return lambda it: label_replace(it.vector(old(it)), target, template, source, pattern)
        case _, (_, *_) if name in OF_VALUES:
            first, *others = map(_evaluator, args)
            return lambda it: _of_values(name, it.vector(first(it)), [each(it) for each in others])
    raise NeedsPlan


def _of_values(name: str, vector: Vector, scalars: Sequence[Any]) -> Vector:
    if name == "clamp":
        vector = vector._replace(present=vector.present & ~(scalars[0] > scalars[1]))
    return vector.nameless(OF_VALUES[name](vector.values, *scalars))
