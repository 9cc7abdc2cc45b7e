"""The process's open databases. Connections to one share its plans, links and verified columns."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from weakref import WeakKeyDictionary, WeakValueDictionary

from oncedb.forking import new_lock, renewed_in_child
from oncedb.session.opening import open_database
from oncedb.storage import Database
from oncedb.storage.tampering import FileStates, file_states, is_tampered_with

LINGER = 10.0  # seconds for which a database stays open after a connection has closed, for the next one
_MOST_LINGERING = 4


class OpenDatabases:
    def __init__(self) -> None:
        self._lock = new_lock()
        self._start_empty()
        renewed_in_child(self, OpenDatabases._start_empty)

    def _start_empty(self) -> None:
        self._open = WeakValueDictionary[tuple[str, bool], Database]()
        self._states = WeakKeyDictionary[Database, FileStates]()  # when a connection last came or went
        self._lingering: dict[Database, bool] = {}  # whether it was released since the timer last rang
        self._timer: threading.Timer | None = None

    def get(self, path: str | os.PathLike[str] | None, *, read_only: bool) -> Database:
        """It is opened afresh if anything but a commit has changed its files."""
        if path is None:
            return open_database(read_only=read_only)
        database = self._open.get((os.path.abspath(os.path.expanduser(os.fsdecode(path))), read_only))
        with self._lock:
            if database and self._is_intact(database):
                return database
        database = open_database(path, read_only=read_only)
        assert database.path
        self._states[database] = file_states(database)
        self._open[database.path, read_only] = database
        return database

    def release(self, database: Database) -> None:
        """A connection to it has closed."""
        with self._lock, suppress(RuntimeError):  # no thread starts once Python is shutting down
            if self._open.get(key := (database.path or "", database.read_only)) is not database:
                return
            if not LINGER or not self._is_intact(database):
                del self._open[key]
                return
            self._wind_up()
            self._lingering.pop(database, None)
            self._lingering = dict([*self._lingering.items(), (database, True)][-_MOST_LINGERING:])

    def _is_intact(self, database: Database) -> bool:
        before, self._states[database] = self._states[database], file_states(database)
        return not is_tampered_with(database, before, self._states[database])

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
