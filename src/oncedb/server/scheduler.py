"""Decides what runs when, and with what. Everything here happens on the event loop.

Queries that arrive together form a batch. A few runs go at a time, but one that has lasted no longer counts
as one of the few, so quick queries overtake it. To stop a statement, cancel the task that awaits it.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import field
from typing import Any, TypeVar

from oncedb.bounded_cache import BoundedCache
from oncedb.data_classes import dataclass
from oncedb.engine.runner import Progress, Runner
from oncedb.errors import Error
from oncedb.metrics.times import Period
from oncedb.promql.label_sets import SeriesRuns
from oncedb.server.planning import LIGHT, Experience
from oncedb.server.sessions import Profile, Sessions
from oncedb.session import Session
from oncedb.session.answers import Answer
from oncedb.session.promql import on_grids
from oncedb.session.requests import PromqlRequest, Request

T = TypeVar("T")

LARGEST_BATCH = 64
PATIENCE = 1.0  # seconds that a batch may outlast what is expected of it, before its queries go alone

_YOUNG_RUNS = 2  # more would only contend for the interpreter, and make smaller batches
_YOUTH = 0.1  # seconds
_QUICK = 0.25  # seconds; slower queries are batched only with those of a like duration
_REMEMBERED_DURATIONS = 512
_INSISTENCE = 0.02  # seconds between interrupts, since a session forgets one that comes too early


@dataclass(eq=False)
class _Run:
    """Work for one thread, on one session."""

    due: float = 0.0
    started: float | None = None
    session: Session | None = None  # until it has ended
    is_stopping: bool = False
    step: tuple[str, float] = ("running", 0.0)

    def report(self, label: str, fraction: float) -> None:
        self.step = label, fraction

    def stop(self) -> None:
        self.is_stopping = True
        if self.session:
            self.session.interrupt()
            asyncio.get_running_loop().call_later(_INSISTENCE, self.stop)


@dataclass(eq=False, kw_only=True)
class _Solo(_Run):
    work: Callable[[Progress], Any]
    outcome: asyncio.Future[Any]


@dataclass(eq=False, kw_only=True)
class _QueryGroup(_Run):
    profile: Profile
    pace: int | None  # None: no other query may join
    tickets: list[_Ticket] = field(default_factory=list)
    cpu_seconds: float = 0.0  # of its own thread


class Watch:
    """Where a client's statement has got to."""

    def __init__(self) -> None:
        self.run: _Run | None = None

    def progress(self) -> tuple[str, float]:
        """In words, and from 0 to 1."""
        run = self.run
        if run is None or run.started is None:
            return "waiting", 0.0
        label, fraction = run.step
        if run.session and (partitions := run.session.partitions) and partitions[1]:
            label, fraction = (
                f"{label}, {partitions[0]}/{partitions[1]} partitions",
                partitions[0] / partitions[1],
            )
        if isinstance(run, _QueryGroup) and len(run.tickets) > 1:
            label += f", in a batch of {len(run.tickets)}"
        return label, fraction


@dataclass(eq=False)
class _Ticket:
    request: Request
    watch: Watch
    outcome: asyncio.Future[Answer]


class Scheduler:
    def __init__(self, sessions: Sessions, window: float, most_running: int) -> None:
        self.counts: Counter[str] = Counter(queries=0, batches=0, batched_queries=0, split_batches=0)
        self._sessions, self._window, self._most_running = sessions, window, most_running
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(most_running, "oncedb-server")
        self._waiting: deque[_Solo | _QueryGroup] = deque()
        self._running: set[_Run] = set()
        self._durations: BoundedCache[int, float] = BoundedCache(_REMEMBERED_DURATIONS)
        self._experience, self._runner = Experience(), Runner(sessions.profile.settings)
        self._timer: asyncio.TimerHandle | None = None

    @property
    def running(self) -> int:
        return len(self._running)

    async def query(
        self, request: Request, profile: Profile, watch: Watch | None = None, *, expects_company: bool = True
    ) -> Answer:
        self.counts["queries"] += 1
        ticket = _Ticket(request, watch or Watch(), self._loop.create_future())
        batch = self._batch_for(ticket, profile, self._window if expects_company else 0)
        batch.tickets.append(ticket)
        ticket.watch.run = batch
        self._dispatch()
        try:
            return await ticket.outcome
        except asyncio.CancelledError:
            self._withdraw(ticket)
            raise

    def at_once(self, text: str, period: Period) -> SeriesRuns | None:
        """A PromQL query's result, if that takes so little time that a thread would add much to it."""
        try:
            runs = on_grids(self._runner, text, period, self._sessions.database.snapshot(), hurried=True)
        finally:
            self._runner.end()
        self.counts["queries"] += runs is not None
        return runs

    async def alone(
        self,
        session: Session,
        work: Callable[[Progress], T],
        watch: Watch | None = None,
        *,
        may_write: bool = False,
    ) -> T:
        """If cancelled, it waits for the work to stop. Only a write that reached its end is reported."""
        run = _Solo(session=session, work=work, outcome=self._loop.create_future())
        if watch:
            watch.run = run
        self._waiting.append(run)
        self._dispatch()
        while not run.outcome.done():
            try:
                await asyncio.wait([run.outcome])
            except asyncio.CancelledError:
                if run.started is None:
                    self._waiting.remove(run)
                    raise
                run.stop()
        if run.is_stopping and (run.outcome.exception() or not may_write):
            raise asyncio.CancelledError
        result: T = run.outcome.result()
        return result

    async def close(self) -> None:
        """Once nothing awaits a statement."""
        await asyncio.to_thread(self._threads.shutdown)

    def _batch_for(self, ticket: _Ticket, profile: Profile, delay: float) -> _QueryGroup:
        """A batch takes in more queries until it starts, so batches grow with the load."""
        pace = math.ceil(math.log(max(self._duration(ticket) / _QUICK, 1), 4)) if self._window else None
        if isinstance(ticket.request, PromqlRequest) and self._duration(ticket) < LIGHT:
            pace, delay = None, 0  # it would share nothing
        for run in reversed(self._waiting) if pace is not None else ():
            if not isinstance(run, _QueryGroup) or len(run.tickets) >= LARGEST_BATCH:
                continue
            if (run.pace, run.profile) == (pace, profile):
                return run
        self._waiting.append(batch := _QueryGroup(self._loop.time() + delay, profile=profile, pace=pace))
        return batch

    def _duration(self, ticket: _Ticket) -> float:
        """What the same text took last. An unknown query is taken for a quick one."""
        return self._durations.get(hash(ticket.request.text)) or 0.0

    def _dispatch(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting and len(self._running) < self._most_running:
            comings_of_age = sorted((run.started or 0) + _YOUTH for run in self._running)
            room = comings_of_age[-_YOUNG_RUNS] if len(comings_of_age) >= _YOUNG_RUNS else 0
            if (moment := max(self._waiting[0].due, room)) > self._loop.time():
                self._timer = self._loop.call_at(moment, self._dispatch)
                return
            self._start(self._waiting.popleft())

    def _start(self, run: _Solo | _QueryGroup) -> None:
        run.started = self._loop.time()
        self._running.add(run)
        work = run.work if isinstance(run, _Solo) else self._work_of(run)
        future = self._loop.run_in_executor(self._threads, work, run.report)
        future.add_done_callback(lambda _: self._end(run, future))

    def _work_of(self, batch: _QueryGroup) -> Callable[[Progress], list[Answer | Error]]:
        batch.session = session = self._sessions.borrow(batch.profile)
        batch.tickets.sort(key=lambda ticket: ticket.request.text)  # the same queries make the same batch
        requests = [ticket.request for ticket in batch.tickets]
        if len(requests) > 1:
            self.counts.update(batches=1, batched_queries=len(requests))
            expected = sum(map(self._duration, batch.tickets))
            self._loop.call_later(PATIENCE + 2 * expected, self._split, batch)
        jointly = self._experience.is_worth_planning(requests)

        def work(progress: Progress) -> list[Answer | Error]:
            started = time.thread_time()
            outcomes = session.batch(requests, progress, jointly=jointly)
            batch.cpu_seconds = time.thread_time() - started
            return outcomes

        return work

    def _end(self, run: _Solo | _QueryGroup, future: asyncio.Future[Any]) -> None:
        self._running.remove(run)
        failure = future.exception()
        if isinstance(run, _Solo):
            _settle(run.outcome, failure or future.result())
        else:
            self._end_batch(run, failure or future.result())
        run.session = None
        self._dispatch()

    def _end_batch(self, batch: _QueryGroup, result: Sequence[Answer | Error] | BaseException) -> None:
        assert batch.session and batch.started is not None
        self._sessions.give_back(batch.profile, batch.session)
        seconds = self._loop.time() - batch.started
        if isinstance(result, BaseException) and len(batch.tickets) > 1:
            self._split(batch)  # nothing says whose failure it is
        elif not batch.is_stopping:
            self._experience.timed([ticket.request for ticket in batch.tickets], seconds, batch.cpu_seconds)
            outcomes = [result] if isinstance(result, BaseException) else result
            for ticket, outcome in zip(batch.tickets, outcomes, strict=True):
                if len(outcomes) == 1 or seconds < self._duration(ticket):
                    self._durations.put(hash(ticket.request.text), seconds)
                _settle(ticket.outcome, outcome)
        batch.tickets = []

    def _split(self, batch: _QueryGroup) -> None:
        """So that a slow query holds up nobody else."""
        if batch.tickets and not batch.is_stopping:
            self.counts["split_batches"] += 1
            self._regroup(batch, [[ticket] for ticket in batch.tickets])

    def _withdraw(self, ticket: _Ticket) -> None:
        """A batch that is running stops, and starts again without the query."""
        batch = ticket.watch.run
        if not isinstance(batch, _QueryGroup) or ticket not in batch.tickets:
            return
        if batch.started is None:
            batch.tickets.remove(ticket)
            if not batch.tickets:
                self._waiting.remove(batch)
            return
        if len(batch.tickets) == 1:
            seconds = max(self._loop.time() - batch.started, self._duration(ticket))
            self._durations.put(hash(ticket.request.text), seconds)
        self._regroup(batch, [[other for other in batch.tickets if other is not ticket]])

    def _regroup(self, batch: _QueryGroup, groups: Sequence[list[_Ticket]]) -> None:
        batch.tickets = []
        batch.stop()
        for tickets in filter(None, groups):
            self._waiting.appendleft(again := _QueryGroup(profile=batch.profile, pace=None, tickets=tickets))
            for ticket in tickets:
                ticket.watch.run = again
        self._dispatch()


def _settle(future: asyncio.Future[Any], outcome: object) -> None:
    with suppress(asyncio.InvalidStateError):  # it was cancelled a moment ago
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
