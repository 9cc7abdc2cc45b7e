"""Notices the samples that any process adds to a database or changes, apart from a workload's own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from oncedb.columns.arrow import numbers_of, to_arrow
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import SECOND
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import NAME, decode
from oncedb.metrics.directory import EVERY_SERIES, Directory
from oncedb.metrics.runs import FAR
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.times import EARLIEST, LATEST
from oncedb.storage import Snapshot, StoredTable
from oncedb.workloads.reads import may_match, reads
from oncedb.workloads.tasks import Rule, Task
from oncedb.workloads.vectors import has_labels

HORIZON = 86_400 * SECOND  # how far behind the newest sample one can be, and still count as late

_PIECE = 1 << 16  # series
_MOST_BUCKETS = 1 << 17


class _State(NamedTuple):
    directory: Directory
    version: str
    own: Array  # the ids of the series that the rules write
    read: Array  # those of the others that a task may read

    def digests(self, since: int, width: int) -> tuple[Array, Array]:
        """For each stretch of time of that width: how many samples are read, and the sum of their hashes."""
        counts, sums = np.zeros(_MOST_BUCKETS + 1, np.int64), np.zeros(_MOST_BUCKETS + 1, np.uint64)
        for _, (series, times, values) in self.directory.samples(self.read, since - 1, FAR):
            buckets = np.minimum((times - since) // width, _MOST_BUCKETS)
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
        self._seen: _State | None = None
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
        if before and before.version == samples.version:
            return None
        state = self._seen = _State(Directory.of(snapshot, samples), samples.version, *self._ids(series))
        newest = self.newest if self.has_any else None
        changes = state.directory.changes(before.directory.mark, EVERY_SERIES, -FAR, FAR) if before else None
        if changes and changes.since == FAR:
            times = changes.appended.times[~np.isin(changes.appended.series, state.own)]
            self._note(int(times.min(initial=FAR)), int(times.max(initial=-FAR)), now)
        else:
            self._note(*state.directory.extent(state.own, invert=True), now)
        since = (self.newest if newest is None else newest) - HORIZON
        if before is None:
            earliest, latest = state.directory.extent(state.read)
            return max(earliest, since) if latest >= since else None
        changes = state.directory.changes(before.directory.mark, EVERY_SERIES, since - 1, FAR)
        late = changes.appended.times[np.isin(changes.appended.series, state.read)]
        if changes.since == FAR:
            return int(late.min()) if len(late) else None
        since = max(since, min(changes.since, int(late.min(initial=FAR))))
        width = max(SECOND, (self.newest - since) // _MOST_BUCKETS)
        (old_counts, old_sums), (counts, sums) = before.digests(since, width), state.digests(since, width)
        changed = np.flatnonzero((sums != old_sums) & (counts >= old_counts))
        return since + int(changed[0]) * width if len(changed) else None

    def _note(self, earliest: int, latest: int, now: int) -> None:
        if earliest <= latest:
            self.oldest, self.newest = min(self.oldest, earliest, now), max(self.newest, min(latest, now))

    def _ids(self, series: StoredTable) -> tuple[Array, Array]:
        """`own` and `read`. Only new series are looked at, while the table just grows."""
        before, self._series = self._series, series
        own = read = np.zeros(first := 0, np.int64)
        if before and self._seen and before.lineage == series.lineage:
            own, read, first = self._seen.own, self._seen.read, before.rows
        for start in range(first, series.rows, _PIECE):
            rows = series.left_of(np.arange(start, min(start + _PIECE, series.rows)))
            ids = data_of(series.vector(0))[rows]
            encoded = to_arrow(take(series.vector(1), rows)).dictionary_encode()
            names, codes = encoded.dictionary.to_pylist(), numbers_of(encoded.indices)
            is_read, is_own = (
                np.array([test(it) for it in names], bool)[codes]
                for test in (self._is_read, self._names.__contains__)
            )
            texts = to_arrow(take(series.vector(2), rows[is_own])).to_pylist()
            is_own[is_own] = [
                any(has_labels(decode(text), known) for known in self._written) for text in texts
            ]
            own, read = np.append(own, ids[is_own]), np.append(read, ids[is_read & ~is_own])
        return own, read
