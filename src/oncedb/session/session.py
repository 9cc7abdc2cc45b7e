"""Lets one statement in at a time, and lets only our own errors out."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from oncedb.columns.tables import Field
from oncedb.credentials import SECRETS
from oncedb.deep_stack import deep_recursion, on_deep_stack
from oncedb.engine.runner import Progress, Runner
from oncedb.engine.settings import Settings
from oncedb.errors import (
    ClosedError,
    Error,
    InternalError,
    InvalidInputError,
    OutOfMemoryError,
    UnsupportedError,
)
from oncedb.execution import EntryCache
from oncedb.forking import new_reentrant_lock
from oncedb.loading import loading
from oncedb.session.answers import Answer
from oncedb.session.catalog.external import Variables
from oncedb.session.catalog.user_functions import UserFunction
from oncedb.session.ctrl_c import stoppable
from oncedb.session.dispatch import Dispatcher
from oncedb.session.open_databases import OPEN_DATABASES
from oncedb.session.parameters import Parameters
from oncedb.session.requests import Request
from oncedb.session.rows.index_repair import IndexRepair
from oncedb.session.rows.intermediates import detached
from oncedb.session.rows.reclaiming import reclaim
from oncedb.sql import ParsedStatement
from oncedb.sql.statements import Select
from oncedb.storage import Database, Snapshot

if TYPE_CHECKING:
    from oncedb.promql.syntax import Node
    from oncedb.session.statements.load import IfExists

T = TypeVar("T")


class Session:
    """Safe to share between threads. Its methods raise only `Error`, or KeyboardInterrupt."""

    def __init__(
        self,
        path: str | os.PathLike[str] | Database | None = None,
        *,
        read_only: bool = False,
        settings: Mapping[str, object] | None = None,
        cluster: str | None = None,
        connection: Session | None = None,
    ) -> None:
        """Sessions of one database share its mapped files, its links and its plans.

        One with a `connection` is a cursor's: see `for_cursor`.
        """
        if not isinstance(path, str | os.PathLike | Database | None):
            raise InvalidInputError(f"a database's path must be a str or a Path, not {type(path).__name__}")
        if isinstance(path, str | os.PathLike) and "\0" in os.fsdecode(path):
            raise InvalidInputError("a database's path cannot have a NUL character in it")
        parent = connection.check_open() if connection else None
        chosen = parent.first_settings if parent else Settings()
        for name, value in (settings or {}).items():
            chosen = chosen if value is None else chosen.changed(name, value)
        self._lock = new_reentrant_lock()
        self._connection = connection
        self._runner = Runner(chosen)
        if not isinstance(path, Database):
            path = OPEN_DATABASES.get(None if path in ("", ":memory:") else path, read_only=read_only)
        self._index_repair = IndexRepair(self._runner)
        self._open: Dispatcher | None = Dispatcher(path, self._runner, parent)
        if cluster is not None:
            with loading():
                from oncedb.cluster import ClusterClient

            self._runner.cluster = ClusterClient(cluster, path)

    def for_cursor(self) -> Session:
        """It has its own transactions and temporary tables, but takes part in a transaction of this one."""
        session = Session(self.check_open().database.whole, connection=self)
        session._runner.cluster = self._runner.cluster
        return session

    def while_waiting_to_write(self, call: Callable[[], None]) -> None:
        self._runner.make_way = call

    def execute(self, text: str, parameters: Parameters = None, variables: Variables | None = None) -> Answer:
        """Runs each statement of the text, and answers the last, which alone takes the parameters."""
        _check_text(text)
        return self._in_turn(lambda it: it.execute_text(text, parameters), variables=variables)

    def execute_many(
        self, text: str, sets: Iterable[Parameters] | None, variables: Variables | None = None
    ) -> Answer:
        """The sets are drawn first, so a generator may use the connection, and raise its own errors."""
        _check_text(text)
        if not isinstance(sets, Iterable):
            raise InvalidInputError(
                f"executemany needs a list of sets of parameters, not {type(sets).__name__}"
            )
        drawn = list(sets)
        return self._guarded(lambda it: it.execute_many(text, drawn), variables=variables)

    def batch(
        self,
        requests: Sequence[Request],
        progress: Progress | None = None,
        variables: Variables | None = None,
        cache: EntryCache | None = None,
        idle: Container[int] = (),
        jointly: bool = True,
    ) -> list[Answer | Error]:
        """Plans queries together, on one snapshot. An error of one is its outcome, and is not raised.

        A workload hands the same `cache` to each of its batches. Requests at the `idle` positions are planned
        with the rest, but are not run and have no outcome: one plan then serves whichever are due.
        """

        with loading():
            from oncedb.session.batches import run_batch

        def work(dispatcher: Dispatcher) -> list[Answer | Error]:
            self._runner.cache = cache
            return run_batch(dispatcher, requests, idle, jointly, recurs=cache is not None)

        return self._guarded(work, progress, variables)

    def explain_batch(
        self,
        requests: Sequence[Request],
        variables: Variables | None = None,
        *,
        analyze: bool = False,
        html: bool = False,
    ) -> Answer:
        """What they share and why, and their plan."""
        with loading():
            from oncedb.session.batches import explain_batch

        return self._guarded(
            lambda it: explain_batch(it, requests, analyze=analyze, html=html), variables=variables
        )

    def parse(self, text: str) -> Sequence[ParsedStatement]:
        return self._in_turn(lambda it: it.planner.parse(text))

    def execute_parsed(
        self, parsed: ParsedStatement, progress: Progress | None = None, parameters: Parameters = None
    ) -> Answer:
        return self._in_turn(lambda it: it.execute(parsed, parameters), progress)

    def load(
        self, paths: Sequence[str], if_exists: IfExists, progress: Progress | None = None
    ) -> dict[str, int]:
        """Loads each file into the table named after it, all or none. Returns the rows that each gained."""
        with loading():
            from oncedb.session.statements.load import load_files

        def load(it: Dispatcher) -> dict[str, int]:
            return load_files(it.database, self._runner, paths, if_exists, not it.transactions.is_open)

        return self._guarded(load, progress)

    def load_metrics(self, sources: Sequence[object], progress: Progress | None = None) -> int:
        """Loads tables, files or texts of samples, all or none. Returns how many samples were new."""
        with loading():
            from oncedb.session.statements.load_metrics import load_metrics

        return self._guarded(lambda it: load_metrics(it.database, self._runner, sources), progress)

    def promql(self, text: str, *times: object, progress: Progress | None = None) -> Answer:
        """`times` are the time, the start, the end and the step."""
        with loading():
            from oncedb.session.promql import run_promql

        return self._guarded(lambda it: run_promql(it, text, *times), progress)

    def check_sql(self, text: str) -> bool:
        """Raises unless it is a query that a workload can run. Returns whether it takes `$time`."""
        with loading():
            from oncedb.session.checking import check_sql

        return self._guarded(lambda it: check_sql(it, text))

    def check_promql(self, text: str) -> Node:
        with loading():
            from oncedb.session.checking import check_promql

        return self._guarded(lambda _: check_promql(text))

    def outline(self, text: str, variables: Variables, *, certain: bool) -> list[Field]:
        """The columns of one query, which is not run. Unless `certain`, a file's start gives its types."""

        def fields(it: Dispatcher) -> list[Field]:
            it.transactions.require_sound()
            parsed = it.planner.parse(text)
            statement = it.planner.bound(parsed[0], it.database.snapshot()) if len(parsed) == 1 else None
            if not isinstance(statement, Select):
                raise InvalidInputError("a relation must be one query")
            query = statement.query
            return [Field(str(name), it.type) for name, it in zip(query.names, query.outputs, strict=True)]

        def work(it: Dispatcher) -> list[Field]:
            return fields(it) if certain else it.namespace.external.restarting(lambda: fields(it))

        return self._guarded(work, variables=variables)

    def shares_connection(self, other: Session) -> bool:
        return (self._connection or self) is (other._connection or other)

    def snapshot(self) -> Snapshot:
        return self.check_open().database.snapshot()

    def end_transaction(self, *, commit: bool) -> None:
        """Of the open one, if there is one."""
        self._in_turn(lambda it: it.commit_or_roll_back(commit=commit))

    @property
    def transaction_thread(self) -> threading.Thread | None:
        """The one that began this session's own transaction, if that is open."""
        return span.thread if (it := self._open) and (span := it.transactions.own).is_open else None

    @property
    def is_in_transaction(self) -> bool:
        """Its own, or its connection's."""
        return bool(self.transaction_thread or (self._connection and self._connection.transaction_thread))

    @property
    def is_writer(self) -> bool:
        return bool((it := self._open) and it.database.is_writing)

    @property
    def is_closed(self) -> bool:
        return self._open is None

    def register(self, name: str, data: object) -> None:
        """A cursor's is its own, so that threads can each use the same name."""
        self._in_turn(lambda it: it.register(name, data, own=self._connection is not None))

    def unregister(self, name: str) -> None:
        self._in_turn(lambda it: it.unregister(name))

    def create_function(self, function: UserFunction) -> None:
        self._in_turn(lambda it: it.create_function(function))

    def remove_function(self, name: str) -> None:
        self._in_turn(lambda it: it.remove_function(name))

    @property
    def settings(self) -> Settings:
        return self._runner.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._runner.settings = settings

    @property
    def partitions(self) -> tuple[int, int] | None:
        """From any thread: how many the running statement has finished, and how many it has."""
        return self._runner.partitions

    def interrupt(self) -> None:
        self._runner.interrupt()

    def check_open(self) -> Dispatcher:
        if self._open is None:
            raise ClosedError("the connection is closed")
        return self._open

    def close(self) -> None:
        self._check_caller()
        with self._lock:
            dispatcher, self._open = self._open, None
            if dispatcher and dispatcher.transactions.is_open:
                dispatcher.transactions.end(commit=False)
            if self._runner.cluster and not self._connection:
                self._runner.cluster.close()
            if dispatcher and not self._connection:
                OPEN_DATABASES.release(dispatcher.database.whole)

    def abandon(self) -> None:
        """Closes it if it has uncommitted changes, which are undone as they are freed. Takes no lock."""
        if (it := self._open) and it.transactions.own.is_open and it.transactions.own.is_writing:
            self._open = None

    def _check_caller(self) -> None:
        if (dispatcher := self._open) and (functions := dispatcher.setup.functions):
            thread = threading.get_ident()
            if any(thread in function.threads for function in functions.values()):
                raise InvalidInputError("a Python function cannot use the connection that is calling it")

    def _guarded(
        self,
        work: Callable[[Dispatcher], T],
        progress: Progress | None = None,
        variables: Variables | None = None,
    ) -> T:
        return self._in_turn(lambda it: on_deep_stack(work, it), progress, variables)

    def _in_turn(
        self,
        work: Callable[[Dispatcher], T],
        progress: Progress | None = None,
        variables: Variables | None = None,
    ) -> T:
        """For work that asks for a deep stack itself, where it needs one."""
        self._check_caller()
        with deep_recursion, self._lock:
            state, connection = self.check_open().transactions, self._connection
            self._runner.begin(progress)
            if connection and not state.is_open and connection.transaction_thread:
                with connection._lock:
                    if connection.transaction_thread:
                        with state.joining_connection():
                            return self._run(work, variables)
            return self._run(work, variables)

    def _run(self, work: Callable[[Dispatcher], T], variables: Variables | None) -> T:
        dispatcher = self.check_open()
        external = dispatcher.namespace.external
        earlier_secrets = SECRETS.set(dispatcher.namespace.secrets)
        try:
            external.see_variables(variables)
            dispatcher.catch_up()
            outcome = stoppable(lambda: work(dispatcher), self._runner.interrupt)
            if not dispatcher.transactions.is_open:
                self._index_repair.after_statement(dispatcher.database.whole)
                while dispatcher.transactions.written:
                    written = dispatcher.transactions.written.popitem()
                    stoppable(partial(reclaim, self._runner, *written), self._runner.interrupt)
            if not dispatcher.transactions.is_writing:
                return outcome
            with dispatcher.transactions.statement():
                return detached(self._runner, outcome)
        except Error:
            raise
        except MemoryError as error:
            raise OutOfMemoryError("the machine has run out of memory") from error
        except RecursionError:
            raise UnsupportedError("the statement is nested too deeply") from None
        except Exception as error:
            raise InternalError(
                f"{type(error).__name__}: {error}", hint="This is a bug in OnceDB."
            ) from error
        finally:
            SECRETS.reset(earlier_secrets)
            external.see_variables(None)
            self._runner.end()


def _check_text(text: object) -> None:
    if not isinstance(text, str):
        raise InvalidInputError(f"SQL must be a str, not {type(text).__name__}")
