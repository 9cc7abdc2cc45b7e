"""INSERT, with ON CONFLICT. It reads the tables as they were before it, and is checked once it is done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from oncedb.columns.sizes import pieces
from oncedb.columns.vectors import Array, Flat, Relation, Vector, padded
from oncedb.datatypes.types import INTEGER
from oncedb.engine.keys import Lookup, first_equal
from oncedb.session.answers import Answer, count_answer
from oncedb.session.rows.appending import append
from oncedb.session.rows.intermediates import rows_at
from oncedb.session.statements.chosen_rows import answer_for, columns_at
from oncedb.session.statements.context import Write
from oncedb.session.statements.update import assign
from oncedb.sql import statements as sql
from oncedb.storage import StoredTable

_NO_ROWS = np.zeros(0, np.int64)


def insert(write: Write, statement: sql.Insert) -> Answer:
    table, updated, batches = write.table(statement.table.name), _NO_ROWS, write.batches
    if statement.conflict:
        new = write.rows().vectors
        updated, fresh = _resolve(write, table, statement.conflict, new)
        batches = in_pieces(write, new, fresh)
        if checked := statement.conflict.checked:
            batches = (write.run_over(checked, batch.vectors) for batch in batches)
    added = append(write.transaction, write.runner, table.name, batches)
    if not statement.returning:
        return count_answer(len(updated) + added)
    rows = np.append(updated, np.arange(table.rows, table.rows + added))
    return answer_for(write, statement.returning, write.table(table.name), rows)


def _resolve(
    write: Write, table: StoredTable, conflict: sql.OnConflict, new: Sequence[Vector]
) -> tuple[Array, Array]:
    """Makes the updates. Returns their rows, and the positions of the new rows to insert.

    Of new rows with one key, only the first counts.
    """
    runner, keys = write.runner, [[new[field] for field in key] for key in conflict.keys]
    stored = [
        Lookup(runner, table, fields).rows(key) for fields, key in zip(conflict.keys, keys, strict=True)
    ]
    firsts = [first_equal(runner, key) for key in keys]
    fresh = _without_repeats(np.flatnonzero(np.all([rows < 0 for rows in stored], axis=0)), firsts)
    if conflict.update is None or not len(hits := _without_repeats(np.flatnonzero(stored[0] >= 0), firsts)):
        return _NO_ROWS, fresh
    rows = stored[0][hits]
    vectors = [
        *columns_at(write, table, rows),
        *rows_at(runner, new, hits),
        Flat(INTEGER, padded(rows, np.int32)),
    ]
    return assign(write, table.name, conflict.fields, write.run_over(conflict.update, vectors).vectors), fresh


def in_pieces(write: Write, vectors: Sequence[Vector], rows: Array) -> Iterator[Relation]:
    relation = Relation(tuple(rows_at(write.runner, vectors, rows)), len(rows))
    for piece in pieces(relation, write.runner.new_run().memory.piece):
        write.runner.between_pieces()
        yield piece


def _without_repeats(positions: Array, firsts: Sequence[Array]) -> Array:
    """Leaves out each that shares a key with an earlier one that stays. `firsts` stand for the keys."""
    if len(firsts) == 1:
        unrepeated: Array = positions[firsts[0][positions] == positions]
        return unrepeated
    keys = [first[positions] for first in firsts]
    contested = np.flatnonzero(np.any([np.bincount(key)[key] > 1 for key in keys], axis=0))
    stays, taken = np.ones(len(positions), bool), set[tuple[int, int]]()
    for at, *own in zip(contested.tolist(), *(key[contested].tolist() for key in keys), strict=True):
        stays[at] = taken.isdisjoint(enumerate(own))
        taken.update(enumerate(own) if stays[at] else ())
    return positions[stays]
