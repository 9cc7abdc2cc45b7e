"""The operating system's files, mappings and threads, as storage needs them. POSIX only."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

from oncedb.columns.mapping import mapped
from oncedb.columns.vectors import Array
from oncedb.deep_stack import DeepPool
from oncedb.errors import FileError
from oncedb.file_system import Access
from oncedb.forking import renewed_in_child
from oncedb.machine import cores

T = TypeVar("T")

_libc = ctypes.CDLL(None, use_errno=True)
_sync_file_range = getattr(_libc, "sync_file_range", None)  # Linux has it
_SYNC_FILE_RANGE_WRITE = 2
_SYNC_THREADS = 7  # they wait for the disk, which serves several at once


def failure(action: str, path: str, error: OSError) -> FileError:
    return FileError(f'cannot {action} "{path}": {error.strerror or error}')


@contextmanager
def failing_as(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(action, path, error) from error


def open_file(path: str, flags: int, mode: int = 0o666) -> int:
    """Opens a regular file; never through a symbolic link, and never waiting on a pipe."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return descriptor


@contextmanager
def opened(path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = open_file(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def create_file(path: str, access: Access | None) -> int:
    """Without `access`, the umask decides."""
    descriptor = open_file(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if access else 0o666)
    if access:
        access.give_to(descriptor)
    return descriptor


@contextmanager
def created(path: str, access: Access | None) -> Iterator[int]:
    descriptor = create_file(path, access)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, *, required: bool = True) -> bool:
    """False if another has the lock. Unless it is `required`, a file system may do without."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        if required:
            raise
    return True


def release(descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def write_at(descriptor: int, start: int, data: bytes | Array) -> None:
    rest = memoryview(data) if isinstance(data, bytes) else data.data
    while rest:
        written = os.pwrite(descriptor, rest, start)
        rest, start = rest[written:], start + written


def start_writeback(descriptor: int, start: int, length: int) -> None:
    """Lets the disk begin now, so that a later fsync has little left to wait for."""
    if _sync_file_range is not None:
        _sync_file_range(descriptor, ctypes.c_int64(start), ctypes.c_int64(length), _SYNC_FILE_RANGE_WRITE)


def map_file(descriptor: int, size: int, status: os.stat_result | None = None) -> Array:
    """The first `size` bytes, read-only. Checks the length, since reading past the end is a SIGBUS."""
    if (found := (status or os.fstat(descriptor)).st_size) < size:
        raise OSError(errno.EIO, f"it is cut short, at {found} of {size} bytes")
    return mapped(descriptor, size)


def run_all(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The tasks' results, in order. No task is still running when this returns or raises."""
    if len(tasks) < 2 or (threads := cores()) < 2:
        return [task() for task in tasks]
    with DeepPool(threads, "oncedb-storage") as pool:
        return list(pool.map(lambda task: task(), tasks))


def run_syncs(syncs: Sequence[Callable[[], None]]) -> None:
    """As `run_all`, on threads that stay for the next commit."""
    others = []
    try:
        for each in syncs[1:]:
            others.append(_sync_threads().submit(each))
        syncs[0]()
    finally:
        wait(others)
    for other in others:
        other.result()


@cache
def _sync_threads() -> DeepPool:
    return renewed_in_child(DeepPool(_SYNC_THREADS, "oncedb-sync"), lambda _: _sync_threads.cache_clear())
