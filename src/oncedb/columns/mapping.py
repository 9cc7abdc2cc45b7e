"""Files as arrays."""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import tempfile
import weakref

import numpy as np

from oncedb.columns.vectors import Array, address

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_MAP_FAILED = ctypes.c_void_p(-1).value
_MAP_FIXED = 0x10
_ZEROS = 1 << 20
_addresses: set[int] = set()  # of the mappings that there are


class _Mapping:
    """Unmaps itself when the last array over it goes. Python's own mmap would hold a descriptor."""

    def __init__(self, descriptor: int, size: int, writable: bool, flags: int = mmap.MAP_SHARED) -> None:
        _addresses.add(start := _map(None, size, writable, flags, descriptor))
        weakref.finalize(self, _unmap, start, size).atexit = False
        data = start, not writable
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}


def _map(at: int | None, size: int, writable: bool, flags: int, descriptor: int) -> int:
    start: int = _libc.mmap(at, size, mmap.PROT_READ | mmap.PROT_WRITE * writable, flags, descriptor, 0)
    if start == _MAP_FAILED:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return start


def _unmap(start: int, size: int) -> None:
    _addresses.discard(start)
    _libc.munmap(start, size)


def mapping_count() -> int:
    return len(_addresses)


def mapped(descriptor: int, size: int, *, writable: bool = False) -> Array:
    """The first `size` bytes of a file that has them. The descriptor can then be closed."""
    return np.asarray(_Mapping(descriptor, size, writable))


def private_memory(size: int) -> Array:
    """Zero bytes, of which only the pages that are written take room."""
    try:
        return np.asarray(_Mapping(-1, size, True, mmap.MAP_PRIVATE | mmap.MAP_ANON))
    except OSError as error:
        raise MemoryError from error


def lay_file_under(memory: Array, descriptor: int, size: int) -> int:
    """Puts the whole pages among a file's first bytes at the start of `private_memory`. Returns their size.

    Writing to one then copies it, and never changes the file.
    """
    if size := min(size, len(memory)) // mmap.PAGESIZE * mmap.PAGESIZE:
        _map(address(memory), size, True, mmap.MAP_PRIVATE | _MAP_FIXED, descriptor)
    return size


def default_temp_directory() -> str:
    """/var/tmp comes before /tmp, which is often kept in memory."""
    for folder in (os.environ.get("TMPDIR"), "/var/tmp"):
        if folder and os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK):
            return folder
    return "/tmp"


def unnamed_file(folder: str, size: int) -> Array:
    """`size` zero bytes, in a file that goes with the array or with the process."""
    with tempfile.TemporaryFile(buffering=0, prefix="oncedb-spill-", dir=folder) as file:
        _claim_blocks(file.fileno(), size)
        return mapped(file.fileno(), size, writable=True)


def _claim_blocks(descriptor: int, size: int) -> None:
    """A disk that filled up under a mapping with holes would kill the process."""
    if hasattr(os, "posix_fallocate"):
        try:
            return os.posix_fallocate(descriptor, 0, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise
    while size:
        size -= os.write(descriptor, bytes(min(size, _ZEROS)))
