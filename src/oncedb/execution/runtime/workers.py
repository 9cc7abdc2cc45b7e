"""The threads that call kernels, and the way back from a kernel into Python."""

from __future__ import annotations

import ctypes
import queue
import threading
from array import array
from collections.abc import Callable, Generator, Sequence
from typing import Any

from oncedb.codegen.code import AMOUNT, GRANTED, HOST, REQUEST
from oncedb.columns.vectors import Array, address
from oncedb.deep_stack import start_thread
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import Run
from oncedb.forking import renewed_in_child

_CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Team:
    """The workers of one execution of a kernel. The first failure stops them all."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.workers: list[Worker] = []
        self.failure: BaseException | None = None
        self.report: Callable[[], None] = lambda: None

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error


class Worker:
    """One thread's frame, and the memory that the frame points to."""

    def __init__(self, run: Run, results: Results, number: int, cells: Sequence[int]) -> None:
        self.run, self.results, self.number = run, results, number
        self.frame = array("q", cells)
        self.held: dict[object, Any] = {}

    def point(self, cell: int, target: Array) -> None:
        self.held[cell] = target
        self.frame[cell] = address(target)

    def call(self, kernel: Callable[[int], int], requests: Sequence[Callable[..., None]], team: Team) -> int:
        try:
            host = _idle_hosts.pop()
        except IndexError:
            host = _Host()
        host.serving = self, requests, team
        self.frame[HOST] = host.address
        status = kernel(self.frame.buffer_info()[0])
        host.serving = None
        if team.failure is None:
            _idle_hosts.append(host)
        return status


class _Host:
    """Answers a kernel's requests.

    Python raises KeyboardInterrupt at the first bytecode it runs after Ctrl-C. In a plain callback that is
    before any `try`, and ctypes would print and drop it; a generator resumes inside its `try`.
    """

    def __init__(self) -> None:
        self.serving: tuple[Worker, Sequence[Callable[..., None]], Team] | None = None
        server = self._serve()
        next(server)
        self._callback = _CALLBACK(server.send)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _serve(self) -> Generator[None, object, None]:
        try:
            while True:
                yield
                self._answer()
        except BaseException as error:
            if self.serving is None or isinstance(error, GeneratorExit):
                raise
            self.serving[2].fail(error)
        yield

    def _answer(self) -> None:
        assert self.serving
        worker, requests, team = self.serving
        if team.failure is None:
            team.run.check()
            requests[worker.frame[REQUEST]](worker, worker.frame[AMOUNT])
            if worker.number == 0:
                team.report()
            worker.frame[REQUEST] = GRANTED


_idle_hosts: list[_Host] = []


class _Job:
    def __init__(self, work: Callable[[int], None], number: int, team: Team) -> None:
        self.task: tuple[Callable[[int], None], int, Team] | None = work, number, team
        self.busy = threading.Lock()

    def perform(self) -> None:
        with self.busy:
            task, self.task = self.task, None
            if task:
                _guarded(*task)

    def settle(self) -> None:
        """Waits for the job if it has started, and withdraws it if not."""
        with self.busy:
            self.task = None


def _guarded(work: Callable[[int], None], number: int, team: Team) -> None:
    try:
        work(number)
    except BaseException as error:
        team.fail(error)


class Pool:
    """Helper threads for the whole process. The caller works too, so a busy pool delays nothing."""

    def __init__(self) -> None:
        self._start_empty()
        renewed_in_child(self, Pool._start_empty)

    def _start_empty(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._threads = 0

    def run(self, work: Callable[[int], None], count: int, team: Team) -> None:
        """Calls `work(0)` here and `work(n)` on up to `count - 1` helpers, which share the work."""
        jobs = [_Job(work, number, team) for number in range(1, count)]
        while self._threads < len(jobs):
            self._threads += 1
            start_thread(self._help, "oncedb")
        try:
            for job in jobs:
                self._jobs.put(job)
            _guarded(work, 0, team)
            for job in jobs:
                job.settle()
        except BaseException as error:
            team.fail(error)
            for job in jobs:
                job.settle()
        if team.failure:
            for worker in team.workers:  # the error's traceback keeps them, and would keep their memory
                worker.held.clear()
            raise team.failure

    def _help(self) -> None:
        while True:
            self._jobs.get().perform()


POOL = Pool()


def for_each(run: Run, count: int, work: Callable[[int], None], threads: int | None = None) -> None:
    """Calls `work` with each index below `count`, on up to so many of the run's threads."""
    pending = iter(range(count))

    def take_turns(_: int) -> None:
        for index in pending:
            run.check()
            work(index)

    POOL.run(take_turns, min(run.resources.threads, count if threads is None else threads), Team(run))
