"""Connections: the way in from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

from oncedb.cursor import Cursor
from oncedb.errors import Error, InvalidInputError
from oncedb.loading import loading
from oncedb.result import Failure, Result
from oncedb.session import Parameters, Session
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.cursors import Cursors
from oncedb.session.requests import SqlRequest
from oncedb.variables import callers_variables, collected

if TYPE_CHECKING:
    from oncedb.workloads import Workload


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    read_only: bool = False,
    cluster: str | None = None,
    **settings: object,
) -> Connection:
    """Opens the database in a folder, making it if need be. Without a path, it is in memory.

    Any setting of `SET` can be given, such as `threads=4` or `memory_limit="2GB"`. `cluster` is the
    address of a Dask scheduler, whose workers then share the work on partitioned tables.
    """
    return Connection(Session(path, read_only=read_only, settings=settings, cluster=cluster))


class Connection:
    """Threads may share a connection. Its statements run one at a time, each on all its threads."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cursors = Cursors(session)

    def sql(self, sql: str, parameters: Parameters = None) -> Result:
        """Runs one or more statements, and gives the last one's result. Without BEGIN, each commits.

        `parameters` is a sequence for `?` and `$1`, or a mapping for `$name`. Only the last statement
        can have any. A table's name can be that of the caller's variable that holds a data frame.
        """
        return Result(self._session.execute(sql, parameters, callers_variables()))

    execute = sql

    def executemany(self, sql: str, parameter_sets: Iterable[Parameters]) -> Result:
        """Runs one statement for each set, and gives the number of rows written.

        A plain `INSERT ... VALUES (...)` is fast, and stores all its rows or none.
        """
        return Result(self._session.execute_many(sql, parameter_sets, callers_variables()))

    def batch(self, queries: Iterable[str | tuple[str, Parameters]]) -> list[Result]:
        """Plans queries together, on one snapshot, and does their common work once. Gives a result for each.

        A query is its SQL, or a pair of that and its parameters. One that fails does not stop the rest:
        its result has an `error`, and raises it when it is read.
        """
        outcomes = self._session.batch(_requests(queries), variables=callers_variables())
        return [Failure(each) if isinstance(each, Error) else Result(each) for each in outcomes]

    def explain_batch(
        self, queries: Iterable[str | tuple[str, Parameters]], *, analyze: bool = False, html: bool = False
    ) -> Result:
        """As EXPLAIN, for `batch`: each producer, its readers and its costs, and then the plan."""
        requests, variables = _requests(queries), callers_variables()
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
        return Result(self._session.promql(query, time, start, end, step))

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

    def register(self, name: str, data: object) -> None:
        """Lets this connection read a pandas frame, or anything with the Arrow stream interface, by name."""
        self._session.register(name, collected(data))

    def unregister(self, name: str) -> None:
        self._session.unregister(name)
        self._cursors.forget_idle()

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[object] | None = None,
        return_type: object = None,
        *,
        type: Literal["native", "arrow"] = "native",
        null_handling: Literal["default", "special"] = "default",
        exception_handling: Literal["default", "return_null"] = "default",
        side_effects: bool = False,
    ) -> None:
        """Lets this connection's SQL call a Python function, in place of any earlier one of that name.

        A type is SQL text or a Python class; those not given come from the function's annotations.
        """
        options = {
            "arrow": _chooses("type", type, "native", "arrow"),
            "takes_nulls": _chooses("null_handling", null_handling, "default", "special"),
            "errors_are_null": _chooses("exception_handling", exception_handling, "default", "return_null"),
            "volatile": bool(side_effects),
        }
        self._session.create_function(UserFunction(name, function, parameters, return_type, **options))

    def remove_function(self, name: str) -> None:
        self._session.remove_function(name)

    def cursor(self) -> Cursor:
        """It has its own transactions and temporary tables, and runs beside other cursors."""
        return Cursor(self, self._cursors)

    def begin(self) -> None:
        """Starts a transaction, as BEGIN does. Outside of one, each statement commits as it ends."""
        self._session.execute("BEGIN")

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


def _chooses(option: str, given: object, default: str, other: str) -> bool:
    if given not in (default, other):
        raise InvalidInputError(f"{option} must be {default!r} or {other!r}, not {given!r}")
    return given == other
