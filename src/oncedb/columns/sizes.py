"""How many bytes rows take, and cutting them into pieces by that."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from oncedb.columns.gathering import take
from oncedb.columns.nested import flat_length
from oncedb.columns.vectors import (
    Array,
    Coded,
    Compressed,
    Entries,
    Flat,
    Lists,
    Patched,
    Relation,
    Structs,
    Vector,
)

_SAMPLE_ROWS = 1024
_SEARCHED_ROWS = 1 << 20  # for those that are patched
_PYTHON_BYTES, _PYTHON_VALUES = 1 << 20, 1 << 15
_PIECES_IN_LIMIT = 64  # each thread holds several copies of a piece while it encodes it
_LEAST_PIECE = 1 << 19


def size_of(vector: Vector, *, spelled: bool = False) -> int:
    """The bytes of its rows. If `spelled`, codes count as their text, which is estimated."""
    rows = len(vector)
    if isinstance(vector, Flat):
        return rows * (vector.data.itemsize + 1)
    if not isinstance(vector, Coded):
        return rows * 9 + text_size(vector)
    if not spelled or not rows:
        return rows * (vector.codes.itemsize + 1)
    codes = vector.codes[:: 1 + rows // _SAMPLE_ROWS]
    return rows * 9 + text_size(vector.entries, codes) * rows // len(codes)


def text_size(text: Entries, rows: Array | None = None) -> int:
    """The bytes of some of its strings, or of all. Those of compressed text and of members are estimated."""
    if isinstance(text, Structs):
        return sum(map(_member_size, text.members)) * len(text if rows is None else rows)
    if isinstance(text, Patched):
        if rows is None and len(text) > _SEARCHED_ROWS:
            return text_size(text.base) + text_size(text.values)
        newer = text.newer if rows is None else text.newer.take(rows)
        return text_size(text.base, rows) + text_size(text.values, newer[newer > 0] - 1)
    offsets = text.offsets
    size = offsets[-1] - offsets[0] if rows is None else (offsets[1:].take(rows) - offsets.take(rows)).sum()
    if isinstance(text, Lists):
        return int(size) * _member_size(text.elements)
    return int(size * text.expansion if isinstance(text, Compressed) else size)


def _member_size(members: Vector) -> int:
    """In either form."""
    if isinstance(members, Flat):
        return flat_length(members.type)
    return size_of(members, spelled=True) // max(len(members), 1)


def spelled_size(relation: Relation) -> int:
    return sum(size_of(vector, spelled=True) for vector in relation.vectors)


def picked(relation: Relation, rows: Array | slice) -> Relation:
    """With no regard for the limit. A slice shares the relation's memory."""
    count = len(range(relation.rows)[rows] if isinstance(rows, slice) else rows)
    return Relation(tuple(take(vector, rows) for vector in relation.vectors), count)


def spans(count: int, cost: Callable[[slice], int], most: int, longest: int | None = None) -> Iterator[slice]:
    """Covers `count` rows with runs that each cost at most `most`, or are one row."""
    start, length = 0, min(count, most)
    while start < count:
        length = min(length, count - start, longest or count)
        while (found := cost(slice(start, start + length))) > most and length > 1:
            length = max(length * most // found * 7 // 8, 1)
        yield slice(start, start + length)
        start += length
        length *= 1 + (2 * found < most)


def pieces(relation: Relation, most: int, most_rows: int | None = None) -> Iterator[Relation]:
    """Runs of its rows that take about `most` bytes at most, with their text spelled out; at least one."""
    if relation.rows <= 1 or (
        relation.rows <= (most_rows or relation.rows) and spelled_size(relation) <= most
    ):
        return iter((relation,))
    runs = spans(relation.rows, lambda span: spelled_size(picked(relation, span)), most, most_rows)
    return (picked(relation, span) for span in runs)


def encoded_pieces(relation: Relation, memory_limit: int) -> Iterator[Relation]:
    """As many rows as may be encoded in a file's format at a time."""
    return pieces(relation, max(memory_limit // _PIECES_IN_LIMIT, _LEAST_PIECE))


def python_pieces(relation: Relation) -> Iterator[Relation]:
    """As many rows as are turned into Python's values at a time."""
    return pieces(relation, _PYTHON_BYTES, max(_PYTHON_VALUES // (len(relation.vectors) + 1), 1))
