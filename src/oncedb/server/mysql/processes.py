"""The open connections: SHOW PROCESSLIST, SHOW STATUS and KILL. None of them waits for a turn."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.redaction import masked_sql
from oncedb.server.accounts import Account
from oncedb.server.mysql.errors import Code, Refusal
from oncedb.server.mysql.listings import listing
from oncedb.server.scheduler import Scheduler, Watch
from oncedb.session.answers import Answer

_COLUMNS = "Id", "User", "Host", "db", "Command", "Time", "State", "Info", "Progress"
_SHOWN_TEXT = 100  # characters, without FULL
_MOST_IDS = 2**31 - 1


@dataclass(eq=False)
class Process:
    id: int
    host: str
    stop_query: Callable[[], None]
    disconnect: Callable[[], None]
    account: Account | None = None  # until it has logged in
    database: str | None = None
    text: str | None = None  # of the statement in hand
    watch: Watch = field(default_factory=Watch)
    since: float = field(default_factory=time.monotonic)

    def turn_to(self, text: str | None) -> None:
        self.text, self.watch, self.since = text, Watch(), time.monotonic()


class Processes:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._open: dict[int, Process] = {}
        self._connections, self._started = 0, time.monotonic()

    def __len__(self) -> int:
        return len(self._open)

    def add(self, host: str, stop_query: Callable[[], None], disconnect: Callable[[], None]) -> Process:
        while (id := self._connections % _MOST_IDS + 1) in self._open:
            self._connections += 1
        self._connections += 1
        process = self._open[id] = Process(id, host, stop_query, disconnect)
        return process

    def remove(self, process: Process) -> None:
        del self._open[process.id]

    def disconnect_all(self) -> None:
        for process in list(self._open.values()):
            process.disconnect()

    def kill(self, asker: Account, id: int, *, only_query: bool) -> None:
        if (process := self._open.get(id)) is None or process.account is None:
            raise Refusal(Code.UNKNOWN_THREAD, f"there is no connection {id}")
        if not asker.oversees(process.account):
            raise Refusal(Code.KILL_DENIED, f"connection {id} is another user's")
        (process.stop_query if only_query else process.disconnect)()

    def listing(self, asker: Account, *, full: bool) -> Answer:
        rows = []
        for each in self._open.values():
            if each.account and asker.oversees(each.account):
                state, fraction = ("", 0.0) if each.text is None else each.watch.progress()
                text = each.text and masked_sql(each.text)[: None if full else _SHOWN_TEXT]
                text = text and text.encode(errors="replace").decode()
                doing = "Sleep" if text is None else "Query", int(time.monotonic() - each.since), state, text
                rows.append(
                    (each.id, each.account.name, each.host, each.database, *doing, round(fraction * 100, 1))
                )
        return listing(_COLUMNS, rows)

    def status(self) -> dict[str, int]:
        return {name.capitalize(): count for name, count in self._scheduler.counts.items()} | {
            "Connections": self._connections,
            "Threads_connected": len(self),
            "Threads_running": self._scheduler.running,
            "Uptime": int(time.monotonic() - self._started),
        }
