"""Brings samples into order: series by series, each in time order, with one sample for an instant.

Samples are stored in such stretches, so this seldom has to sort anything but the stretches.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oncedb.execution.run import Late, Run
from oncedb.execution.sorting import sort_order
from oncedb.plan.arrow import from_arrow, to_arrow
from oncedb.plan.gathering import take
from oncedb.plan.types import BIGINT, INTEGER, VARCHAR
from oncedb.plan.vectors import Array, Coded, Flat, Relation, Text, Vector, padded


@dataclass(frozen=True)
class Timelines:
    """The series `names[s]` has the samples from `starts[s]` up to `starts[s + 1]`; at least one."""

    names: Text
    starts: Array
    times: Array
    values: Array

    @property
    def longest(self) -> int:
        return int(np.diff(self.starts).max(initial=0))


def timelines(samples: Late[Relation]) -> Late[Timelines]:
    """`samples` has a series, a time and a value. Of two for one instant, the later row counts."""
    return Late(lambda run: _arranged(run, *samples(run).vectors))


def _arranged(run: Run, series: Vector, time: Vector, value: Vector) -> Timelines:
    assert isinstance(time, Flat) and isinstance(value, Flat)
    codes, names = _numbered(series)
    times, values = time.data if time.data.itemsize == 8 else padded(time.data, np.int64), value.data
    starts = _stretches(codes, times)
    if len(np.unique(codes[starts[:-1]])) < len(starts) - 1:
        order = _order(run, codes, times, starts)
        codes = codes[order]
        times, values = (
            np.take(array, order, out=run.memory.allocate(len(order), array.dtype), mode="clip")
            for array in (times, values)
        )
        starts = _stretches(codes, times)
    used = take(names, codes[starts[:-1]])
    entries = used if isinstance(used, Text) else from_arrow(to_arrow(used), VARCHAR)
    assert isinstance(entries, Text)
    return Timelines(entries, padded(starts, np.int32), times, values)


def _numbered(series: Vector) -> tuple[Array, Vector]:
    """A number for each row that is the same for equal strings, and the string for each number."""
    if isinstance(series, Coded) and series.distinct:
        return series.codes, series.entries
    few = isinstance(series, Coded) and len(series.entries) < len(series)
    encoded = to_arrow(series.entries if isinstance(series, Coded) and few else series)
    encoded = encoded.fill_null("").dictionary_encode()
    codes = encoded.indices.to_numpy()
    names = from_arrow(encoded.dictionary, VARCHAR)
    return codes[series.codes] if isinstance(series, Coded) and few else codes, names


def _stretches(codes: Array, times: Array) -> Array:
    """Where each run of one series' rising times starts, and where the last one ends."""
    edges = np.ones(len(codes) + 1, np.bool_)
    np.not_equal(codes[1:], codes[:-1], out=edges[1:-1])
    edges[1:-1] |= times[1:] <= times[:-1]
    return np.flatnonzero(edges)


def _order(run: Run, codes: Array, times: Array, starts: Array) -> Array:
    firsts, ends = starts[:-1], starts[1:]
    by_start = _sorted(run, codes[firsts], times[firsts])
    firsts, ends = firsts[by_start], ends[by_start]
    overlaps = (codes[firsts[1:]] == codes[firsts[:-1]]) & (times[firsts[1:]] <= times[ends[:-1] - 1])
    if not overlaps.any():
        lengths = ends - firsts
        order: Array = np.arange(len(codes)) + np.repeat(ends - np.cumsum(lengths), lengths)
        return order
    order = _sorted(run, codes, times)
    codes, times = codes[order], times[order]
    is_last: Array = np.append((codes[1:] != codes[:-1]) | (times[1:] != times[:-1]), True)
    return order.compress(is_last)


def _sorted(run: Run, codes: Array, times: Array) -> Array:
    keys = Relation((Flat(INTEGER, codes), Flat(BIGINT, times)), len(codes))
    return sort_order(run, keys, [(0, False, False), (1, False, False)])
