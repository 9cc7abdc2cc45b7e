"""`--rules`: a workload that follows the data, on a thread of its own."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from oncedb.engine.runner import Progress
from oncedb.errors import Error
from oncedb.server.service import Service
from oncedb.session import Session
from oncedb.workloads import Workload
from oncedb.workloads.evaluation import task_of

_RETRY_SECONDS = 5
_INSISTENCE = 0.05  # seconds between interrupts

_log = logging.getLogger(__name__)


class _TakingTurns(Session):
    """It stores series in its turn, like every other writer of the server."""

    def __init__(self, service: Service) -> None:
        super().__init__(service.sessions.database)
        self._loop, self._turn = asyncio.get_running_loop(), service.sessions.turn_to_write

    def load_metrics(self, sources: Sequence[object], progress: Progress | None = None) -> int:
        asyncio.run_coroutine_threadsafe(self._turn.acquire(), self._loop).result()
        try:
            return super().load_metrics(sources, progress)
        finally:
            self._loop.call_soon_threadsafe(self._turn.release)


@asynccontextmanager
async def following(service: Service, path: str) -> AsyncIterator[None]:
    """The file is the operator's, so its SQL is as in `oncedb run`: the default dialect, with files."""
    session, stop = _TakingTurns(service), threading.Event()
    service.sessions.set_up(session, service.sessions.profile)
    session.settings = session.settings.changed("dialect", "duckdb").changed("enable_external_access", True)
    workload = Workload(session, path)

    def follow() -> None:
        while not stop.is_set():
            try:
                for evaluation in workload.follow(stop=stop):
                    earlier = service.evaluations.get(key := task_of(evaluation))
                    if earlier is None or evaluation.error is None or evaluation.time >= earlier.time:
                        service.evaluations[key] = evaluation
                    if evaluation.error and str(evaluation.error) != str(earlier and earlier.error):
                        _log.warning("at %s: %s", evaluation.time, evaluation.error)
            except Exception as error:
                if not stop.is_set():
                    _log.error("the rules have failed: %s", error, exc_info=not isinstance(error, Error))
                    stop.wait(_RETRY_SECONDS)

    thread = threading.Thread(target=follow, name="oncedb-rules", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        while thread.is_alive():
            session.interrupt()
            await asyncio.sleep(_INSISTENCE)
