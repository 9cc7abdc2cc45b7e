"""Rows on their way into a partitioned table are put in the order of its key, a large chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from oncedb.columns.gathering import concat, take
from oncedb.columns.vectors import Relation
from oncedb.execution import Run, sorted_rows
from oncedb.storage import StoredTable

_CHUNK_ROWS = 1 << 23
_BYTES_PER_VALUE = 100  # allowed for, when a low memory_limit makes chunks smaller


def clustered(run: Run, table: StoredTable, rows: Iterable[Relation]) -> Iterator[Relation]:
    keys, width = [(field, False, False) for field in table.partitioned_by], len(table.fields)
    size = max(min(_CHUNK_ROWS, run.resources.memory_limit // (_BYTES_PER_VALUE * (width + 1))), 1)
    return (sorted_rows(run, chunk, keys, width, None) for chunk in _chunks(rows, size))


def _chunks(rows: Iterable[Relation], size: int) -> Iterator[Relation]:
    held: list[Relation] = []
    for relation in rows:
        for first in range(0, relation.rows, size):
            part = slice(first, min(first + size, relation.rows))
            if sum(each.rows for each in held) + part.stop - first > size:
                yield _joined(held)
                held = []
            held.append(Relation(tuple(take(vector, part) for vector in relation.vectors), part.stop - first))
    if held:
        yield _joined(held)


def _joined(parts: list[Relation]) -> Relation:
    by_column = zip(*(part.vectors for part in parts), strict=True)
    return Relation(tuple(map(concat, by_column)), sum(part.rows for part in parts))
