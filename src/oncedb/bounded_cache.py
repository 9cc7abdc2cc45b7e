"""A cache from `cachetools` that is bounded both in number and in total size, and that survives Ctrl-C."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import Cache, FIFOCache, LRUCache

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedCache(Generic[Key, Value]):
    """Drops the least recently used, or with `fifo` the oldest. The newest stays, whatever its size.

    It takes no lock: it is for one thread at a time.
    """

    def __init__(self, most_entries: int, most_size: int | None = None, *, fifo: bool = False) -> None:
        self._most_entries, self._most_size, self._fifo = most_entries, most_size or most_entries, fifo
        self.clear()

    def clear(self) -> None:
        policy = FIFOCache if self._fifo else LRUCache
        self._entries: Cache[Key, tuple[Value, int]] = policy(self._most_size, itemgetter(1))

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Key) -> Value | None:
        try:
            return self._entries[key][0]
        except KeyError:
            return None

    def items(self) -> list[tuple[Key, Value]]:
        """This counts as no use of them."""
        return [(key, Cache.__getitem__(self._entries, key)[0]) for key in self._entries]

    def put(self, key: Key, value: Value, size: int = 1) -> None:
        def change() -> None:
            self._entries[key] = value, min(size, self._most_size)
            if len(self._entries) > self._most_entries:
                self._entries.popitem()

        self._whole_or_empty(change)

    def drop(self, key: Key) -> None:
        self._whole_or_empty(lambda: self._entries.pop(key, None))

    def _whole_or_empty(self, change: Callable[[], object]) -> None:
        """Ctrl-C within a change could leave the entries, their order and their total at odds for good."""
        try:
            change()
        except BaseException:
            self.clear()
            raise
