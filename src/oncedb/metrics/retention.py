"""Removes old samples, and the series that are then left without any."""

from __future__ import annotations

import time

import numpy as np

from oncedb.columns.vectors import Array, padded
from oncedb.functions.batches import data_of
from oncedb.metrics.changing import SampleWriter
from oncedb.metrics.directory import Directory
from oncedb.metrics.head import Head
from oncedb.metrics.runs import FAR
from oncedb.metrics.schema import ID_FIELD, SERIES, TIME_FIELD
from oncedb.storage import StoredTable, Transaction

_SLACK = 0.1  # of the retention: so long a sample may stay on, waiting for the rest of its block
_ALL_TIME = -(2**63), 2**63 - 1  # SQL may have given a sample any time, even an infinite one


def expire(transaction: Transaction, writer: SampleWriter, retention: int) -> None:
    """It counts back from the newest sample, but one from the future counts as present."""
    entries, in_head = writer.listing.entries, _times_in_head(writer.table)
    cutoff = min(int(entries["latest"].max(initial=in_head[1])), time.time_ns() // 1000) - retention
    old = np.flatnonzero(entries["latest"] < cutoff).tolist()
    losing = np.zeros(0, np.int32)
    for position in old:
        losing = np.union1d(losing, writer.listing.block(position).runs.series)
    writer.drop(old)
    listing, overdue = writer.listing, cutoff - retention * _SLACK
    in_blocks = listing.entries["earliest"].min(initial=FAR) < overdue
    if in_blocks or in_head[0] < overdue:  # a late sample alone costs no block
        directory = Directory(Head.of(writer.table), listing if in_blocks else None)
        numbers, skipped = [np.zeros(0, np.int64)], 0 if in_blocks else listing.starts[-1]
        for some, rows in directory.samples(None, -FAR, cutoff - 1):
            losing = np.union1d(losing, rows.series)
            numbers.append(some + skipped)
        writer.delete(np.concatenate(numbers))
    if len(losing):
        _delete_series(transaction, writer, losing[~writer.directory.have_samples(losing, *_ALL_TIME)])


def _times_in_head(table: StoredTable) -> tuple[int, int]:
    """The earliest and the latest. Its statistics may still count what was deleted or updated."""
    if (statistics := table.statistics(TIME_FIELD)).reaches_bounds and not table.deleted:
        return statistics.bounds or (FAR, -FAR)
    times = data_of(table.vector(TIME_FIELD))[table.left_of(np.arange(table.rows))]
    return (int(times.min()), int(times.max())) if len(times) else (FAR, -FAR)


def _delete_series(transaction: Transaction, writer: SampleWriter, ids: Array) -> None:
    """They stay if another table may refer to them."""
    snapshot = transaction.snapshot()
    if len(ids) and all(child.name == writer.table.name for child, _ in snapshot.references_to(SERIES.name)):
        series = snapshot.table(SERIES.name)
        rows = series.left_of(np.flatnonzero(np.isin(data_of(series.vector(ID_FIELD)), ids)))
        transaction.delete(SERIES.name, padded(rows, np.int32))
