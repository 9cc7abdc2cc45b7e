"""Statements that change a table whose samples are in blocks. An updated sample is deleted and appended."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns.vectors import Array, Flat, Relation, Vector, padded
from oncedb.metrics.changing import SampleWriter
from oncedb.plan.nodes import Query
from oncedb.session.answers import Answer, count_answer
from oncedb.session.rows.appending import append
from oncedb.session.statements.chosen_rows import each_once
from oncedb.session.statements.context import Write
from oncedb.sql import statements as sql


def delete(write: Write, statement: sql.Delete) -> Answer:
    writer, (rows, _) = _writer(write, statement.table.name), each_once(write, write.rows().vectors)
    answer = _answer(
        write, statement.returning, _columns_at(writer, rows if statement.returning else rows[:0]), len(rows)
    )
    writer.delete(rows)
    writer.finish()
    return answer


def update(write: Write, statement: sql.Update) -> Answer:
    new = change(write, statement.table.name, np.zeros(0, np.int64), statement.fields, write.rows().vectors)
    return _answer(write, statement.returning, new, len(new[0]))


def change(
    write: Write, name: str, deleted: Array, fields: Sequence[int], vectors: Sequence[Vector]
) -> Sequence[Vector]:
    """The first vector has the rows to update, and the others their values. Returns their new columns."""
    writer, (rows, values) = _writer(write, name), each_once(write, vectors)
    assigned = dict(zip(fields, values, strict=True))
    new = [assigned.get(field, old) for field, old in enumerate(_columns_at(writer, rows))]
    writer.delete(np.union1d(deleted, rows))
    writer.finish()
    append(write.transaction, write.runner, name, [Relation(tuple(new), len(rows))] if len(rows) else [])
    (writer := _writer(write, name)).append()
    writer.finish()
    return new


def unseal(write: Write, name: str) -> None:
    """For a statement that needs plain rows. A later load makes blocks again, if it can."""
    _writer(write, name).unseal()


def _writer(write: Write, name: str) -> SampleWriter:
    return SampleWriter(write.transaction, name, write.runner.between_pieces)


def _columns_at(writer: SampleWriter, rows: Array) -> list[Vector]:
    found = writer.directory.rows_at(rows)
    return [Flat(field.type, padded(each)) for field, each in zip(writer.table.fields, found, strict=True)]


def _answer(write: Write, returning: Query | None, vectors: Sequence[Vector], count: int) -> Answer:
    if returning is None:
        return count_answer(count)
    return Answer(returning.names, write.run_over(returning, vectors), rows_written=count)
