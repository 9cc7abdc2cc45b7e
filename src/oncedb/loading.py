"""Importing a module when a statement first needs it, so that a process starts quickly.

    with loading():
        from oncedb.session.statements.explain import explain

A module that is used in many places is `deferred` instead, as `pa` and `pc` are here. One that needs another
as it is imported must import that plainly.
"""

from __future__ import annotations

import gc
import logging  # noqa: F401  # first, so that a fork takes our lock before the one that `getLogger` needs
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from oncedb.forking import hold_across_fork

_MANY_MODULES = 100

_lock = threading.RLock()
hold_across_fork(_lock)


@contextmanager
def loading() -> Iterator[None]:
    """One thread imports at a time, and a fork waits for it, so nobody sees half a module.

    The cycle collector pauses meanwhile, since imports make many objects and free few.
    """
    with _lock:
        was_enabled, modules = gc.isenabled(), len(sys.modules)
        try:
            if was_enabled:
                gc.disable()
            yield
        finally:
            if was_enabled:
                if len(sys.modules) - modules >= _MANY_MODULES:
                    _skip_young_generations()
                gc.enable()


def _skip_young_generations() -> None:
    """Makes every object old without walking it, unless that would thaw what the program has frozen."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


class deferred:
    """Stands for a module, and loads it when an attribute is first read."""

    __slots__ = ("__dict__", "_name")

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        with loading():
            module = import_module(self._name)
        self.__dict__ = vars(module)  # so that later reads do not come here
        return getattr(module, attribute)


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = deferred("pyarrow"), deferred("pyarrow.compute")

__all__ = ["deferred", "loading", "pa", "pc"]
