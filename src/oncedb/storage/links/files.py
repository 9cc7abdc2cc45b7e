"""The files of the link cache: a checksum, a line of JSON, then padded arrays of bytes.

They are disposable, so they are published by rename, without a lock or a sync, and no failure is an error.
"""

from __future__ import annotations

import json
import os
import re
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum

import numpy as np
from xxhash import xxh3_128_hexdigest

from oncedb.columns.vectors import PADDING, Array
from oncedb.data_classes import dataclass
from oncedb.storage.extents import checksums, new_token
from oncedb.storage.folder import Folder
from oncedb.storage.system import created, map_file, opened, try_lock, write_at

Versions = tuple[tuple[str, ...], tuple[str, ...]]  # the ids of the child's key columns, and of the parent's

_FORMAT = 1
_FILE_NAME = re.compile(r"[0-9a-f]{32}\.(notes|parents|children)")
_DRAFT_NAME = re.compile(r"[0-9a-f]{24}\.new")
_GREATEST_FACT = 2**62
_CLOCK_TICK = 20_000_000  # nanoseconds within which two changes may get one modification time


class Role(StrEnum):
    NOTES = "notes"
    PARENTS = "parents"
    CHILDREN = "children"


@dataclass(frozen=True, eq=False)
class Item:
    """One thing known about one join. It stays readable after its file is removed."""

    versions: Versions
    role: Role
    facts: Mapping[str, int]  # a missing fact is 0
    arrays: Sequence[Array] = ()  # padded uint8
    checksums: Sequence[tuple[int, ...]] = ()  # one for each array, if they came from a file
    marks: tuple[tuple[int, ...], ...] = ()  # of the state that it holds for: the child's, then the parent's

    @property
    def name(self) -> str:
        return f"{xxh3_128_hexdigest(json.dumps(self.versions).encode())}.{self.role}"

    @property
    def size(self) -> int:
        return sum(map(len, self.arrays))

    def is_intact(self) -> bool:
        return all(checksums(a) == expected for a, expected in zip(self.arrays, self.checksums, strict=False))


class LinkFolder:
    def __init__(self, database: str, *, writable: bool) -> None:
        self._path = os.path.join(database, "links")
        self._database, self._writable = Folder(database), writable
        self._modified: int | None = None
        self._seen: dict[str, tuple[int, ...]] = {}

    def news(self) -> list[Item]:
        """The items that others have written since the last call. Their arrays are mapped, not read."""
        items = []
        with suppress(OSError):
            status = os.lstat(self._path)
            if status.st_mtime_ns == self._modified or not stat.S_ISDIR(status.st_mode):
                return []
            self._modified = (
                status.st_mtime_ns if abs(time.time_ns() - status.st_mtime_ns) > _CLOCK_TICK else None
            )
            earlier, self._seen = self._seen, {}
            for name in filter(_FILE_NAME.fullmatch, os.listdir(self._path)):
                with suppress(OSError):
                    self._seen[name] = _identity(os.lstat(f"{self._path}/{name}"))
                    if self._seen[name] != earlier.get(name) and (item := self._read(name)):
                        items.append(item)
        return items

    def write(self, item: Item) -> None:
        if not self._writable:
            return
        header = {
            "format": _FORMAT,
            "versions": item.versions,
            "facts": item.facts,
            "marks": item.marks,
            "arrays": [[len(array), *checksums(array)] for array in item.arrays],
        }
        line = json.dumps(header).encode()
        head = b"%s %s\n" % (xxh3_128_hexdigest(line).encode(), line)
        draft = f"{new_token()}.new"
        try:
            if (access := self._database.access(self._inside(item.name))) is None:
                return  # the database is gone
            with suppress(FileExistsError):
                os.mkdir(self._path, 0o700)
                access.for_folder().give_to(self._path)
            with created(self._inside(draft), access) as descriptor:
                try_lock(descriptor, required=False)  # which shows that its writer lives
                write_at(descriptor, 0, head)
                end = len(head)
                for array in item.arrays:
                    write_at(descriptor, _aligned(end), array)
                    end = _aligned(end) + len(array) + PADDING
                    # Written, since reading a hole in a mapped file can need room, and is a SIGBUS without.
                    write_at(descriptor, end - PADDING, bytes(PADDING))
                self._seen[item.name] = _identity(os.fstat(descriptor))
                os.replace(self._inside(draft), self._inside(item.name))
        except OSError:
            self.remove(draft)

    def remove(self, name: str) -> None:
        if self._writable:
            with suppress(OSError):
                os.unlink(self._inside(name))

    def remove_stale(self, live: Mapping[str, object]) -> None:
        """Removes the items that name a column outside `live`, and drafts whose writer died."""
        with suppress(OSError):
            for name in os.listdir(self._inside("")):
                if _FILE_NAME.fullmatch(name):
                    if (item := self._read(name)) and not is_current(item.versions, live):
                        self.remove(name)
                elif _DRAFT_NAME.fullmatch(name):
                    with suppress(OSError), opened(self._inside(name)) as descriptor:
                        if try_lock(descriptor, required=False):
                            self.remove(name)

    def describe(self, name: str) -> str:
        return f'"{self._path}/{name}"'

    def damaged(self) -> list[str]:
        """The names of the files that are not as they were written. It reads them all."""
        try:
            names = sorted(filter(_FILE_NAME.fullmatch, os.listdir(self._inside(""))))
        except OSError:
            return []
        bad = (name for name in names if not ((item := self._read(name)) and item.is_intact()))
        return [name for name in bad if os.path.lexists(self._inside(name))]  # a writer may have removed it

    def _inside(self, name: str) -> str:
        if os.path.islink(self._path):
            raise NotADirectoryError(self._path)
        return f"{self._path}/{name}"

    def _read(self, name: str) -> Item | None:
        try:
            with opened(f"{self._path}/{name}") as descriptor:
                item = _parse(descriptor, Role(name.partition(".")[2]))
            if item.name == name:
                return item
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            pass
        except OSError:  # out of reach, which is not damage
            return None
        self.remove(name)
        return None


def is_current(versions: Versions, live: Mapping[str, object]) -> bool:
    return all(version in live for side in versions for version in side)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mtime_ns, status.st_size


def _aligned(position: int) -> int:
    return position + -position % 64


def _parse(descriptor: int, role: Role) -> Item:
    head = os.pread(descriptor, 1 << 16, 0).partition(b"\n")[0]
    checksum, _, line = head.partition(b" ")
    if xxh3_128_hexdigest(line).encode() != checksum or (header := json.loads(line))["format"] != _FORMAT:
        raise ValueError("not a link file of this format")
    numbers = [*header["facts"].values(), *(number for array in header["arrays"] for number in array)]
    marks = tuple(map(tuple, header.get("marks", ())))  # none if it was written for format version 1
    numbers += (number for mark in marks for number in mark)
    child, parent = (tuple(map(str, side)) for side in header["versions"])
    if any(type(number) is not int or number < 0 for number in numbers) or not 0 < len(child) == len(parent):
        raise ValueError("a malformed header")
    if any(fact > _GREATEST_FACT for fact in header["facts"].values()):
        raise ValueError("a count that nothing could reach")

    spans, end = [], len(head) + 1
    for length, _, _ in header["arrays"]:
        spans.append(slice(_aligned(end), _aligned(end) + length))
        end = spans[-1].stop + PADDING
    if os.fstat(descriptor).st_size != end:
        raise ValueError("the wrong length")
    data = map_file(descriptor, end) if spans else np.zeros(0, np.uint8)
    expected = [tuple(array[1:]) for array in header["arrays"]]
    return Item((child, parent), role, header["facts"], [data[span] for span in spans], expected, marks)
