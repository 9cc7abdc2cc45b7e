"""Series, labels and their values, from the index of labels."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import numpy as np

from oncedb.columns.datum import to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import SECOND
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import NAME, decode
from oncedb.metrics.directory import EVERY_SERIES, Directory
from oncedb.metrics.label_index import NAMES, LabelIndex
from oncedb.metrics.runs import FAR
from oncedb.metrics.schema import ID_FIELD, LABELS_FIELD, SAMPLES, SERIES
from oncedb.metrics.storing import has_metrics
from oncedb.promql.matching import matches
from oncedb.promql.syntax import Selector
from oncedb.storage import Snapshot

_ACTIVE = 2 * 3600 * SECOND  # before the newest sample; about what Prometheus's head holds


class Listings:
    """Of the series that any of the selectors match, or all; given a bound, those with a sample within it."""

    def __init__(
        self, snapshot: Snapshot, selectors: Sequence[Selector], start: int | None, end: int | None
    ) -> None:
        self._snapshot, self._table = snapshot, snapshot.table(SERIES.name)
        self._window = None
        if (start, end) != (None, None):
            self._window = -FAR if start is None else start - 1, FAR if end is None else end
        chosen = [matches(self._table, selector.matchers).rows for selector in selectors]
        self._rows = (
            reduce(np.union1d, chosen) if chosen else self._table.left_of(np.arange(self._table.rows))
        )

    def _with_samples(self, rows: Array) -> Array:
        if not self._window or not len(rows):
            return np.ones(len(rows), np.bool_)
        directory = Directory.of(self._snapshot, self._snapshot.table(SAMPLES.name))
        return directory.have_samples(data_of(self._table.vector(ID_FIELD))[rows], *self._window)

    def _codes(self, label: str | None) -> tuple[Array, Sequence[str]]:
        with (index := LabelIndex.of(self._table)).lock:
            return (column := index.column(label)).codes(self._table, self._rows), column.values

    def settle(self) -> int:
        """Drops the series without samples, and counts the rest."""
        self._rows, self._window = self._rows[self._with_samples(self._rows)], None
        return len(self._rows)

    def series(self) -> list[Mapping[str, str]]:
        self.settle()
        found = (decode(str(text)) for text in to_datums(take(self._table.vector(LABELS_FIELD), self._rows)))
        return sorted(found, key=lambda labels: list(labels.items()))

    def names(self) -> list[str]:
        return sorted({name for names in self.values(NAMES) for name in json.loads(names)})

    def values(self, label: str | None) -> list[str]:
        """One series with samples will do for each, so the newest is tried first."""
        codes, values = self._codes(label)
        newest = np.full(len(values), -1)
        newest[codes] = self._rows
        newest[0], is_found = -1, np.zeros(len(newest), np.bool_)
        is_found[newest >= 0] = self._with_samples(newest[newest >= 0])
        if (is_open := (newest >= 0) & ~is_found).any():
            others = is_open[codes]
            is_found[codes[others][self._with_samples(self._rows[others])]] = True
        return sorted(values[code] for code in np.flatnonzero(is_found).tolist())

    def counts(self, label: str) -> dict[str, int]:
        """How many series have each value."""
        codes, values = self._codes(label)
        return {
            value: count
            for value, count in zip(values, np.bincount(codes).tolist(), strict=False)
            if value and count
        }


def status(snapshot: Snapshot, limit: int) -> dict[str, object]:
    """Of the series that are active."""
    counts: dict[str, dict[str, int]] = {}
    series, runs, times = 0, 0, (2**63 - 1, -(2**63))
    if has_metrics(snapshot):
        directory = Directory.of(snapshot, snapshot.table(SAMPLES.name))
        earliest, latest = directory.extent(np.zeros(0, np.int32), invert=True)
        if earliest <= latest:
            active = Listings(snapshot, (), start := max(earliest, latest - _ACTIVE), latest)
            series, times = active.settle(), (start // 1000, latest // 1000)
            runs = sum(len(it.series) for it in directory.places(EVERY_SERIES, start - 1, latest).runs)
            counts = {name: active.counts(name) for name in active.names()}

    def top(pairs: Iterable[tuple[str, int]]) -> list[dict[str, object]]:
        return [
            {"name": name, "value": value}
            for name, value in sorted(pairs, key=lambda it: (-it[1], it[0]))[:limit]
        ]

    pairs = [(name, value, count) for name, own in counts.items() for value, count in own.items()]
    head = {"numSeries": series, "numLabelPairs": len(pairs), "chunkCount": runs}
    return {
        "headStats": head | {"minTime": times[0], "maxTime": times[1]},
        "seriesCountByMetricName": top(counts.get(NAME, {}).items()),
        "labelValueCountByLabelName": top((name, len(own)) for name, own in counts.items()),
        "memoryInBytesByLabelName": top(
            (name, sum(len(f"{name}{value}".encode()) * count for value, count in own.items()))
            for name, own in counts.items()
        ),
        "seriesCountByLabelValuePair": top((f"{name}={value}", count) for name, value, count in pairs),
    }
