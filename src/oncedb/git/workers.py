"""Scans in other processes, since pygit2 holds the GIL while it reads.

A thread borrows a process for one scan and waits for it, so there are never more processes than threads.
They are started afresh, not forked, and import this module and nothing of the user's. One that has been
idle for a while ends.
"""

from __future__ import annotations

import atexit
import gc
import os
import pickle
import select
import subprocess
import sys
from contextlib import suppress

from oncedb.errors import FileError
from oncedb.git.repository import Pinned, Repository, reading
from oncedb.git.scans import Batch, Request, scan

_IDLE_SECONDS = 60
_START = "import sys; sys.path[:] = sys.argv[1:]; from oncedb.git.workers import serve; serve()"


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *(os.fspath(path) for path in sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def run(self, pinned: Pinned, request: Request) -> list[Batch] | str:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(pickle.dumps((pinned, request)))
        self._process.stdin.flush()
        answer: list[Batch] | str = pickle.load(self._process.stdout)
        return answer

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def stop_workers() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


def scan_in_worker(pinned: Pinned, request: Request) -> list[Batch]:
    """As `scan`. Where no process can do it, or the scan fails, this one does it, and raises any error."""
    with reading(pinned.location):
        Repository(pinned).refs()  # the statement's other scans must see the same ones
    answer = _ask(pinned, request)
    return answer if isinstance(answer, list) else list(scan(pinned, request))


def _ask(pinned: Pinned, request: Request) -> list[Batch] | str | None:
    if not sys.executable or getattr(sys, "frozen", False):  # the executable is then the user's program
        return None
    try:
        worker = _idle.pop()
    except IndexError:
        try:
            worker = _Worker()
        except OSError:
            return None
    answer = None
    try:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            answer = worker.run(pinned, request)
    finally:
        if answer is None:
            worker.close()
        else:
            _idle.append(worker)
    return answer


def serve() -> None:
    """A worker's life. It ends with an EOFError when the parent does."""
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    gc.disable()  # a scan makes many small objects, and no cycles worth looking for meanwhile
    while select.select([requests], [], [], _IDLE_SECONDS)[0]:
        try:
            answer: list[Batch] | str = list(scan(*pickle.load(requests)))
        except FileError as error:
            answer = error.message
        answers.write(pickle.dumps(answer))
        answers.flush()
        gc.collect(0)
