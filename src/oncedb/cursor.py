"""The PEP 249 cursor."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Self

from oncedb.errors import InvalidInputError
from oncedb.result import Result, Row
from oncedb.session import Parameters, Session
from oncedb.session.answers import AnswerKind
from oncedb.session.cursors import Cursors
from oncedb.variables import callers_variables

Description = list[tuple[str, str, None, None, None, None, None]]


class Cursor:
    """Runs statements apart from other cursors, and keeps a place in a result. For one thread at a time."""

    def __init__(self, connection: Any, cursors: Cursors) -> None:
        self.connection = connection
        session = cursors.open()
        self._session: Session | None = session
        self._cursors = cursors
        self._give_back = weakref.finalize(self, _give_back, weakref.ref(cursors), session)
        self._rows: Iterator[Row] | None = None
        self.arraysize = 1
        self.rowcount = -1
        self.description: Description | None = None

    def execute(self, sql: str, parameters: Parameters = None) -> Self:
        session = self._forget_result()
        answer = session.execute(sql, parameters, callers_variables())
        result = Result(answer)
        self._rows = iter(result)
        if answer.kind is not AnswerKind.NOTHING:
            self.rowcount = answer.rows_written if answer.kind is AnswerKind.COUNT else len(result)
            self.description = [
                (name, type, None, None, None, None, None)
                for name, type in zip(result.columns, result.types, strict=True)
            ]
        return self

    def executemany(self, sql: str, parameter_sets: Iterable[Parameters]) -> Self:
        answer = self._forget_result().execute_many(sql, parameter_sets, callers_variables())
        self.rowcount = answer.rows_written
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, max(self.arraysize if size is None else size, 0)))

    def fetchall(self) -> list[Row]:
        return list(self)

    def close(self) -> None:
        self._session = self._rows = None
        self._give_back()

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def __iter__(self) -> Iterator[Row]:
        if self._rows is None:
            raise InvalidInputError(
                "there is no result to fetch" if self._session else "the cursor is closed"
            )
        return self._rows

    def __next__(self) -> Row:
        return next(iter(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and self._session and self._give_back.detach():
            self._cursors.give_back(self._session, failed=True)
        self.close()

    def _forget_result(self) -> Session:
        if self._session is None:
            raise InvalidInputError("the cursor is closed")
        self._rows, self.rowcount, self.description = None, -1, None
        return self._session


def _give_back(cursors: weakref.ref[Cursors], session: Session) -> None:
    if alive := cursors():
        alive.give_back(session)
