"""A cache of the values used last, bounded both in number and in total size."""

from __future__ import annotations

from collections import OrderedDict
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """The newest value stays, whatever its size. No total is kept, so Ctrl-C cannot leave one wrong."""

    def __init__(self, most_entries: int, most_size: int) -> None:
        self._most_entries, self._most_size = most_entries, most_size
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()

    def get(self, key: Key) -> Value | None:
        if (entry := self._entries.get(key)) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Key, value: Value, size: int) -> None:
        entries = self._entries
        entries[key] = value, size
        entries.move_to_end(key)
        total = sum(size for _, size in entries.values())
        while len(entries) > 1 and (len(entries) > self._most_entries or total > self._most_size):
            _, (_, dropped) = entries.popitem(last=False)
            total -= dropped

    def items(self) -> list[tuple[Key, Value]]:
        return [(key, value) for key, (value, _) in self._entries.items()]

    def drop(self, key: Key) -> None:
        del self._entries[key]

    def clear(self) -> None:
        self._entries.clear()
