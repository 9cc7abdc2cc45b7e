"""Where a database's bytes are kept: the interface, and its implementation in memory."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.surveys import Surveyor
from oncedb.columns.symbols import Codec
from oncedb.columns.vectors import Array, allocate
from oncedb.errors import FileError
from oncedb.forking import new_lock

if TYPE_CHECKING:
    from oncedb.storage.records import ColumnRecord


_HASHED_DICTIONARIES, _HASHED_BYTES = 256, 1 << 28


class HashedEntries:
    """The hash tables of large dictionaries, by file, each with the state of the column that it covers."""

    def __init__(self) -> None:
        self._tables = BoundedCache[str, tuple["ColumnRecord", Array]](_HASHED_DICTIONARIES, _HASHED_BYTES)
        self._lock = new_lock()

    def take(self, file: str) -> tuple[ColumnRecord, Array] | None:
        """It leaves the cache, so that work which fails halfway leaves nothing."""
        with self._lock:
            found = self._tables.get(file)
            self._tables.drop(file)
            return found

    def keep(self, file: str, record: ColumnRecord, slots: Array) -> None:
        with self._lock:
            self._tables.put(file, (record, slots), slots.nbytes)


class Medium(ABC):
    """Append-only files of bytes, and one manifest that is replaced whole.

    Anyone may read at any time. The other methods are for the holder of the lock, who may write
    different files from different threads. Every failure is a FileError.
    """

    codec: Codec | None = None  # without one, text is not compressed, and cannot be read if it has been
    surveyor: Surveyor | None = None  # without one, verifying takes several passes
    packs_flags = True  # NULL flags are worth keeping as bits, though a reader makes bytes of them

    def __init__(self) -> None:
        self.hashed_entries = HashedEntries()

    @abstractmethod
    def describe(self, file: str | None = None) -> str:
        """For messages: where a file is, or else the manifest."""

    @abstractmethod
    def manifest(self, limit: int | None = None) -> bytes:
        """The manifest, or its first `limit` bytes."""

    def committed_at(self) -> int:
        """When the manifest was written, in nanoseconds of the clock that stamps the files."""
        return 0

    @abstractmethod
    def pin(self, file: str, length: int) -> Array:
        """The first bytes of a file: padded, read-only, and still readable after the file is removed."""

    @abstractmethod
    def read(self, file: str, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def lock(self, timeout: float) -> bool:
        """False if another writer still has the lock after `timeout` seconds."""

    @abstractmethod
    def unlock(self) -> None: ...

    @abstractmethod
    def write(self, file: str, start: int, data: Array) -> None:
        """Writes at or after the committed length. A `start` of 0 creates the file."""

    @abstractmethod
    def publish(self, manifest: bytes, lengths: Mapping[str, int]) -> None:
        """Makes the files in `lengths` durable, then the manifest, which appears whole or not at all."""

    @abstractmethod
    def leftovers(self, lengths: Mapping[str, int]) -> list[str]:
        """The files that `lengths` leaves out, or whose ends it does. Anyone may ask."""

    @abstractmethod
    def sweep(self, lengths: Mapping[str, int], before_removing: Callable[[], None]) -> None:
        """Removes those files and ends, as far as it can. It first calls back if a commit once named one."""


class Memory(Medium):
    packs_flags = False

    def __init__(self, manifest: bytes) -> None:
        super().__init__()
        self._manifest = manifest
        self._files: dict[str, Array] = {}
        self._lock = new_lock()

    def describe(self, file: str | None = None) -> str:
        return "the database in memory"

    def manifest(self, limit: int | None = None) -> bytes:
        return self._manifest[:limit]

    def pin(self, file: str, length: int) -> Array:
        if (memory := self._files.get(file)) is None:
            raise FileError("a column has been removed from the database in memory")
        view = memory[:length]
        view.flags.writeable = False
        return view

    def read(self, file: str, start: int, stop: int) -> bytes:
        return self._files[file][start:stop].tobytes()

    def lock(self, timeout: float) -> bool:
        return self._lock.acquire(timeout=min(timeout, threading.TIMEOUT_MAX))

    def unlock(self) -> None:
        self._lock.release()

    def write(self, file: str, start: int, data: Array) -> None:
        stop = start + len(data)
        memory = self._files.get(file)
        if memory is None or len(memory) < stop:
            larger = allocate(stop + start, np.uint8)  # room costs nothing until it is touched
            if memory is not None:
                larger[:start] = memory[:start]
            memory = self._files[file] = larger
        memory[start:stop] = data

    def publish(self, manifest: bytes, lengths: Mapping[str, int]) -> None:
        self._manifest = manifest

    def leftovers(self, lengths: Mapping[str, int]) -> list[str]:
        return list(self._files.keys() - lengths.keys())

    def sweep(self, lengths: Mapping[str, int], before_removing: Callable[[], None]) -> None:
        for file in self.leftovers(lengths):
            del self._files[file]
