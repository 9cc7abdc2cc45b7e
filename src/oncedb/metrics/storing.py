"""Stores samples in the tables `series` and `samples`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from oncedb.columns.arrow import to_arrow
from oncedb.columns.datum import from_datums
from oncedb.columns.tables import ZONE_ROWS
from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Array, Flat, Relation, padded
from oncedb.datatypes.types import Datum
from oncedb.errors import CatalogError
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import NAME, decode
from oncedb.metrics.samples import Samples
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.storage import Snapshot, StoredTable, TableSchema, Transaction
from oncedb.storage.schema import ForeignKey

_EVERY_FIELD = frozenset(range(3))
_SCHEMAS = {
    SERIES.name: TableSchema(SERIES.fields, _EVERY_FIELD, primary_key=(0,)),
    SAMPLES.name: TableSchema(
        SAMPLES.fields, _EVERY_FIELD, foreign_keys=(ForeignKey((0,), SERIES.name, (0,)),)
    ),
}
_BATCH_ROWS = 1 << 20
_NO_ROWS = np.zeros(0, np.int64)


def create_tables(transaction: Transaction) -> None:
    """Those that are missing."""
    if not has_metrics(transaction.snapshot()):
        for name, schema in _SCHEMAS.items():
            if not transaction.snapshot().find(name):
                transaction.create_table(name, schema)


def has_metrics(snapshot: Snapshot) -> bool:
    """Whether both tables are there. Another table of either name is an error."""
    for wanted in (SERIES, SAMPLES):
        if (table := snapshot.find(wanted.name)) and (table.name, table.fields) != (
            wanted.name,
            wanted.fields,
        ):
            columns = ", ".join(f"{field.name} {field.type}" for field in wanted.fields)
            raise CatalogError(
                f'metrics need the table {wanted.name}({columns}), but "{table.name}" is another'
            )
    return all(snapshot.find(wanted.name) for wanted in (SERIES, SAMPLES))


def store(transaction: Transaction, samples: Samples, threads: int, check: Callable[[], None]) -> int:
    """Appends in the order of series and time, which is how range functions read. `check` may raise."""
    if not len(samples.times) and not samples.replaced:
        return 0
    given = _series_ids(transaction, samples.labels)[samples.series], samples.times, samples.values
    table = transaction.snapshot().table(SAMPLES.name)
    rows, removed = _changes(table, given) if len(samples.times) else (_NO_ROWS, _NO_ROWS)
    if samples.replaced:
        ids = _stored_ids(transaction.snapshot().table(SERIES.name))
        places = [([ids[text] for text in labels if text in ids], at) for labels, at in samples.replaced]
        removed = np.union1d(removed, _left_over(table, given, places))
    _remove(transaction, table, removed)
    return transaction.append(SAMPLES.name, _batches(given, rows, check), threads=threads)


def _remove(transaction: Transaction, table: StoredTable, rows: Array) -> None:
    """Once a quarter of the table is deleted rows, it is written again without them."""
    if len(rows) and 4 * (table.deleted + len(rows)) >= table.rows:
        kept = np.delete(np.arange(table.rows), np.append(rows, table.deleted_rows()))
        owners, instants, _ = _columns(table)
        transaction.rewrite(table.name, kept[np.lexsort((instants[kept], owners[kept]))])
    else:
        transaction.delete(table.name, padded(rows, np.int32))


def _left_over(
    table: StoredTable, given: Sequence[Array], places: Sequence[tuple[Sequence[int], Sequence[int]]]
) -> Array:
    """The stored rows at those places, each some series at some times, that no given sample is for."""
    series, times = (np.array([n for place in places for n in place[side]], np.int64) for side in (0, 1))
    if not len(series) or not len(rows := _rivals(table, series, times)):
        return _NO_ROWS
    owners, instants = (column[rows].astype(np.int64) for column in _columns(table)[:2])
    inside = np.any([np.isin(owners, ids) & np.isin(instants, at) for ids, at in places], axis=0)
    distinct, ranks = np.unique(np.append(instants, given[1]), return_inverse=True)
    keys = np.append(owners, given[0]) * len(distinct) + ranks
    left: Array = rows[inside & ~np.isin(keys[: len(rows)], keys[len(rows) :])]
    return left


def _batches(columns: Sequence[Array], rows: Array, check: Callable[[], None]) -> Iterator[Relation]:
    for first in range(0, len(rows), _BATCH_ROWS):
        check()
        series, times, values = (column[rows[first : first + _BATCH_ROWS]] for column in columns)
        arrays: list[Array] = [series.astype(np.int32), times.astype(np.int64), values]
        typed = zip(SAMPLES.fields, arrays, strict=True)
        yield Relation(tuple(Flat(field.type, padded(array)) for field, array in typed), len(series))


def _series_ids(transaction: Transaction, labels: Sequence[str]) -> Array:
    """Adds those that are new; a metric's series get ids side by side."""
    table = transaction.snapshot().table(SERIES.name)
    ids = _stored_ids(table)
    if new := sorted(set(labels).difference(ids), key=lambda text: (decode(text).get(NAME, ""), text)):
        ids = ids | dict(zip(new, itertools.count(max(ids.values(), default=-1) + 1)))
        columns: list[Sequence[Datum]]
        columns = [[ids[text] for text in new], [decode(text).get(NAME, "") for text in new], new]
        vectors = map(from_datums, columns, (field.type for field in SERIES.fields))
        transaction.append(SERIES.name, [Relation(tuple(vectors), len(new))])
    return np.array([ids[text] for text in labels], np.int32)


def _stored_ids(table: StoredTable) -> dict[str, int]:
    """By label set. They are kept with the table, since most loads add no series."""
    version, ids = cast(tuple[object, dict[str, int]], table.derived.get(_stored_ids, (None, {})))
    if version != table.version:
        known = zip(*(to_arrow(table.vector(field)).to_pylist() for field in (2, 0)), strict=True)
        ids = dict(known if (live := live_flags(table)) is None else itertools.compress(known, live))
        table.derived[_stored_ids] = table.version, ids
    return ids


def _changes(table: StoredTable, given: Sequence[Array]) -> tuple[Array, Array]:
    """The given samples to store, in order, and the rows that they replace.

    Of samples for one series and instant the last counts, and is left out if it is stored already.
    """
    rivals = _rivals(table, given[0], given[1])
    if len(rivals):
        given = [np.append(old[rivals], new) for old, new in zip(_columns(table), given, strict=True)]
    order = np.lexsort((given[1], given[0]))
    series, times, bits = (column[order] for column in (given[0], given[1], given[2].view(np.int64)))
    is_new, begins = order >= len(rivals), (series[1:] != series[:-1]) | (times[1:] != times[:-1])
    firsts, lasts = np.flatnonzero(np.append(True, begins)), np.flatnonzero(np.append(begins, True))
    changes = is_new[lasts] & (is_new[firsts] | (bits[firsts] != bits[lasts]))
    return order[lasts[changes]] - len(rivals), rivals[order[firsts[changes & ~is_new[firsts]]]]


def _rivals(table: StoredTable, series: Array, times: Array) -> Array:
    """The stored rows that could be for the same series and instant as a new sample."""
    earliest, latest, bounds = times.min(), times.max(), table.statistics(1).bounds
    if not table.rows or (bounds and (bounds[1] < earliest or latest < bounds[0])):
        return _NO_ROWS
    by_series, by_time = table.zones(0), table.zones(1)
    assert by_series and by_time
    may_have = (by_time.maximum >= earliest) & (by_time.minimum <= latest)
    may_have &= (by_series.maximum >= series.min()) & (by_series.minimum <= series.max())
    spans = np.flatnonzero(np.diff(may_have, prepend=False, append=False)).reshape(-1, 2) * ZONE_ROWS
    owners, instants, _ = _columns(table)
    found = [
        first + np.flatnonzero((instants[first:end] >= earliest) & (instants[first:end] <= latest))
        for first, end in spans.tolist()
    ]
    rows = np.concatenate([_NO_ROWS, *found])
    rows = rows if (live := live_flags(table)) is None else rows[live[rows]]
    return rows[np.isin(owners[rows], series)]


def _columns(table: StoredTable) -> list[Array]:
    return [data_of(table.vector(field)) for field in range(len(table.fields))]
