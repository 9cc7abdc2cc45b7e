"""UPDATE. It reads the tables as they were before it, and is checked once it is done."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.columns.vectors import Array, Vector
from oncedb.session.answers import Answer
from oncedb.session.rows.appending import refresh_indexes
from oncedb.session.rows.constraints import check_updated
from oncedb.session.statements.chosen_rows import answer_for, each_once
from oncedb.session.statements.context import Write
from oncedb.sql import statements as sql


def update(write: Write, statement: sql.Update) -> Answer:
    rows = assign(write, statement.table.name, statement.fields, write.rows().vectors)
    return answer_for(write, statement.returning, write.table(statement.table.name), rows)


def assign(write: Write, name: str, fields: Sequence[int], vectors: Sequence[Vector]) -> Array:
    """The first vector has the rows, and the others their values. Returns the rows, each once."""
    old, (rows, values) = write.table(name), each_once(write, vectors)
    assigned = dict(zip(fields, values, strict=True))
    changed = write.transaction.update(name, rows, assigned, write.runner.between_pieces)
    check_updated(write.runner, old, write.transaction.snapshot(), changed)
    refresh_indexes(write.transaction, write.runner, name)
    return rows
