"""Scans, diffs and parsing in other processes, since pygit2 and tree-sitter hold the GIL while they work.

A thread borrows a process for one call and waits for it, so there are never more processes than threads.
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
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from oncedb.errors import Error
from oncedb.git.repository import Pinned, Repository, reading
from oncedb.git.scans import Request, ScannedRows, scan

T = TypeVar("T")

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

    def run(self, call: object) -> list[Any] | str:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(pickle.dumps(call))
        self._process.stdin.flush()
        answer: list[Any] | str = pickle.load(self._process.stdout)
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


def scan_in_worker(pinned: Pinned, request: Request, known: bytes, room: int) -> list[ScannedRows]:
    with reading(pinned.location):
        Repository(pinned).refs()  # the statement's other scans must see the same ones
    return in_worker(scan, pinned, request, known, room)


def in_worker(function: Callable[..., Iterable[T]], *arguments: object) -> list[T]:
    """Where no process can make the call, or it fails, this one makes it, and raises any error."""
    answer = _ask((function, *arguments))
    return answer if isinstance(answer, list) else list(function(*arguments))


def _ask(call: object) -> list[Any] | str | None:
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
            answer = worker.run(call)
    finally:
        if answer is None:
            worker.close()
        else:
            _idle.append(worker)
    return answer


def serve() -> None:
    """A worker's life. It ends with an EOFError when the parent does."""
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    gc.disable()  # a call makes many small objects, and no cycles worth looking for meanwhile
    while select.select([requests], [], [], _IDLE_SECONDS)[0]:
        function, *arguments = pickle.load(requests)
        try:
            answer: list[Any] | str = list(function(*arguments))
        except Error as error:
            answer = error.message
        answers.write(pickle.dumps(answer))
        answers.flush()
        gc.collect(0)
