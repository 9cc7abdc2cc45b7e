"""The one mechanism for learned work: when an item is built, brought up to date, and evicted.

An item has a stable key, and a stamp of what it was made from. Each run that it would have sped up credits it
with the time that it would have saved, and it is built once that has reached what building costs. All of it
is disposable: delete it, and no answer changes. So none of it may fail a query.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.errors import FileError, OutOfMemoryError, OutOfRangeError, UnsupportedError
from oncedb.storage import Snapshot

Key = TypeVar("Key", bound=Hashable)

# No reason to fail a query, which can do without the item.
OBSTACLES = (OutOfMemoryError, MemoryError, FileError, OutOfRangeError, UnsupportedError)


@dataclass(frozen=True)
class Item:
    """One that has been built."""

    is_current: bool  # by its stamp. If not, it may yet be extended
    size: int  # in bytes
    credit: float


class Kind(ABC, Generic[Key]):
    """A kind says how its items are kept and made. Credits and costs are in any unit of its own choosing."""

    def __init__(self, runner: Runner) -> None:
        self.seconds = 0.0  # spent building and extending, in all
        self._runner = runner

    def want(self, snapshot: Snapshot, key: Key, saving: float) -> bool:
        """Credits an item, and builds it if it is due. Returns whether a later run should ask again.

        One that the user has declared is due at once, even with no `saving`.
        """
        with suppress(*OBSTACLES):
            if self._is_settled(snapshot, key):
                return False
            if not self.is_declared(snapshot, key):
                if not self.learns:
                    return False
                if not saving or self._add_credit(snapshot, key, saving) < self._cost(snapshot, key):
                    return True
            self.build(snapshot, key)
            self._evict(snapshot, key)
            return not self._is_settled(snapshot, key)
        return False

    def build(self, snapshot: Snapshot, key: Key) -> None:
        with self._working_on(key):
            self._build(snapshot, key)

    def catch_up(self, snapshot: Snapshot, is_needed: Callable[[Key], bool]) -> None:
        """Extends or retires the outdated items that a statement may use."""
        for key, item in self.items(snapshot).items():
            if not item.is_current and is_needed(key):
                with suppress(*OBSTACLES), self._working_on(key):
                    self._extend(snapshot, key)

    def _evict(self, snapshot: Snapshot, newest: Key) -> None:
        """Down to the budget, those with the least credit for their size first. Declared ones stay."""
        items = self.items(snapshot)
        excess = sum(item.size for item in items.values()) - self._budget(snapshot)
        for key in sorted(items, key=lambda key: items[key].credit / max(items[key].size, 1)):
            if excess > 0 and not self._is_same(key, newest) and not self.is_declared(snapshot, key):
                self._drop(snapshot, key)
                excess -= items[key].size

    @contextmanager
    def _working_on(self, key: Key) -> Iterator[None]:
        self._runner.report(self._describe(key), 0.0)
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    # What each kind supplies

    @property
    @abstractmethod
    def learns(self) -> bool:
        """Its switch. Items that are declared or built are used all the same."""

    @abstractmethod
    def items(self, snapshot: Snapshot) -> Mapping[Key, Item]: ...

    @abstractmethod
    def is_declared(self, snapshot: Snapshot, key: Key) -> bool: ...

    @abstractmethod
    def _is_settled(self, snapshot: Snapshot, key: Key) -> bool:
        """Whether it is there, or is known to be impossible."""

    @abstractmethod
    def _add_credit(self, snapshot: Snapshot, key: Key, saving: float) -> float:
        """Returns its credit so far."""

    @abstractmethod
    def _cost(self, snapshot: Snapshot, key: Key) -> float: ...

    @abstractmethod
    def _budget(self, snapshot: Snapshot) -> int:
        """The bytes that its items may take."""

    @abstractmethod
    def _describe(self, key: Key) -> str:
        """The work of building it, for a progress bar."""

    @abstractmethod
    def _build(self, snapshot: Snapshot, key: Key) -> None: ...

    @abstractmethod
    def _drop(self, snapshot: Snapshot, key: Key) -> None:
        """Its credit goes too."""

    def _extend(self, snapshot: Snapshot, key: Key) -> None:
        self._drop(snapshot, key)

    def _is_same(self, item: Key, wanted: Key) -> bool:
        """Whether building `wanted` may have given that item."""
        return item == wanted
