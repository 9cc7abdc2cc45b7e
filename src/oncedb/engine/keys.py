"""Looking for keys: in a table, and among other keys. A key with a NULL in it equals none.

A plan takes longer to make than a small insert takes, so a few keys are sought without one.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import reduce

import numpy as np

from oncedb.columns.arrow import take, to_arrow
from oncedb.columns.datum import to_datums
from oncedb.columns.sizes import pieces
from oncedb.columns.tables import ResidentTable, RowNumber, TableRef
from oncedb.columns.vector_table import Beside, VectorTable, live_flags, row_numbers
from oncedb.columns.vectors import INT128, Array, Coded, Flat, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BIGINT, INTEGER, Datum, Kind
from oncedb.engine.runner import Runner
from oncedb.execution import NoTables
from oncedb.functions import call
from oncedb.loading import pa, pc
from oncedb.plan.expressions import AggregateCall, Column, Literal, new_column, predicate
from oncedb.plan.nodes import Aggregate, Filter, Join, JoinKind, Limit, Plan, Query, Scan

FEW_KEYS = 2048
_BISECTED_KEYS = 1 << 16
_SEARCHED_BYTES = 1 << 23  # of text at a time, since it may have to be expanded


class Lookup:
    """Some fields of a table's rows that are not deleted. Its declared keys are not relied on."""

    def __init__(
        self, runner: Runner, table: ResidentTable, fields: Sequence[int], among: Array | int | None = None
    ) -> None:
        """`among` limits the rows: to so many from the first, or to those whose flag is set."""
        self._runner = runner
        count = among if isinstance(among, int) else table.rows
        self._columns = [take(table.vector(field), slice(0, count)) for field in fields]
        flags = [each[:count] for each in (live_flags(table), among) if isinstance(each, np.ndarray)]
        self._among = reduce(np.logical_and, flags) if flags else None

    def rows(self, keys: Sequence[Vector]) -> Array:
        """For each key, a row that has it, or else -1."""
        if (found := self._without_plan(keys)) is None:
            search = _Search(self._runner)
            ours, theirs = search.keys(keys), search.keys(self._columns, self._among)
            positions, rows = search.run(_joined(ours, theirs), ours.row, theirs.row)
            found = np.full(len(keys[0]), -1, np.int64)
            found[positions] = rows
        return found

    def find(self, keys: Sequence[Vector], *, present: bool, among: Array | None = None) -> int | None:
        """The position of a key without NULL that is there, or is missing; of those whose flag is set."""
        if present and not len(self._columns[0]):
            return None
        if (rows := self._without_plan(keys)) is not None:
            wanted = ((rows >= 0) == present) & is_whole(keys)
            return _first(np.flatnonzero(wanted if among is None else wanted & among))
        search = _Search(self._runner)
        ours, theirs = search.keys(keys, among), search.keys(self._columns, self._among)
        if len(keys[0]) < len(self._columns[0]):  # so that no table is built of the larger side
            theirs = replace(theirs, plan=_joined(theirs, search.keys(keys, among), JoinKind.SEMI))
        plan = _joined(ours, theirs, JoinKind.SEMI if present else JoinKind.ANTI)
        return _first(*search.run(Limit(plan, 1), ours.row))

    def _without_plan(self, keys: Sequence[Vector]) -> Array | None:
        columns, count = self._columns, len(keys[0])
        if not count or not len(columns[0]):
            return np.full(count, -1, np.int32)
        if len(keys) == 1 and count <= _BISECTED_KEYS and (rows := _bisect(columns[0], keys[0])) is not None:
            is_left = self._among is None or self._among[rows[rows >= 0]].all()
            if is_left:  # if not, another row may have the key
                return rows
        if count > FEW_KEYS or (rows := _candidates(columns, keys)) is None:
            return None
        rows = rows if self._among is None else rows[self._among[rows]]
        held = dict(zip(_tuples([take(column, rows) for column in columns]), rows.tolist(), strict=True))
        return np.array([-1 if None in key else held.get(key, -1) for key in _tuples(keys)], np.int64)


def _first(positions: Array) -> int | None:
    return int(positions[0]) if len(positions) else None


def _bisect(column: Vector, key: Vector) -> Array | None:
    """For each key, the last row that has it, or else -1. None unless they are integers that ascend."""
    if not (isinstance(column, Flat) and isinstance(key, Flat) and column.ascending):
        return None
    if INT128 in (column.data.dtype, key.data.dtype):
        return None
    rows = column.data.searchsorted(key.data.astype(column.data.dtype), "right") - 1  # wrapping finds nothing
    return np.where((column.data[rows] == key.data) & is_whole([key]), rows, -1)


def first_equal(runner: Runner, keys: Sequence[Vector]) -> Array:
    """For each key, the position of the first that equals it, or else its own."""
    first = np.arange(len(keys[0]))
    if len(first) < 2 or any(map(_strictly_ascends, keys)):
        return first
    if len(first) <= FEW_KEYS and all(key.type.is_plain for key in keys):
        seen: dict[tuple[Datum, ...], int] = {}
        return np.array(
            [at if None in key else seen.setdefault(key, at) for at, key in enumerate(_tuples(keys))]
        )
    search = _Search(runner)
    every, repeated = search.keys(keys), _repeated(search.keys(keys))
    positions, firsts = search.run(_joined(every, repeated), every.row, repeated.row)
    first[positions] = firsts
    return first


def find_repeat(runner: Runner, keys: Sequence[Vector], among: Array | None = None) -> int | None:
    """The position of a key that another equals, of those whose flag is set."""
    if any(map(_strictly_ascends, keys)):
        return None
    if len(keys[0]) <= FEW_KEYS:
        rows = np.arange(len(keys[0])) if among is None else np.flatnonzero(among)
        first = first_equal(runner, [take(key, rows) for key in keys])
        found = rows[first != np.arange(len(rows))]
    else:
        search = _Search(runner)
        repeated = _repeated(search.keys(keys, among))
        [found] = search.run(Limit(repeated.plan, 1), repeated.row)
    return _first(found)


def is_whole(keys: Sequence[Vector]) -> Array:
    """Whether each key is without a NULL."""
    whole = np.ones(len(keys[0]), bool)
    for key in keys:
        if key.valid is not None:
            whole &= key.valid != 0
    return whole


def _tuples(keys: Sequence[Vector]) -> list[tuple[Datum, ...]]:
    return list(zip(*map(to_datums, keys), strict=True))


def _strictly_ascends(vector: Vector) -> bool:
    if not (isinstance(vector, Flat) and vector.type.is_ordinal and vector.data.dtype != INT128):
        return False
    return bool((vector.data[1:] > vector.data[:-1]).all())  # what lies under a NULL equals nothing anyway


def _candidates(columns: Sequence[Vector], keys: Sequence[Vector]) -> Array | None:
    """A few rows, among which are all that have one of the keys. None if that is for a plan to find out."""
    if not all(column.type.is_plain for column in columns):
        return None
    rows = None
    for column, key in sorted(zip(columns, keys, strict=True), key=lambda pair: _search_cost(pair[0])):
        if rows is None and len(column) <= 64:
            return np.arange(len(column))
        values = {value for value in to_datums(key) if value is not None}
        if (hits := _holding(column if rows is None else take(column, rows), values)) is not None:
            rows = hits if rows is None else rows[hits]
        if rows is not None and len(rows) <= 4 * FEW_KEYS:
            return rows
    return None


def _search_cost(column: Vector) -> int:
    return not column.ascending if isinstance(column, Flat) else 2 if isinstance(column, Coded) else 3


def _holding(column: Vector, values: Set[Datum]) -> Array | None:
    """The rows that hold one of the values, and maybe some that are NULL."""
    if isinstance(column, Flat):
        if column.data.dtype == INT128:
            return None
        limits = np.iinfo(column.data.dtype)
        low, high = column.bounds or (limits.min, limits.max)
        inside = sorted(value for value in values if isinstance(value, int) and low <= value <= high)
        wanted = np.array(inside, column.data.dtype)
        if not column.ascending:
            return np.flatnonzero(np.isin(column.data, wanted, kind="sort" if len(wanted) < 8 else None))
        starts = column.data.searchsorted(wanted)
        lengths = column.data.searchsorted(wanted, "right") - starts
        rows: Array = (starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(lengths.sum())
        return rows
    if not column.type.is_text and column.type.kind is not Kind.BLOB:
        return None

    def matching(piece: Relation) -> Array:
        held = to_arrow(piece.vectors[0])
        wanted = pa.array(list(values), held.type)
        matches = pc.equal(held, wanted[0]) if len(wanted) == 1 else pc.is_in(held, wanted)
        found: Array = matches.fill_null(False).to_numpy(zero_copy_only=False)
        return found

    texts = column.entries if isinstance(column, Coded) else column
    flags = np.concatenate(list(map(matching, pieces(Relation((texts,), len(texts)), _SEARCHED_BYTES))))
    return np.flatnonzero(flags[column.codes] if isinstance(column, Coded) else flags)


@dataclass(frozen=True)
class _Keys:
    plan: Plan
    columns: tuple[Column, ...]
    row: Column


def _repeated(keys: _Keys) -> _Keys:
    """Each key that several rows have, with the first of them."""
    groups = tuple(new_column(column.label, column.type) for column in keys.columns)
    count, first = new_column("count", BIGINT), new_column("first", INTEGER)
    calls = (count, AggregateCall("count", (), BIGINT)), (first, AggregateCall("min", (keys.row,), INTEGER))
    counted = Aggregate(keys.plan, tuple(zip(groups, keys.columns, strict=True)), calls)
    return _Keys(Filter(counted, (predicate(">", count, Literal(1, BIGINT)),)), groups, first)


def _joined(left: _Keys, right: _Keys, kind: JoinKind = JoinKind.INNER) -> Plan:
    equalities = tuple(call("=", pair) for pair in zip(left.columns, right.columns, strict=True))
    return Join(kind, left.plan, right.plan, equalities)


class _Search:
    """Runs plans over the vectors that it has been shown."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._catalog = Beside(NoTables(), {})

    def keys(self, vectors: Sequence[Vector], among: Array | None = None) -> _Keys:
        ref = TableRef("keys", str(len(self._catalog.tables)))
        self._catalog.tables[ref] = VectorTable(["key"] * len(vectors), vectors, among)
        columns, row = tuple(new_column("key", vector.type) for vector in vectors), new_column("row", INTEGER)
        scan = Scan(ref, (*((column, slot) for slot, column in enumerate(columns)), (row, RowNumber.SLOT)))
        return _Keys(
            Filter(scan, tuple(predicate("is_not_null", column) for column in columns)), columns, row
        )

    def run(self, plan: Plan, *rows: Column) -> list[Array]:
        query = Query(plan, rows, tuple(row.label for row in rows))
        return list(map(row_numbers, self._runner.run_once(query, self._catalog).vectors))
