"""The process's open databases. Connections to one share its plans, links and verified columns."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from weakref import WeakValueDictionary

from oncedb.forking import new_lock, renewed_in_child
from oncedb.session.opening import open_database
from oncedb.storage import Database

LINGER = 10.0  # seconds for which a database stays open after a connection has closed, for the next one
_MOST_LINGERING = 4


class OpenDatabases:
    def __init__(self) -> None:
        self._lock = new_lock()
        self._start_empty()
        renewed_in_child(self, OpenDatabases._start_empty)

    def _start_empty(self) -> None:
        self._open = WeakValueDictionary[tuple[str, bool], Database]()
        self._lingering: dict[Database, bool] = {}  # whether it was released since the timer last rang
        self._timer: threading.Timer | None = None

    def get(self, path: str | os.PathLike[str] | None, *, read_only: bool) -> Database:
        """It is opened afresh if anything but a commit has changed its files."""
        if path is None:
            return open_database(read_only=read_only)
        database = self._open.get((os.path.abspath(os.path.expanduser(os.fsdecode(path))), read_only))
        with self._lock:
            if database and database.is_intact():
                return database
        database = open_database(path, read_only=read_only)
        assert database.path
        self._open[database.path, read_only] = database
        return database

    def release(self, database: Database) -> None:
        """A connection to it has closed."""
        with self._lock, suppress(RuntimeError):  # no thread starts once Python is shutting down
            if self._open.get(key := (database.path or "", database.read_only)) is not database:
                return
            if not LINGER or not database.is_intact():
                del self._open[key]
                return
            self._wind_up()
            self._lingering.pop(database, None)
            self._lingering = dict([*self._lingering.items(), (database, True)][-_MOST_LINGERING:])

    def _wind_up(self) -> None:
        if self._timer is None:
            timer = threading.Timer(LINGER / 2, self._ring)
            timer.daemon = True
            timer.start()
            self._timer = timer

    def _ring(self) -> None:
        with self._lock, suppress(RuntimeError):
            self._timer = None
            self._lingering = {database: False for database, is_new in self._lingering.items() if is_new}
            if self._lingering:
                self._wind_up()


OPEN_DATABASES = OpenDatabases()
