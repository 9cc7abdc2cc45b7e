"""The PEP 249 cursor."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any, Self

from oncedb.base_connection import BaseConnection
from oncedb.errors import ClosedError
from oncedb.relations.conversion import Place, Row
from oncedb.session import Parameters, Session
from oncedb.session.answers import Answer
from oncedb.session.cursors import Cursors
from oncedb.variables import CallersVariables


class Cursor(BaseConnection):
    """Runs statements apart from other cursors, and keeps a place in a result. For one thread at a time."""

    def __init__(self, connection: Any, cursors: Cursors) -> None:
        super().__init__(cursors.open(), cursors)
        self.connection = connection
        self._is_closed = False
        self._give_back = weakref.finalize(self, _give_back, weakref.ref(cursors), self._session)

    def execute(self, sql: str = "", parameters: Parameters = None, *, query: str | None = None) -> Self:
        session = self._forget_result()
        answer = session.execute(sql if query is None else query, parameters, CallersVariables(session))
        self._keep(answer)
        return self

    def _after_many(self, answer: Answer) -> Self:
        self.rowcount = answer.rows_written
        return self

    def cursor(self) -> Cursor:
        """Another of the same connection."""
        self._open_session()
        return Cursor(self.connection, self._cursors)

    duplicate = cursor

    def commit(self) -> None:
        """Commits its own transaction, or else the connection's."""
        self._open_session().end_transaction(commit=True)

    def rollback(self) -> None:
        self._open_session().end_transaction(commit=False)

    def interrupt(self) -> None:
        """From any thread: its running statement raises `InterruptError`."""
        self._open_session().interrupt()

    def close(self) -> None:
        self._is_closed, self._place, self._runner = True, None, None
        self._session = self.connection._session  # its own may now serve another cursor, or be freed
        self._give_back()

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def __iter__(self) -> Iterator[Row]:
        return iter(self._unfetched())

    def __next__(self) -> Row:
        return next(iter(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and self._give_back.detach():
            self._cursors.give_back(self._session, failed=True)
        self.close()

    def _open_session(self) -> Session:
        if self._is_closed:
            raise ClosedError("the cursor is closed")
        return self._session

    def _unfetched(self) -> Place:
        self._open_session()
        return super()._unfetched()


def _give_back(cursors: weakref.ref[Cursors], session: Session) -> None:
    if alive := cursors():
        alive.give_back(session)
