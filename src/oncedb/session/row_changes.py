"""INSERT, UPDATE and DELETE. Each reads the tables as they were before it, and is checked once it is done."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from oncedb.plan.arrow import concat, take
from oncedb.plan.datum import from_datums
from oncedb.plan.nodes import Query
from oncedb.plan.types import INTEGER, SqlType
from oncedb.plan.vectors import Array, Flat, Relation, Vector, padded
from oncedb.session.answers import Answer, count_answer
from oncedb.session.appending import append, refresh_indexes
from oncedb.session.constraints import check_deleted, check_updated
from oncedb.session.keys import Lookup, first_equal
from oncedb.session.relations import row_numbers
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
            new = _whole(batches, [field.type for field in self._table.fields])
            updated, fresh = self._resolve(statement.conflict, new)
            batches = [Relation(tuple(take(vector, fresh) for vector in new), len(fresh))]
        added = append(self._transaction, self._runner, self._name, batches)
        if not statement.returning:
            return count_answer(len(updated) + added)
        return self._answer(
            statement.returning, self._table, np.append(updated, np.arange(first, first + added))
        )

    def update(self, statement: sql.Update, batches: Iterable[Relation]) -> Answer:
        rows = self._assign(statement.fields, _whole(batches, [c.type for c in statement.query.outputs]))
        return self._answer(statement.returning, self._table, rows)

    def delete(self, statement: sql.Delete, batches: Iterable[Relation]) -> Answer:
        old, rows = self._table, row_numbers(_whole(batches, [INTEGER])[0])
        rows = rows[_each_once(rows)]
        self._transaction.delete(self._name, rows)
        check_deleted(self._runner, old, self._transaction.snapshot(), rows)
        refresh_indexes(self._transaction, self._runner, self._name)  # if no row is left, neither is an index
        return self._answer(statement.returning, old, rows)

    def _assign(self, fields: Sequence[int], vectors: Sequence[Vector]) -> Array:
        """The first vector has the rows, and the others their values. Returns the rows, each once."""
        old, rows, values = self._table, row_numbers(vectors[0]), vectors[1:]
        chosen = _each_once(rows)
        rows, values = rows[chosen], [take(vector, chosen) for vector in values]
        changed = self._transaction.update(self._name, rows, dict(zip(fields, values, strict=True)))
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
            *_columns(table, rows),
            *(take(v, hits) for v in new),
            Flat(INTEGER, padded(rows, np.int32)),
        ]
        return self._assign(conflict.fields, self._run_over(conflict.update, vectors).vectors), fresh

    def _answer(self, returning: Query | None, table: StoredTable, rows: Array) -> Answer:
        if returning is None:
            return count_answer(len(rows))
        return Answer(
            returning.names, self._run_over(returning, _columns(table, rows)), rows_written=len(rows)
        )


def _whole(batches: Iterable[Relation], types: Sequence[SqlType]) -> Sequence[Vector]:
    parts = [batch.vectors for batch in batches if batch.rows] or [tuple(from_datums([], t) for t in types)]
    return parts[0] if len(parts) == 1 else [concat(column) for column in zip(*parts, strict=True)]


def _columns(table: StoredTable, rows: Array) -> list[Vector]:
    return [take(table.vector(field), rows) for field in range(len(table.fields))]


def _each_once(rows: Array) -> Array | slice:
    """Where each row number last occurs, in their order."""
    if (rows[1:] > rows[:-1]).all():
        return slice(None)
    positions: Array = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
    return positions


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
