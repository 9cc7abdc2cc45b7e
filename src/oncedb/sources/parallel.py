"""Runs a stream of tasks on threads, for the work on files that happens outside the engine."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from oncedb.deep_stack import DeepPool
from oncedb.machine import cores

T = TypeVar("T")

_MOST_THREADS = 8  # the caller's thread, which reads and cuts the file, cannot feed more


def in_order(tasks: Iterable[Callable[[], T]], threads: int = _MOST_THREADS) -> Generator[T]:
    """The tasks' results. Only a few tasks are drawn ahead, and none outlives the generator."""
    threads = min(cores(), threads)
    pool = DeepPool(threads, "oncedb-files")
    running: deque[Future[T]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > max(threads, 2):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
