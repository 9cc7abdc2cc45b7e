"""What has been worked out from git's objects, in the process's memory, for all of its connections.

An object never changes, so a result holds for good if its key names the objects, and all else that it rests
on. One that follows from content in hand serves everyone. One that took reading a repository belongs to that
repository's *store* (see `stores.py`), so that it never stands in for an object that cannot be read.
"""

from __future__ import annotations

import marshal
import os
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from oncedb.forking import new_lock

State = TypeVar("State")

_ENTRY_BYTES = 400  # about what Python takes for an entry and its key
_STORES = "stores"

_Key = tuple[str, bytes, Hashable]  # the kind, the store, and the key within those


class KeptKind(NamedTuple):
    kind: str
    entries: int
    size_bytes: int
    uses: int


class _Entry:
    __slots__ = ("credit", "size", "value")

    def __init__(self, value: Any, size: int) -> None:
        self.value, self.size, self.credit = value, size, 1.0


class _Shelf:
    """Reading takes no lock. An interrupted change can only miscount `size`, and dropping counts anew."""

    def __init__(self) -> None:
        self.lock = new_lock()
        self.entries: dict[_Key, _Entry] = {}
        self.uses = Counter[str]()
        self.size = 0

    def put(self, key: _Key, entry: _Entry, budget: int) -> None:
        with self.lock:
            self.size += entry.size - (old.size if (old := self.entries.get(key)) else 0)
            self.entries[key] = entry
            if self.size > budget:
                self._shrink(budget * 3 // 4)

    def drop_store(self, store: bytes) -> None:
        with self.lock:
            self._leave({key: entry for key, entry in self.entries.items() if key[1] != store})

    def _shrink(self, size: int) -> None:
        """Those with the least credit for their size go, the oldest first. The others' credit halves."""
        worth = {key: entry.credit / entry.size for key, entry in self.entries.items()}
        best = {key[1]: worth[key] for key in sorted(worth, key=worth.__getitem__)}
        for key, entry in self.entries.items():
            entry.credit /= 2
            if key[0] == _STORES:  # without it, no result of the store would be found again
                worth[key] = 2 * best.get(entry.value[0], 0)
        left, excess = dict(self.entries), self.size - size
        for key in sorted(worth, key=worth.__getitem__):
            if excess <= 0:
                break
            excess -= left.pop(key).size
        self._leave(left)

    def _leave(self, entries: dict[_Key, _Entry]) -> None:
        self.entries, self.size = entries, sum(entry.size for entry in entries.values())


_SHELF = _Shelf()
_NAMING = new_lock()  # so that threads which meet a store at once agree on its name


class Kept(NamedTuple):
    """One statement's way to the results. With a budget of 0 it finds none, and keeps none."""

    budget: int  # in bytes, for all that the process keeps
    store: bytes = b""  # none for results that follow from content alone

    @property
    def largest(self) -> int:
        """The size above which a result is not kept."""
        return self.budget // 4

    def get(self, kind: str, key: Hashable) -> Any:
        """None if it is not kept. It must not be changed."""
        if not self.budget or (entry := _SHELF.entries.get((kind, self.store, key))) is None:
            return None
        entry.credit += 1
        _SHELF.uses[kind] += 1
        return entry.value

    def put(self, kind: str, key: Hashable, value: object, size: int) -> None:
        if (size := size + _ENTRY_BYTES) <= self.largest:
            _SHELF.put((kind, self.store, key), _Entry(value, size), self.budget)

    def load(self, kind: str, key: Hashable, default: Any = None) -> Any:
        """A copy of what was saved."""
        packed = self.get(kind, key)
        return default if packed is None else marshal.loads(packed)

    def save(self, kind: str, key: Hashable, value: Any) -> None:
        """For Python's plain values, which are packed: that makes them small, and their size known."""
        if self.budget:
            self.put(kind, key, packed := marshal.dumps(value), len(packed))

    def of_store(self, folder: str, state: State, size: int, extends: Callable[[State], bool]) -> Kept:
        """For a folder of objects. Its results are dropped unless its state `extends` the last one."""
        with _NAMING:
            store, last = self.get(_STORES, folder) or (b"", state)
            if store and not extends(last):
                _SHELF.drop_store(store)
                store = b""
            store = store or os.urandom(16)
            _SHELF.put((_STORES, b"", folder), _Entry((store, state), size + _ENTRY_BYTES), self.budget)
        return Kept(self.budget, store)


def kept_kinds() -> list[KeptKind]:
    """What is kept, by kind. Its uses are how often one of that kind has been found."""
    entries, sizes = Counter[str](), Counter[str]()
    with _SHELF.lock:
        for (kind, _, _), entry in _SHELF.entries.items():
            entries[kind] += 1
            sizes[kind] += entry.size
    return [KeptKind(kind, entries[kind], sizes[kind], _SHELF.uses[kind]) for kind in sorted(entries)]
