"""Whether stored bytes are values of their type. Kernels and Arrow walk them without looking."""

from __future__ import annotations

import numpy as np

from oncedb.columns import nested
from oncedb.columns.gathering import bitmap, empty_nulls, take, to_text
from oncedb.columns.integers import extremes
from oncedb.columns.sizes import spans
from oncedb.columns.symbols import ESCAPE
from oncedb.columns.vectors import Array, Compressed, Flat, Strings, Text
from oncedb.datatypes.types import Form, Kind, SqlType
from oncedb.loading import pa

_PIECE_ROWS = 1 << 16  # bounds the memory that lists are unpacked into
_PIECE_BYTES = 1 << 20  # and that compressed text is


def is_well_formed(text: Strings, start: int = 0, stop: int | None = None) -> bool:
    """Of some rows of a text whose offsets are known to be good."""
    stop = len(text) if stop is None else min(stop, len(text))
    if text.type.kind is Kind.BLOB:
        return True
    if isinstance(text, Compressed):
        return _expands_to_utf8(text, start, stop)
    for first in range(start, stop, _PIECE_ROWS):
        end = min(first + _PIECE_ROWS, stop)
        valid = None if text.valid is None else text.valid[first:end]
        piece = Text(text.type, text.offsets[first : end + 1], text.data, valid)
        if not (_is_nested(piece) if text.type.is_nested else _is_utf8(piece)):
            return False
    return True


def least_doubtful(text: Strings) -> int:
    """Rows are sure to be well formed if all their stored bytes are less."""
    if isinstance(text, Compressed):
        return next((code for code, symbol in enumerate(text.symbols.texts) if not symbol.isascii()), ESCAPE)
    return 0 if text.type.is_nested else 128


def _expands_to_utf8(text: Compressed, start: int, stop: int) -> bool:
    """Rows are expanded only where they may hold a byte that is not ASCII."""
    doubtful, offsets = least_doubtful(text), text.offsets[start : stop + 1]
    for span in spans(stop - start, lambda rows: int(offsets[rows.stop] - offsets[rows.start]), _PIECE_BYTES):
        ends = offsets[span.start : span.stop + 1]
        stream = text.stream[ends[0] : ends[-1]]
        if stream.max(initial=0) < doubtful or _escapes_only_ascii(stream, ends, doubtful):
            continue
        rows = np.flatnonzero(np.diff(ends))
        if (text.stream[ends[rows + 1] - 1] == ESCAPE).any():  # it would take a byte of the next row
            return False
        if np.count_nonzero(doubts := stream >= doubtful) < len(rows) // 4:
            rows = ends.searchsorted((np.flatnonzero(doubts) + ends[0]).astype(ends.dtype), "right") - 1
            rows = rows[np.diff(rows, prepend=-1) > 0]
        if not _is_utf8(to_text(take(text, start + span.start + rows))):
            return False
    return True


def _escapes_only_ascii(stream: Array, ends: Array, doubtful: int) -> bool:
    """Whether each doubtful code is an escape, which an ASCII byte of its own row follows."""
    escapes = np.flatnonzero(stream == ESCAPE)
    if doubtful < ESCAPE and len(escapes) != np.count_nonzero(stream >= doubtful):
        return False
    following = (escapes + 1 + ends[0]).astype(ends.dtype)
    return not (ends[ends.searchsorted(following)] == following).any() and bool(
        (stream[escapes + 1] < 128).all()
    )


def _is_utf8(text: Text) -> bool:
    if text.data[text.offsets[0] : text.offsets[-1]].max(initial=0) < 128:
        return True
    type = pa.string() if text.offsets.itemsize == 4 else pa.large_string()
    buffers = [bitmap(text.valid), pa.py_buffer(text.offsets), pa.py_buffer(text.data)]
    try:
        pa.Array.from_buffers(type, len(text), buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _is_nested(text: Text) -> bool:
    """Each row is whole cells. A struct has one for each field, or none where it stands in for a NULL."""
    text = empty_nulls(text)
    members = nested.split(text)
    bounds = members.cells.offsets
    if (
        members.offsets[-1] >= len(bounds)
        or (bounds[members.offsets] != text.offsets - text.offsets[0]).any()
    ):
        return False
    if text.type.kind is Kind.LIST:
        return _are_cells(members.cells, text.type.element)
    if not np.isin(members.lengths, (0, len(text.type.members))).all():
        return False
    firsts = members.offsets[:-1][members.lengths > 0]
    return all(
        _are_cells(nested.pick(members.cells, firsts + position), type)
        for position, (_, type) in enumerate(text.type.members)
    )


def _are_cells(cells: Text, type: SqlType) -> bool:
    present = ~nested.is_null(cells)
    starts, ends = cells.offsets[:-1][present], cells.offsets[1:][present]
    if (cells.data[starts] != nested.OPEN).any() or (cells.data[ends - 2] == nested.ESCAPE).any():
        return False
    if type.form is not Form.TEXT and (ends - starts != nested.flat_length(type)).any():
        return False
    values = nested.decode(cells, type)
    if not isinstance(values, Flat):
        return is_well_formed(values)
    if not type.is_ordinal or not len(values):
        return True
    low, high = extremes(values.data)
    return type.bounds[0] <= low and high <= type.bounds[1]
