"""A column's NULL flags, which a large column keeps as bits and everything else reads as bytes.

Committed bytes never change, so the file has only whole bytes. The last few flags are in the manifest.
"""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakValueDictionary

import numpy as np

from oncedb.columns.mapping import default_temp_directory, unnamed_file
from oncedb.columns.vectors import PADDING, Array
from oncedb.data_classes import dataclass

_IN_MEMORY = 1 << 27  # bytes of flags in the whole process. More go to temporary files
_PIECE_ROWS = 1 << 20
_held: WeakValueDictionary[int, Array] = WeakValueDictionary()


@dataclass(frozen=True)
class Unpacked:
    valid: Array
    room: Array  # which `valid` starts, and that of a later state of the column may


def pack(spare: int, spare_rows: int, valid: Array) -> tuple[Array, int]:
    """Some flags that are left over, followed by more: their whole bytes, and those now left over."""
    flags = np.concatenate([_flags(spare, spare_rows), valid])
    bits = np.packbits(flags, bitorder="little")
    return bits[: len(flags) // 8], int(bits[-1]) if len(flags) % 8 else 0


def unpack(bits: Array, spare: int, rows: int, earlier: Unpacked | None) -> Unpacked:
    """Only the rows that an `earlier` state lacks, as a rule."""
    if earlier and rows + PADDING <= len(earlier.room):
        room, first = earlier.room, len(earlier.valid) // 8 * 8
    else:
        room, first = _room(rows + rows // 8 + PADDING), 0
    for start in range(first, 8 * len(bits), _PIECE_ROWS):
        flags = np.unpackbits(bits[start // 8 : (start + _PIECE_ROWS) // 8], bitorder="little")
        room[start : start + len(flags)] = flags
    room[8 * len(bits) : rows] = _flags(spare, rows % 8)
    valid = room[:rows]
    valid.flags.writeable = False
    return Unpacked(valid, room)


def spare_at(bits: Array, spare: int, rows: int) -> int:
    """The flags that were left over when the column had so many rows."""
    return (int(bits[rows // 8]) if rows // 8 < len(bits) else spare) & (1 << rows % 8) - 1


def _flags(spare: int, count: int) -> Array:
    return np.unpackbits(np.array([spare], np.uint8), count=count, bitorder="little")


def _room(size: int) -> Array:
    if size + sum(len(room) for ref in _held.valuerefs() if (room := ref()) is not None) > _IN_MEMORY:
        with suppress(OSError):
            return unnamed_file(default_temp_directory(), size)
    room = np.zeros(size, np.uint8)
    _held[id(room)] = room
    return room
