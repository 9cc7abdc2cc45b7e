"""Streams batches into a table's columns. While threads encode one group of rows, the next is read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeAlias

from oncedb.columns.arrow import concat, take
from oncedb.columns.arrow_buffers import borrow
from oncedb.columns.sizes import size_of
from oncedb.columns.vectors import MAX_ROWS, Relation, Vector
from oncedb.deep_stack import DeepPool
from oncedb.errors import ConstraintError, ConversionError, InternalError, InvalidInputError, OutOfRangeError
from oncedb.loading import pa
from oncedb.machine import cores
from oncedb.storage import encoding
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import ColumnRecord, TableRecord

Batch: TypeAlias = "pa.RecordBatch | Relation"

_GROUP_ROWS = 1 << 16  # smaller batches are joined, since each write has a fixed cost
_GROUP_BATCHES = 64
_GROUP_BYTES = 1 << 22  # of one column
_THREADED_ROWS = 4096  # fewer are not worth starting threads for


def append_batches(
    medium: Medium, table: TableRecord, batches: Iterable[Batch], threads: int | None
) -> tuple[ColumnRecord, ...]:
    """The table's columns with the batches added; the very same records if there were no rows."""
    rows = table.columns[0].rows
    added = 0
    with DeepPool(threads or cores(), "oncedb-load") as pool:

        def start(step: Callable[[], ColumnRecord]) -> Future[ColumnRecord]:
            return pool.submit(step) if added >= _THREADED_ROWS else _finished(step())

        latest = [_finished(column) for column in table.columns]
        for group in _groups(batches, table):
            added += sum(map(_row_count, group))
            if rows + added > MAX_ROWS:
                raise OutOfRangeError(f'table "{table.name}" would have more than {MAX_ROWS:,} rows')
            for field, previous in enumerate(latest):
                latest[field] = start(partial(_append, medium, table, field, previous.result(), group))
        if added:
            for field, before in enumerate(table.columns):
                latest[field] = start(partial(encoding.finish, medium, before, latest[field].result()))
        return tuple(future.result() for future in latest)


def _finished(record: ColumnRecord) -> Future[ColumnRecord]:
    future: Future[ColumnRecord] = Future()
    future.set_result(record)
    return future


def _row_count(batch: Batch) -> int:
    return batch.rows if isinstance(batch, Relation) else len(batch)


def _groups(batches: Iterable[Batch], table: TableRecord) -> Iterator[list[Batch]]:
    group: list[Batch] = []
    rows = size = 0
    for batch in batches:
        columns = len(batch.vectors) if isinstance(batch, Relation) else batch.num_columns
        if columns != len(table.columns):
            raise InvalidInputError(f'table "{table.name}" has {len(table.columns)} columns, not {columns}')
        for piece in _pieces(batch):
            group.append(piece)
            rows += _row_count(piece)
            size += max(map(size_of, piece.vectors)) if isinstance(piece, Relation) else 0
            if rows >= _GROUP_ROWS or size >= _GROUP_BYTES or len(group) >= _GROUP_BATCHES:
                yield group
                group, rows, size = [], 0, 0
    if group:
        yield group


def _pieces(batch: Batch) -> Iterator[Batch]:
    rows = _row_count(batch)
    for start in range(0, rows, encoding.PIECE_ROWS):
        stop = min(start + encoding.PIECE_ROWS, rows)
        if isinstance(batch, Relation):
            yield Relation(tuple(take(vector, slice(start, stop)) for vector in batch.vectors), stop - start)
        else:
            yield batch.slice(start, stop - start)


def _append(
    medium: Medium, table: TableRecord, field: int, record: ColumnRecord, group: Sequence[Batch]
) -> ColumnRecord:
    name = f"{table.name}.{table.schema.fields[field].name}"
    try:
        parts = [
            b.vectors[field] if isinstance(b, Relation) else borrow(b[field], record.type) for b in group
        ]
    except (ConversionError, InvalidInputError) as error:
        raise type(error)(f'column "{name}": {error.message}') from None
    if any(part.type != record.type for part in parts):
        raise InternalError(f'column "{name}" was given values that are not {record.type}')
    vector: Vector = parts[0] if len(parts) == 1 else concat(parts)
    if not table.schema.allows_null(field) and vector.valid is not None and not vector.valid.all():
        raise ConstraintError(f"NOT NULL constraint failed: {name}")
    return encoding.append(medium, record, vector)
