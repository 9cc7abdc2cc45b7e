"""`--rules`: a workload that follows the data, on a thread of its own, and can be read anew."""

from __future__ import annotations

import asyncio
import glob
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, closing
from dataclasses import replace

from oncedb.data_classes import dataclass
from oncedb.engine.runner import Progress
from oncedb.errors import Error
from oncedb.server.notices import Notices, notices_of
from oncedb.server.sessions import Sessions
from oncedb.session import Session
from oncedb.workloads.evaluating import Evaluator
from oncedb.workloads.evaluation import Evaluation, details_of, task_of
from oncedb.workloads.live import POLL_SECONDS, Live
from oncedb.workloads.reading import read_tasks
from oncedb.workloads.rules import Alerts
from oncedb.workloads.tasks import Task, heirs_among

_RETRY_SECONDS = 5
_INSISTENCE = 0.05  # seconds between interrupts

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    latest: Evaluation | None = None
    alerts: Alerts | None = None  # as of the last step that told of the present


class _TakingTurns(Session):
    """It stores series in its turn, like every other writer of the server."""

    def __init__(self, sessions: Sessions) -> None:
        super().__init__(sessions.database)
        self._loop, self._turn = asyncio.get_running_loop(), sessions.turn_to_write

    def load_metrics(self, sources: Sequence[object], progress: Progress | None = None) -> int:
        asyncio.run_coroutine_threadsafe(self._turn.acquire(), self._loop).result()
        try:
            return super().load_metrics(sources, progress)
        finally:
            self._loop.call_soon_threadsafe(self._turn.release)


class Rules:
    """Making one reads the files. Only its thread changes `statuses` and the counts."""

    def __init__(self, sessions: Sessions, patterns: Sequence[str], notices: Notices | None) -> None:
        self._sessions, self._patterns, self._notices = sessions, patterns, notices
        self._loop = asyncio.get_running_loop()
        self._reloads: set[asyncio.Task[Error | None]] = set()
        self._one_reload = asyncio.Lock()
        self._change: tuple[list[Task], Future[None]] | None = None  # for the thread to make
        self.statuses = dict.fromkeys(self._read(), Status())
        self.evaluations, self.failures = Counter[str](), Counter[str]()  # by group
        self.loaded_at, self.is_loaded = time.time(), True  # the last success, and the last attempt

    def reload(self) -> asyncio.Future[Error | None]:
        """Gives the error that kept the old rules in force, if any. It goes on though nobody waits."""
        self._reloads.add(task := asyncio.create_task(self._reload()))
        task.add_done_callback(self._reloads.discard)
        return asyncio.shield(task)

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        if not self._patterns:
            yield
            return
        session, stop = self._set_up(_TakingTurns(self._sessions)), threading.Event()
        thread = threading.Thread(target=self._follow, args=(session, stop), name="oncedb-rules", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            while thread.is_alive():
                session.interrupt()
                await asyncio.sleep(_INSISTENCE)
            for task in self._reloads:
                task.cancel()

    def _set_up(self, session: Session) -> Session:
        """The operator wrote the SQL, so it is as in `oncedb run`: the default dialect, with files."""
        self._sessions.set_up(session, self._sessions.profile)
        session.settings = session.settings.changed("dialect", "duckdb")
        session.settings = session.settings.changed("enable_external_access", True)
        return session

    def _read(self) -> list[Task]:
        if not self._patterns:
            return []
        paths = {os.path.abspath(path): path for pattern in self._patterns for path in _files(pattern)}
        with closing(self._set_up(Session(self._sessions.database))) as session:
            return read_tasks(list(paths.values()), session)

    async def _reload(self) -> Error | None:
        async with self._one_reload:
            try:
                if self._patterns:
                    made = Future[None]()
                    self._change = await asyncio.to_thread(self._read), made
                    await asyncio.wrap_future(made)
            except Error as error:
                self.is_loaded = False
                _log.error("the rules were not reloaded, and stay as they were: %s", error)
                return error
            self.loaded_at, self.is_loaded = time.time(), True
            return None

    def _follow(self, session: Session, stop: threading.Event) -> None:
        live = Live(session, Evaluator(session, list(self.statuses)))
        while not stop.is_set():
            try:
                self._make_change(live)
                for evaluation in live.caught_up(patient=True):
                    if stop.is_set():
                        return
                    self._note(evaluation, live)
                stop.wait(POLL_SECONDS)
            except Exception as error:
                if not stop.is_set():
                    _log.error("the rules have failed: %s", error, exc_info=not isinstance(error, Error))
                    stop.wait(_RETRY_SECONDS)

    def _make_change(self, live: Live) -> None:
        if self._change is None:
            return
        (tasks, made), self._change = self._change, None
        heirs = heirs_among(tasks, list(self.statuses))
        try:
            live.change(tasks, heirs)
        except Exception as error:
            made.set_exception(error)
            return
        inherited = {heir: self.statuses[task] for task, heir in heirs.items()}
        self.statuses = dict.fromkeys(tasks, Status()) | inherited
        if self._notices:
            self._loop.call_soon_threadsafe(self._notices.hand_over, heirs)
        made.set_result(None)

    def _note(self, evaluation: Evaluation, live: Live) -> None:
        task, error, alerts = task_of(evaluation), evaluation.error, details_of(evaluation).alerts
        status = self.statuses[task]
        self.evaluations[task.group or ""] += 1
        self.failures[task.group or ""] += error is not None
        if error and str(error) != str(status.latest and status.latest.error):
            _log.warning("at %s: %s", evaluation.time, error)
        if status.latest is None or error is None or evaluation.time >= status.latest.time:
            status = replace(status, latest=evaluation)
        is_news = alerts and (status.alerts is None or alerts.time > status.alerts.time)
        if alerts and is_news and live.is_current(task, alerts.time):
            status = replace(status, alerts=alerts)
            if self._notices:
                self._loop.call_soon_threadsafe(self._notices.post, task, notices_of(alerts), alerts.time)
        self.statuses[task] = status


def _files(pattern: str) -> list[str]:
    """As in Prometheus, a glob may match nothing."""
    if os.path.exists(pattern) or glob.escape(pattern) == pattern:
        return [pattern]
    if not (found := sorted(glob.glob(pattern))):
        _log.warning('no file of rules matches "%s"', pattern)
    return found
