"""Threads for compiling while a query goes on."""

from __future__ import annotations

import atexit
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from oncedb.deep_stack import start_thread
from oncedb.forking import renewed_in_child

_MOST_JOBS = 256


class _Background:
    """The process neither forks nor exits in the middle of a job: LLVM would survive neither."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._busy, self._starting = threading.Lock(), threading.Lock()
        self.locks = self._starting, self._busy  # whoever holds both keeps it between jobs
        self._thread: threading.Thread | None = None
        self._exiting = False
        renewed_in_child(self, _Background._forget_thread)
        atexit.register(self._stop)

    @property
    def is_idle(self) -> bool:
        return not self._thread

    def submit(self, job: Callable[[], object]) -> bool:
        """Whether there was room for the job."""
        with self._starting, suppress(RuntimeError):  # if no thread can be started
            if len(self._jobs) >= _MOST_JOBS or self._exiting:
                return False
            if not self._thread:
                self._thread = start_thread(self._work, "oncedb-compiler")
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

    def _forget_thread(self) -> None:
        self._thread = None

    def _stop(self) -> None:
        self._exiting = True
        self.wait()


BACKGROUND = _Background()  # optimizes code that is in use
AHEAD = _Background(), _Background()  # compile kernels that a query is about to call
