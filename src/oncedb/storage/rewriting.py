"""New columns from old ones, for UPDATE and VACUUM. A piece at a time, so that memory stays small."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from oncedb.columns.arrow import concat, flat_dtype, take, to_text
from oncedb.columns.integers import resized
from oncedb.columns.sizes import size_of
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.types import SqlType
from oncedb.loading import pc
from oncedb.storage import encoding
from oncedb.storage.dictionaries import as_binary
from oncedb.storage.medium import Medium
from oncedb.storage.records import ColumnRecord

_PIECE_BYTES = 1 << 21


def write_column(medium: Medium, type: SqlType, pieces: Iterable[Vector]) -> ColumnRecord:
    record = empty = encoding.empty_column(type)
    for piece in pieces:
        for rows in _spans(len(piece), piece):
            record = encoding.append(medium, record, take(piece, rows))
    return encoding.finish(medium, empty, record) if record.rows else empty


def patched(vector: Vector, rows: Array, values: Vector) -> Iterator[Vector]:
    """`vector` with `values` at `rows`, which ascend."""
    for span in _spans(len(vector), vector, values):
        piece = take(vector, span)
        first, end = rows.searchsorted(np.array([span.start, span.stop], rows.dtype))
        if end - first == len(piece):
            piece = take(values, slice(first, end))
        elif first < end:
            sources = np.arange(len(piece))
            sources[rows[first:end] - span.start] = np.arange(len(piece), len(piece) + end - first)
            piece = take(concat([piece, take(values, slice(first, end))]), sources)
        yield piece


def picked(vector: Vector, rows: Array) -> Iterator[Vector]:
    return (take(vector, rows[span]) for span in _spans(len(rows), vector))


def differing(vector: Vector, rows: Array, values: Vector) -> Array:
    """Whether each of the `values` differs, in any bit, from that at its row of `vector`."""
    spans = _spans(len(rows), vector, values)
    parts = [_differing(take(vector, rows[span]), take(values, span)) for span in spans]
    return np.concatenate([np.zeros(0, bool), *parts])


def _differing(old: Vector, new: Vector) -> Array:
    if isinstance(old, Flat) and isinstance(new, Flat):
        dtype = old.data.dtype if old.data.dtype == new.data.dtype else flat_dtype(old.type)
        bits = f"{'u' if dtype.itemsize <= 8 else 'V'}{dtype.itemsize}"
        ours, theirs = (resized(each.data, dtype).view(bits) for each in (old, new))
        unequal = ours != theirs
    else:
        texts = (as_binary(to_text(each)) for each in (old, new))
        unequal = pc.not_equal(*texts).fill_null(False).to_numpy(zero_copy_only=False)
    was, now = (np.ones(len(old), bool) if each.valid is None else each.valid != 0 for each in (old, new))
    differs: Array = (was != now) | (unequal & was)
    return differs


def _spans(rows: int, *sources: Vector) -> Iterator[slice]:
    width = max(size_of(source, spelled=True) // max(len(source), 1) for source in sources)
    length = max(min(encoding.PIECE_ROWS, _PIECE_BYTES // max(width, 1)), 1)
    return (slice(at, min(at + length, rows)) for at in range(0, rows, length))
