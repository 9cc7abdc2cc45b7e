"""Samples as arrays, and the runs that they fall into when they are in order of series and time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.columns.vectors import Array

FAR = 2**61  # microseconds; no window is further from 1970


class Rows(NamedTuple):
    series: Array  # int32
    times: Array  # int64
    values: Array

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        if len(parts) < 2:
            return parts[0] if parts else NO_ROWS
        return Rows(*map(np.concatenate, zip(NO_ROWS, *parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.times)

    def at(self, rows: Array | slice) -> Rows:
        return Rows(self.series[rows], self.times[rows], self.values[rows])

    def in_order(self) -> Rows:
        return self.at(order_of(self.series, self.times))


NO_ROWS = Rows(np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.float64))


def order_of(series: Array, times: Array) -> Array:
    """By series, then time, then position. Each series' times mostly ascend already."""
    if series.itemsize <= 2:  # which NumPy sorts by radix
        order = series.argsort(kind="stable")
    else:
        order = np.sort((series.astype(np.int64) << 32) | np.arange(len(series))) & 0xFFFF_FFFF
    if (times[1:] < times[:-1]).any():
        owners, instants = series[order], times[order]
        if ((owners[1:] == owners[:-1]) & (instants[1:] < instants[:-1])).any():
            order = np.lexsort((times, series))
    return order


class Runs(NamedTuple):
    """Run *r* has the samples from `starts[r]` up to `starts[r + 1]`."""

    earliest: Array  # int64
    latest: Array
    series: Array  # int32, ascending
    starts: Array  # int32

    @staticmethod
    def of(series: Array, times: Array) -> Runs:
        firsts = np.flatnonzero(np.append(len(series) > 0, series[1:] != series[:-1]))
        starts = np.append(firsts, len(series)).astype(np.int32)
        return Runs(times[firsts], times[starts[1:] - 1], series[firsts].astype(np.int32), starts)

    def find(self, ids: Array) -> tuple[Array, Array]:
        """A run for each of the series, and whether it is that series' own. There is at least one run."""
        found = self.series[:-1].searchsorted(ids.astype(np.int32, copy=False))
        return found, self.series[found] == ids

    def during(self, opens: int, closes: int, ids: Array | None = None) -> Array:
        """Those that reach into `(opens, closes]`, of all series or of some that are distinct."""
        if ids is None:
            return np.flatnonzero((self.latest > opens) & (self.earliest <= closes))
        found, is_own = self.find(ids)
        runs: Array = found[is_own & (self.latest[found] > opens) & (self.earliest[found] <= closes)]
        return runs

    def sizes(self, runs: Array) -> Array:
        sizes: Array = (self.starts[runs + 1] - self.starts[runs]).astype(np.int64)
        return sizes


def stretches(sizes: Array, most: int) -> Iterator[slice]:
    """Of consecutive items, whose sizes come to about `most`, or more if one item does."""
    ends, first = sizes.cumsum(), 0
    while first < len(sizes):
        end = max(int(ends.searchsorted(ends[first] - sizes[first] + most, "right")), first + 1)
        yield slice(first, end)
        first = end


def counting_from(firsts: Array, sizes: Array) -> Array:
    """For each item in turn, so many numbers from its first on."""
    numbers: Array = (firsts - (sizes.cumsum() - sizes)).repeat(sizes) + np.arange(sizes.sum())
    return numbers
