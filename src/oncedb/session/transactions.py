"""BEGIN, COMMIT and ROLLBACK. Outside of them, each statement is a transaction of its own."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oncedb.errors import TransactionError
from oncedb.session.opening import open_database
from oncedb.storage import Database, Snapshot, Transaction

OnWait = Callable[[float], None] | None


class Store:
    """A database as one connection sees it: within a transaction, one snapshot and its own changes."""

    def __init__(self, database: Database, owner: Transactions) -> None:
        self.path, self.links, self.read_only = database.path, database.links, database.read_only
        self.whole = database  # as everyone sees it
        self._owner = weakref.proxy(owner)  # no cycle, so that a dropped connection frees its lock at once
        self._snapshot: Snapshot | None = None  # what the transaction reads, until it writes
        self._has_read = False  # whether an earlier statement saw `_snapshot`
        self._writing: Transaction | None = None
        self._abandon: Callable[[], object] = lambda: None

    @property
    def is_writing(self) -> bool:
        return self._writing is not None

    def latest(self) -> Snapshot:
        """As `snapshot`, but nothing is read from it: it binds no transaction, and never refuses."""
        return self._writing.snapshot() if self._writing else self._snapshot or self.whole.snapshot()

    def snapshot(self) -> Snapshot:
        if not self._owner.is_open:
            return self.whole.snapshot()
        self._owner.require_sound()
        if self._writing:
            return self._writing.snapshot()
        self._snapshot = self._snapshot or self.whole.snapshot()
        return self._snapshot

    @contextmanager
    def begin(self, timeout: float, on_wait: OnWait) -> Iterator[Transaction]:
        """For one statement's changes. An exception, Ctrl-C too, undoes them and any before them."""
        if not self._owner.is_open:
            with self.whole.begin(timeout, on_wait) as transaction:
                yield transaction
            self._owner.has_autocommitted = True
            return
        with self._owner.statement():
            yield self._writing or self._start_writing(timeout, on_wait)

    def next_statement(self) -> None:
        self._has_read = self._snapshot is not None

    def end(self, *, commit: bool) -> None:
        writing, self._writing, self._snapshot, self._has_read = self._writing, None, None, False
        try:
            if writing and commit:
                writing.commit()
        finally:
            self._abandon()

    def _start_writing(self, timeout: float, on_wait: OnWait) -> Transaction:
        if self._owner.is_read_only and self is self._owner.main:
            raise TransactionError("cannot change the database in a READ ONLY transaction")
        self._writing = writing = self.whole.begin(timeout, on_wait)
        self._abandon = weakref.finalize(self, _roll_back, writing, os.getpid())
        if self._has_read and self._snapshot and self._snapshot.version != writing.snapshot().version:
            raise TransactionError(
                "another connection has committed since this transaction began to read",
                hint="Roll back, and run the transaction again.",
            )
        return writing


def _roll_back(transaction: Transaction, process: int) -> None:
    if os.getpid() == process:  # a fork's copy is not its own to undo
        transaction.rollback()


class Transactions:
    """One connection's. As in DuckDB, a statement that fails takes its whole transaction with it."""

    def __init__(self, database: Database) -> None:
        self.is_open = self.is_read_only = self.has_failed = False
        self.has_autocommitted = False  # since a transaction last began, or `commit` or `rollback` was called
        self.main, self.temporary = Store(database, self), Store(open_database(), self)
        self._depth = 0

    @property
    def is_writing(self) -> bool:
        """Whether tables may have rows that a rollback would take away, from under any who read them."""
        return self.main.is_writing or self.temporary.is_writing

    def begin(self, *, read_only: bool) -> None:
        if self.is_open:
            with self.statement():
                raise TransactionError("cannot begin a transaction within a transaction")
        self.is_open, self.is_read_only, self.has_autocommitted = True, read_only, False

    def end(self, *, commit: bool) -> None:
        """A transaction that has failed has nothing left to commit."""
        if not self.is_open:
            raise TransactionError(f"cannot {'commit' if commit else 'roll back'}: no transaction is open")
        self.is_open = self.has_failed = False
        try:
            self.main.end(commit=commit)
            self.temporary.end(commit=commit)
        finally:
            self._undo()

    def require_sound(self) -> None:
        if self.has_failed:
            raise TransactionError(
                "the transaction is aborted by an earlier error", hint="End it with ROLLBACK."
            )

    @contextmanager
    def statement(self) -> Iterator[None]:
        self.require_sound()
        if not self._depth:
            self.main.next_statement()
        self._depth += 1
        try:
            yield
        except BaseException:
            self.has_failed = self.is_open
            self._undo()
            raise
        finally:
            self._depth -= 1

    def _undo(self) -> None:
        self.main.end(commit=False)
        self.temporary.end(commit=False)
