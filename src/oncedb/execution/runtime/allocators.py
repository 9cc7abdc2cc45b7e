"""Keeps malloc and the pools from sitting on freed memory, which a limit on the process would count."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys

from oncedb.execution.runtime.recycling import RECYCLER
from oncedb.loading import pa

_SHARE_OF_LIMIT = 16  # the process may grow by one such part before freed memory is given back
_LEAST_GROWTH = 1 << 21
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc has it


def _anonymous_bytes() -> int:
    """0 where the system does not say."""
    try:
        descriptor = os.open("/proc/self/statm", os.O_RDONLY)
    except OSError:
        return 0
    try:
        _, resident, shared, *_ = os.read(descriptor, 256).split()
    finally:
        os.close(descriptor)
    return (int(resident) - int(shared)) * mmap.PAGESIZE


class _Tidier:
    def __init__(self) -> None:
        self._least = _anonymous_bytes()  # since memory was last given back

    def __call__(self, limit: int) -> None:
        """Cheap unless the process has grown by much of `limit`, since freed memory is quicker to reuse."""
        self._least = min(self._least, now := _anonymous_bytes())
        if now - self._least > max(limit // _SHARE_OF_LIMIT, _LEAST_GROWTH):
            RECYCLER.release()
            if "pyarrow" in sys.modules:
                pa.default_memory_pool().release_unused()
            if _malloc_trim:
                _malloc_trim(0)
            self._least = _anonymous_bytes()


give_back_freed_memory = _Tidier()
