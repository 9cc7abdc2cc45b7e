"""Instant vectors as grids, and their aggregation. A scalar is a number, or one for each step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.functions.promql.folds import SHRINK
from oncedb.functions.promql.labels import NAME, only_labels, without_labels
from oncedb.metrics.resampling.across import folded
from oncedb.metrics.resampling.steps import Steps
from oncedb.promql.syntax import Grouping

Scalar = np.float64 | Array


class NeedsPlan(Exception):
    pass


class Vector(NamedTuple):
    labels: Sequence[str]  # no two are equal
    values: Array
    present: Array

    def rows(self, rows: Sequence[int]) -> Vector:
        if list(rows) == list(range(len(self.labels))):
            return self
        return Vector([self.labels[at] for at in rows], self.values[rows], self.present[rows])

    def relabelled(self, labels: Sequence[str]) -> Vector:
        """Series whose labels become equal are one, unless both have a value at some step."""
        if len(set(labels)) == len(labels):
            return Vector(labels, self.values, self.present)
        distinct, groups = numbered(labels)
        values = np.empty((len(distinct), self.values.shape[1]))
        present, (rows, steps) = np.zeros(values.shape, np.bool_), self.present.nonzero()
        values[groups[rows], steps], present[groups[rows], steps] = self.values[rows, steps], True
        if np.count_nonzero(present) < len(rows):
            raise NeedsPlan
        return Vector(distinct, values, present)

    def require_no_clash(self, labels: Sequence[str]) -> None:
        self.relabelled(labels)

    def nameless(self, values: Array | None = None) -> Vector:
        vector = self if values is None else self._replace(values=values)
        return vector.relabelled([without_labels(labels, NAME) for labels in self.labels])

    def signatures(self, grouping: Grouping) -> list[str]:
        """The labels of each series' group."""
        pick, names = (
            (only_labels, grouping.labels) if grouping.keeps else (without_labels, {*grouping.labels, NAME})
        )
        ordered = sorted(names)
        return [pick(labels, *ordered) for labels in self.labels]

    def fold(self, name: str, grouping: Grouping) -> tuple[list[str], Array, Array]:
        """The groups, their states at each step, and how many values those have."""
        labels, groups = numbered(self.signatures(grouping))
        return labels, *folded(name, Steps(self.values, self.present), groups, len(labels))


def numbered(texts: Sequence[str]) -> tuple[list[str], Array]:
    """The distinct ones, and each one's position among those."""
    numbers: dict[str, int] = {}
    positions = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.int64)
    return list(numbers), positions


def _total(states: Array) -> Array:
    """As `sum_of` has it."""
    total, lost = states[..., 0], states[..., 1]
    return np.where(np.isnan(lost), total, total + lost)


def _mean(vector: Vector, grouping: Grouping) -> Vector:
    labels, states, counts = vector.fold("sum", grouping)
    means, present = _total(states) / counts, counts > 0
    if (is_out := present & ~np.isfinite(means)).any():
        means = np.where(is_out, _total(vector.fold("shrunk sum", grouping)[1]) / counts / SHRINK, means)
    return Vector(labels, means, present)


def _aggregation(fold: str, finish: Callable[[Array, Array], Array]) -> Callable[[Vector, Grouping], Vector]:
    def aggregate(vector: Vector, grouping: Grouping) -> Vector:
        labels, states, counts = vector.fold(fold, grouping)
        return Vector(labels, finish(states, counts), counts > 0)

    return aggregate


AGGREGATIONS: dict[str, Callable[[Vector, Grouping], Vector]] = {
    "sum": _aggregation("sum", lambda states, _: _total(states)),
    "avg": _mean,
    "min": _aggregation("min", lambda states, _: states[..., 0]),
    "max": _aggregation("max", lambda states, _: states[..., 0]),
    "count": _aggregation("sum", lambda _, counts: counts),
    "group": _aggregation("sum", lambda _, counts: np.ones_like(counts)),
}


def only_value(vector: Vector) -> Array:
    """At each step; NaN unless there is just one."""
    if not vector.labels:
        return np.full(vector.values.shape[1], np.nan)
    chosen = np.take_along_axis(vector.values, vector.present.argmax(axis=0)[None], 0)[0]
    return np.where(np.count_nonzero(vector.present, axis=0) == 1, chosen, np.nan)
