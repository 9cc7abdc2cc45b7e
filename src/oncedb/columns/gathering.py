"""Picking rows out of vectors, and joining vectors end to end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from oncedb.columns.arrow_functions import call_arrow
from oncedb.columns.integers import assign, flat_dtype, resized
from oncedb.columns.vectors import (
    Array,
    Coded,
    Compressed,
    Flat,
    Lists,
    Nested,
    Patched,
    Strings,
    Structs,
    Text,
    Vector,
    allocate,
    padded,
)
from oncedb.loading import deferred, pa

if TYPE_CHECKING:
    from oncedb.columns import nested
else:
    nested = deferred("oncedb.columns.nested")  # members are text, and text may be made of members

_INT32 = np.dtype(np.int32)
_INT64 = np.dtype(np.int64)


def to_text(vector: Vector) -> Text:
    """Text as it is; codes or compressed text spelled out; and lists or structs as their bytes."""
    if isinstance(vector, Coded) and isinstance(vector.entries, Nested):
        return to_text(uncoded(vector))
    if isinstance(vector, Nested):
        return nested.packed(vector)
    if isinstance(vector, Coded):
        assert isinstance(vector.entries, Strings | Patched)
        offsets, data = _gather_text(vector.entries, vector.codes, vector.valid)
        return Text(vector.type, offsets, data, vector.valid)
    if isinstance(vector, Compressed | Patched):
        return Text(vector.type, *_gather_text(vector, np.arange(len(vector)), vector.valid), vector.valid)
    assert isinstance(vector, Text)
    return vector


def uncoded(vector: Vector) -> Vector:
    """Codes for lists or structs become those."""
    if not isinstance(vector, Coded) or not isinstance(vector.entries, Nested):
        return vector
    codes, count = vector.codes, len(vector)
    if (
        vector.valid is None
        and count
        and codes[-1] - int(codes[0]) == count - 1
        and (np.diff(codes) == 1).all()
    ):
        return replace(
            take(vector.entries, slice(int(codes[0]), int(codes[0]) + count)), type=vector.type, valid=None
        )
    return replace(_picked(vector.entries, codes, vector.valid), type=vector.type)


def take(vector: Vector, rows: Array | slice) -> Vector:
    """The given rows, padded. A run of rows shares the vector's memory, and its padding."""
    if isinstance(rows, slice):
        start, stop, step = rows.indices(len(vector))
        if step == 1 and start < stop:
            return _run(vector, start, stop)
        rows = np.arange(start, stop, step)
    return _picked(vector, rows, None if vector.valid is None else _gather(vector.valid, rows))


def _picked(vector: Vector, rows: Array, valid: Array | None) -> Vector:
    """With these flags, which may have more NULLs than the rows did."""
    if isinstance(vector, Structs):
        flags = (_both(valid, member.valid, rows) for member in vector.members)
        return Structs(vector.type, tuple(map(_picked, vector.members, repeat(rows), flags)), valid)
    if isinstance(vector, Lists):
        offsets, starts, lengths = _spans(vector.offsets, rows, valid)
        shifts, count = starts - offsets[:-1], int(offsets[-1])
        if (
            count
            and (shift := int(shifts[lengths.argmax()])) >= 0
            and not ((shifts != shift) * lengths).any()
        ):
            return Lists(vector.type, offsets, _run(vector.elements, shift, shift + count), valid)
        return Lists(
            vector.type, offsets, take(vector.elements, shifts.repeat(lengths) + np.arange(count)), valid
        )
    if isinstance(vector, Flat):
        return Flat(vector.type, _gather(vector.data, rows), valid, vector.bounds)
    if isinstance(vector, Coded):
        return Coded(vector.type, _gather(vector.codes, rows), vector.entries, valid, vector.distinct)
    return Text(vector.type, *_gather_text(vector, rows, valid), valid)


def concat(vectors: Sequence[Vector]) -> Vector:
    """One or more vectors of one type, end to end and padded. Codes into the same entries stay codes."""
    first = vectors[0]
    if isinstance(first, Flat):
        dtypes = {vector.data.dtype for vector in vectors if isinstance(vector, Flat)}
        return concat_flat(vectors, dtypes.pop() if len(dtypes) == 1 else flat_dtype(first.type))
    if isinstance(first, Coded):
        codes = [v.codes for v in vectors if isinstance(v, Coded) and v.entries is first.entries]
        if len(codes) == len(vectors):
            joined = _join(codes, max((part.dtype for part in codes), key=lambda dtype: dtype.itemsize))
            return Coded(first.type, joined, first.entries, _join_validity(vectors), first.distinct)
    parts = [uncoded(vector) for vector in vectors]
    if len(nests := [part for part in parts if isinstance(part, Nested)]) == len(parts):
        return concat_nested(nests, concat)
    return concat_text([to_text(part) for part in parts])


def concat_nested(vectors: Sequence[Nested], join: Callable[[Sequence[Vector]], Vector]) -> Nested:
    """`join` does the same for their members."""
    type = vectors[0].type
    valid = _join_validity(vectors)
    lists = [v for v in vectors if isinstance(v, Lists)]
    if not lists:
        return Structs(type, tuple(map(join, zip(*(each.members for each in vectors), strict=True))), valid)
    return Lists(type, _join_offsets(lists), join([elements_of(each) for each in lists]), valid)


def elements_of(lists: Lists) -> Vector:
    """Just those that its rows have."""
    return take(lists.elements, slice(int(lists.offsets[0]), int(lists.offsets[-1])))


def bitmap(valid: Array | None) -> pa.Buffer | None:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _run(vector: Vector, start: int, stop: int) -> Vector:
    valid = None if vector.valid is None else vector.valid[start:stop]
    if isinstance(vector, Flat):
        return Flat(vector.type, vector.data[start:stop], valid, vector.bounds, vector.ascending)
    if isinstance(vector, Coded):
        return Coded(vector.type, vector.codes[start:stop], vector.entries, valid, vector.distinct)
    if isinstance(vector, Structs):
        return Structs(vector.type, tuple(_run(member, start, stop) for member in vector.members), valid)
    if isinstance(vector, Patched):
        base = replace(vector.base, offsets=vector.base.offsets[start : stop + 1], valid=None)
        return replace(vector, base=base, newer=vector.newer[start:stop], valid=valid)
    return replace(vector, offsets=vector.offsets[start : stop + 1], valid=valid)


def _gather(values: Array, rows: Array) -> Array:
    return padded(values.take(rows))


def _both(flags: Array | None, others: Array | None, rows: Array) -> Array | None:
    if others is None:
        return flags
    picked = _gather(others, rows)
    return picked if flags is None else np.bitwise_and(picked, flags, out=picked)


def _spans(offsets: Array, rows: Array, valid: Array | None) -> tuple[Array, Array, Array]:
    """The rows' new offsets, their old starts, and their lengths, which are 0 where `valid` is."""
    starts = offsets.take(rows)
    lengths = offsets[1:].take(rows) - starts
    if valid is not None:
        lengths *= valid
    ends = allocate(len(rows) + 1, _INT64, zeroed=True)
    lengths.cumsum(out=ends[1:])
    return ends, starts, lengths


def _gather_text(text: Strings | Patched, rows: Array, valid: Array | None) -> tuple[Array, Array]:
    """Padded int64 offsets and bytes of the given rows, with no bytes where `valid` is 0."""
    if isinstance(text, Patched):
        return _gather_patched(text, rows, valid)
    offsets, starts, lengths = _spans(text.offsets, rows, valid)
    if isinstance(text, Compressed):
        return text.symbols.codec.expand(text.symbols, text.stream, starts, lengths)
    size = int(offsets[-1])
    if size <= 4096:  # an index per byte is quicker than a call into Arrow
        return offsets, _gather(text.data, (starts - offsets[:-1]).repeat(lengths) + np.arange(size))
    if text.offsets.dtype == _INT32 and size < 2**31:
        arrow, source = pa.binary(), text.offsets
    else:
        arrow, source = pa.large_binary(), resized(text.offsets, _INT64)
    whole = pa.Array.from_buffers(arrow, len(text), [None, pa.py_buffer(source), pa.py_buffer(text.data)])
    picks = pa.Array.from_buffers(pa.int64(), len(rows), [bitmap(valid), pa.py_buffer(resized(rows, _INT64))])
    return offsets, padded(np.frombuffer(call_arrow("take", whole, picks).buffers()[2], np.uint8, size))


def _gather_patched(text: Patched, rows: Array, valid: Array | None) -> tuple[Array, Array]:
    newer = text.newer.take(rows)
    if not len(patched := np.flatnonzero(newer)):
        return _gather_text(text.base, rows, valid)
    parts = _gather_text(text.base, rows, valid), _gather_text(text.values, newer[patched] - 1, None)
    sources = np.arange(len(rows))
    sources[patched] = np.arange(len(rows), len(rows) + len(patched))
    return _gather_text(concat_text([Text(text.type, *part) for part in parts]), sources, valid)


def empty_nulls(text: Text) -> Text:
    if text.valid is None or not np.diff(text.offsets)[text.valid == 0].any():
        return text
    return Text(text.type, *_gather_text(text, np.arange(len(text)), text.valid), text.valid)


def _join(parts: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    joined = allocate(sum(map(len, parts)), dtype)
    start = 0
    for part in parts:
        assign(joined[start : start + len(part)], part)
        start += len(part)
    return joined


def _join_validity(vectors: Sequence[Vector]) -> Array | None:
    if all(vector.valid is None for vector in vectors):
        return None
    parts = [np.ones(len(v), np.uint8) if v.valid is None else v.valid for v in vectors]
    return _join(parts, np.dtype(np.uint8))


def concat_flat(vectors: Sequence[Vector], dtype: np.dtype[Any]) -> Flat:
    parts = [vector.data for vector in vectors if isinstance(vector, Flat)]
    assert len(parts) == len(vectors)
    return Flat(vectors[0].type, _join(parts, dtype), _join_validity(vectors))


def _join_offsets(texts: Sequence[Text | Lists]) -> Array:
    offsets = allocate(sum(map(len, texts)) + 1, _INT64, zeroed=True)
    row = 0
    for text in texts:
        shift = offsets[row] - text.offsets[0]
        np.add(text.offsets[1:], shift, out=offsets[row + 1 : row + 1 + len(text)], dtype=_INT64)
        row += len(text)
    return offsets


def concat_text(texts: Sequence[Text]) -> Text:
    data = _join([text.data[text.offsets[0] : text.offsets[-1]] for text in texts], np.dtype(np.uint8))
    return Text(texts[0].type, _join_offsets(texts), data, _join_validity(texts))
