"""BEGIN, COMMIT and ROLLBACK. Outside of them, each statement is a transaction of its own."""

from __future__ import annotations

import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from oncedb.errors import TransactionError
from oncedb.forking import renewed_in_child
from oncedb.session.opening import open_database
from oncedb.storage import Database, Snapshot, Transaction

OnWait = Callable[[float], None] | None


class _Part:
    """A transaction's hold on one database."""

    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None  # what it reads, until it writes
        self.has_read = False  # whether an earlier statement saw that
        self.writing: Transaction | None = None
        self.abandon: Callable[[], object] = lambda: None


class _Span:
    """From a BEGIN to its end. BatchSelect sessions may take part, one at a time."""

    def __init__(self, *, is_open: bool, is_read_only: bool = False) -> None:
        self.is_open, self.is_read_only = is_open, is_read_only
        self.thread = threading.current_thread()
        self.failure: str | None = None  # what undid it
        self.has_changed_a_database = False
        self.parts: defaultdict[Database, _Part] = defaultdict(_Part)
        renewed_in_child(self, _Span._leave_to_parent)

    @property
    def is_writing(self) -> bool:
        return any(part.writing for part in self.parts.values())

    def finish(self, *, commit: bool) -> None:
        """The database on disk goes first, since only its commit can fail."""
        parts, self.parts = self.parts, defaultdict(_Part)
        with ExitStack() as undo:
            for part in parts.values():
                undo.callback(part.abandon)
            for database in sorted(parts, key=lambda each: each.path is None):
                if commit and (writing := parts[database].writing):
                    writing.commit()

    def fail(self, cause: str) -> None:
        if self.is_open:
            self.failure = self.failure or cause
            self.finish(commit=False)

    def _leave_to_parent(self) -> None:
        if self.is_writing:
            self.fail("a fork: its changes are the parent process's")


class Store:
    """A database as one session sees it: within a transaction, one snapshot and its own changes."""

    def __init__(self, database: Database, owner: Transactions, *, is_temporary: bool = False) -> None:
        self.is_temporary = is_temporary
        self.path, self.links, self.read_only = database.path, database.links, database.read_only
        self.whole = database  # as everyone sees it
        self.was_written = False
        # So that a dropped connection frees its lock at once.
        self._owner: Transactions = weakref.proxy(owner)

    @property
    def is_writing(self) -> bool:
        return bool((part := self._owner.span.parts.get(self.whole)) and part.writing)

    def latest(self) -> Snapshot:
        """As `snapshot`, but nothing is read from it: it binds no transaction, and never refuses."""
        if (part := self._owner.span.parts.get(self.whole)) is None:
            return self.whole.snapshot()
        return part.writing.snapshot() if part.writing else part.snapshot or self.whole.snapshot()

    def snapshot(self) -> Snapshot:
        if not (span := self._owner.span).is_open:
            return self.whole.snapshot()
        self._owner.require_sound()
        if (part := span.parts[self.whole]).writing:
            return part.writing.snapshot()
        part.snapshot = part.snapshot or self.whole.snapshot()
        return part.snapshot

    @contextmanager
    def begin(self, timeout: float, on_wait: OnWait) -> Iterator[Transaction]:
        """For one statement's changes. An exception, Ctrl-C too, undoes them and any before them."""
        self.was_written = True
        self._owner.written.setdefault(self.whole, time.monotonic())
        if not self._owner.is_open:
            with self.whole.begin(timeout, on_wait) as transaction:
                yield transaction
            self._owner.of_connection.has_autocommitted = True
            return
        with self._owner.statement():
            part = self._owner.span.parts[self.whole]
            yield part.writing or self._start_writing(part, timeout, on_wait)

    def _start_writing(self, part: _Part, timeout: float, on_wait: OnWait) -> Transaction:
        if not self.is_temporary:
            if self._owner.is_read_only:
                raise TransactionError("cannot change the database in a READ ONLY transaction")
            if self._owner.span.has_changed_a_database:  # two commits could not be made as one
                raise TransactionError("a transaction can change only one database, besides temporary tables")
            self._owner.span.has_changed_a_database = True
        part.writing = writing = self.whole.begin(timeout, on_wait)
        part.abandon = weakref.finalize(part, writing.rollback)
        seen = part.snapshot.manifest.last_change if part.has_read and part.snapshot else None
        if seen not in (None, writing.snapshot().manifest.last_change):
            raise TransactionError(
                "another connection has committed since this transaction began to read",
                hint="Roll back, and run the transaction again.",
            )
        return writing


class Transactions:
    """One connection's or cursor's. As in DuckDB, a statement that fails takes its transaction with it."""

    def __init__(self, database: Database, connection: Transactions | None = None) -> None:
        self.own = self.span = _Span(is_open=False)  # the latest begun here, and the one that applies now
        self.has_autocommitted = False  # since a transaction last began, or `commit` or `rollback` was called
        self.main, self.temporary = Store(database, self), Store(open_database(), self, is_temporary=True)
        # A cursor sees its connection's temporary tables behind its own.
        self.temporaries = [self.temporary] + (
            [Store(connection.temporary.whole, self, is_temporary=True)] if connection else []
        )
        self._connection = connection
        self._depth = 0
        self.written: dict[Database, float] = {}  # since when, until they have been looked at for compaction
        self.reads_committed = False  # whether each statement, until one writes, reads the latest commit

    @property
    def of_connection(self) -> Transactions:
        return self._connection or self

    @property
    def is_open(self) -> bool:
        return self.span.is_open

    @property
    def is_read_only(self) -> bool:
        return self.span.is_read_only

    @property
    def has_failed(self) -> bool:
        return self.span.is_open and self.span.failure is not None

    @property
    def is_writing(self) -> bool:
        """Whether tables may have rows that a rollback would take away, from under any who read them."""
        return self.span.is_open and self.span.is_writing

    def begin(self, *, read_only: bool) -> None:
        if self.is_open:
            with self.statement():
                raise TransactionError("cannot begin a transaction within a transaction")
        self.own = self.span = _Span(is_open=True, is_read_only=read_only)
        self.of_connection.has_autocommitted = False

    def end(self, *, commit: bool) -> None:
        """A transaction that has failed has nothing left to commit."""
        if not self.is_open:
            raise TransactionError(f"cannot {'commit' if commit else 'roll back'}: no transaction is open")
        self.span.is_open = False
        self.span.finish(commit=commit)

    def store_of(self, attached: Database) -> Store:
        return Store(attached, self)

    @contextmanager
    def as_one(self) -> Iterator[None]:
        """For a statement of several steps. Unless a transaction is open, they have one of their own."""
        if self.is_open:
            yield
            return
        had_autocommitted = self.of_connection.has_autocommitted
        earlier, self.span = self.span, _Span(is_open=True)
        try:
            with self.statement():
                yield
            had_autocommitted |= self.span.is_writing
            self.span.finish(commit=True)
        finally:
            self.span, self.of_connection.has_autocommitted = earlier, had_autocommitted

    @contextmanager
    def joining_connection(self) -> Iterator[None]:
        """For a cursor that has no transaction open, while its connection runs no statement."""
        try:
            self.span = self.of_connection.span
            yield
        finally:
            self.span = self.own

    def require_sound(self) -> None:
        if self.has_failed:
            raise TransactionError(
                f"the transaction is aborted by {self.span.failure}", hint="End it with ROLLBACK."
            )

    @contextmanager
    def statement(self) -> Iterator[None]:
        self.require_sound()
        if not self._depth:
            for part in self.span.parts.values():
                part.snapshot = None if self.reads_committed else part.snapshot
                part.has_read = part.snapshot is not None
        self._depth += 1
        try:
            yield
        except BaseException:
            self.span.fail("an earlier error")
            raise
        finally:
            self._depth -= 1
