"""A PEP 249 connection as SQLAlchemy and dbt presume it, which OnceDB's own, like DuckDB's, is not.

All its cursors have the connection's transaction and temporary tables, and only rows have a description.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Self

from oncedb.connection import Connection
from oncedb.errors import InvalidInputError
from oncedb.relations.conversion import Row
from oncedb.result import Result
from oncedb.session import Parameters, Session
from oncedb.session.answers import Answer, AnswerKind


class Driver:
    """A transaction reads the latest commit until its first change, which waits for any other writer.

    So two of them never conflict. With `reads_committed` off, it reads one snapshot, as in plain SQL.
    """

    def __init__(self, path: str | None, settings: Mapping[str, object], *, read_only: bool = False) -> None:
        self._session = Session(path, read_only=read_only, settings=settings)
        self._transactions = self._session.check_open().transactions
        self.connection = Connection(self._session)
        self.autocommit = False  # if not, any statement begins a transaction
        self.reads_committed = True

    @property
    def reads_committed(self) -> bool:
        return self._transactions.reads_committed

    @reads_committed.setter
    def reads_committed(self, chosen: bool) -> None:
        self._transactions.reads_committed = chosen

    @property
    def is_closed(self) -> bool:
        return self._session.is_closed

    def cursor(self) -> DriverCursor:
        return DriverCursor(self)

    def begin(self) -> None:
        if not self._transactions.is_open:
            self.connection.begin()

    def commit(self) -> None:
        self._session.end_transaction(commit=True)

    def rollback(self) -> None:
        if self._transactions.is_open or self.is_closed:
            self._session.end_transaction(commit=False)

    def close(self) -> None:
        self.connection.close()

    def run(self, work: Callable[[Session], Answer]) -> Answer:
        """An error ends a transaction that has nothing to lose, so a mistyped query needs no rollback."""
        state = self._transactions
        if self.autocommit:
            return work(self._session)
        self.begin()
        is_blank = self.reads_committed and not state.is_writing and not state.has_failed
        try:
            return work(self._session)
        except BaseException:
            if is_blank and state.has_failed:
                self.rollback()
            raise


class DriverCursor:
    def __init__(self, driver: Driver) -> None:
        self.connection = driver
        self.arraysize = 1
        self.rowcount = -1
        self.description: list[tuple[str, str, None, None, None, None, None]] | None = None
        self._rows: Iterator[Row] | None = None

    def execute(self, sql: str, parameters: Parameters = None) -> Self:
        return self._run(lambda session: session.execute(sql, parameters or None))

    def executemany(self, sql: str, parameter_sets: Iterable[Parameters]) -> Self:
        return self._run(lambda session: session.execute_many(sql, parameter_sets))

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def close(self) -> None:
        self._rows = None

    def __iter__(self) -> Iterator[Row]:
        if self._rows is None:
            raise InvalidInputError("there are no rows to fetch")
        return self._rows

    def _run(self, work: Callable[[Session], Answer]) -> Self:
        self._rows, self.rowcount, self.description = None, -1, None
        answer = self.connection.run(work)
        if answer.kind is AnswerKind.COUNT:
            self.rowcount = answer.rows_written
        elif answer.kind is not AnswerKind.NOTHING:
            result = Result(answer)
            self._rows, self.rowcount = iter(result), len(result)
            self.description = [
                (name, type, None, None, None, None, None)
                for name, type in zip(result.columns, result.types, strict=True)
            ]
        return self
