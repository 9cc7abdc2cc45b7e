"""Where each series' samples lie among plain rows of (series, time, value), whatever order they came in.

Those are the *head* of a table, which has the samples that are in no block yet, or a subquery's result.
The rows are cut into segments. A large load, which is stored series by series, is a segment as it stands.
Small loads are gathered into segments that list their rows in that order. A table's segments last while rows
are only appended, and are then extended.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.tables import ResidentTable
from oncedb.columns.vectors import Array, Flat, address
from oncedb.metrics.runs import Rows, Runs, order_of

MOST_ROWS = 1 << 21  # of a segment
LEAST_IN_PLACE = 1 << 14  # rows that are worth a segment of their own
_LEAST_STRETCH = 16  # and their mean number for a series


class Index(NamedTuple):
    """The runs' starts are positions in `listed`, or without that among the rows."""

    runs: Runs
    listed: Array | None
    addresses: tuple[int, ...]  # of those arrays


class Segment:
    """It is indexed when a query first reaches into its bounds; two at once each make an index."""

    def __init__(self, first: int, end: int, bounds: Sequence[int], in_place: bool) -> None:
        self.first, self.end, self.in_place = first, end, in_place
        self.bounds = bounds  # the least and greatest series, and the same of the times
        self._index: Index | None = None

    @staticmethod
    def of(rows: Rows, first: int, end: int, in_place: bool) -> Segment:
        series, times = rows.series[first:end], rows.times[first:end]
        bounds = [int(extreme) for part in (series, times) for extreme in (part.min(), part.max())]
        return Segment(first, end, bounds, in_place)

    def may_have(self, ids: range, opens: int, closes: int) -> bool:
        least, greatest, earliest, latest = self.bounds
        return least < ids.stop and greatest >= ids.start and earliest <= closes and latest > opens

    def index(self, head: Head) -> Index:
        if self._index is None:
            span, rows = slice(self.first, self.end), head.rows
            if self.in_place:
                runs, listed = Runs.of(rows.series[span], rows.times[span]), None
                runs = runs._replace(starts=runs.starts + self.first)
            else:
                listed = order_of(rows.series[span], rows.times[span])
                listed = listed if head.usable is None else listed[head.usable[span][listed]]
                listed = (listed + self.first).astype(np.int32)
                runs = Runs.of(rows.series[listed], rows.times[listed])
            self._index = Index(runs, listed, tuple(map(address, (*runs, listed))))
        return self._index


class Head:
    def __init__(
        self, rows: Rows, usable: Array | None = None, lineage: str | None = None, earlier: Head | None = None
    ) -> None:
        """Only the rows that are `usable` count."""
        self.rows = rows._replace(times=rows.times.astype(np.int64, copy=False))
        self.usable, self.lineage = usable, lineage
        reusable = earlier.segments if earlier and lineage and earlier.lineage == lineage else ()
        self.segments: Sequence[Segment] = self._extended(reusable)

    @staticmethod
    def of(table: ResidentTable) -> Head:
        """For a table whose fields are a series, a time and a value."""
        known = (derived := table.derived).get(Head)
        assert isinstance(known, Head | None)
        if known and table.lineage and (known.lineage, known.rows.size) == (table.lineage, table.rows):
            return known
        vectors = [vector for field in range(3) if isinstance(vector := table.vector(field), Flat)]
        flags = [vector.valid for vector in vectors if vector.valid is not None]
        flags += [live.data] if (live := table.live()) else []
        usable = (
            np.logical_and.reduce(flags) if len(flags) > 1 else flags[0].view(np.bool_) if flags else None
        )
        head = derived[Head] = Head(Rows(*(vector.data for vector in vectors)), usable, table.lineage, known)
        return head

    @cached_property
    def addresses(self) -> tuple[int, int]:
        return address(self.rows.times), address(self.rows.values)

    def between(self, ids: range, opens: int, closes: int, first: int = 0) -> Iterator[Array]:
        """The rows from `first` on that are in `(opens, closes]`, and may be of those series."""
        for segment in self.segments:
            if segment.end > first and segment.may_have(ids, opens, closes):
                span = slice(max(segment.first, first), segment.end)
                is_wanted = (self.rows.times[span] > opens) & (self.rows.times[span] <= closes)
                yield span.start + np.flatnonzero(
                    is_wanted if self.usable is None else is_wanted & self.usable[span]
                )

    def _cut(self, first: int, end: int) -> Iterator[Segment]:
        rows, gathered = self.rows, first
        if end - first >= LEAST_IN_PLACE and (self.usable is None or self.usable[first:end].all()):
            series, times = rows.series[first:end], rows.times[first:end]
            same = series[1:] == series[:-1]
            falls = (series[1:] < series[:-1]) | (same & (times[1:] <= times[:-1]))
            edges = np.concatenate([[0], np.flatnonzero(falls) + 1, [end - first]])
            for run in np.flatnonzero(np.diff(edges) >= LEAST_IN_PLACE).tolist():
                start, stop = edges[run : run + 2].tolist()
                if (stop - start - np.count_nonzero(same[start : stop - 1])) * _LEAST_STRETCH <= stop - start:
                    if gathered < first + start:
                        yield Segment.of(rows, gathered, first + start, False)
                    yield Segment.of(rows, first + start, gathered := first + stop, True)
        if gathered < end:
            yield Segment.of(rows, gathered, end, False)

    def _extended(self, segments: Sequence[Segment]) -> list[Segment]:
        """Gathered segments merge as a binary counter's bits do, so they are few and seldom sorted again."""
        size = self.rows.size
        kept = [segment for segment in segments if segment.end <= size]
        edges = [*range(kept[-1].end if kept else 0, size, MOST_ROWS), size]
        for new in (each for span in itertools.pairwise(edges) for each in self._cut(*span)):
            while kept and not (new.in_place or (old := kept[-1]).in_place):
                if old.end - old.first > 2 * (new.end - new.first) or new.end - old.first > MOST_ROWS:
                    break
                bounds = [
                    pick(a, b) for pick, a, b in zip((min, max) * 2, old.bounds, new.bounds, strict=True)
                ]
                new = Segment(kept.pop().first, new.end, bounds, False)
            kept.append(new)
        return kept
