"""One thread for compiling that nobody waits for."""

from __future__ import annotations

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_MOST_JOBS = 256


class _Background:
    """The process neither forks nor exits in the middle of a job: LLVM would survive neither."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._busy, self._starting = threading.Lock(), threading.Lock()
        self._thread: threading.Thread | None = None
        self._exiting = False
        os.register_at_fork(before=self._hold, after_in_parent=self._release, after_in_child=self._forget)
        atexit.register(self._stop)

    def submit(self, job: Callable[[], None]) -> bool:
        """Whether there was room for the job."""
        with self._starting, suppress(RuntimeError):  # if no thread can be started
            if len(self._jobs) >= _MOST_JOBS or self._exiting:
                return False
            if not self._thread:
                thread = threading.Thread(target=self._work, name="oncedb-compiler", daemon=True)
                thread.start()
                self._thread = thread
            self._jobs.append(job)
            return True
        return False

    def wait(self) -> None:
        """Until no job is left."""
        while thread := self._thread:
            thread.join()

    def _work(self) -> None:
        while True:
            with self._starting:
                if not self._jobs or self._exiting:
                    self._thread = None
                    return
                job = self._jobs.popleft()
            with self._busy, suppress(Exception):  # the code that it would have replaced still serves
                job()

    def _hold(self) -> None:
        self._starting.acquire()
        self._busy.acquire()

    def _release(self) -> None:
        self._busy.release()
        self._starting.release()

    def _forget(self) -> None:
        self._thread = None
        self._release()

    def _stop(self) -> None:
        self._exiting = True
        self.wait()


BACKGROUND = _Background()
