"""Connections: the way in from Python."""

from __future__ import annotations

import os
from typing import Self

from oncedb.cursor import Cursor
from oncedb.errors import UnsupportedError
from oncedb.result import Result
from oncedb.session import Parameters, Session


def connect(
    path: str | os.PathLike[str] | None = None, *, read_only: bool = False, **settings: object
) -> Connection:
    """Opens the database in a folder, making it if need be. Without a path, it is in memory.

    Any setting of `SET` can be given, such as `threads=4` or `memory_limit="2GB"`.
    """
    return Connection(Session(path, read_only=read_only, settings=settings))


class Connection:
    """Threads may share a connection. Its statements run one at a time, each on all its threads."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def sql(self, sql: str, parameters: Parameters = None) -> Result:
        """Runs one or more statements, each committed as it ends, and gives the result of the last.

        `parameters` is a sequence for `?` and `$1`, or a mapping for `$name`. Only the last statement
        can have any.
        """
        return Result(self._session.execute(sql, parameters))

    def register(self, name: str, data: object) -> None:
        """Lets this connection read a pandas frame, or anything with the Arrow stream interface, by name."""
        self._session.register(name, data)

    def unregister(self, name: str) -> None:
        self._session.unregister(name)

    def cursor(self) -> Cursor:
        self._session.check_open()
        return Cursor(self._session)

    def commit(self) -> None:
        """For PEP 249. There is nothing to do, since each statement commits."""
        self._session.check_open()

    def rollback(self) -> None:
        raise UnsupportedError("rollback is not supported: each statement commits as it ends")

    def interrupt(self) -> None:
        """From any thread: the running statement, if there is one, raises `InterruptError`."""
        self._session.interrupt()

    def close(self) -> None:
        """Waits for the running statement. Closing twice is harmless."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
