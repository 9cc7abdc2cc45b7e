"""One file of a database's folder, as its readers see it."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from oncedb.columns.mapping import lay_file_under, mapping_count
from oncedb.columns.vectors import PADDING, Array
from oncedb.errors import FileError
from oncedb.storage.media.medium import File
from oncedb.storage.media.system import failure, map_file, open_file

T = TypeVar("T")

# Linux allows a process 65,530 mappings, and with none left it can neither start a thread nor allocate.
MOST_MAPPINGS = 50_000 if sys.platform == "linux" else sys.maxsize
MANY_MAPPINGS = MOST_MAPPINGS * 2 // 5

_holders: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def when_crowded(holder: T, let_go: Callable[[T], None]) -> None:
    """Once the process has many mappings, any thread calls `let_go(holder)`, for what can be mapped again."""
    _holders[holder] = let_go


class DiskFile(File):
    """It holds no descriptor."""

    def __init__(self, name: str, path: str, seen: Callable[[str, os.stat_result], None]) -> None:
        """`seen` is told the file's state whenever it is mapped."""
        super().__init__(name, f'"{path}"')
        self.path, self._seen = path, seen
        self.status: os.stat_result | None = None  # when it was last mapped, or written by this process
        self.kept: Array | None = None  # all its bytes, in case that it is removed

    def pin(self, length: int) -> Array:
        def mapped(descriptor: int) -> Array:
            self.status = os.fstat(descriptor)
            self._seen(self.path, self.status)
            return map_file(descriptor, length + PADDING, self.status)[:length]

        _make_room()
        return self._reading(mapped, length + PADDING, lambda kept: kept[:length])

    def read(self, start: int, stop: int) -> bytes:
        return self._reading(
            lambda descriptor: os.pread(descriptor, stop - start, start),
            stop,
            lambda kept: kept[start:stop].tobytes(),
        )

    def lay_under(self, memory: Array, length: int) -> int:
        def lay(descriptor: int) -> int:
            return lay_file_under(memory, descriptor, min(length, os.fstat(descriptor).st_size))

        return self._reading(lay, 0, lambda _: 0)

    def keep(self) -> bool:
        """Maps it whole, so that it can be removed. False if the process has no room for that."""
        if mapping_count() >= MANY_MAPPINGS:
            return False
        with suppress(FileError):  # it is out of reach as it is
            self.kept = self._reading(lambda it: map_file(it, os.fstat(it).st_size), 0, lambda kept: kept)
        return True

    def has_kept(self, length: int) -> bool:
        return self.kept is not None and len(self.kept) >= length + PADDING

    def _reading(self, read: Callable[[int], T], size: int, read_kept: Callable[[Array], T]) -> T:
        try:
            descriptor = open_file(self.path, os.O_RDONLY)
            try:
                return read(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and self.kept is not None and len(self.kept) >= size:
                return read_kept(self.kept)
            raise failure("read", self.path, error) from error


def _make_room() -> None:
    if mapping_count() >= MANY_MAPPINGS:
        for holder in filter(None, (ref() for ref in _holders.keyrefs())):
            _holders[holder](holder)
    if mapping_count() >= MOST_MAPPINGS and (gc.collect(), mapping_count())[1] >= MOST_MAPPINGS:
        raise FileError(
            f"a process cannot read more than {MOST_MAPPINGS:,} files of columns at once",
            hint="A column has one to seven. Read fewer in one statement, and keep fewer results.",
        )
