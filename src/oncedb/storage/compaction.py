"""Gives back the room of deleted rows: a table is copied without them, a step at a time, beside its writes.

Each step is a commit. The last adds what has been deleted and updated meanwhile, and puts the copy in the
table's place. The rows keep their order and their `rowid`s, so no query can tell.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array, Flat
from oncedb.datatypes.types import BIGINT, INTEGER
from oncedb.errors import FileError
from oncedb.storage import encoding
from oncedb.storage.columns import StoredColumn
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import ColumnRecord, Compaction, Encoding, TableRecord
from oncedb.storage.rewriting import add_pieces, picked, updated
from oncedb.storage.row_ids import runs_of
from oncedb.storage.tables import StoredTable

_STEP_BYTES = 1 << 23  # of the table, deleted rows included
_BYTES_PER_ROW = 8  # besides its values: what working out its place costs


def step(medium: Medium, table: StoredTable) -> tuple[TableRecord, int]:
    """The table after one more, and how many rows that has passed."""
    record = table.record
    copy = record.compaction or _begun(record)
    width = sum(column.size for column in record.columns) / table.rows + _BYTES_PER_ROW
    first, end = copy.passed, min(copy.passed + max(int(_STEP_BYTES / width), 1), table.rows)
    live, later = table.live(), table.deleted_rows()[copy.dropped :]
    assert live is not None
    stays = live.data[first:end].astype(bool)
    stays[later[(later >= first) & (later < end)] - first] = True
    if len(rows := np.flatnonzero(stays) + first):
        pieces = (picked(table.vector(field), rows) for field in range(len(record.columns)))
        columns = tuple(add_pieces(medium, *each) for each in zip(copy.columns, pieces, strict=True))
        copy = _with_ids(medium, replace(copy, columns=columns), table.ids.of(rows))
    copy = replace(copy, passed=end)
    return replace(record, compaction=copy) if end < table.rows else _ended(medium, table, copy), end - first


def noting(medium: Medium, copy: Compaction | None, rows: Array) -> Compaction | None:
    """After an update of some rows. None if starting again is less work."""
    if copy is None or not len(rows := rows[rows < copy.passed]):
        return copy
    if 2 * (copy.updated.rows + len(rows)) > copy.passed:
        return None
    return replace(copy, updated=encoding.append(medium, copy.updated, Flat(INTEGER, rows)))


def _begun(table: TableRecord) -> Compaction:
    assert table.deleted
    runs = tuple(encoding.empty_column(BIGINT) for _ in range(2))
    return Compaction(tuple(map(_empty_copy, table.columns)), runs, encoding.no_rows(), table.deleted.rows)


def _empty_copy(column: ColumnRecord) -> ColumnRecord:
    """As wide as it is likely to become, so that no step has to copy it again."""
    empty = encoding.empty_column(column.type)
    return replace(empty, width=column.width) if column.encoding is Encoding.FLAT else empty


def _with_ids(medium: Medium, copy: Compaction, ids: Array) -> Compaction:
    pairs = zip(copy.id_runs, runs_of(ids, copy.next_id), strict=True)
    runs = tuple(encoding.append(medium, record, Flat(BIGINT, numbers)) for record, numbers in pairs)
    return replace(copy, id_runs=runs, next_id=int(ids[-1]) + 1)


def _ended(medium: Medium, table: StoredTable, copy: Compaction) -> TableRecord:
    record, deleted = table.record, table.deleted_rows()
    if copy.columns[0].rows != table.rows - copy.dropped:
        raise FileError(f'the catalog is damaged: the copy of "{table.name}" has other rows')
    copy = _with_ids(medium, copy, table.ids.of(np.array([table.rows])))  # for the rows that are yet to come
    pairs = zip(record.columns, copy.columns, strict=True)
    columns = [replace(encoding.finish(medium, _empty_copy(old), new), id=old.id) for old, new in pairs]
    listed, later = StoredColumn(medium, copy.updated).vector(), deleted[copy.dropped :]
    assert isinstance(listed, Flat)
    dropped = np.sort(deleted[: copy.dropped]) if len(listed) or len(later) else later

    def moved(rows: Array) -> Array:
        return (rows - dropped.searchsorted(rows)).astype(np.int32)

    if len(rows := table.left_of(np.unique(listed.data))):
        for field, column in enumerate(columns):
            values = take(table.vector(field), rows)
            columns[field] = updated(medium, StoredColumn(medium, column), moved(rows), values)[0]
    left = encoding.append(medium, encoding.no_rows(), Flat(INTEGER, moved(later))) if len(later) else None
    return replace(record.renewed(columns), deleted=left, id_runs=copy.id_runs)
