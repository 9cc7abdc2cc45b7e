"""Room on the stack: preparing a join prepares those below it first, at about 20 frames a table.

That takes a higher recursion limit, and a thread whose own stack can bear it. One with a small stack hands
such work to a thread of ours, and waits.
"""

from __future__ import annotations

import contextvars
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

from oncedb.forking import new_lock

T = TypeVar("T")

FRAMES = 10_000  # calls through C, as in `map`, overflow a stack of 8 MB at about 13,000
_ENOUGH = 15 << 19  # bytes: 8 MB, less what the system keeps of them
_OUR_STACKS = 16 << 20


class _RaisedLimit:
    """The limit is the whole process's, so it is put back once no connection is running a statement."""

    def __init__(self) -> None:
        self._lock = new_lock()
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


def _stack_bytes() -> int:
    """Of the calling thread; 0 if the system does not tell."""
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if hasattr(libc, "pthread_get_stacksize_np"):  # macOS
        libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return int(libc.pthread_get_stacksize_np(thread))
    size, attributes = ctypes.c_size_t(), (ctypes.c_int64 * 32)()
    if hasattr(libc, "pthread_getattr_np") and not libc.pthread_getattr_np(thread, attributes):
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
    return size.value


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.is_deep = _stack_bytes() >= _ENOUGH


_this_thread = _ThisThread()
_sizing = new_lock()
_idle: list[SimpleQueue[Callable[[], None]]] = []  # each is how one of our threads is given work
os.register_at_fork(after_in_child=_idle.clear)


def has_deep_stack() -> bool:
    return _this_thread.is_deep


@contextmanager
def _starting_deep_threads() -> Iterator[None]:
    """Python has one stack size, for the whole process, so that is put back."""
    with _sizing:
        usual = threading.stack_size(_OUR_STACKS)
        try:
            yield
        finally:
            threading.stack_size(usual)


def start_thread(work: Callable[[], object], name: str) -> threading.Thread:
    """A daemon with a deep stack."""

    def run() -> None:
        _this_thread.is_deep = True
        work()

    thread = threading.Thread(target=run, name=name, daemon=True)
    with _starting_deep_threads():
        thread.start()
    return thread


class DeepPool(ThreadPoolExecutor):
    """For tasks that read nested values while the limit is raised."""

    def submit(self, task: Callable[..., T], /, *args: Any, **options: Any) -> Future[T]:
        with _starting_deep_threads():
            return super().submit(task, *args, **options)


def on_deep_stack(work: Callable[..., T], *args: Any) -> T:
    """`work(*args)`, under the raised limit, and on this thread if its stack allows."""
    with deep_recursion:
        return work(*args) if _this_thread.is_deep else _elsewhere(work, args)


def _elsewhere(work: Callable[..., T], args: tuple[Any, ...]) -> T:
    """The work is over when this returns or raises, whatever a signal's handler does meanwhile."""
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        start_thread(lambda: _serve(jobs), "oncedb-deep")
    context, outcome = contextvars.copy_context(), Future[T]()

    def job() -> None:
        try:
            outcome.set_result(context.run(work, *args))
        except BaseException as error:
            outcome.set_exception(error)

    jobs.put(job)
    try:
        return outcome.result()
    finally:
        outcome.exception()
        _idle.append(jobs)


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        jobs.get()()
