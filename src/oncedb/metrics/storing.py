"""Stores samples in the tables `series` and `samples`."""

from __future__ import annotations

import numpy as np

from oncedb.errors import CatalogError
from oncedb.metrics.changing import SampleWriter
from oncedb.metrics.runs import Rows, order_of
from oncedb.metrics.samples import Samples
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.series_ids import SeriesIds, ids_of
from oncedb.storage import Snapshot, StoredTable, TableSchema, Transaction
from oncedb.storage.schema import ForeignKey

_EVERY_FIELD = frozenset(range(3))
_SCHEMAS = {
    SERIES.name: TableSchema(SERIES.fields, _EVERY_FIELD, primary_key=(0,)),
    SAMPLES.name: TableSchema(
        SAMPLES.fields, _EVERY_FIELD, foreign_keys=(ForeignKey((0,), SERIES.name, (0,)),)
    ),
}


def create_tables(transaction: Transaction) -> None:
    """Those that are missing."""
    if not has_metrics(transaction.snapshot()):
        for name, schema in _SCHEMAS.items():
            if not transaction.snapshot().find(name):
                transaction.create_table(name, schema)


def has_metrics(snapshot: Snapshot) -> bool:
    """Whether both tables are there. Another table of either name is an error."""
    return metric_tables(snapshot) is not None


def metric_tables(snapshot: Snapshot) -> tuple[StoredTable, StoredTable] | None:
    """`series` and `samples`, if it `has_metrics`."""
    series, samples = snapshot.find(SERIES.name), snapshot.find(SAMPLES.name)
    for wanted, table in (SERIES, series), (SAMPLES, samples):
        if table and (table.name, table.fields) != (wanted.name, wanted.fields):
            columns = ", ".join(f"{field.name} {field.type}" for field in wanted.fields)
            raise CatalogError(
                f'metrics need the table {wanted.name}({columns}), but "{table.name}" is another'
            )
    return (series, samples) if series and samples else None


def is_as_made(table: StoredTable) -> bool:
    """If so, loading keeps its keys without a check."""
    return table.schema == _SCHEMAS[table.name]


def store(transaction: Transaction, writer: SampleWriter, samples: Samples) -> int:
    """Of samples for one series and instant the last counts. Returns how many were not stored already."""
    ids = ids_of(transaction, samples.labels) if len(samples.times) else np.zeros(0, np.int32)
    parts = [Rows(ids[samples.series], samples.times.astype(np.int64, copy=False), samples.values)]
    for labels, at in samples.replaced:
        ids, is_stored = SeriesIds.of(transaction.snapshot().table(SERIES.name)).find(list(labels))
        series = ids[is_stored].repeat(len(at))
        parts.insert(0, Rows(series, np.tile(np.array(at, np.int64), is_stored.sum()), np.zeros(len(series))))
    if not (rows := Rows.joined(parts)).size:
        return 0
    order = order_of(rows.series, rows.times)
    series, times = rows.series[order], rows.times[order]
    order = order[np.append((series[1:] != series[:-1]) | (times[1:] != times[:-1]), True)]
    return writer.put(rows.at(order), order >= rows.size - len(samples.times))
