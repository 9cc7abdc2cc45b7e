"""Machine code kept on disk between processes: a file for each kernel, in a folder of the user's own.

What is read here gets executed, so the folder and each file must be ones that nobody else can write.
Nothing here raises OSError: whatever cannot be read or written is simply compiled again.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from xxhash import xxh3_128_digest

MOST_BYTES = 32 << 20
_TRIMMED_EVERY = 128  # files, on average. Their keys decide, so that processes need share no count
_LARGEST_FILE = 1 << 20
_BLOCK = 4096  # the least that a file takes
_CHECKSUM = 16  # bytes, before the code
_OUR_NAME = re.compile(r"[0-9a-f]{32}\.(code|[0-9a-f]{16}\.part)")


def folder() -> str | None:
    """None if the cache is turned off. It never depends on the working directory."""
    path = os.environ.get("ONCEDB_CODE_CACHE")
    if not path:
        caches = os.environ.get("XDG_CACHE_HOME", "")
        path = os.path.join(
            caches if os.path.isabs(caches) else os.path.expanduser("~/.cache"), "oncedb/code"
        )
    return path if os.path.isabs(path) else None


def load(key: bytes) -> bytes | None:
    """`key` is a 16-byte hash of everything that the code depends on."""
    if not (path := folder()):
        return None
    with suppress(OSError), _opened_folder(path) as parent:
        with open(f"{key.hex()}.code", "rb", opener=partial(_open, parent)) as file:
            _require_private(status := os.fstat(file.fileno()))
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
                return None
            checksum, code = file.read(_CHECKSUM), file.read()
            with suppress(OSError):
                os.utime(file.fileno())  # the files used longest ago go first
        return code if checksum == xxh3_128_digest(key + code) else None
    return None


def store(key: bytes, code: bytes) -> None:
    """Without a sync: a file that a crash cuts short fails its checksum."""
    if not (path := folder()) or _CHECKSUM + len(code) > _LARGEST_FILE:
        return
    with suppress(OSError):
        os.makedirs(path, 0o700, exist_ok=True)
        with _opened_folder(path) as parent:
            if key[0] % _TRIMMED_EVERY == 0:
                _trim(parent)
            part = f"{key.hex()}.{os.urandom(8).hex()}.part"
            try:
                with open(part, "xb", opener=partial(_open, parent)) as file:
                    file.write(xxh3_128_digest(key + code) + code)
                os.replace(part, f"{key.hex()}.code", src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                with suppress(OSError):
                    os.unlink(part, dir_fd=parent)
                raise


@contextmanager
def _opened_folder(path: str) -> Iterator[int]:
    """Files are named from the descriptor, so the folder cannot be swapped once it has been checked."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(os.fstat(descriptor))
        yield descriptor
    finally:
        os.close(descriptor)


def _open(parent: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=parent)


def _require_private(status: os.stat_result) -> None:
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user could have written it")


def _trim(parent: int) -> None:
    files = []
    for name in filter(_OUR_NAME.fullmatch, os.listdir(parent)):
        with suppress(OSError):  # another process may be trimming too
            status = os.lstat(name, dir_fd=parent)
            files.append((status.st_mtime_ns, -(-status.st_size // _BLOCK) * _BLOCK, name))
    total = 0
    for _, size, name in sorted(files, reverse=True):
        if (total := total + size) > MOST_BYTES:
            with suppress(OSError):
                os.unlink(name, dir_fd=parent)
