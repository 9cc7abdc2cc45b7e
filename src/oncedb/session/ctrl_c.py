"""Makes sure that Ctrl-C stops a statement.

Python raises KeyboardInterrupt wherever the main thread happens to be, and drops it if that is a finalizer
or a weak reference's callback. So while a statement runs, Ctrl-C also cancels it, as `interrupt` would.
In the code that takes and frees the writer's lock it only cancels, since an exception could leave that held.
So it does while another thread runs the statement.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from importlib import import_module
from types import FrameType
from typing import TypeVar

from oncedb.errors import InterruptError

T = TypeVar("T")

# The wrappers in `signal` try each handler as an enum, which would slow every small query.
_signal = import_module("_signal")
_LOCKING = {
    "contextlib",
    "oncedb.deep_stack",
    *(f"oncedb.session.{module}" for module in ("transactions", "rows.reclaiming")),
    *(f"oncedb.storage.{module}" for module in ("database", "transaction")),
    *(f"oncedb.storage.media.{module}" for module in ("folder", "medium", "system", "writer_lock")),
}


def stoppable(work: Callable[[], T], cancel: Callable[[], None]) -> T:
    """A program's own handler of SIGINT is left in place."""
    default, pressed = _signal.default_int_handler, False
    if (
        threading.current_thread() is not threading.main_thread()
        or _signal.getsignal(_signal.SIGINT) != default
    ):
        return work()

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        cancel()
        if frame is None or frame.f_globals.get("__name__") not in _LOCKING:
            raise KeyboardInterrupt

    try:
        _signal.signal(_signal.SIGINT, on_ctrl_c)
        outcome = work()
    except InterruptError:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        _signal.signal(_signal.SIGINT, default)
    if pressed:
        raise KeyboardInterrupt
    return outcome
