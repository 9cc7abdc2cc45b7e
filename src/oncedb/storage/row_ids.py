"""The `rowid`s of a table whose rows compaction has moved. They are kept as runs of consecutive ones."""

from __future__ import annotations

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import Array, Flat
from oncedb.storage.columns import StoredColumn
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import ColumnRecord


class RowIds:
    def __init__(self, medium: Medium, runs: tuple[ColumnRecord, ...]) -> None:
        """Without `runs`, a row's id is its number."""
        self.runs = runs
        self._columns = [StoredColumn(medium, record) for record in runs]

    def of(self, rows: Array) -> Array:
        if not self.runs or not self.runs[0].rows:
            return rows.astype(np.int64)
        ends, shifts = self._ends_and_shifts
        ids: Array = rows + shifts[ends[:-1].searchsorted(rows, "right")]
        return ids

    @cached_property
    def _ends_and_shifts(self) -> tuple[Array, Array]:
        gaps, lengths = (column.vector() for column in self._columns)
        assert isinstance(gaps, Flat) and isinstance(lengths, Flat)
        return lengths.data.cumsum(dtype=np.int64), gaps.data.cumsum(dtype=np.int64)


def runs_of(ids: Array, expected: int) -> tuple[Array, Array]:
    """The gaps and lengths of some ascending ids. There is no gap before the first if it is as `expected`."""
    gaps = np.diff(ids, prepend=expected - 1) - 1
    starts = np.append(0, np.flatnonzero(gaps[1:]) + 1)
    return gaps[starts], np.diff(starts, append=len(ids))
