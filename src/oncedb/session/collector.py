"""Planning makes many objects and frees few. Python would meanwhile walk the whole heap again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Whoever turned it off turns it on again, so threads that plan in turn cannot keep it off."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
