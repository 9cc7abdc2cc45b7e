"""Removes the files that commits have retired, or lists them for as long as a reader has a lease on them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress

from oncedb.file_system import Access
from oncedb.storage.media.leases import is_leased
from oncedb.storage.media.medium import FILE_NAME
from oncedb.storage.media.system import created, opened, write_at

RETIRED = "oncedb.retired"
# The generations that had some files, from the first up to the one that retired them; then their names.
_LINE = re.compile(rb"([0-9]{1,18}) ([0-9]{1,18}) ")


def remove_retired(
    folder: str, names: Collection[str], generation: int, earlier: int, access: Callable[[], Access | None]
) -> None:
    """Those that no commit from `generation` on names, and those that were listed. Raises OSError.

    `earlier` is the generation that this writer found. What a later one has listed is void, since an older
    state has been copied over the folder.
    """
    listed = _lines(folder)
    if not listed and not names:
        return
    by_birth = defaultdict[int, list[str]](list)
    for name in names:
        found = FILE_NAME.fullmatch(name)
        by_birth[int((found and found[1]) or 0)].append(name)
    new = [f"{born} {generation} {' '.join(files)}".encode() for born, files in by_birth.items()]
    waiting, descriptor = [], os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for at, line in enumerate(listed + new):
            if not (span := _LINE.match(line)) or (at < len(listed) and int(span[2]) > earlier):
                continue
            if is_leased(descriptor, int(span[1]), int(span[2])):
                waiting.append(line)
                continue
            for name in _names(line):
                with suppress(FileNotFoundError):
                    os.unlink(f"{folder}/{name}")
    finally:
        os.close(descriptor)
    if waiting != listed:
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{RETIRED}")
        if waiting:
            with created(f"{folder}/{RETIRED}", access()) as descriptor:
                write_at(descriptor, 0, b"\n".join(waiting))


def listed_as_retired(folder: str) -> set[str]:
    return {name for line in _lines(folder) for name in _names(line)}


def _lines(folder: str) -> list[bytes]:
    with suppress(OSError), opened(f"{folder}/{RETIRED}") as descriptor:
        return os.read(descriptor, os.fstat(descriptor).st_size).split(b"\n")
    return []


def _names(line: bytes) -> list[str]:
    return list(filter(FILE_NAME.fullmatch, line.decode("ascii", "replace").split()))
