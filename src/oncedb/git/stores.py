"""The state of the files that hold a repository's objects, which says whether kept results still hold.

Git only adds files, until it collects garbage. So if every file is as it was, every object that could be read
still can be. If one has gone or is damaged, the repository is read afresh, and any damage is met again.
"""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oncedb.git.kept import Kept
from oncedb.git.repository import Repository

_LOOSE = re.compile("[0-9a-f]{38}")
_PACKED = re.compile(r"[^.].*\.(pack|idx)|multi-pack-index")
_FILE_BYTES = 250  # of memory, to know of one
_MOST_VERIFIED = 1 << 28  # bytes of a file
_CHECKSUM, _CHUNK = 20, 1 << 16


class _State(NamedTuple):
    files: dict[str, int]  # by path, a stamp that changes when the file does
    shallow: frozenset[str]

    def extends(self, last: _State) -> bool:
        """Git touches a file when it would write an object again, so one with a new stamp is verified."""
        if self.shallow != last.shallow or not self.files.keys() >= last.files.keys():
            return False
        return all(_is_sound(path) for path, stamp in last.files.items() if self.files[path] != stamp)


def kept_of(repository: Repository, budget: int) -> tuple[Kept, int]:
    """The repository's results, and a number that changes with its files. A statement looks once."""
    if not budget:
        return Kept(0), 0
    if not (pinned := repository.pinned).store:
        folder = os.path.realpath(repository.folder / "objects")
        files = dict(file for store in _with_alternates(folder) for file in _files(store))
        state, size = _State(files, repository.shallow), _FILE_BYTES * (len(files) + len(repository.shallow))
        kept = Kept(budget).of_store(folder, state, size, state.extends)
        pinned.store.append((kept.store, hash(frozenset(files.items()))))
    store, version = pinned.store[0]
    return Kept(budget, store), version


def _with_alternates(folder: str) -> list[str]:
    found = [folder]
    for store in found:
        with suppress(OSError, ValueError):
            for line in os.fsdecode(Path(store, "info/alternates").read_bytes()).splitlines():
                if line and (other := os.path.realpath(os.path.join(store, line))) not in found:
                    found.append(other)
    return found


def _files(store: str) -> Iterator[tuple[str, int]]:
    for folder in _listing(store):
        names = _LOOSE if len(folder.name) == 2 else _PACKED if folder.name == "pack" else None
        for file in _listing(folder.path) if names else ():
            if names and names.fullmatch(file.name):
                with suppress(OSError):
                    status = file.stat()
                    yield file.path, hash((status.st_ino, status.st_size, status.st_ctime_ns))


def _is_sound(path: str) -> bool:
    """A loose object is named by its checksum, and the other files end with theirs."""
    digest, (folder, name) = hashlib.sha1(usedforsecurity=False), os.path.split(path)
    with suppress(OSError, zlib.error), open(path, "rb") as file:
        if (size := os.fstat(file.fileno()).st_size) > _MOST_VERIFIED:
            return False
        if _LOOSE.fullmatch(name):
            inflater = zlib.decompressobj()
            while chunk := file.read(_CHUNK):
                digest.update(inflater.decompress(chunk))
            return inflater.eof and not inflater.unused_data and digest.hexdigest() == folder[-2:] + name
        for start in range(0, size - _CHECKSUM, _CHUNK):
            digest.update(file.read(min(_CHUNK, size - _CHECKSUM - start)))
        return digest.digest() == file.read()
    return False


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
