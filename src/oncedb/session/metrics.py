"""Loads samples into the tables `series` and `samples`."""

from __future__ import annotations

import csv
import io
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from oncedb.errors import FileError
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import NAME, decode
from oncedb.plan.arrow import to_arrow
from oncedb.plan.datum import from_datums
from oncedb.plan.tables import ZONE_ROWS
from oncedb.plan.types import Datum
from oncedb.plan.vectors import Array, Flat, Relation, padded
from oncedb.promql.openmetrics import openmetrics_samples
from oncedb.promql.samples import Samples, table_samples
from oncedb.promql.schema import SAMPLES, SERIES
from oncedb.session.appending import finish_append
from oncedb.session.promql import has_metrics
from oncedb.session.relations import live_flags
from oncedb.session.runner import Runner
from oncedb.session.transactions import Store
from oncedb.sources import FrameSource, Source, read_file
from oncedb.sources.formats import FORMATS, ending
from oncedb.storage import StoredTable, TableSchema, Transaction
from oncedb.storage.schema import ForeignKey

_EVERY_FIELD = frozenset(range(3))
_SCHEMAS = {
    SERIES.name: TableSchema(SERIES.fields, _EVERY_FIELD, primary_key=(0,)),
    SAMPLES.name: TableSchema(
        SAMPLES.fields, _EVERY_FIELD, foreign_keys=(ForeignKey((0,), SERIES.name, (0,)),)
    ),
}
_BATCH_ROWS = 1 << 20


def load_metrics(database: Store, runner: Runner, sources: Sequence[object]) -> int:
    """All of the sources or none. Returns how many samples were new."""
    added = 0
    with runner.transaction(database) as transaction:
        if not has_metrics(transaction.snapshot()):
            for name, schema in _SCHEMAS.items():
                if not transaction.snapshot().find(name):
                    transaction.create_table(name, schema)
        before = transaction.snapshot()
        for done, source in enumerate(sources):
            runner.report("loading metrics", done / len(sources))
            added += _store(transaction, runner, _read(source, runner))
        for name in _SCHEMAS:
            finish_append(transaction, runner, before, name)
        runner.check_interrupt()
    return added


def _read(source: object, runner: Runner) -> Samples:
    if isinstance(source, Samples):
        return source
    if isinstance(source, str) and "\n" in source:
        return openmetrics_samples(io.BytesIO(source.encode(errors="surrogatepass")).read, "the text")
    if not isinstance(source, str | os.PathLike):
        return table_samples(_frame(source), "the table", lambda row: f"row {row + 1} of the table")
    path = os.fsdecode(source)
    extension, name = ending(path)[0], f'"{path}"'
    if extension in FORMATS and extension != "txt":
        is_csv = FORMATS[extension] == "csv"  # whose labels, such as le="1.0", must stay as they are written
        table = _whole(read_file(path, {"all_varchar": True, "header": True} if is_csv else None))
        return table_samples(table, name, partial(_place_in_file, path))
    try:
        with pa.input_stream(path) as stream:

            def read(size: int) -> bytes:
                runner.check_interrupt()
                return bytes(stream.read(size))

            return openmetrics_samples(read, name)
    except (OSError, pa.ArrowInvalid) as error:
        raise FileError(f"cannot read {name}: {error}") from None


def _whole(source: Source) -> pa.Table:
    """A frame keeps its own names, since labels may differ only in case and SQL's names may not."""
    names = [field.name for field in source.fields]
    if batches := list(source.batches()):
        table = pa.concat_tables(pa.Table.from_batches([batch]) for batch in batches)
        return table if isinstance(source, FrameSource) else table.rename_columns(names)
    return pa.table([pa.array([], pa.string())] * len(names), names)


def _frame(data: object) -> pa.Table:
    table, pandas = _whole(FrameSource(data)), sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame) and list(data.columns).count("value") == 1:
        values = data["value"].to_numpy()
        if values.dtype.kind == "f":  # here a NaN is a value, or the stale marker, and not NULL
            return table.set_column(table.column_names.index("value"), "value", pa.array(values))
    return table


def _place_in_file(path: str, row: int) -> str:
    """The line, in a format that has one for each row."""
    extension, codec = ending(path)
    if FORMATS[extension] == "csv" or extension in ("jsonl", "ndjson"):
        with suppress(OSError, csv.Error, pa.ArrowException, StopIteration), pa.input_stream(path) as stream:
            lines = io.TextIOWrapper(stream, "latin-1", newline="")
            if FORMATS[extension] == "csv":
                reader = csv.reader(lines, delimiter="," if extension == "csv" else "\t")
                ends = itertools.islice((reader.line_num for record in reader if record), 1, None)
            else:
                ends = itertools.islice((n for n, line in enumerate(lines, 1) if line.strip()), None)
            if codec not in ("xz", "zip"):
                return f'line {next(itertools.islice(ends, row, None))} of "{path}"'
    return f'row {row + 1} of "{path}"'


def _store(transaction: Transaction, runner: Runner, samples: Samples) -> int:
    """Appends in the order of series and time, which is how range functions read."""
    if not len(samples.times):
        return 0
    given = _series_ids(transaction, samples.labels)[samples.series], samples.times, samples.values
    table = transaction.snapshot().table(SAMPLES.name)
    rows, replaced = _changes(table, given)
    if len(replaced):
        kept = np.delete(np.arange(table.rows), np.append(replaced, table.deleted_rows()))
        owners, instants, _ = _columns(table)
        transaction.rewrite(table.name, kept[np.lexsort((instants[kept], owners[kept]))])
    return _append(transaction, runner, given, rows)


def _append(transaction: Transaction, runner: Runner, columns: Sequence[Array], rows: Array) -> int:
    def batches() -> Iterator[Relation]:
        for first in range(0, len(rows), _BATCH_ROWS):
            runner.check_interrupt()
            series, times, values = (column[rows[first : first + _BATCH_ROWS]] for column in columns)
            arrays: list[Array] = [series.astype(np.int32), times.astype(np.int64), values]
            typed = zip(SAMPLES.fields, arrays, strict=True)
            yield Relation(tuple(Flat(field.type, padded(array)) for field, array in typed), len(series))

    return transaction.append(SAMPLES.name, batches(), threads=runner.settings.threads)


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
        return np.zeros(0, np.int64)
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
    rows = np.concatenate([np.zeros(0, np.int64), *found])
    rows = rows if (live := live_flags(table)) is None else rows[live[rows]]
    return rows[np.isin(owners[rows], series)]


def _columns(table: StoredTable) -> list[Array]:
    return [data_of(table.vector(field)) for field in range(len(table.fields))]
