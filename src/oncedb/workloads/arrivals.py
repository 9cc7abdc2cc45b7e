"""Notices the samples that any process adds to a database or changes, apart from a workload's own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from oncedb.columns.arrow import to_arrow
from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Array
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import NAME, decode
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.times import EARLIEST, LATEST, SECOND
from oncedb.storage import Snapshot, StoredTable
from oncedb.workloads.reads import may_match, reads
from oncedb.workloads.tasks import Rule, Task
from oncedb.workloads.vectors import has_labels

HORIZON = 86_400 * SECOND  # how far behind the newest sample one can be, and still count as late

_PIECE = 1 << 20  # rows
_MOST_BUCKETS = 1 << 17


class _Table(NamedTuple):
    samples: StoredTable
    own: Array  # the ids of the series that the rules write
    unread: Array  # those, and the ids of the series that no task can read

    def pieces(self, without: Array, first: int = 0, since: int = EARLIEST) -> Iterator[list[Array]]:
        """The columns of the rows from `first` on, but not of those series or of earlier times."""
        columns, live = [data_of(self.samples.vector(field)) for field in range(3)], live_flags(self.samples)
        for start in range(first, self.samples.rows, _PIECE):
            span = slice(start, start + _PIECE)
            if (wanted := columns[1][span] >= np.int64(since)).any():
                wanted &= ~np.isin(columns[0][span], without) & (True if live is None else live[span])
                if wanted.any():
                    yield [column[span][wanted] for column in columns]

    def digests(self, since: int, width: int) -> tuple[Array, Array]:
        """For each stretch of time of that width: how many samples are read, and the sum of their hashes."""
        counts, sums = np.zeros(_MOST_BUCKETS + 1, np.int64), np.zeros(_MOST_BUCKETS + 1, np.uint64)
        for series, times, values in self.pieces(self.unread, since=since):
            buckets = np.minimum((times.astype(np.int64) - since) // width, _MOST_BUCKETS)
            hashes = np.zeros(len(times), np.uint64)
            for word in (series.astype(np.uint64), times.astype(np.uint64), values.view(np.uint64)):
                hashes = (hashes ^ word ^ word >> 32) * np.uint64(0x9E3779B97F4A7C15)
                hashes ^= hashes >> 29
            np.add.at(counts, buckets, 1)
            np.add.at(sums, buckets, hashes)
        return counts, sums


class Arrivals:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self.oldest, self.newest = LATEST, EARLIEST  # of the samples that have been seen
        self._written = [known for task in tasks if isinstance(task, Rule) for known in task.writes]
        self._names = {known[NAME] for known in self._written}
        selectors = {read.selector for task in tasks for read in reads(task)}
        has_sql = any(task.tree is None for task in tasks)
        self._is_read = cache(lambda name: has_sql or any(may_match(s, {NAME: name}) for s in selectors))
        self._seen: _Table | None = None
        self._series: StoredTable | None = None

    @property
    def has_any(self) -> bool:
        return self.oldest <= self.newest

    def look(self, snapshot: Snapshot, now: int) -> int | None:
        """The earliest time of a sample that a task may read, and that is new or changed since the last look.

        A sample from the future counts as present, and one that was deleted does not count.
        """
        samples, series, before = snapshot.find(SAMPLES.name), snapshot.find(SERIES.name), self._seen
        if not samples or not series or (samples.fields, series.fields) != (SAMPLES.fields, SERIES.fields):
            return None
        if before and before.samples.version == samples.version:
            return None
        table = self._seen = _Table(samples, *self._ids(series))
        was_appended = before and before.samples.lineage == samples.lineage
        first = before.samples.rows if before and was_appended else 0
        newest = self.newest if self.has_any else None
        for _, times, _ in table.pieces(table.own, first):
            self.oldest = min(self.oldest, int(times.min()), now)
            self.newest = max(self.newest, min(int(times.max()), now))
        since = (self.newest if newest is None else newest) - HORIZON
        if before is None or was_appended:
            added = table.pieces(table.unread, first, since)
            return min((int(times.min()) for _, times, _ in added), default=None)
        width = max(SECOND, (self.newest - since) // _MOST_BUCKETS)
        (old_counts, old_sums), (counts, sums) = before.digests(since, width), table.digests(since, width)
        changed = np.flatnonzero((sums != old_sums) & (counts >= old_counts))
        return since + int(changed[0]) * width if len(changed) else None

    def _ids(self, series: StoredTable) -> tuple[Array, Array]:
        """`own` and `unread`. Only new series are looked at, while the table just grows."""
        before, self._series = self._series, series
        own = unread = np.zeros(first := 0, np.int64)
        if before and self._seen and before.lineage == series.lineage:
            own, unread, first = self._seen.own, self._seen.unread, before.rows
        if first == series.rows:
            return own, unread
        ids, names, labels = (to_arrow(series.vector(field))[first:].to_pylist() for field in range(3))
        written = [
            id
            for id, name, text in zip(ids, names, labels, strict=True)
            if name in self._names and any(has_labels(decode(text), known) for known in self._written)
        ]
        others = [id for id, name in zip(ids, names, strict=True) if not self._is_read(name)]
        return np.append(own, np.array(written, int)), np.append(unread, np.array(written + others, int))
