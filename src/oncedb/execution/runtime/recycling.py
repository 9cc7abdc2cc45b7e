"""The memory of large arrays, kept for a few seconds after its last use.

The system clears each page that it hands out, which takes longer than a kernel does to fill it, and malloc
reuses only small blocks.
"""

from __future__ import annotations

import time
import weakref
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from oncedb.columns import vectors
from oncedb.columns.vectors import PADDING, Array
from oncedb.deep_stack import start_thread
from oncedb.forking import new_lock, renewed_in_child
from oncedb.machine import memory_bytes

_LEAST_BYTES = 1 << 21
_KEPT_SECONDS = 10.0
_SHARE_OF_MEMORY = 1 / 8  # the most that is kept
_WASTE = 1.25  # a block serves an array that is smaller by up to this factor


class _Lease:
    """Lives as long as any array over its block."""

    def __init__(self, block: Array, size: int) -> None:
        self.__array_interface__ = block[:size].__array_interface__


class _Recycler:
    """The collector may hand a block back between any two steps, so each change is one step."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[float, Array]] = {}  # the oldest first
        self._watching = new_lock()  # taken once, by whoever starts the thread
        renewed_in_child(self, _Recycler.release)

    def allocate(self, count: int, dtype: DTypeLike) -> Array:
        """A padded array."""
        size = count * np.dtype(dtype).itemsize + PADDING
        if size < _LEAST_BYTES:
            return vectors.allocate(count, dtype)
        block = self._take(size)
        weakref.finalize(lease := _Lease(block, size), self._keep, block).atexit = False
        if self._watching.acquire(blocking=False):
            with suppress(RuntimeError):  # if no thread can be started
                start_thread(self._watch, "oncedb-memory")
        return np.ndarray(count, dtype, np.asarray(lease))

    def release(self) -> None:
        self._kept.clear()

    def _take(self, size: int) -> Array:
        for key, (_, block) in sorted(self._kept.copy().items(), key=lambda kept: len(kept[1][1])):
            if size <= len(block) <= size * _WASTE and self._kept.pop(key, None) is not None:
                return block
        try:
            return np.empty(size, np.uint8)
        except MemoryError:
            self.release()
            return np.empty(size, np.uint8)

    def _keep(self, block: Array) -> None:
        self._kept[id(block)] = time.monotonic(), block
        kept = self._kept.copy()
        excess = sum(len(each) for _, each in kept.values()) - _most_kept()
        for key, (_, oldest) in kept.items():
            if excess <= 0:
                break
            self._kept.pop(key, None)
            excess -= len(oldest)

    def _watch(self) -> None:
        while True:
            time.sleep(_KEPT_SECONDS / 2)
            for key in [
                key for key, (at, _) in self._kept.copy().items() if time.monotonic() - at > _KEPT_SECONDS
            ]:
                self._kept.pop(key, None)


@cache
def _most_kept() -> float:
    return memory_bytes() * _SHARE_OF_MEMORY


RECYCLER = _Recycler()
