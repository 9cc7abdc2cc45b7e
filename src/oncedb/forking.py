"""What a forked child must renew: it has only the forking thread, and whatever the others left half done."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from operator import methodcaller
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_renewals: WeakKeyDictionary[Any, Callable[[Any], object]] = WeakKeyDictionary()
_FREE = methodcaller("_at_fork_reinit")  # as `logging` and `threading` free theirs


def renewed_in_child(owner: T, renew: Callable[[T], object]) -> T:
    """A child calls `renew(owner)` if the owner still lives. `renew` must not refer to the owner itself."""
    _renewals[owner] = renew
    return owner


def new_lock() -> threading.Lock:
    """Free in a child, so what it guards must be sound between any two steps."""
    return renewed_in_child(threading.Lock(), _FREE)


def new_reentrant_lock() -> threading.RLock:
    return renewed_in_child(threading.RLock(), _FREE)


def hold_across_fork(*locks: AbstractContextManager[Any]) -> None:
    """A fork waits for these, in order. They guard what a child could not use if it were half done."""
    forking = threading.local()

    def take() -> None:
        forking.held = held = ExitStack()
        for lock in locks:
            held.enter_context(lock)

    def free() -> None:
        forking.held.close()

    os.register_at_fork(before=take, after_in_parent=free, after_in_child=free)


def _renew_all() -> None:
    for owner, renew in list(_renewals.items()):
        renew(owner)


os.register_at_fork(after_in_child=_renew_all)
