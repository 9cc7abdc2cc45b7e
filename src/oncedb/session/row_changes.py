"""INSERT, UPDATE and DELETE. Each reads the tables as they were before it, and is checked once it is done."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from oncedb.plan.datum import from_datums
from oncedb.plan.nodes import Query
from oncedb.plan.sizes import pieces
from oncedb.plan.types import INTEGER
from oncedb.plan.vectors import Array, Flat, Relation, Vector, padded
from oncedb.session.answers import Answer, count_answer
from oncedb.session.appending import append, refresh_indexes
from oncedb.session.constraints import check_deleted, check_updated
from oncedb.session.holding import end_to_end, rows_at
from oncedb.session.keys import Lookup, first_equal
from oncedb.session.runner import Runner
from oncedb.sql import statements as sql
from oncedb.storage import StoredTable, Transaction

RunOver = Callable[[Query, Sequence[Vector]], Relation]  # runs a query with these vectors as `AT_HAND`

_NO_ROWS = np.zeros(0, np.int64)


class RowChange:
    def __init__(self, transaction: Transaction, runner: Runner, run_over: RunOver, name: str) -> None:
        self._transaction = transaction
        self._runner = runner
        self._run_over = run_over
        self._name = name

    @property
    def _table(self) -> StoredTable:
        return self._transaction.snapshot().table(self._name)

    def insert(self, statement: sql.Insert, batches: Iterable[Relation]) -> Answer:
        first, updated = self._table.rows, _NO_ROWS
        if statement.conflict:
            new = self._whole(batches).vectors
            updated, fresh = self._resolve(statement.conflict, new)
            batches = self._in_pieces(new, fresh)
        added = append(self._transaction, self._runner, self._name, batches)
        if not statement.returning:
            return count_answer(len(updated) + added)
        return self._answer(
            statement.returning, self._table, np.append(updated, np.arange(first, first + added))
        )

    def update(self, statement: sql.Update, chosen: Relation) -> Answer:
        rows = self._assign(statement.fields, chosen.vectors)
        return self._answer(statement.returning, self._table, rows)

    def delete(self, statement: sql.Delete, chosen: Relation) -> Answer:
        old, (rows, _) = self._table, self._each_once(chosen.vectors)
        self._transaction.delete(self._name, rows)
        check_deleted(self._runner, old, self._transaction.snapshot(), rows)
        refresh_indexes(self._transaction, self._runner, self._name)  # if no row is left, neither is an index
        return self._answer(statement.returning, old, rows)

    def _assign(self, fields: Sequence[int], vectors: Sequence[Vector]) -> Array:
        """The first vector has the rows, and the others their values. Returns the rows, each once."""
        old, (rows, values) = self._table, self._each_once(vectors)
        assigned = dict(zip(fields, values, strict=True))
        changed = self._transaction.update(self._name, rows, assigned, self._runner.between_pieces)
        check_updated(self._runner, old, self._transaction.snapshot(), changed)
        refresh_indexes(self._transaction, self._runner, self._name)
        return rows

    def _resolve(self, conflict: sql.OnConflict, new: Sequence[Vector]) -> tuple[Array, Array]:
        """Makes the updates. Returns their rows, and the positions of the new rows to insert.

        Of new rows with one key, only the first counts.
        """
        table, keys = self._table, [[new[field] for field in key] for key in conflict.keys]
        stored = [
            Lookup(self._runner, table, f).rows(key) for f, key in zip(conflict.keys, keys, strict=True)
        ]
        firsts = [first_equal(self._runner, key) for key in keys]
        fresh = _without_repeats(np.flatnonzero(np.all([rows < 0 for rows in stored], axis=0)), firsts)
        if conflict.update is None:
            return _NO_ROWS, fresh
        if not len(hits := _without_repeats(np.flatnonzero(stored[0] >= 0), firsts)):
            return _NO_ROWS, fresh
        rows = stored[0][hits]
        vectors = [
            *self._columns(table, rows),
            *rows_at(self._runner, new, hits),
            Flat(INTEGER, padded(rows, np.int32)),
        ]
        return self._assign(conflict.fields, self._run_over(conflict.update, vectors).vectors), fresh

    def _answer(self, returning: Query | None, table: StoredTable, rows: Array) -> Answer:
        if returning is None:
            return count_answer(len(rows))
        return Answer(
            returning.names, self._run_over(returning, self._columns(table, rows)), rows_written=len(rows)
        )

    def _columns(self, table: StoredTable, rows: Array) -> Sequence[Vector]:
        return rows_at(self._runner, [table.vector(field) for field in range(len(table.fields))], rows)

    def _whole(self, batches: Iterable[Relation]) -> Relation:
        none = Relation(tuple(from_datums([], field.type) for field in self._table.fields), 0)
        return end_to_end(self._runner, [batch for batch in batches if batch.rows] or [none])

    def _in_pieces(self, vectors: Sequence[Vector], rows: Array) -> Iterator[Relation]:
        relation = Relation(tuple(rows_at(self._runner, vectors, rows)), len(rows))
        for piece in pieces(relation, self._runner.new_run().memory.piece):
            self._runner.between_pieces()
            yield piece

    def _each_once(self, vectors: Sequence[Vector]) -> tuple[Array, Sequence[Vector]]:
        """The first vector's row numbers, ascending, and the others' values where each last occurs."""
        first, *values = vectors
        assert isinstance(first, Flat)
        rows = first.data.astype(np.int32, copy=False)
        if (rows[1:] > rows[:-1]).all():
            return rows, values
        order = rows.argsort(kind="stable")
        rows = rows[order]
        is_last = np.append(rows[1:] != rows[:-1], True)
        return rows[is_last], rows_at(self._runner, values, order[is_last])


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
