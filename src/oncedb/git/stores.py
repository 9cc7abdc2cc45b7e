"""The state of the files that hold a repository's objects, which says whether kept results still hold.

Git only adds files, until it collects garbage. So if every file is as it was, every object that could be read
still can be. If one has gone or changed, the repository is read afresh, and any damage is met again.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oncedb.git.kept import Kept
from oncedb.git.repository import Repository

_HOLDS_OBJECTS = re.compile(r"[0-9a-f]{38}|[^.].*\.(pack|idx)|multi-pack-index")


def kept_of(repository: Repository, budget: int) -> tuple[Kept, int]:
    """The repository's results, and a number that changes when it gains objects. A statement looks once."""
    if not budget:
        return Kept(0), 0
    if not (pinned := repository.pinned).store:
        folder = os.path.realpath(repository.folder / "objects")
        stamps = frozenset(stamp for store in _with_alternates(folder) for stamp in _stamps(store))
        pinned.store.append((Kept(budget).of_store(folder, stamps, repository.shallow).store, hash(stamps)))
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


def _stamps(store: str) -> Iterator[int]:
    for folder in _listing(store):
        for file in _listing(folder.path) if len(folder.name) == 2 or folder.name == "pack" else ():
            if _HOLDS_OBJECTS.fullmatch(file.name):
                with suppress(OSError):
                    status = file.stat()
                    yield hash((file.path, status.st_ino, status.st_size, status.st_ctime_ns))


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
