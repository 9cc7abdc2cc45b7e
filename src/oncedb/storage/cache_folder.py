"""A folder of learned work within a database. Each file is a checksum, a line of JSON, then padded arrays.

They are disposable, so they are published by rename, without a lock or a sync, and no failure is an error.
"""

from __future__ import annotations

import json
import os
import re
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np
from xxhash import xxh3_128_hexdigest

from oncedb.columns.vectors import PADDING, Array
from oncedb.data_classes import dataclass
from oncedb.storage.catalog.json_form import MALFORMED
from oncedb.storage.extents import checksums
from oncedb.storage.media.folder import Folder
from oncedb.storage.media.medium import new_token
from oncedb.storage.media.system import created, map_file, opened, try_lock, write_at

T = TypeVar("T")

_FORMAT = 1
_DRAFT_NAME = re.compile(r"[0-9a-f]{24}\.new")
_CLOCK_TICK = 20_000_000  # nanoseconds within which two changes may get one modification time
_LONGEST_HEAD = 1 << 16


@dataclass(frozen=True, eq=False)
class CacheFile:
    """It stays readable after it is removed."""

    name: str
    header: Mapping[str, Any]
    arrays: Sequence[Array]  # padded uint8; mapped, and not verified
    checksums: Sequence[tuple[int, ...]]

    def is_intact(self) -> bool:
        return all(checksums(a) == expected for a, expected in zip(self.arrays, self.checksums, strict=True))


class CacheFolder(ABC, Generic[T]):
    def __init__(self, database: Folder, name: str, file_names: str, *, writable: bool) -> None:
        self._path, self._file_name = os.path.join(database.path, name), re.compile(file_names)
        self._database, self._writable = database, writable
        self._modified: int | None = None
        self._seen: dict[str, tuple[int, ...]] = {}

    @abstractmethod
    def _item(self, file: CacheFile) -> T:
        """Raises one of `MALFORMED` if it is."""

    def news(self) -> list[T]:
        """The items that others have written since the last call."""
        items = []
        with suppress(OSError):
            status = os.lstat(self._path)
            if status.st_mtime_ns == self._modified or not stat.S_ISDIR(status.st_mode):
                return []
            self._modified = (
                status.st_mtime_ns if abs(time.time_ns() - status.st_mtime_ns) > _CLOCK_TICK else None
            )
            earlier, self._seen = self._seen, {}
            for name in filter(self._file_name.fullmatch, os.listdir(self._path)):
                with suppress(OSError):
                    self._seen[name] = _identity(os.lstat(f"{self._path}/{name}"))
                    if self._seen[name] != earlier.get(name) and (found := self._read(name)):
                        items.append(found[1])
        return items

    def write_file(self, name: str, header: Mapping[str, object], arrays: Sequence[Array] = ()) -> None:
        if not self._writable:
            return
        listed = [[len(array), *checksums(array)] for array in arrays]
        line = json.dumps({"format": _FORMAT, **header, "arrays": listed}).encode()
        head = b"%s %s\n" % (xxh3_128_hexdigest(line).encode(), line)
        draft = f"{new_token()}.new"
        try:
            if len(head) > _LONGEST_HEAD or (access := self._database.access(self._inside(name))) is None:
                return  # or the database is gone
            with suppress(FileExistsError):
                os.mkdir(self._path, 0o700)
                access.for_folder().give_to(self._path)
            with created(self._inside(draft), access) as descriptor:
                try_lock(descriptor, required=False)  # which shows that its writer lives
                write_at(descriptor, 0, head)
                end = len(head)
                for array in arrays:
                    write_at(descriptor, _aligned(end), array)
                    end = _aligned(end) + len(array) + PADDING
                    # Written, since reading a hole in a mapped file can need room, and is a SIGBUS without.
                    write_at(descriptor, end - PADDING, bytes(PADDING))
                self._seen[name] = _identity(os.fstat(descriptor))
                os.replace(self._inside(draft), self._inside(name))
        except OSError:
            self.remove(draft)

    def remove(self, name: str) -> None:
        if self._writable:
            with suppress(OSError):
                os.unlink(self._inside(name))

    def remove_unless(self, is_wanted: Callable[[T], bool]) -> None:
        """Also the drafts whose writer died."""
        with suppress(OSError):
            for name in os.listdir(self._inside("")):
                if self._file_name.fullmatch(name):
                    if (found := self._read(name)) and not is_wanted(found[1]):
                        self.remove(name)
                elif _DRAFT_NAME.fullmatch(name):
                    with suppress(OSError), opened(self._inside(name)) as descriptor:
                        if try_lock(descriptor, required=False):
                            self.remove(name)

    def keep_newest(self, suffix: str, count: int) -> None:
        """Of the files with that suffix that it has seen."""
        names = sorted(
            (name for name in self._seen if name.endswith(suffix)), key=lambda it: self._seen[it][1]
        )
        for name in names[:-count]:
            self.remove(name)

    def exists(self) -> bool:
        return os.path.isdir(self._path)

    def describe(self, name: str) -> str:
        return f'"{self._path}/{name}"'

    def damaged(self) -> list[str]:
        """The names of the files that are not as they were written. It reads them all."""
        try:
            names = sorted(filter(self._file_name.fullmatch, os.listdir(self._inside(""))))
        except OSError:
            return []
        bad = (name for name in names if not ((found := self._read(name)) and found[0].is_intact()))
        return [name for name in bad if os.path.lexists(self._inside(name))]  # a writer may have removed it

    def _inside(self, name: str) -> str:
        if os.path.islink(self._path):
            raise NotADirectoryError(self._path)
        return f"{self._path}/{name}"

    def _read(self, name: str) -> tuple[CacheFile, T] | None:
        try:
            with opened(f"{self._path}/{name}") as descriptor:
                return (file := _parse(descriptor, name)), self._item(file)
        except MALFORMED:
            self.remove(name)
        except OSError:  # out of reach, which is not damage
            pass
        return None


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mtime_ns, status.st_size


def _aligned(position: int) -> int:
    return position + -position % 64


def require_counts(numbers: Sequence[object]) -> None:
    if any(type(number) is not int or number < 0 for number in numbers):
        raise ValueError("a malformed header")


def _parse(descriptor: int, name: str) -> CacheFile:
    head = os.pread(descriptor, _LONGEST_HEAD, 0).partition(b"\n")[0]
    checksum, _, line = head.partition(b" ")
    if xxh3_128_hexdigest(line).encode() != checksum or (header := json.loads(line))["format"] != _FORMAT:
        raise ValueError("not a file of this format")
    require_counts([number for array in header["arrays"] for number in array])
    spans, end = [], len(head) + 1
    for length, _, _ in header["arrays"]:
        spans.append(slice(_aligned(end), _aligned(end) + length))
        end = spans[-1].stop + PADDING
    if os.fstat(descriptor).st_size != end:
        raise ValueError("the wrong length")
    data = map_file(descriptor, end) if spans else np.zeros(0, np.uint8)
    return CacheFile(name, header, [data[span] for span in spans], [tuple(a[1:]) for a in header["arrays"]])
