"""Appending to arrays without copying them, and changing single row numbers of a `Packed` vector."""

from __future__ import annotations

from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from oncedb.columns.integers import assign
from oncedb.columns.vectors import PADDING, Array, Packed, allocate

# The zeroed memory that a vector may grow into. It passes to the first that grows from it.
_ROOM: WeakKeyDictionary[Packed, Array] = WeakKeyDictionary()
_GROWING = WeakValueDictionary[int, Array]()  # by id, the arrays that may take the room behind them


def with_room(count: int, dtype: DTypeLike) -> Array:
    """A padded array that can be `appended` to."""
    array = allocate(count + count // 4, dtype)[:count]
    _GROWING[id(array)] = array
    return array


def appended(array: Array, more: Array) -> Array:
    """A padded array of the first one's type. That one keeps its values, and is seldom copied."""
    count, room = len(array) + len(more), array.base
    may_grow = _GROWING.pop(id(array), None) is array and len(array)
    if may_grow and isinstance(room, np.ndarray) and room.nbytes >= count * array.itemsize + PADDING:
        grown: Array = np.ndarray(count, array.dtype, room)
        _GROWING[id(grown)] = grown
    else:
        grown = with_room(count, array.dtype)
        grown[: len(array)] = array
    assign(grown[len(array) :], more)
    return grown


def with_numbers(old: Packed, shape: Packed, rows: Array, numbers: Array) -> Packed:
    """`old` with other numbers at some rows, which ascend and include all that `shape` has more.

    `shape` has as many bits, and gives all but the data. Appending copies nothing, as a rule.
    """
    bits, kept = old.bits, rows[: rows.searchsorted(old.rows)]
    used, size = (-(-count * bits // 8) for count in (old.rows, shape.rows))
    room = _ROOM.pop(old, None)
    if room is None or len(kept) or len(room) < size + 16:
        room = allocate((size + size // 4 + 1024) // 8 * 8, np.uint8, zeroed=True)
        room[:used] = old.data[:used]
        if spare := old.rows * bits % 8:
            room[used - 1] &= (1 << spare) - 1
    flips = numbers.astype(np.uint64)
    flips[: len(kept)] ^= old.numbers_at(kept).astype(np.uint64)
    words, first = room.view("<u8"), rows.astype(np.int64) * bits
    shifts = (first & 63).astype(np.uint64)
    np.bitwise_xor.at(words, first >> 6, flips << shifts)
    np.bitwise_xor.at(words, (first >> 6) + 1, flips >> np.uint64(1) >> np.uint64(63) - shifts)
    new = Packed(room[:size], shape.rows, shape.limit, shape.nullable, shape.ascending)
    _ROOM[new] = room
    return new
