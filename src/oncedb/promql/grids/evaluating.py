"""From a syntax tree to a function that evaluates it, and from that to the rows that a plan would give."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Array, Coded, Flat, Relation, Text, allocate, padded
from oncedb.datatypes.types import DOUBLE, TIMESTAMP, VARCHAR
from oncedb.execution.runtime.run import Run
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.metrics.directory import Directory
from oncedb.metrics.resampling.slots import Windows
from oncedb.metrics.resampling.steps import RecentSteps, computed
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.times import SECOND, Period
from oncedb.plan.nodes import Grid
from oncedb.promql.grids.operators import OF_VALUES, OPERATORS, SET_OPERATORS, binary
from oncedb.promql.grids.vectors import AGGREGATIONS, NeedsPlan, Scalar, Vector, only_value
from oncedb.promql.lowering import KEEP_THE_NAME
from oncedb.promql.matching import matches
from oncedb.promql.syntax import Aggregation, Binary, Function, Node, Range, Selector
from oncedb.promql.timing import LOOKBACK, Timing
from oncedb.storage import Snapshot

MOST_SERIES, MOST_CELLS = 4096, 1 << 20  # of one selector

_BYTES_PER_CELL = 256  # of memory_limit, which does not count what NumPy makes
_NO_CONSTANTS = np.zeros(0)


class Context:
    """One evaluation, in a database that has metrics."""

    def __init__(self, run: Run, snapshot: Snapshot, period: Period, *, keeps_steps: bool) -> None:
        self.run, self.grid = run, period.grid
        self._timing = Timing(period.grid, Grid(period.end, SECOND, 1), period.is_instant)
        self._series, samples = snapshot.table(SERIES.name), snapshot.table(SAMPLES.name)
        self._directory = Directory.of(snapshot, samples)
        self._recent = RecentSteps.of(samples) if keeps_steps else None
        self.most_cells = min(MOST_CELLS, run.memory.limit // _BYTES_PER_CELL)

    def windows(
        self, selector: Selector, width: int, function: str, constants: Sequence[float] = ()
    ) -> Vector:
        self.run.check()
        ends, width = self._timing.ends(self.grid, selector.shift, width)
        found = matches(self._series, selector.matchers)
        if len(found.rows) > MOST_SERIES or len(found.rows) * self.grid.count > self.most_cells:
            raise NeedsPlan
        series, labels = found.series(self._series)
        calls = ((function, len(constants)),), np.array(constants) if constants else _NO_CONSTANTS
        windows = Windows(self._directory, series, ends.start, ends.step, ends.count, width, *calls)
        recent = self._recent
        steps = recent.steps(self.run, selector, windows) if recent else computed(self.run, windows)
        if ends.count < self.grid.count:  # under `@`
            return Vector(labels, *(each.repeat(self.grid.count, axis=1) for each in steps))
        return Vector(labels, *steps)

    def times(self) -> Array:
        return self.grid.start + self.grid.step * np.arange(self.grid.count)

    def vector(self, value: Scalar | Vector) -> Vector:
        if isinstance(value, Vector):
            return value
        return Vector(["{}"], np.full((1, self.grid.count), value), np.ones((1, self.grid.count), np.bool_))


Evaluator = Callable[[Context], Scalar | Vector]


def evaluator_of(tree: Node) -> Evaluator | None:
    """None if it needs a plan, whatever the data."""
    try:
        return _evaluator(tree)
    except NeedsPlan:
        return None


def evaluate(evaluator: Evaluator, context: Context) -> Relation | None:
    """A label set, a timestamp and a value, in order of the first two. None if it needs a plan after all."""
    try:
        if context.grid.count > context.most_cells:
            return None
        with np.errstate(all="ignore"):
            vector = context.vector(evaluator(context))
    except NeedsPlan:
        return None
    vector = vector.rows(sorted(range(len(vector.labels)), key=vector.labels.__getitem__))
    rows, steps = vector.present.nonzero()
    times, values = allocate(len(rows), np.int64), padded(vector.values[vector.present])
    np.add(steps * context.grid.step, context.grid.start, out=times)
    label_sets = from_datums(vector.labels or [""], VARCHAR)
    assert isinstance(label_sets, Text)
    vectors = Coded(VARCHAR, padded(rows, np.int32), label_sets), Flat(TIMESTAMP, times), Flat(DOUBLE, values)
    return Relation(vectors, len(rows))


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
        case _, (_, *_) if name in OF_VALUES:
            first, *others = map(_evaluator, args)
            return lambda it: _of_values(name, it.vector(first(it)), [each(it) for each in others])
    raise NeedsPlan


def _of_values(name: str, vector: Vector, scalars: Sequence[Any]) -> Vector:
    if name == "clamp":
        vector = vector._replace(present=vector.present & ~(scalars[0] > scalars[1]))
    return vector.nameless(OF_VALUES[name](vector.values, *scalars))
