"""Planning makes many objects and frees few. Python would meanwhile walk the whole heap again and again."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: set[object] = set()  # that are to turn it on again


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Whoever turned it off turns it on again, so threads that plan in turn cannot keep it off."""
    was_enabled, pause = gc.isenabled(), object()
    try:
        if was_enabled:
            _pauses.add(pause)
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
            _pauses.discard(pause)


def _resume_in_child() -> None:
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
