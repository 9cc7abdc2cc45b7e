"""Functions of whole grids: ranking, histograms and new labels. Each follows its plan step by step."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import lru_cache

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.datatypes.types import VARCHAR
from oncedb.functions.batches import array_of
from oncedb.functions.promql.labels import label, with_label, without_labels
from oncedb.functions.promql.numbers import parse_number
from oncedb.loading import pc
from oncedb.promql.grids.vectors import NeedsPlan, Scalar, Vector
from oncedb.promql.histograms import ROUNDING
from oncedb.promql.instant_functions import replacement
from oncedb.promql.patterns import is_found
from oncedb.promql.syntax import Grouping


def best(vector: Vector, count: float, grouping: Grouping, *, greatest: bool) -> Vector:
    """topk and bottomk, but not their order."""
    groups, present = defaultdict[str, list[int]](list), np.zeros_like(vector.present)
    signatures = vector.signatures(grouping)
    for row in sorted(range(len(signatures)), key=vector.labels.__getitem__):
        groups[signatures[row]].append(row)
    for rows in groups.values():
        keys = -vector.values[rows] if greatest else vector.values[rows]
        order = np.lexsort((keys, ~vector.present[rows]), axis=0)[: int(max(count, 0))]
        present[np.array(rows)[order], np.arange(present.shape[1])] = True
    return vector._replace(present=vector.present & present)


def histogram_quantile(rank: Scalar, vector: Vector) -> Vector:
    """If each histogram has all its buckets or none at a step, and their counts are finite."""
    histograms = defaultdict[str, list[tuple[float, int]]](list)
    for row, labels in enumerate(vector.labels):
        if (bound := parse_number(label(labels, "le"))) is not None:
            histograms[without_labels(labels, "le")].append((bound, row))
    values = np.empty((len(histograms), vector.values.shape[1]))
    present = np.empty(values.shape, np.bool_)
    for at, buckets in enumerate(histograms.values()):
        bounds, rows = map(np.array, zip(*sorted(buckets), strict=True))
        counts, present[at] = vector.values[rows], vector.present[rows[0]]
        is_regular = (vector.present[rows] == present[at]).all() and (np.diff(bounds) > 0).all()
        if not (is_regular and np.isfinite(counts[:, present[at]]).all()):
            raise NeedsPlan
        values[at] = _quantile(rank, bounds, counts + 0.0) if bounds[-1] == math.inf else math.nan
    values = np.select([np.isnan(rank), rank < 0, rank > 1], [math.nan, -math.inf, math.inf], values)
    return Vector(list(histograms), values, present).nameless()


def _quantile(rank: Scalar, bounds: Array, counts: Array) -> Array:
    is_noise = np.abs(counts[1:] - counts[:-1]) < (np.abs(counts[1:]) + np.abs(counts[:-1])) * ROUNDING
    counts[1:][is_noise] = -math.inf
    counts, steps = np.maximum.accumulate(counts), np.arange(counts.shape[1])
    wanted = rank * counts[-1]
    bucket = np.count_nonzero(counts[:-1] < wanted, axis=0)
    upper, is_first = bounds[bucket], bucket == 0
    lower, below = (
        np.where(is_first, 0.0, bounds[bucket - 1]),
        np.where(is_first, 0.0, counts[bucket - 1, steps]),
    )
    within = lower + (upper - lower) * ((wanted - below) / (counts[bucket, steps] - below))
    cases = [(counts[-1] == 0) | (len(bounds) == 1), upper == math.inf, is_first & (upper <= 0)]
    return np.select(cases, [math.nan, lower, upper], within)


def label_replace(vector: Vector, target: str, template: str, source: str, pattern: str) -> Vector:
    pieces = _pieces(template, pattern)
    values = (_replaced(label(labels, source), pieces) for labels in vector.labels)
    pairs = zip(vector.labels, values, strict=True)
    return vector.relabelled([it if value is None else with_label(it, target, value) for it, value in pairs])


@lru_cache(1 << 8)
def _pieces(template: str, pattern: str) -> tuple[str, ...]:
    return tuple(replacement(template, pattern))


@lru_cache(1 << 14)
def _replaced(value: str, pieces: tuple[str, ...]) -> str | None:
    """None if the pattern does not match."""
    if not is_found(pieces[0], value):
        return None
    whole = array_of([value], VARCHAR)
    return "".join(
        pc.replace_substring_regex(whole, piece, r"\1")[0].as_py() if at % 2 else piece
        for at, piece in enumerate(pieces[1:])
    )
