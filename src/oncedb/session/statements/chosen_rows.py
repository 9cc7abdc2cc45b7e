"""What INSERT, UPDATE and DELETE do with the rows that their query has chosen."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.types import BIGINT
from oncedb.plan.nodes import Query
from oncedb.session.answers import Answer, count_answer
from oncedb.session.rows.intermediates import rows_at
from oncedb.session.statements.context import Write
from oncedb.storage import StoredTable


def each_once(write: Write, vectors: Sequence[Vector]) -> tuple[Array, Sequence[Vector]]:
    """The first vector's row numbers, ascending, and the others' values where each last occurs."""
    first, *values = vectors
    assert isinstance(first, Flat)
    rows: Array = first.data.astype(np.int64 if first.type == BIGINT else np.int32, copy=False)
    if (rows[1:] > rows[:-1]).all():
        return rows, values
    order = rows.argsort(kind="stable")
    rows = rows[order]
    is_last = np.append(rows[1:] != rows[:-1], True)
    return rows[is_last], rows_at(write.runner, values, order[is_last])


def columns_at(write: Write, table: StoredTable, rows: Array) -> Sequence[Vector]:
    return rows_at(write.runner, [table.vector(field) for field in range(len(table.fields))], rows)


def answer_for(write: Write, returning: Query | None, table: StoredTable, rows: Array) -> Answer:
    if returning is None:
        return count_answer(len(rows))
    relation = write.run_over(returning, columns_at(write, table, rows))
    return Answer(returning.names, relation, rows_written=len(rows))
