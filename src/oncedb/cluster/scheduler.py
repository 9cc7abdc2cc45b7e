"""Dask, as far as we use it: a connection to its scheduler, and the tasks of one job.

Every call to the scheduler is a coroutine on the client's own loop. The caller waits for it in short
spells, and so can be interrupted whatever becomes of the network.
"""

from __future__ import annotations

import asyncio
import re
import threading
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from oncedb.cluster.jobs import Job, Report, Share
from oncedb.errors import Error, InvalidInputError, OperationalError, UnsupportedError
from oncedb.forking import renewed_in_child

PATIENCE = 10.0  # seconds to wait for the scheduler to answer, or for it to have a worker
_SPELL = 0.05
_GOODBYE_SECONDS = 2
_CENSUS_SECONDS = 1.0  # between looks at which workers there are
_ADDRESS = re.compile(r"(tcp|tls)://(\[[0-9A-Fa-f:.]+\]|[\w.-]+):[0-9]{1,5}")


class Scheduler:
    def __init__(self, address: object) -> None:
        if not isinstance(address, str) or not _ADDRESS.fullmatch(address):
            raise InvalidInputError(f"cluster must be an address such as 'tcp://host:8786', not {address!r}")
        self._address = address
        self._line = _Line(address, lambda: None)

    def tasks(self, job: Job, check: Callable[[], None]) -> Tasks:
        """`check` is called during every wait, and may raise to end it."""
        line = self._line
        if line.is_inherited or line.client.status != "running":  # a scheduler that was lost may be back
            line.close()
            self._line = line = _Line(self._address, check)
        with _failing(self._address):
            return Tasks(line, job, check)

    def close(self) -> None:
        self._line.close()


class _Line:
    """A Dask client on a thread of its own. Dask's blocking one would wait for ever on a silent peer."""

    def __init__(self, address: str, check: Callable[[], None]) -> None:
        try:
            import distributed
        except ImportError:
            raise UnsupportedError("a cluster needs Dask", hint="pip install 'oncedb[cluster]'") from None
        connect: Any = distributed.Client
        self.address, self._loop = address, asyncio.new_event_loop()
        clients: list[Any] = []
        ended = asyncio.Event()
        thread = threading.Thread(
            target=_serve, args=(self._loop, ended, clients), name="oncedb-cluster", daemon=True
        )
        thread.start()
        self.close = weakref.finalize(self, _hang_up, self._loop, ended, thread)
        self.is_inherited = False
        renewed_in_child(self, _Line._leave_to_parent)

        def start() -> Any:
            options = {"timeout": PATIENCE, "set_as_default": False, "name": "oncedb"}
            clients.append(connect(address, asynchronous=True, **options))
            return clients[0]

        try:
            self.client = self.ask(start, check)
        except BaseException as error:
            self.close()
            if isinstance(error, Error) or not isinstance(error, Exception):
                raise
            raise OperationalError(f"cannot reach the scheduler at {address}: {error}") from None

    def _leave_to_parent(self) -> None:
        """A forked child has the sockets, but not the thread."""
        self.is_inherited = True
        self.close.detach()

    def begin(self, call: Callable[[], Awaitable[Any]]) -> Future[Any]:
        async def awaited() -> Any:
            return await call()

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop)

    def ask(self, call: Callable[[], Awaitable[Any]], check: Callable[[], None]) -> Any:
        answer, asked = self.begin(call), time.monotonic()
        try:
            while not wait([answer], _SPELL).done:
                check()
                if time.monotonic() - asked > PATIENCE:
                    raise TimeoutError(f"there was no answer within {PATIENCE:g} seconds")
            return answer.result()
        finally:
            answer.cancel()


def _serve(loop: asyncio.AbstractEventLoop, ended: asyncio.Event, clients: list[Any]) -> None:
    async def until_ended() -> None:
        await ended.wait()
        for client in clients:
            with suppress(Exception, asyncio.CancelledError):
                await client.close(timeout=_GOODBYE_SECONDS)

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(until_ended())


def _hang_up(loop: asyncio.AbstractEventLoop, ended: asyncio.Event, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(ended.set)
    if thread is not threading.current_thread():  # the collector may run on any
        thread.join(2 * _GOODBYE_SECONDS)


@contextmanager
def _failing(address: str) -> Iterator[None]:
    """Dask raises many kinds of exception, and passes on those of a worker that lacks our package."""
    try:
        yield
    except Error:
        raise
    except (Exception, asyncio.CancelledError) as error:
        lost = isinstance(error, CancelledError | asyncio.CancelledError | OSError)
        reason = "the connection was lost" if lost else f"{type(error).__name__}: {error}"
        hint = (
            None if lost else "The scheduler and every worker need the client's versions of OnceDB and Dask."
        )
        raise OperationalError(f"the cluster at {address} failed: {reason}", hint=hint) from error


class _Started(NamedTuple):
    number: int
    worker: str  # that it was meant for; Dask moves it if that one dies or lags
    future: Any


class Tasks:
    """The job is itself a task, so that each worker fetches it once, and Dask can make it anew."""

    def __init__(self, line: _Line, job: Job, check: Callable[[], None]) -> None:
        self._line, self._address, self._check = line, line.address, check
        self._name = uuid.uuid4().hex
        self._job = line.client.submit(_itself, job, key=f"oncedb-job-{self._name}")
        self._running: dict[Future[Any], _Started] = {}
        self._threads: dict[str, int] = {}  # by worker
        self._counted = self._staffed = time.monotonic()

    def has_room(self) -> bool:
        """Each worker gets a task for each thread, and one more so that it never waits for the next."""
        if not self._threads:
            self._count_workers()
        return any(spare >= 0 for spare in self._spare_threads().values())

    def start(self, number: int, share: Share) -> None:
        """Left to itself, Dask would queue every task at the first worker to hold the job."""
        spare = self._spare_threads()
        worker = max(spare, key=spare.__getitem__)
        with _failing(self._address):
            future = self._line.client.submit(
                _work,
                self._job,
                _Opaque(share),
                key=f"oncedb-{self._name}-{number}",
                workers=[worker],
                allow_other_workers=True,
            )
            self._running[self._line.begin(lambda: future)] = _Started(number, worker, future)

    def finished(self) -> list[tuple[int, str, Report]]:
        """Waits a short spell at most. Gives each task's number, the worker that ran it, and its report."""
        self._check()
        if not self._running:
            time.sleep(_SPELL)
        done = wait(self._running, _SPELL, FIRST_COMPLETED).done
        if time.monotonic() - self._counted > _CENSUS_SECONDS:
            self._count_workers()
        with _failing(self._address):
            results = [(self._running.pop(each).number, each.result()) for each in done]
        return [(number, worker, report) for number, (worker, report) in results]

    def close(self) -> None:
        """Dask cancels a task that nobody wants, and drops the job from the workers.

        The wait for each task then ends by itself. Cancelling it could cancel a request for results that
        Dask shares between waits, and every later wait would join that request.
        """
        futures = [self._job, *(started.future for started in self._running.values())]
        with suppress(Exception):
            for future in futures:
                future.release()

    def _spare_threads(self) -> dict[str, int]:
        busy = Counter(started.worker for started in self._running.values())
        return {worker: threads - busy[worker] for worker, threads in self._threads.items()}

    def _count_workers(self) -> None:
        with _failing(self._address):
            self._threads = self._line.ask(self._line.client.nthreads, self._check)
        self._counted = time.monotonic()
        if self._threads:
            self._staffed = self._counted
        elif self._counted - self._staffed > PATIENCE:
            raise OperationalError(
                f"the cluster at {self._address} has had no workers for {PATIENCE:g} seconds"
            )


class _Opaque:
    """Dask would search lists and tuples for names of its tasks."""

    def __init__(self, share: Share) -> None:
        self.share = share


def _itself(job: Job) -> Job:
    return job


def _work(job: Job, given: _Opaque) -> tuple[str, Report]:
    """Dask cannot stop a running task, so the task watches for its own cancellation."""
    from distributed import get_worker

    worker: Any = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    return worker.address, job.run(given.share, lambda: task is None or task.state == "cancelled")
