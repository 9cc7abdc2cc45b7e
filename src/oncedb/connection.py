"""Connections: the way in from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from oncedb.base_connection import BaseConnection
from oncedb.cursor import Cursor
from oncedb.errors import Error, InvalidInputError
from oncedb.forking import new_lock
from oncedb.loading import loading
from oncedb.result import Executed, Failure, Result
from oncedb.session import Parameters, Session
from oncedb.session.answers import Answer
from oncedb.session.cursors import Cursors
from oncedb.session.requests import SqlRequest
from oncedb.variables import CallersVariables, collected

if TYPE_CHECKING:
    from oncedb.workloads import Workload


_ACCESS_MODES = "automatic", "read_write", "read_only"

_default: Connection | None = None
_default_lock = new_lock()


def connect(
    path: str | os.PathLike[str] | None = None,
    read_only: bool = False,
    config: Mapping[str, object] | None = None,
    *,
    database: str | os.PathLike[str] | None = None,
    cluster: str | None = None,
    **settings: object,
) -> Connection:
    """Opens the database in a folder, making it if need be. Without a path, it is in memory.

    Any setting of `SET` can be given, such as `threads=4` or `memory_limit="2GB"`, also in `config`.
    `database` is DuckDB's name for `path`. `cluster` is the address of a Dask scheduler, whose workers
    then share the work on partitioned tables.
    """
    if path is not None and database is not None:
        raise InvalidInputError("give path or database, not both")
    if not isinstance(config, Mapping | None):
        raise InvalidInputError(f"config must be a dict of settings, not {type(config).__name__}")
    path = database if path is None else path
    settings = {str(name).lower(): value for name, value in (config or {}).items()} | settings
    if path == ":default:":
        if read_only or settings or cluster:
            raise InvalidInputError("the default connection takes no options")
        return default_connection()
    if (mode := str(settings.pop("access_mode", "automatic")).lower()) not in _ACCESS_MODES:
        raise InvalidInputError(f"access_mode must be one of {', '.join(_ACCESS_MODES)}, not {mode!r}")
    read_only = read_only or mode == "read_only"
    return Connection(Session(path, read_only=read_only, settings=settings, cluster=cluster))


def default_connection() -> Connection:
    """The one that `oncedb.sql` and its kin use. It is in memory, and another is made once it is closed."""
    global _default
    with _default_lock:
        if _default is None or _default._session.is_closed:
            _default = connect()
        return _default


def set_default_connection(connection: Connection) -> None:
    global _default
    if not isinstance(connection, BaseConnection):
        raise InvalidInputError(f"expected a connection, not {type(connection).__name__}")
    _default = connection


class Connection(BaseConnection):
    """Threads may share a connection. Its statements run one at a time, each on all its threads."""

    __slots__ = ("_twin",)

    def __init__(self, session: Session) -> None:
        super().__init__(session, Cursors(session))
        self._twin = object.__new__(Connection)
        self._twin.__dict__ = self.__dict__

    def _for_results(self) -> Connection:
        """The same connection in another object, so that dropping this one still frees the writer's lock."""
        return getattr(self, "_twin", self)

    def __del__(self) -> None:
        if hasattr(self, "_twin"):
            self._cursors.abandon()

    def execute(self, sql: str = "", parameters: Parameters = None, *, query: str | None = None) -> Executed:
        """As `sql`, and the connection's `fetch` methods then read the result too."""
        session = self._forget_result()
        answer = session.execute(sql if query is None else query, parameters, CallersVariables(session))
        return Executed(self._keep(answer), self._for_results())

    def _after_many(self, answer: Answer) -> Executed:
        return Executed(self._keep(answer), self._for_results())

    def batch(self, queries: Iterable[str | tuple[str, Parameters]]) -> list[Result]:
        """Plans queries together, on one snapshot, and does their common work once. Gives a result for each.

        A query is its SQL, or a pair of that and its parameters. One that fails does not stop the rest:
        its result has an `error`, and raises it when it is read.
        """
        outcomes = self._session.batch(_requests(queries), variables=CallersVariables(self._session))
        owner = self._for_results()
        return [Failure(each) if isinstance(each, Error) else Result(each, owner) for each in outcomes]

    def explain_batch(
        self, queries: Iterable[str | tuple[str, Parameters]], *, analyze: bool = False, html: bool = False
    ) -> Result:
        """As EXPLAIN, for `batch`: each producer, its readers and its costs, and then the plan."""
        requests, variables = _requests(queries), CallersVariables(self._session)
        return Result(self._session.explain_batch(requests, variables, analyze=analyze, html=html))

    def promql(
        self,
        query: str,
        *,
        time: float | datetime | str | None = None,
        start: float | datetime | str | None = None,
        end: float | datetime | str | None = None,
        step: float | timedelta | str | None = None,
    ) -> Result:
        """Evaluates a PromQL query at `time` (by default, now), or at each `step` from `start` to `end`.

        Numbers are seconds, and a datetime without a zone is in UTC. The result has a column for each
        label, then `timestamp` and `value`.
        """
        return Result(self._session.promql(query, time, start, end, step), self._for_results())

    def load_metrics(self, data: object) -> int:
        """Stores samples for `promql`, all or none, and returns how many were new.

        `data` is a table of the shape that `promql` gives, the path of a file of that shape or of
        OpenMetrics text, or that text itself.
        """
        return self._session.load_metrics([collected(data)])

    def workload(self, source: str | os.PathLike[str]) -> Workload:
        """Reads and checks a workload or a Prometheus rule file, given its path or its text."""
        with loading():
            from oncedb.workloads import Workload

        return Workload(self._session, source)

    def cursor(self) -> Cursor:
        """It has its own transactions and temporary tables, and runs beside other cursors."""
        return Cursor(self, self._cursors)

    duplicate = cursor

    def commit(self) -> None:
        """Commits the open transaction, and any that this thread began on a cursor.

        Raises if an error has already undone one.
        """
        self._cursors.end_transactions(commit=True)

    def rollback(self) -> None:
        """Undoes what `commit` would commit. If that is nothing, raises if there are changes all the same."""
        self._cursors.end_transactions(commit=False)

    def interrupt(self) -> None:
        """From any thread: each running statement, a cursor's too, raises `InterruptError`."""
        self._cursors.interrupt()

    def close(self) -> None:
        """Waits for running statements, and rolls back open transactions. Closing twice is harmless."""
        self._cursors.close()
        self._place = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _requests(queries: object) -> list[SqlRequest]:
    if isinstance(queries, str | bytes | Mapping) or not isinstance(queries, Iterable):
        raise InvalidInputError(f"a batch must be a list of queries, not {type(queries).__name__}")
    requests = []
    for number, query in enumerate(queries, 1):
        match query:
            case str():
                requests.append(SqlRequest(query))
            case (str() as text, parameters):
                requests.append(SqlRequest(text, parameters))
            case _:
                raise InvalidInputError(f"query {number} of the batch must be SQL, or SQL and its parameters")
    return requests
