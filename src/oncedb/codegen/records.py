"""Records: a row of fields at an address. All zeros is a record's empty state."""

from __future__ import annotations

from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Bool, Float, Int
from oncedb.codegen.sqlvalue import Data
from oncedb.codegen.text import MAX_LENGTH, Bytes
from oncedb.data_classes import dataclass


@dataclass(frozen=True)
class Member:
    """A field of a record, for data of one shape. It belongs to no kernel, so that several can read it."""

    offset: int
    holds: type
    width: int
    low: int = 0
    high: int = 0

    def load(self, record: Pointer) -> Data:
        at = record + self.offset
        if self.holds is Bytes:
            return Bytes(at.load_pointer(), (at + 8).load_int(8, 0, MAX_LENGTH))
        if self.holds is Float:
            return at.load_float(self.width)
        return self.load_int(record) if self.holds is Int else at.load_int(1, 0, 1) > 0

    def load_int(self, record: Pointer) -> Int:
        return (record + self.offset).load_int(self.width, self.low, self.high)

    def store(self, record: Pointer, data: Data) -> None:
        at = record + self.offset
        if isinstance(data, Bytes):
            at.store(data.start)
            (at + 8).store_int(8, data.length)
        elif isinstance(data, Float):
            at.store(data)
        else:
            at.store_int(self.width, data.to_int() if isinstance(data, Bool) else data)


class Record:
    """A layout that fields are added to."""

    def __init__(self) -> None:
        self._used = 0

    @property
    def size(self) -> int:
        return max(-(-self._used // 8) * 8, 8)

    def reserve(self, width: int) -> int:
        self._used += width
        return self._used - width

    def integer(self, low: int, high: int) -> Member:
        """Its range is widened to hold 0."""
        low, high = min(low, 0), max(high, 1)
        width = next(width for width in (4, 8, 16, 32) if max(high, ~low) < 1 << 8 * width - 1)
        return Member(self.reserve(width), Int, width, low, high)

    def like(self, data: Data) -> Member:
        if isinstance(data, Int):
            return self.integer(data.low, data.high)
        width = 16 if isinstance(data, Bytes) else data.bits // 8 if isinstance(data, Float) else 1
        return Member(self.reserve(width), type(data), width)
