"""A progress bar on standard error: only on a terminal, and only once work has lasted a while."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_DELAY_SECONDS = 1.0
_FORMAT = "{desc} {percentage:3.0f}% {bar} {elapsed}"


class _Bar:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._lock = threading.Lock()  # workers report from their own threads
        self._bar: Any = None

    def update(self, label: str, fraction: float) -> None:
        if time.monotonic() - self._started < _DELAY_SECONDS:
            return
        with self._lock:
            if self._bar is None:
                from tqdm import tqdm

                self._bar = tqdm(desc=label, total=1.0, leave=False, miniters=0, bar_format=_FORMAT)
            self._bar.set_description_str(label, refresh=False)
            self._bar.update(min(fraction, 1.0) - self._bar.n)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """What to report progress to. The bar is erased at the end of the block."""
    bar = _Bar()
    try:
        yield bar.update if sys.stderr.isatty() else None
    finally:
        bar.close()
