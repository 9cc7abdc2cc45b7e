"""Where each series' samples lie among rows of (series, time, value), whatever order they came in.

The rows are cut into segments. A large load, which is stored series by series, is a segment as it stands.
Small loads are gathered into segments that list their rows in that order. A table's directory is an index: it
lasts while rows are only appended, and is then extended.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.columns.tables import ResidentTable
from oncedb.columns.vectors import Array, Flat, address
from oncedb.data_classes import dataclass
from oncedb.functions.promql.numbers import STALE_BITS

MOST_ROWS = 1 << 21  # of a segment
LEAST_IN_PLACE = 1 << 14  # rows that are worth a segment of their own
_LEAST_STRETCH = 16  # and their mean number for a series

# A segment's entry for a series: its samples are at FIRST up to END of the listed rows, or else of all rows.
SERIES, FIRST, END, EARLIEST, LATEST = range(ENTRY_WORDS := 5)
# How a kernel is told of a segment. LISTED is 0 for rows in place, and STALE says whether any is a marker.
ENTRIES, COUNT, LISTED, STALE = range(SEGMENT_WORDS := 4)


@dataclass(frozen=True)
class Columns:
    series: Array
    times: Array
    values: Array
    usable: tuple[Array, ...] = ()  # flags; a row counts if it has them all

    @staticmethod
    def of(table: ResidentTable) -> Columns:
        vectors = [vector for field in range(3) if isinstance(vector := table.vector(field), Flat)]
        flags = [vector.valid for vector in vectors if vector.valid is not None]
        live = table.live()
        series, times, values = (vector.data for vector in vectors)
        return Columns(series, times, values, (*flags, *([live.data] if live else [])))


class _Index(NamedTuple):
    entries: Array
    listed: Array | None
    words: tuple[int, ...]


class _Segment:
    """It is indexed when a query first reaches into its bounds; two at once each make an index."""

    def __init__(self, first: int, end: int, bounds: Sequence[int], in_place: bool) -> None:
        self.first, self.end, self.in_place = first, end, in_place
        self.bounds = bounds  # the least and greatest series, and the same of the times
        self.index: _Index | None = None
        self.density = 0.0

    @staticmethod
    def of(columns: Columns, first: int, end: int, in_place: bool) -> _Segment:
        series, times = columns.series[first:end], columns.times[first:end]
        bounds = [int(extreme) for part in (series, times) for extreme in (part.min(), part.max())]
        return _Segment(first, end, bounds, in_place)

    def may_have(self, ids: range, opens: int, closes: int) -> bool:
        least, greatest, earliest, latest = self.bounds
        return least < ids.stop and greatest >= ids.start and earliest <= closes and latest > opens

    def indexed(self, columns: Columns) -> _Index:
        if self.index is None:
            span = slice(self.first, self.end)
            listed = None if self.in_place else _in_order(columns, span)
            series = columns.series[span if listed is None else listed]
            firsts = np.flatnonzero(np.append(len(series) > 0, series[1:] != series[:-1]))
            ends = np.append(firsts[1:], len(series))[: len(firsts)]
            ids = series[firsts]
            if listed is None:
                firsts, ends = firsts + self.first, ends + self.first
            edges = (columns.times[at if listed is None else listed[at]] for at in (firsts, ends - 1))
            entries = np.stack([ids, firsts, ends, *edges], axis=1, dtype=np.int64)
            stale = (columns.values[span].view(np.int64) == STALE_BITS).any()
            self.density = (len(series) / max(len(ids), 1) - 1) / (self.bounds[3] - self.bounds[2] + 1)
            words = address(entries), len(entries), address(listed), int(stale)
            self.index = _Index(entries, listed, words)
        return self.index


def _in_order(columns: Columns, span: slice) -> Array:
    """The usable rows, by series, then time, then as they are stored."""
    series, times = columns.series[span], columns.times[span]
    if series.itemsize <= 2:  # which NumPy sorts by radix
        order = series.argsort(kind="stable")
    else:
        order = np.sort((series.astype(np.int64) << 32) | np.arange(len(series))) & 0xFFFF_FFFF
    if (times[1:] < times[:-1]).any():
        owners, instants = series[order], times[order]
        if ((owners[1:] == owners[:-1]) & (instants[1:] < instants[:-1])).any():
            order = np.lexsort((times, series))
    for flags in columns.usable:
        order = order[flags[span][order] != 0]
    rows: Array = (order + span.start).astype(np.int32)
    return rows


def _cut(columns: Columns, first: int, end: int) -> Iterator[_Segment]:
    gathered = first
    if end - first >= LEAST_IN_PLACE and all(flags[first:end].all() for flags in columns.usable):
        series, times = columns.series[first:end], columns.times[first:end]
        same = series[1:] == series[:-1]
        falls = (series[1:] < series[:-1]) | (same & (times[1:] <= times[:-1]))
        edges = np.concatenate([[0], np.flatnonzero(falls) + 1, [end - first]])
        for run in np.flatnonzero(np.diff(edges) >= LEAST_IN_PLACE).tolist():
            start, stop = edges[run : run + 2].tolist()
            if (stop - start - np.count_nonzero(same[start : stop - 1])) * _LEAST_STRETCH <= stop - start:
                if gathered < first + start:
                    yield _Segment.of(columns, gathered, first + start, False)
                yield _Segment.of(columns, first + start, gathered := first + stop, True)
    if gathered < end:
        yield _Segment.of(columns, gathered, end, False)


def _extended(segments: Sequence[_Segment], columns: Columns) -> list[_Segment]:
    """Gathered segments merge as a binary counter's bits do, so they are few and seldom sorted again."""
    rows = len(columns.series)
    kept = [segment for segment in segments if segment.end <= rows]
    edges = [*range(kept[-1].end if kept else 0, rows, MOST_ROWS), rows]
    for new in (each for span in itertools.pairwise(edges) for each in _cut(columns, *span)):
        while kept and not (new.in_place or (old := kept[-1]).in_place):
            if old.end - old.first > 2 * (new.end - new.first) or new.end - old.first > MOST_ROWS:
                break
            bounds = [pick(a, b) for pick, a, b in zip((min, max) * 2, old.bounds, new.bounds, strict=True)]
            new = _Segment(kept.pop().first, new.end, bounds, False)
        kept.append(new)
    return kept


@dataclass(frozen=True)
class Places:
    """Where to look for some series' samples in some stretch of time."""

    columns: Columns
    indexes: Sequence[_Index]  # of each segment
    segments: Array  # their words, which are addresses in `indexes`
    density: float  # about how many samples a series has in a microsecond

    def extents(self, ids: Array) -> tuple[Array, Array]:
        """Each series' earliest and latest time here. The former is the greater if it has no sample."""
        earliest, latest = np.full(len(ids), 2**61), np.full(len(ids), -(2**61))
        for entries in filter(len, (index.entries for index in self.indexes)):
            found = entries[np.minimum(entries[:, SERIES].searchsorted(ids), len(entries) - 1)]
            is_there = found[:, SERIES] == ids
            np.minimum(earliest, found[:, EARLIEST], out=earliest, where=is_there)
            np.maximum(latest, found[:, LATEST], out=latest, where=is_there)
        return earliest, latest


class Directory:
    def __init__(
        self, columns: Columns, lineage: str | None = None, earlier: Directory | None = None
    ) -> None:
        self.columns, self.lineage, self.rows = columns, lineage, len(columns.series)
        reusable = earlier._segments if earlier and lineage and earlier.lineage == lineage else ()
        self._segments: Sequence[_Segment] = _extended(reusable, columns)

    @staticmethod
    def of(table: ResidentTable) -> Directory:
        """For a table whose fields are a series, a time and a value."""
        known = (derived := table.derived).get(Directory)
        assert isinstance(known, Directory | None)
        if known and table.lineage and (known.lineage, known.rows) == (table.lineage, table.rows):
            return known
        directory = derived[Directory] = Directory(Columns.of(table), table.lineage, known)
        return directory

    def places(self, ids: range, opens: int, closes: int) -> Places:
        """For series among `ids`, and the times `(opens, closes]`."""
        segments = [each for each in self._segments if each.may_have(ids, opens, closes)]
        indexes = [each.indexed(self.columns) for each in segments]
        words = np.array([index.words for index in indexes], np.int64)
        density = max([each.density for each in segments], default=0.0)
        return Places(self.columns, indexes, words, density)

    def appended(self, since: int, ids: range, opens: int, closes: int) -> tuple[Array, Array] | None:
        """The series and times of the rows from `since` on, unless none can be among those asked for."""
        if any(each.end > since and each.may_have(ids, opens, closes) for each in self._segments):
            return self.columns.series[since:], self.columns.times[since:]
        return None
