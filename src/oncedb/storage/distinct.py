"""Estimates how many distinct values a column has, for the optimizer."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from oncedb.columns.integers import narrowed
from oncedb.columns.vectors import Array, Compressed, Flat, Strings
from oncedb.storage.records import ColumnRecord, Encoding


def is_due(record: ColumnRecord) -> bool:
    """Whether the column has grown enough to sample again; the cost is then spread over the new rows."""
    return (
        record.encoding not in (Encoding.CODED, Encoding.NESTED) and record.rows > 1.25 * record.sampled_rows
    )


def sample_distinct(vector: Flat | Strings) -> int:
    """The estimator of Chao and Lin, from the values that a random sample holds once and twice."""
    rows = _sample_rows(len(vector))
    share = len(rows) / len(vector)
    if vector.valid is not None:
        rows = rows[vector.valid[rows] != 0]
    if isinstance(vector, Flat):
        values = narrowed(vector.data[rows])
    else:
        data = (vector.stream if isinstance(vector, Compressed) else vector.data).data  # equal if the text is
        spans = zip(vector.offsets[rows].tolist(), vector.offsets[rows + 1].tolist(), strict=True)
        values = np.array([hash(bytes(data[start:end])) for start, end in spans], np.int64)
    counts = np.unique(values, return_counts=True)[1]
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    if share == 1 or not once:
        return len(counts)
    return min(round(len(counts) + once**2 / (2 * twice + once * share / (1 - share))), len(vector))


def estimate(record: ColumnRecord) -> float:
    if record.encoding is Encoding.CODED:
        return record.entries
    if record.encoding is Encoding.NESTED:
        return record.rows
    distinct: float = record.sampled_distinct
    if distinct > 0.1 * record.sampled_rows > 0:  # more like a key than a category, so it grows with the rows
        distinct *= record.rows / record.sampled_rows
    if record.bounds is not None:
        distinct = min(distinct, record.bounds[1] - record.bounds[0] + 1)
    return max(distinct, min(record.rows, 1))


@lru_cache(maxsize=1)  # the columns of a table share one sample
def _sample_rows(rows: int) -> Array:
    """At 16 times the root of `rows`, a column of pairs shows about 128 of them, whatever its length."""
    size = max(16 * math.isqrt(rows), 4096)
    if size >= rows:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False, shuffle=False))
