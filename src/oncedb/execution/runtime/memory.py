"""A run's memory, held to `memory_limit`. Arrays that may spill go to files once their share is taken."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from oncedb.columns import vectors
from oncedb.columns.mapping import default_temp_directory
from oncedb.columns.vectors import Array, Relation, arrays_of
from oncedb.data_classes import dataclass
from oncedb.errors import OutOfMemoryError
from oncedb.execution.runtime.allocators import give_back_freed_memory
from oncedb.execution.runtime.recycling import RECYCLER
from oncedb.execution.runtime.spill_files import spill_file

# How much of the limit a run may have in use, and still keep an array of each kind in memory.
LASTING = 1 / 32  # outlives the run, as a link does
ROWS = 1 / 2  # written and read in sequence, which a file does well
TABLES = 3 / 4  # reached at random. The rest is for pieces, and for what cannot spill
WORKSPACE = 1  # a thread's own buffers, whose size does not depend on the data

_CHARGED_BYTES = 2048  # smaller arrays are not worth the bookkeeping
_TIDY_FROM, _TIDY_EVERY = 1 / 8, 1 << 20
_LEAST_FILE = 1 << 16
_LEAST_PIECE, _MOST_PIECE = 1 << 16, 1 << 28


@dataclass(frozen=True)
class Resources:
    """What a run may use."""

    threads: int
    memory_limit: int
    temp_directory: str | None = None  # None for the system's; with "" nothing spills
    max_temp_directory_size: int | None = None  # None for most of the free disk


class _Charge:
    """Bytes that have been counted, and are given back when this goes."""

    __slots__ = ("_size", "count")

    def __init__(self, count: Callable[[int], None], size: int) -> None:
        self.count, self._size = count, size

    def __del__(self) -> None:
        self.count(-self._size)


class Memory:
    def __init__(self, resources: Resources) -> None:
        self._resources, self.limit = resources, resources.memory_limit
        self.spills = resources.temp_directory != ""
        self.used = self.peak = 0
        self.on_disk = self.peak_on_disk = 0
        self._untidy = 0  # bytes charged since the allocators were last looked at
        self._charges: dict[_Charge, weakref.ref[object]] = {}
        self._lock = threading.RLock()  # a collected array releases its bytes at any moment

    @property
    def piece(self) -> int:
        """The bytes that a thread may work on at a time, however full memory is."""
        share = self.limit // min(max(4 * self._resources.threads, 8), 64)
        return min(max(share, _LEAST_PIECE), _MOST_PIECE)

    def is_piece(self, size: int) -> bool:
        """Allowing for one that has come out larger than planned."""
        return size <= 2 * self.piece

    def allocate(self, count: int, dtype: DTypeLike, *, zeroed: bool = False) -> Array:
        """An array that has to be in memory."""
        size = count * np.dtype(dtype).itemsize
        if size < _CHARGED_BYTES:
            return vectors.allocate(count, dtype, zeroed=zeroed)
        self.charge(size)
        return self._provide(size, count, dtype, zeroed)

    def spillable(self, count: int, dtype: DTypeLike, share: float = ROWS, *, zeroed: bool = False) -> Array:
        """An array in memory if that keeps the run within `share` of its limit, and else in a file."""
        size = count * np.dtype(dtype).itemsize
        if size < _CHARGED_BYTES or not self.spills:
            return self.allocate(count, dtype, zeroed=zeroed)
        if self._claim(size, max(share, TABLES) if size < _LEAST_FILE else share):
            return self._provide(size, count, dtype, zeroed)
        return self.in_file(count, dtype)

    def in_file(self, count: int, dtype: DTypeLike) -> Array:
        """A zeroed array on disk."""
        resources, size = self._resources, count * np.dtype(dtype).itemsize + vectors.PADDING
        folder = resources.temp_directory or default_temp_directory()
        give_back_freed_memory(self.limit)
        self._count_disk(size)
        charge = _Charge(self._count_disk, size)
        file = spill_file(folder, size, self.on_disk - size, resources.max_temp_directory_size)
        self._tie(charge, file)
        return np.ndarray(count, dtype, file)

    def spilled_size(self, relation: Relation) -> int:
        """How many of its bytes are in this run's files."""
        return sum(array.nbytes for array in arrays_of(relation.vectors) if self.is_in_file(array))

    def is_in_file(self, array: Array) -> bool:
        charges = self._charges.copy().items() if self.on_disk else ()
        return any(charge.count == self._count_disk and ref() is array.base for charge, ref in charges)

    def has_room(self, size: int, share: float) -> bool:
        """Always, if nothing may spill: running out is then an error, raised by the allocation."""
        return self.used + size <= self.limit * share or not self.spills

    def adopt(self, relation: Relation) -> Relation:
        """Charges vectors that NumPy or Arrow allocated, for as long as the relation lives."""
        if (size := sum(array.nbytes for array in arrays_of(relation.vectors))) >= _CHARGED_BYTES:
            self.charge(size)
            self._tie(_Charge(self.charge, size), relation)
        return relation

    @contextmanager
    def working(self, size: int) -> Iterator[None]:
        """Charges for the temporaries of NumPy or Arrow within the body."""
        self.charge(size, certain=self.spills and self.is_piece(size))
        try:
            yield
        finally:
            self.charge(-size)

    def charge(self, size: int, *, certain: bool = False) -> None:
        with self._lock:
            if size > 0 and not certain and self.used + size > self.limit:
                raise OutOfMemoryError(
                    f"the query needs more than memory_limit ({self.limit:,} bytes): "
                    f"it holds {self.used:,} and asked for {size:,} more, "
                    + ("which cannot spill to disk" if self.spills else "and temp_directory is empty"),
                    hint="Raise it, as in SET memory_limit = '4GB'.",
                )
            self.used += size
            self.peak = max(self.peak, self.used)
        if size > 0 and self.peak > self.limit * _TIDY_FROM:
            self._untidy += size
            if self._untidy > _TIDY_EVERY:
                self._untidy = 0
                give_back_freed_memory(self.limit)

    def _claim(self, size: int, share: float) -> bool:
        with self._lock:
            if fits := self.has_room(size, share):
                self.charge(size)
            return fits

    def _provide(self, size: int, count: int, dtype: DTypeLike, zeroed: bool) -> Array:
        """`size` has been charged."""
        charge = _Charge(self.charge, size)
        try:
            array = vectors.allocate(count, dtype, zeroed=True) if zeroed else RECYCLER.allocate(count, dtype)
        except MemoryError:
            raise OutOfMemoryError(f"the system cannot provide {size:,} more bytes") from None
        self._tie(charge, array.base)
        return array

    def _tie(self, charge: _Charge, holder: object) -> None:
        self._charges[charge] = weakref.ref(holder, lambda _: self._charges.pop(charge))

    def _count_disk(self, size: int) -> None:
        with self._lock:
            self.on_disk += size
            self.peak_on_disk = max(self.peak_on_disk, self.on_disk)
