"""Columns in memory, as generated code reads them: row *i* is at position *i*.

Whoever makes a vector guarantees what kernels rely on without checking:

1. Every array is contiguous and followed by at least `PADDING` readable bytes.
2. Values lie within `bounds`, codes within their entries, and offsets ascend within their bytes.
   That holds under a NULL too, except that a flat NULL may hold 0 whatever the bounds.
3. The arrays of a vector without rows are followed by zeros, so that "row 0" can be read.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oncedb.caching import cached_property
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Form, SqlType

if TYPE_CHECKING:
    from oncedb.columns.symbols import Symbols

Array = NDArray[Any]

PADDING = 1024
MAX_ROWS = 2**31 - 2  # row numbers are 32 bits wide
INT128 = np.dtype([("low", "<u8"), ("high", "<i8")])
_SAMPLE_ROWS = 1024
_HASHED_STRINGS, _FEW_CANDIDATES = 1 << 15, 8
_INTEGERS: tuple[np.dtype[Any], ...] = (*map(np.dtype, ("i1", "i2", "i4", "i8")), INT128)


def integer_dtype(low: int, high: int) -> np.dtype[Any]:
    """The narrowest of the signed 1, 2, 4, 8 and 16-byte integers that holds a range."""
    bits = max(max(high, 0).bit_length(), max(~low, 0).bit_length()) + 1
    return next(dtype for dtype in _INTEGERS if dtype.itemsize * 8 >= bits)


def allocate(count: int, dtype: DTypeLike, *, zeroed: bool = False) -> Array:
    """A padded array."""
    size = count * np.dtype(dtype).itemsize
    memory = (np.zeros if zeroed or not count else np.empty)(size + PADDING, np.uint8)
    return np.ndarray(count, dtype, memory)


def padded(values: Array, dtype: DTypeLike | None = None) -> Array:
    """A padded copy."""
    copy = allocate(len(values), dtype or values.dtype)
    copy[:] = values
    return copy


def address(array: Array | None) -> int:
    if array is None:
        return 0
    if array.flags.carray and array.size and array.dtype.kind in "iuf":  # much the quicker way
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return int(array.__array_interface__["data"][0])


def round_range(low: int, high: int) -> tuple[int, int]:
    """A range that holds 0 and ends at powers of two, so that similar data shares its code."""
    return -(1 << (~low).bit_length()) if low < 0 else 0, (1 << max(high, 0).bit_length()) - 1


class Layout(NamedTuple):
    """All that generated code assumes about a vector. The rest it gets from the vector's `arguments`."""

    encoding: type
    width: int  # bytes per value, offset or code; bits per packed row number
    nullable: bool
    low: int = 0
    high: int = 0
    distinct: bool = False


@dataclass(frozen=True, eq=False)
class Flat:
    """Fixed-width values: floats, or signed integers of any width that holds them. A BOOLEAN is 0 or 1."""

    type: SqlType
    data: Array
    valid: Array | None = None  # a uint8 per row, 0 for NULL and else 1; None if no row is NULL
    bounds: tuple[int, int] | None = None  # of the integers; None if only type and width limit them
    ascending: bool = False  # no NULLs, and no value is less than the one before

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def layout(self) -> Layout:
        width, nullable = self.data.itemsize, self.valid is not None
        if self.type.form is Form.FLOAT:
            return Layout(Flat, width, nullable)
        low, high = round_range(*self.bounds) if self.bounds else self.type.bounds
        least, greatest = self.type.bounds
        limit = 1 << 8 * width - 1
        return Layout(Flat, width, nullable, max(low, least, -limit), min(high, greatest, limit - 1))

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.data), address(self.valid), 0


@dataclass(frozen=True, eq=False)
class Text:
    """Row *i* is `data[offsets[i]:offsets[i + 1]]`."""

    type: SqlType
    offsets: Array  # int32 or int64
    data: Array  # uint8
    valid: Array | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def layout(self) -> Layout:
        return Layout(Text, self.offsets.itemsize, self.valid is not None)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.offsets), address(self.valid), address(self.data)

    def bytes_at(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()

    @property
    def is_hashed(self) -> bool:
        """Whether `position_of` uses a table. If not, each call reads all the offsets."""
        return len(self) <= _HASHED_STRINGS

    def position_of(self, value: bytes) -> int:
        """Where a value is among distinct ones, or -1."""
        if self.is_hashed:
            return self._positions.get(value, -1)
        rows = np.flatnonzero(np.diff(self.offsets) == len(value))
        for at in reversed(range(len(value))):  # strings tend to differ at their ends
            if len(rows) <= _FEW_CANDIDATES:
                break
            rows = rows[self.data[self.offsets[rows] + at] == value[at]]
        return next((row for row in rows.tolist() if self.bytes_at(row) == value), -1)

    @cached_property
    def _positions(self) -> dict[bytes, int]:
        offsets = self.offsets.tolist()
        data = self.data[: offsets[-1]].tobytes()
        return {data[start:end]: row for row, (start, end) in enumerate(itertools.pairwise(offsets))}


@dataclass(frozen=True, eq=False)
class Compressed:
    """Row *i* is what `stream[offsets[i]:offsets[i + 1]]` stands for. Only stored VARCHAR takes this form.

    `to_text` spells it out, and so does `take` of anything but a run of rows.
    """

    type: SqlType
    offsets: Array  # int32 or int64
    stream: Array  # uint8
    symbols: Symbols
    valid: Array | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def layout(self) -> Layout:
        return Layout(Compressed, self.offsets.itemsize, self.valid is not None)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.offsets), address(self.valid), address(self.stream)

    @cached_property
    def expansion(self) -> float:
        """About how many bytes each of the stream's stands for."""
        first, end = int(self.offsets[0]), int(self.offsets[-1])
        sample = self.stream[first : end : 1 + (end - first) // _SAMPLE_ROWS]
        return max(float(self.symbols.lengths[sample].sum()) / max(len(sample), 1), 1.0)


@dataclass(frozen=True, eq=False)
class Patched:
    """Row *i* is `values[newer[i] - 1]`, or that of `base` if `newer[i]` is 0. Only stored text is so.

    The NULLs of `base` and `values` are ignored. Like compressed text, it is spelled out by `to_text`.
    """

    type: SqlType
    base: Strings
    newer: Array  # int32
    values: Text
    valid: Array | None = None

    def __len__(self) -> int:
        return len(self.newer)

    @cached_property
    def layout(self) -> Layout:
        return Layout(Patched, 4, self.valid is not None)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.newer), address(self.valid), 0


@dataclass(frozen=True, eq=False)
class Lists:
    """Row *i* has the `elements` from `offsets[i]` up to `offsets[i + 1]`. A NULL has none."""

    type: SqlType
    offsets: Array  # int32 or int64
    elements: Vector
    valid: Array | None = None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def members(self) -> tuple[Vector, ...]:
        return (self.elements,)

    @cached_property
    def layout(self) -> Layout:
        return Layout(Lists, self.offsets.itemsize, self.valid is not None)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.offsets), address(self.valid), 0


@dataclass(frozen=True, eq=False)
class Structs:
    """Row *i* has row *i* of each of its one or more `members`. Those of a NULL are NULL."""

    type: SqlType
    members: tuple[Vector, ...]
    valid: Array | None = None

    def __len__(self) -> int:
        return len(self.members[0])

    @cached_property
    def layout(self) -> Layout:
        return Layout(Structs, 0, self.valid is not None)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), 0, address(self.valid), 0


Strings = Text | Compressed  # each row has its own bytes, found by offsets
# `to_text` gives the bytes of `columns.nested`, the other form that their types take.
Nested = Lists | Structs
Entries = Strings | Patched | Nested


def blank_entries(type: SqlType) -> Text:
    """For a dictionary that has no values, since even a NULL's code must name an entry."""
    return Text(type, allocate(2, np.int64, zeroed=True), allocate(0, np.uint8))


@dataclass(frozen=True, eq=False)
class Coded:
    """Row *i* is `entries[codes[i]]`. The entries' own NULLs are ignored; they are in no order."""

    type: SqlType
    codes: Array  # int8, int16 or int32
    entries: Entries  # plain if they are `distinct`
    valid: Array | None = None
    distinct: bool = True  # no two entries are equal, so codes can stand for values

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def layout(self) -> Layout:
        high = min(round_range(0, len(self.entries) - 1)[1], (1 << 8 * self.codes.itemsize - 1) - 1)
        return Layout(Coded, self.codes.itemsize, self.valid is not None, 0, high, self.distinct)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.codes), address(self.valid), 0


@dataclass(frozen=True, eq=False)
class Packed:
    """Row numbers below `limit`, of `bits` bits each, least significant first. `limit` itself is NULL."""

    data: Array  # uint8
    rows: int
    limit: int
    nullable: bool
    ascending: bool = False

    @property
    def bits(self) -> int:
        return max(self.limit.bit_length(), 1)

    def __len__(self) -> int:
        return self.rows

    @cached_property
    def layout(self) -> Layout:
        return Layout(Packed, self.bits, self.nullable, 0, (1 << self.bits) - 1)

    @cached_property
    def arguments(self) -> tuple[int, ...]:
        return len(self), address(self.data), 0, self.limit

    @cached_property
    def sample(self) -> Array:
        """Up to a thousand of the row numbers, from all over."""
        count = min(self.rows, _SAMPLE_ROWS)
        rows = np.arange(count)
        if count < self.rows:  # steps of the golden ratio fall in with no period of the data
            rows = (rows * (5**0.5 - 1) / 2 % 1 * self.rows).astype(np.int64)
        return self.numbers_at(rows)

    def numbers_at(self, rows: Array) -> Array:
        first = rows.astype(np.int64) * self.bits
        windows = self.data.take((first >> 3)[:, None] + np.arange(8), mode="clip")
        numbers: Array = (windows.view("<i8").ravel() >> (first & 7)) & (1 << self.bits) - 1
        return numbers


Vector = Flat | Text | Compressed | Patched | Coded | Lists | Structs


@dataclass(frozen=True, eq=False)
class Relation:
    """Vectors of one length. It may have rows without having columns."""

    vectors: tuple[Vector, ...]
    rows: int


def unpatched(vector: Vector) -> Vector:
    return vector.base if isinstance(vector, Patched) else vector


def arrays_of(vectors: Iterable[Vector]) -> Iterator[Array]:
    for vector in vectors:
        yield from (each for each in vars(vector).values() if isinstance(each, np.ndarray))
        yield from arrays_of(vector.members if isinstance(vector, Nested) else ())
