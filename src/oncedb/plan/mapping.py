"""Files as arrays."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref

import numpy as np

from oncedb.plan.vectors import Array

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_MAP_FAILED = ctypes.c_void_p(-1).value


class _Mapping:
    """Unmaps itself when the last array over it goes. Python's own mmap would hold a descriptor."""

    def __init__(self, descriptor: int, size: int, writable: bool) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE * writable
        address = _libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
        if address == _MAP_FAILED:
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        weakref.finalize(self, _libc.munmap, address, size).atexit = False
        data = address, not writable
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}


def mapped(descriptor: int, size: int, *, writable: bool = False) -> Array:
    """The first `size` bytes of a file that has them. The descriptor can then be closed."""
    return np.asarray(_Mapping(descriptor, size, writable))
