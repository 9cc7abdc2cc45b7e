"""When a client's transaction begins and ends, and when it has the turn to write."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from oncedb.errors import UnsupportedError
from oncedb.server.mysql.errors import Code, Refusal
from oncedb.server.mysql.phrases import Phrase
from oncedb.session import Session


class Transactions:
    def __init__(
        self, session: Session, turn: asyncio.Lock, execute: Callable[[str], Awaitable[object]]
    ) -> None:
        self.has_turn = False
        self._state, self._turn, self._execute = session.check_open().transactions, turn, execute

    @property
    def is_open(self) -> bool:
        return self._state.is_open

    async def run(self, phrase: Phrase) -> None:
        """BEGIN commits what is open, and COMMIT with nothing open is no error, as in MySQL."""
        verb = phrase.expect("BEGIN", "START TRANSACTION", "COMMIT", "END", "ROLLBACK", "ABORT")
        phrase.accept("WORK", "TRANSACTION")
        begins, modes = verb in ("BEGIN", "START TRANSACTION"), []
        while begins and phrase.next_key:
            modes.append(phrase.expect("READ ONLY", "READ WRITE", "WITH CONSISTENT SNAPSHOT"))
            phrase.accept(",")
        if phrase.next_key:
            raise UnsupportedError(f"{verb} {phrase.rest()[:40]} is not supported")
        await self.end("ROLLBACK" if verb in ("ROLLBACK", "ABORT") else "COMMIT")
        if begins:
            self.begin(read_only="READ ONLY" in modes)

    def begin(self, *, read_only: bool = False) -> None:
        """It takes neither a snapshot nor the writer's lock yet."""
        if not self.is_open:
            self._state.begin(read_only=read_only)

    async def end(self, verb: str) -> None:
        """In MySQL an error undoes only its statement, so a client must be told that more has gone."""
        has_failed = self._state.has_failed
        try:
            if self.is_open:
                await self._execute(verb)
        finally:
            self.settle()
        if has_failed and verb == "COMMIT":
            raise Refusal(Code.COMMIT_FAILED, "nothing was committed: an error rolled the transaction back")

    @asynccontextmanager
    async def writing(self, *, begin: bool) -> AsyncIterator[None]:
        """If the write that begins a transaction fails, nothing else is lost, and none is left open."""
        if self.is_open and self._state.is_read_only:
            raise Refusal(Code.READ_ONLY, "the transaction is read-only")
        if not self.has_turn:
            self.has_turn = await self._turn.acquire()
        if is_first := begin and not self.is_open:
            self.begin()
        try:
            yield
        finally:
            if is_first and self._state.has_failed:
                self._state.end(commit=False)
            self.settle()

    def settle(self) -> None:
        """Gives up the turn, unless a transaction holds the writer's lock."""
        if self.has_turn and not self._state.main.is_writing:
            self.has_turn = False
            self._turn.release()
