"""Makes a seekable stream of requests for ranges, several of which are under way at once."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from typing import TypeVar

from oncedb.deep_stack import DeepPool
from oncedb.forking import new_lock
from oncedb.sources.remote.store import CONNECTIONS

T = TypeVar("T")
R = TypeVar("R")

LEAST_BYTES = 1 << 16  # of a request that was not announced. A smaller gap between two ranges is fetched too
MOST_BYTES = 1 << 23
_AHEAD = 3  # requests, once a stream is read from end to end
_TASKS = 16


class RangeReader(io.RawIOBase):
    """Announced ranges are fetched at once, and held. For the rest it looks further ahead as it goes on."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, announced: Iterable[range]) -> None:
        self._fetch, self._size = fetch, size
        self._position = 0
        self._lock = new_lock()
        self._announced = {part: self._started(part) for part in _requests(announced, size)}
        self._run: dict[range, Future[bytes]] = {}  # one after another, from about the position on
        self._run_start = self._run_stop = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("a position before its start")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        with self._lock:
            stop = self._size if size < 0 else min(self._position + size, self._size)
            pieces = []
            while self._position < stop:
                part, data = self._holding(self._position, stop)
                pieces.append(memoryview(data.result())[self._position - part.start : stop - part.start])
                self._position = min(stop, part.stop)
            return b"".join(pieces)

    def abandon(self) -> None:
        """Withdraws the requests that have not been sent."""
        for request in (*self._announced.values(), *self._run.values()):
            request.cancel()

    def _holding(self, start: int, stop: int) -> tuple[range, Future[bytes]]:
        """The request for the byte at `start`, in a read up to `stop`."""
        if found := next((each for each in self._announced.items() if start in each[0]), None):
            return found
        self._run = {part: data for part, data in self._run.items() if part.stop > start}
        if not any(start in part for part in self._run) and start != self._run_stop:
            self._run, self._run_start, self._run_stop = {}, start, start
        behind = start - self._run_start
        step = min(max(stop - start, behind, LEAST_BYTES), MOST_BYTES)
        wanted = min(stop + min(behind, _AHEAD * MOST_BYTES) * (behind >= MOST_BYTES // 8), self._size)
        while self._run_stop < wanted and len(self._run) <= _AHEAD:
            part = range(self._run_stop, min(self._run_stop + step, self._size))
            self._run[part], self._run_stop = self._started(part), part.stop
        return next(iter(self._run.items()))

    def _started(self, part: range) -> Future[bytes]:
        return _requesters().submit(self._fetch, part.start, part.stop)


def _requests(ranges: Iterable[range], size: int) -> Iterator[range]:
    """Near neighbours are joined, and long ranges are cut."""
    joined: list[range] = []
    for each in sorted(filter(None, ranges), key=lambda it: it.start):
        if joined and each.start - joined[-1].stop < LEAST_BYTES:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, each.stop))
        else:
            joined.append(each)
    for each in joined:
        stop = min(each.stop, size)
        yield from (
            range(at, min(at + MOST_BYTES, stop)) for at in range(max(each.start, 0), stop, MOST_BYTES)
        )


@cache
def _requesters() -> DeepPool:
    return DeepPool(CONNECTIONS, "oncedb-fetch")


os.register_at_fork(after_in_child=_requesters.cache_clear)


def concurrently(work: Callable[[T], R], items: Sequence[T]) -> Generator[R]:
    """`map`, for work that mostly waits for a service. None of it outlives the generator."""
    if len(items) < 2:
        yield from map(work, items)
        return
    pool = DeepPool(_TASKS, "oncedb-remote")
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)
