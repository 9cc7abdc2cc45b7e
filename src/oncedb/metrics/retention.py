"""Removes old samples, and the series that are then left without any."""

from __future__ import annotations

import time

import numpy as np

from oncedb.columns.vectors import Array, padded
from oncedb.functions.batches import data_of
from oncedb.metrics.changing import SampleWriter
from oncedb.metrics.runs import FAR
from oncedb.metrics.schema import SERIES
from oncedb.storage import Transaction

_SLACK = 0.1  # of the retention: so long a sample may stay on, waiting for the rest of its block


def expire(transaction: Transaction, writer: SampleWriter, retention: int) -> None:
    """It counts back from the newest sample, but one from the future counts as present."""
    entries, in_head = writer.listing.entries, writer.table.statistics(1).bounds or (FAR, -FAR)
    cutoff = min(int(entries["latest"].max(initial=in_head[1])), time.time_ns() // 1000) - retention
    old = np.flatnonzero(entries["latest"] < cutoff).tolist()
    losing = np.zeros(0, np.int32)
    for position in old:
        losing = np.union1d(losing, writer.listing.block(position).runs.series)
    writer.drop(old)
    if writer.listing.entries["earliest"].min(initial=in_head[0]) < cutoff - retention * _SLACK:
        numbers = [np.zeros(0, np.int64)]
        for some, rows in writer.directory.samples(None, -FAR, cutoff - 1):
            losing = np.union1d(losing, rows.series)
            numbers.append(some)
        writer.delete(np.concatenate(numbers))
    if len(losing):
        _delete_series(transaction, writer, losing[~writer.directory.have_samples(losing, -FAR, FAR)])


def _delete_series(transaction: Transaction, writer: SampleWriter, ids: Array) -> None:
    """They stay if another table may refer to them."""
    snapshot = transaction.snapshot()
    if len(ids) and all(child.name == writer.table.name for child, _ in snapshot.references_to(SERIES.name)):
        series = snapshot.table(SERIES.name)
        rows = series.left_of(np.flatnonzero(np.isin(data_of(series.vector(0)), ids)))
        transaction.delete(SERIES.name, padded(rows, np.int32))
