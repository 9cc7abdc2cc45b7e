"""Joining and picking rows within the memory limit: at once if there is room, and else a piece at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from oncedb.columns.gathering import concat, take, to_text
from oncedb.columns.integers import assign
from oncedb.columns.sizes import picked, pieces, size_of, spans, text_size
from oncedb.columns.vectors import (
    Array,
    Coded,
    Compressed,
    Entries,
    Flat,
    Nested,
    Patched,
    Relation,
    Text,
    Vector,
)
from oncedb.execution.runtime.memory import ROWS
from oncedb.execution.runtime.recycling import RECYCLER
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.workers import for_each

T = TypeVar("T")

SPAN_ROWS = 1 << 16
COPIES = 3  # of its rows that `take` or `concat` may hold at once


def even_spans(run: Run, count: int, bytes_per_row: int) -> Iterator[slice]:
    """For NumPy code whose temporaries take this much for each row."""
    length = max(run.memory.piece // bytes_per_row, 1)
    for start in range(0, count, length):
        run.check()
        yield slice(start, min(start + length, count))


def in_spans(run: Run, count: int, bytes_per_row: int, work: Callable[[slice], T]) -> list[T]:
    """What `work` gives for each span. These are short enough for the cache, and all threads take them."""
    length = min(max(run.memory.piece // bytes_per_row, 1), SPAN_ROWS)
    if count <= length:
        return [work(slice(0, count))] if count else []
    results: dict[int, T] = {}

    def perform(at: int) -> None:
        results[at] = work(slice(at * length, min(at * length + length, count)))

    for_each(run, -(-count // length), perform)
    return [results[at] for at in range(len(results))]


def concatenated(run: Run, parts: Sequence[Relation]) -> Relation:
    """One or more relations, end to end."""
    rows, by_column = sum(part.rows for part in parts), list(zip(*(p.vectors for p in parts), strict=True))
    if not rows or run.memory.has_room(2 * sum(map(_joined_size, by_column)), ROWS):
        return run.memory.adopt(
            Relation(run.interruptibly(lambda: tuple(map(concat, by_column)), rows), rows)
        )
    spool = Spool(run, parts, rows)
    for part in parts:
        spool.append(part)
    return spool.finish()


def taken(run: Run, relation: Relation, rows: Array, *, fleeting: bool = False) -> Relation:
    """The given rows; if they outnumber the relation's, they repeat evenly.

    A `fleeting` result is gone before the next is asked for, so a small one stays in memory in any case.
    """
    memory, count = run.memory, len(rows)
    texts = [vector for vector in relation.vectors if isinstance(vector, Entries)]
    width = 8 + sum(vector.layout.width + 1 for vector in relation.vectors) + 8 * len(texts)

    def size(span: slice) -> int:
        """Or some lesser size that is no piece either."""
        chosen = rows[span]
        if not memory.is_piece(fixed := width * len(chosen)):
            return fixed
        return fixed + sum(text_size(text, chosen) for text in texts)

    most = width * count + sum(map(text_size, texts)) * -(-count // max(relation.rows, 1))
    if not count or memory.has_room(2 * most, ROWS):
        return memory.adopt(
            Relation(tuple(_taken_at_once(run, each, rows) for each in relation.vectors), count)
        )
    if fleeting and memory.is_piece(2 * size(slice(None))):
        return picked(relation, rows)
    spool = Spool(run, [relation], count)
    for span in spans(count, size, memory.piece // COPIES):
        spool.append(picked(relation, rows[span]))
    return spool.finish()


def _taken_at_once(run: Run, vector: Vector, rows: Array) -> Vector:
    if len(rows) <= SPAN_ROWS or isinstance(vector, Entries):
        return run.interruptibly(lambda: take(vector, rows), len(rows))

    def gathered(values: Array) -> Array:
        result = RECYCLER.allocate(len(rows), values.dtype)
        in_spans(run, len(rows), 8, lambda span: values.take(rows[span], out=result[span], mode="clip"))
        return result

    valid = None if vector.valid is None else gathered(vector.valid)
    if isinstance(vector, Coded):
        return replace(vector, codes=gathered(vector.codes), valid=valid)
    return Flat(vector.type, gathered(vector.data), valid, vector.bounds)


def uncompressed(run: Run, vector: Vector) -> Vector:
    """For code that holds on to strings, or reads each many times."""
    if not isinstance(vector.entries if isinstance(vector, Coded) else vector, Compressed | Patched | Nested):
        return vector
    relation = Relation((vector,), len(vector))
    if not len(vector) or run.memory.has_room(2 * size_of(vector, spelled=True), ROWS):
        return run.memory.adopt(Relation((to_text(vector),), len(vector))).vectors[0]
    spool = Spool(run, [relation], len(vector), spelled=True)
    spool.append(relation)
    return spool.finish().vectors[0]


def _shares_entries(vectors: Sequence[Vector]) -> bool:
    first = vectors[0]
    return isinstance(first, Coded) and all(
        isinstance(vector, Coded) and vector.entries is first.entries for vector in vectors
    )


def _joined_size(vectors: Sequence[Vector]) -> int:
    spelled = not _shares_entries(vectors)
    return sum(size_of(vector, spelled=spelled) for vector in vectors)


class Spool:
    """A relation of a known number of rows, which come in pieces from `sources`. It may lie in files."""

    def __init__(self, run: Run, sources: Sequence[Relation], rows: int, *, spelled: bool = False) -> None:
        self._run, self._rows, self._spelled, self.filled = run, rows, spelled, 0
        share = rows / max(sum(source.rows for source in sources), 1)
        by_column = zip(*(source.vectors for source in sources), strict=True)
        self._vectors = [self._blank(vectors, share) for vectors in by_column]

    def _blank(self, sources: Sequence[Vector], share: float) -> Vector:
        first, rows, allocate = sources[0], self._rows, self._run.memory.spillable
        valid = allocate(rows, np.uint8) if any(source.valid is not None for source in sources) else None
        if not isinstance(first, Flat) and (self._spelled or not _shares_entries(sources)):
            size = sum(size_of(source, spelled=True) - 9 * len(source) for source in sources)
            offsets = allocate(rows + 1, np.int64)
            offsets[0] = 0
            return Text(first.type, offsets, allocate(int(size * share), np.uint8), valid)
        values = allocate(rows, max((_values(v).dtype for v in sources), key=lambda dtype: dtype.itemsize))
        if isinstance(first, Coded):
            return Coded(first.type, values, first.entries, valid, first.distinct)
        return Flat(first.type, values, valid, first.bounds if len(sources) == 1 else None)  # type: ignore[union-attr]

    def append(self, relation: Relation) -> None:
        for piece in pieces(relation, self._run.memory.piece // COPIES):
            self._run.check()
            span = slice(self.filled, self.filled + piece.rows)
            for at, (target, vector) in enumerate(zip(self._vectors, piece.vectors, strict=True)):
                if target.valid is not None:
                    target.valid[span] = 1 if vector.valid is None else vector.valid
                if isinstance(target, Text):
                    self._vectors[at] = self._with_text(target, to_text(vector))
                else:
                    assign(_values(target)[span], _values(vector))
            self.filled = span.stop

    def _with_text(self, target: Text, text: Text) -> Text:
        row, first, last = self.filled, int(text.offsets[0]), int(text.offsets[-1])
        start = int(target.offsets[row])
        if (end := start + last - first) > len(target.data):
            larger = self._run.memory.spillable(end + end // 2, np.uint8)
            larger[:start] = target.data[:start]
            target = replace(target, data=larger)
        target.data[start:end] = text.data[first:last]
        ends = target.offsets[row + 1 : row + 1 + len(text)]
        np.add(text.offsets[1:], start - first, out=ends, dtype=np.int64)
        return target

    def finish(self) -> Relation:
        assert self.filled == self._rows
        vectors = (
            replace(v, data=v.data[: v.offsets[-1]]) if isinstance(v, Text) else v for v in self._vectors
        )
        return Relation(tuple(vectors), self._rows)


def _values(vector: Vector) -> Array:
    assert isinstance(vector, Flat | Coded)
    return vector.codes if isinstance(vector, Coded) else vector.data
