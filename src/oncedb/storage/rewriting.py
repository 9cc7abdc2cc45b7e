"""New states of columns from old ones, for UPDATE and VACUUM. A piece at a time, so memory stays small."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import concat, flat_dtype, take, to_text
from oncedb.columns.integers import resized
from oncedb.columns.sizes import size_of
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.types import SqlType
from oncedb.loading import pc
from oncedb.storage import encoding
from oncedb.storage.columns import StoredColumn
from oncedb.storage.dictionaries import as_binary
from oncedb.storage.media.medium import Medium
from oncedb.storage.records import ColumnRecord, Part

Pause = Callable[[], None]  # called between the pieces of a long write, and may raise

_PIECE_BYTES = 1 << 21
_LEAST_PATCHED = 1 << 16  # bytes. A smaller column is as soon written again
_PATCHED_SHARE = 16  # a patch may reach a sixteenth of its column's rows, and a quarter of its bytes
# A reader copies each page of an array that has a patched row. It may copy this many bytes.
_COPIED_BYTES, _PAGE = 1 << 28, 1 << 12


def write_column(medium: Medium, type: SqlType, pieces: Iterable[Vector]) -> ColumnRecord:
    record = add_pieces(medium, empty := encoding.empty_column(type), pieces)
    return encoding.finish(medium, empty, record) if record.rows else empty


def add_pieces(medium: Medium, record: ColumnRecord, pieces: Iterable[Vector]) -> ColumnRecord:
    for piece in pieces:
        for rows in _spans(len(piece), piece):
            record = encoding.append(medium, record, take(piece, rows))
    return record


def updated(
    medium: Medium, column: StoredColumn, rows: Array, values: Vector, pause: Pause = lambda: None
) -> tuple[ColumnRecord, Array]:
    """The column with new values at some ascending rows, and those of the rows that have changed."""
    record, old = column.record, column.vector()
    if not (differs := differing(old, rows, values)).any():
        return record, rows[:0]
    changed = rows if differs.all() else rows[differs]
    if _has_room_in_patch(record, len(changed), size_of(values, spelled=True) * len(changed) // len(rows)):
        new = values if changed is rows else take(values, np.flatnonzero(differs))
        if longer := encoding.patch(medium, record, changed, new):
            return longer, changed
    whole = write_column(medium, record.type, pausing(patched(old, rows, values), pause))
    return replace(whole, id=record.id), changed


def _has_room_in_patch(record: ColumnRecord, rows: int, size: int) -> bool:
    held = sum(each.size for each in record.patch)
    rows, own = rows + (record.patch[0].rows if record.patch else 0), record.size - held
    width = record.width if Part.VALUES in record.parts else 4
    return (
        not record.type.is_nested
        and own >= _LEAST_PATCHED
        and rows * _PATCHED_SHARE <= record.rows
        and (Part.VALUES in record.parts or (held + size) * _PATCHED_SHARE <= 4 * own)
        and min(rows * _PAGE, record.rows * width) <= _COPIED_BYTES
    )


def pausing(pieces: Iterable[Vector], pause: Pause) -> Iterator[Vector]:
    for piece in pieces:
        pause()
        yield piece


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


def in_pieces(vector: Vector) -> Iterator[Vector]:
    return (take(vector, span) for span in _spans(len(vector), vector))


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
