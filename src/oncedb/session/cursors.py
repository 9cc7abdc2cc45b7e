"""The sessions of a connection's cursors, and what the connection's own methods do to them."""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from contextlib import ExitStack, suppress
from functools import partial

from oncedb.errors import TransactionError
from oncedb.forking import new_lock
from oncedb.session.session import Session

_IDLE_SESSIONS = 4  # kept for their plans, since many programs make a cursor for each query
_GRACE = 1.0  # seconds that a closed cursor's changes may keep another writer waiting


class Cursors:
    """A cursor's changes outlast it, since PEP 249 programs close the cursor and then commit.

    DuckDB's programs count on their being undone, so they give way to the connection's next writer.
    """

    def __init__(self, connection: Session) -> None:
        self._connection = connection
        self._lock = new_lock()
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._idle: deque[Session] = deque(maxlen=_IDLE_SESSIONS)
        self._left: dict[Session, float] = {}  # closed with changes, and when
        self._lost: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # whose such changes were undone
        self._on_wait = partial(_make_way, weakref.ref(self))  # no cycle: see `Store`
        connection.while_waiting_to_write(self._on_wait)

    def open(self) -> Session:
        with self._lock:
            self._connection.check_open()
            with suppress(IndexError):
                return self._idle.pop()
            self._sessions.add(session := self._connection.for_cursor())
        session.while_waiting_to_write(self._on_wait)
        return session

    def give_back(self, session: Session, *, failed: bool = False) -> None:
        """Takes no lock, since the collector may call it anywhere. If it `failed`, its changes are undone."""
        if session.is_closed:
            return
        dispatcher = session.check_open()
        state = dispatcher.transactions
        if state.has_failed:
            self._lost.add(state.span.thread)
        elif any(store.is_writing for store in (state.main, *state.temporaries[1:])):
            self._left[session] = time.monotonic()
            if failed:
                self._undo(session)
        elif dispatcher.namespace.external.own:
            return  # its frames are not for the next cursor
        elif not (state.is_open or state.temporary.was_written or dispatcher.setup.has_own_schema):
            self._idle.append(session)

    def forget_idle(self) -> None:
        """So that their plans keep nothing alive."""
        self._idle.clear()

    def end_transactions(self, *, commit: bool) -> None:
        """Those that this thread began on cursors, and the connection's."""
        thread = threading.current_thread()
        begun = [session for session in self._all() if session.transaction_thread is thread]
        was_lost = thread in self._lost
        self._lost.discard(thread)
        if self._connection.transaction_thread:
            begun.insert(0, self._connection)
        with ExitStack() as each:  # the connection's last, since its statement may be waiting for a cursor
            for session in begun:
                self._left.pop(session, None)
                each.callback(session.end_transaction, commit=commit)
        if not begun:
            self._connection.end_transaction(commit=commit)
            if was_lost and commit:
                raise TransactionError(
                    "nothing was committed: the cursor's transaction was rolled back, by an error "
                    "or because the cursor was closed and another writer was waiting"
                )

    def interrupt(self) -> None:
        for session in (self._connection, *self._all()):
            session.interrupt()

    def close(self) -> None:
        """The writer goes first, since the others may be waiting for its lock."""
        for session in sorted((*self._all(), self._connection), key=lambda each: not each.is_writer):
            session.close()
        for session in self._all():  # any made meanwhile
            session.close()
        self._idle.clear()
        self._left.clear()

    def abandon(self) -> None:
        """The connection has been dropped. Takes no lock, since the collector may call it anywhere."""
        self._connection.abandon()
        self._idle.clear()
        self._left.clear()

    def undo_abandoned(self) -> None:
        for session, closed in list(self._left.items()):
            thread = session.transaction_thread
            may_commit = thread and thread.is_alive() and thread is not threading.current_thread()
            if not may_commit or time.monotonic() - closed > _GRACE:
                self._undo(session)

    def _undo(self, session: Session) -> None:
        if (thread := session.transaction_thread) and self._left.pop(session, None) is not None:
            self._lost.add(thread)
            session.close()

    def _all(self) -> list[Session]:
        with self._lock:
            return list(self._sessions)


def _make_way(cursors: weakref.ref[Cursors]) -> None:
    if alive := cursors():
        alive.undo_abandoned()
