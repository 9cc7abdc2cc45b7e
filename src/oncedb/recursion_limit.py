"""Room on Python's stack: preparing a join prepares those below it first, at about 20 frames a table."""

from __future__ import annotations

import sys
import threading

FRAMES = 10_000  # calls through C, as in `map`, overflow a stack of 8 MB at about 13,000


class _RaisedLimit:
    """The limit is the whole process's, so it is put back once no connection is running a statement."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._original = 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._original = sys.getrecursionlimit()
                sys.setrecursionlimit(max(self._original, FRAMES))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and sys.getrecursionlimit() == FRAMES:
                sys.setrecursionlimit(self._original)


deep_recursion = _RaisedLimit()
