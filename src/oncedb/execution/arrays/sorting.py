"""Sorting within the memory limit: at once if there is room, and else a range of keys at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns.sizes import picked, size_of
from oncedb.columns.vectors import MAX_ROWS, Array, Coded, Entries, Flat, Relation, Vector
from oncedb.datatypes.types import INTEGER
from oncedb.execution.arrays.digits import VectorKey, is_ranked_by_entry
from oncedb.execution.arrays.key_ranges import key_ranges
from oncedb.execution.arrays.numbers import filled
from oncedb.execution.arrays.ordering import in_turn, order_of
from oncedb.execution.arrays.pieces import SPAN_ROWS, Spool, even_spans, in_spans, taken
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run

_LEAST_RANGE = 32  # rows; so few are sorted at once or not at all
_BYTES_PER_RANK = 80  # of the hash table and the sort by which Arrow ranks strings


def sort_order(run: Run, relation: Relation, keys: Sequence[VectorKey], wanted: int = MAX_ROWS) -> Array:
    """A stable permutation of the rows, or at least its first `wanted`."""
    rows, memory = relation.rows, run.memory
    if rows > 1 and keys and _may_sort_at_once(run, rows, working := _working_size(relation, keys)):
        order = memory.spillable(min(rows, wanted), np.int32)
        with memory.working(working):
            found = run.interruptibly(lambda: order_of(run, relation, keys, wanted), rows)
            in_spans(run, len(order), 4, lambda span: np.copyto(order[span], found[span]))
        return order
    order = memory.spillable(rows, np.int32)
    for span in even_spans(run, rows, 4):
        order[span] = np.arange(span.start, span.stop, dtype=np.int32)
    if rows <= 1 or not keys:
        return order
    numbered = Relation((Flat(INTEGER, order), *(relation.vectors[at] for at, *_ in keys)), rows)
    (numbers,) = _sorted_by_range(run, numbered, in_turn(keys, 1), 1, rows).vectors
    assert isinstance(numbers, Flat)
    return numbers.data


def sorted_rows(
    run: Run, relation: Relation, keys: Sequence[VectorKey], columns: int, limit: int | None
) -> Relation:
    """The first `columns` vectors of the first `limit` rows, in order."""
    shown, count = Relation(relation.vectors[:columns], relation.rows), len(range(relation.rows)[:limit])
    if not count:
        return picked(shown, slice(0, 0))
    if keys and not _may_sort_at_once(run, relation.rows, _sorting_size(relation, keys, count)):
        return _sorted_by_range(run, relation, keys, columns, count)
    order = sort_order(run, relation, keys, count)[:count]
    if count >= max(relation.rows, SPAN_ROWS):  # the strings stay where they are
        shown = Relation(tuple(_by_position(run, vector) for vector in shown.vectors), shown.rows)
    return taken(run, shown, order)


def _by_position(run: Run, vector: Vector) -> Vector:
    if not isinstance(vector, Entries):
        return vector
    positions = filled(run, len(vector), np.int32, lambda span: np.arange(span.start, span.stop))
    return Coded(vector.type, positions, vector, vector.valid, distinct=False)


def _may_sort_at_once(run: Run, rows: int, size: int) -> bool:
    return rows <= _LEAST_RANGE or run.memory.is_piece(size) or run.memory.has_room(size, TABLES)


def _working_size(relation: Relation, keys: Sequence[VectorKey]) -> int:
    """About the most that `order_of` holds."""
    size = 8 * relation.rows * (len(keys) + 4)
    for vector in (relation.vectors[at] for at, *_ in keys):
        if not isinstance(vector, Flat):
            ranked = vector.entries if is_ranked_by_entry(vector) else vector
            size += 4 * size_of(ranked, spelled=True) + _BYTES_PER_RANK * len(ranked)
    return size


def _sorting_size(relation: Relation, keys: Sequence[VectorKey], count: int) -> int:
    """The same, with `count` of the rows as they come out."""
    moved = sum(map(size_of, relation.vectors)) * count // relation.rows
    return _working_size(relation, keys) + 2 * moved


def _sorted_by_range(
    run: Run, relation: Relation, keys: Sequence[VectorKey], columns: int, count: int
) -> Relation:
    key_vectors = Relation(tuple(relation.vectors[at] for at, *_ in keys), relation.rows)

    def order(rows: Array) -> Array:
        chosen, own_keys = taken(run, key_vectors, rows, fleeting=True), in_turn(keys, 0)
        with run.memory.working(_working_size(chosen, own_keys)):
            ranked: Array = rows[order_of(run, chosen, own_keys)]
        return ranked

    result = Spool(run, [Relation(relation.vectors[:columns], relation.rows)], count)
    for part in key_ranges(run, relation, order, lambda rows: _sorting_size(rows, keys, rows.rows)):
        run.spilled_ranges += 1
        wanted = min(count - result.filled, part.rows)
        if _may_sort_at_once(run, part.rows, size := _sorting_size(part, keys, wanted)):
            with run.memory.working(size):
                shown = Relation(part.vectors[:columns], part.rows)
                result.append(picked(shown, order_of(run, part, keys, wanted)))
        else:
            result.append(_sorted_by_range(run, part, keys, columns, wanted))
        if result.filled == count:
            break
    return result.finish()
