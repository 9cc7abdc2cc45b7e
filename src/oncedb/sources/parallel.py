"""Runs a stream of tasks on threads, for the work on files that happens outside the engine."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_MOST_THREADS = 8  # the caller's thread, which reads and cuts the file, cannot feed more


def in_order(tasks: Iterable[Callable[[], T]]) -> Generator[T]:
    """The tasks' results. Only a few tasks are drawn ahead, and none outlives the generator."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads, "oncedb-files")
    running: deque[Future[T]] = deque()
    try:
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
