"""Where a database's bytes are kept: the interface, and its implementation in memory."""

from __future__ import annotations

import os
import re
import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
from xxhash import xxh3_64

from oncedb.bounded_cache import BoundedCache
from oncedb.columns.surveys import Surveyor
from oncedb.columns.symbols import Codec
from oncedb.columns.vectors import Array, Text, allocate
from oncedb.forking import new_lock, renewed_in_child

if TYPE_CHECKING:
    from oncedb.storage.records import ColumnRecord

# The number is the generation of the commit that made the file. Formats 1 and 2 have none.
FILE_NAME = re.compile(r"(?:([0-9]{1,18})-)?[0-9a-f]{24}\.(?:col|catalog)")
_HASHED_DICTIONARIES, _HASHED_BYTES = 256, 1 << 28


def new_token() -> str:
    """A name or version that is never issued twice, by any process."""
    return os.urandom(12).hex()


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


class File(ABC):
    """A file that only grows. Whoever holds this object can read it, whatever is committed meanwhile."""

    def __init__(self, name: str, description: str) -> None:
        self.name, self.description = name, description
        self.owner = ""  # the table that was last opened with it, in lower case
        # What the next append would work out again, each with the state that it is right for.
        self.tail: tuple[object, xxh3_64] | None = None  # the hash of the last block so far
        self.entries: tuple[object, Text] | None = None  # of a small dictionary

    @abstractmethod
    def pin(self, length: int) -> Array:
        """Its first bytes: padded, read-only, and there for as long as the array is."""

    @abstractmethod
    def read(self, start: int, stop: int) -> bytes: ...

    def lay_under(self, memory: Array, length: int) -> int:
        """Makes some of its first bytes appear in `private_memory` without copying. Returns how many."""
        return 0


class Medium(ABC):
    """Files that only grow.

    Anyone may read at any time. The holder of the lock may write different files from different threads.
    Every failure is a FileError.
    """

    codec: Codec | None = None  # without one, text is not compressed, and cannot be read if it has been
    surveyor: Surveyor | None = None  # without one, verifying takes several passes
    packs_flags = True  # NULL flags are worth keeping as bits, though a reader makes bytes of them

    def __init__(self) -> None:
        self.hashed_entries = HashedEntries()
        self.generation = 0  # of the commit that is being made
        self.rollbacks = 0  # after each, a file may get other bytes where it has had some
        self.verified = WeakValueDictionary[str, File]()  # whose bytes are trusted without being read again
        self.with_damaged_indexes: set[str] = set()  # names of tables
        self._files = WeakValueDictionary[str, File]()
        self._finding = new_lock()
        renewed_in_child(self, Medium._forget_drafts)

    def _forget_drafts(self) -> None:
        """A child never learns whether its parent's transaction is rolled back."""
        self.rollbacks += 1

    def file(self, name: str) -> File:
        """The same object for as long as anyone holds it."""
        if (found := self._files.get(name)) is None:
            with self._finding:
                found = self._files.setdefault(name, self._new_file(name))
        return found

    def new_name(self, suffix: str = "col") -> str:
        return f"{self.generation}-{new_token()}.{suffix}"

    def describe(self, file: str) -> str:
        """For messages."""
        return self.file(file).description

    @abstractmethod
    def _new_file(self, name: str) -> File: ...

    @abstractmethod
    def lock(self, timeout: float) -> bool:
        """False if another writer still has the lock after `timeout` seconds."""

    @abstractmethod
    def unlock(self) -> None: ...

    @abstractmethod
    def write(self, file: str, start: int, data: Array) -> None:
        """Writes at or after the committed length. A `start` of 0 creates the file."""


class _InMemory(File):
    def __init__(self, name: str) -> None:
        super().__init__(name, "the database in memory")
        self.memory = allocate(0, np.uint8)

    def pin(self, length: int) -> Array:
        view = self.memory[:length]
        view.flags.writeable = False
        return view

    def read(self, start: int, stop: int) -> bytes:
        return self.memory[start:stop].tobytes()


class Memory(Medium):
    """A file goes when nothing holds it."""

    packs_flags = False

    def __init__(self) -> None:
        super().__init__()
        self._lock = new_lock()
        self._written: set[File] = set()  # which no table may hold yet

    def _new_file(self, name: str) -> File:
        return _InMemory(name)

    def lock(self, timeout: float) -> bool:
        return self._lock.acquire(timeout=min(timeout, threading.TIMEOUT_MAX))

    def unlock(self) -> None:
        self._written = set()
        self._lock.release()

    def write(self, file: str, start: int, data: Array) -> None:
        target, stop = self.file(file), start + len(data)
        assert isinstance(target, _InMemory)
        self._written.add(target)
        if len(target.memory) < stop:
            larger = allocate(stop + start, np.uint8)  # room costs nothing until it is touched
            larger[:start] = target.memory[:start]
            target.memory = larger
        target.memory[start:stop] = data
