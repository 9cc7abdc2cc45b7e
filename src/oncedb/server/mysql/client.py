"""One client that has logged in: what is its own, and where each of its statements goes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from oncedb.columns.datum import to_datums
from oncedb.datatypes.types import BIGINT
from oncedb.engine.runner import Progress
from oncedb.errors import InvalidInputError, ParseError
from oncedb.server.accounts import Account
from oncedb.server.mysql.columns import codec_of
from oncedb.server.mysql.errors import Code, Refusal
from oncedb.server.mysql.listings import show
from oncedb.server.mysql.phrases import Phrase
from oncedb.server.mysql.processes import Process, Processes
from oncedb.server.mysql.rewriting import FUNCTIONS, has_limit, rewritten
from oncedb.server.mysql.transactions import Transactions
from oncedb.server.mysql.variables import NO_LIMIT, VERSION, Value, Variables
from oncedb.server.service import Service
from oncedb.server.sessions import Profile
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.requests import SqlRequest
from oncedb.sql import ParsedStatement
from oncedb.sql.mysql.catalog import database_name
from oncedb.sql.mysql.words import Sentence, quoted_name

T = TypeVar("T")

_QUERIES = "SELECT", "WITH", "FROM", "VALUES", "TABLE", "(", "SUMMARIZE"
_CHANGES = "INSERT", "UPDATE", "DELETE", "TRUNCATE", "COPY"  # of rows, as against definitions
_OWN = (
    *("SET", "RESET", "USE", "SHOW", "DESCRIBE", "DESC", "KILL", "BEGIN", "START", "COMMIT", "ROLLBACK"),
    *("END", "ABORT"),
)


class Client:
    def __init__(self, service: Service, processes: Processes, process: Process, account: Account) -> None:
        self._service, self._processes, self._process, self.account = service, processes, process, account
        self.session = service.sessions.open(writes=account.writes)
        self._namespace = self.session.check_open().namespace
        self.variables = Variables(
            self.session.settings, service.limits, writes=account.writes, tls=bool(service.tls)
        )
        self.transactions = Transactions(self.session, service.sessions.turn_to_write, self._execute)
        process.account, process.database = account, database_name(self._namespace.current)

    async def run(self, sentence: Sentence, parameters: Sequence[object] = ()) -> Answer:
        self._process.turn_to(sentence.text)
        seconds = int(self.variables["max_execution_time"] or 0) / 1000
        try:
            async with asyncio.timeout(seconds):
                if _is_own(sentence) and not parameters:
                    return await self._run_own(sentence)
                try:
                    return await self._run_in_engine(sentence, parameters)
                finally:
                    if self.variables["autocommit"] and not self.transactions.is_open:
                        self.variables.once.clear()
        except TimeoutError:
            raise Refusal(Code.TIMEOUT, f"the statement took longer than {seconds:g} seconds") from None
        finally:
            self.transactions.settle()  # any error ends a transaction's writes

    async def check_syntax(self, sentence: Sentence) -> None:
        if not _is_own(sentence):
            await self.work(lambda _: self._parsed(self._text_of(sentence)))
        elif "?" in sentence.keys:
            raise InvalidInputError(f"{sentence.keys[0]} cannot have parameters")

    async def use(self, *path: str) -> None:
        await self._execute(f"USE {'.'.join(map(quoted_name, path))}")
        self._process.database = database_name(self._namespace.current)

    async def work(self, work: Callable[[Progress], T], *, may_write: bool = False) -> T:
        """On a thread, which has the client's session to itself."""
        return await self._service.scheduler.alone(
            self.session, work, self._process.watch, may_write=may_write
        )

    async def close(self) -> None:
        try:
            await asyncio.to_thread(self.session.close)
        finally:
            self.transactions.settle()

    async def _run_own(self, sentence: Sentence) -> Answer:
        phrase = Phrase(sentence)
        if listed := phrase.accept("SHOW PROCESSLIST", "SHOW FULL PROCESSLIST"):
            phrase.end()
            return self._processes.listing(self.account, full="FULL" in listed)
        match sentence.keys[0]:
            case "SHOW" | "DESCRIBE" | "DESC":
                status = self._processes.status()
                return await self.work(lambda _: show(phrase, self.session, self.variables, status))
            case "SET" | "RESET":
                await self._set(await self.variables.after_set(phrase, self._evaluate))
            case "USE":
                phrase.expect("USE")
                path = [phrase.name(), *([phrase.name()] if phrase.accept(".") else [])]
                phrase.end()
                await self.use(*path)
            case "KILL":
                self._kill(phrase)
            case verb:
                if self.transactions.is_open or verb not in ("BEGIN", "START"):
                    self.variables.once.clear()
                await self.transactions.run(phrase)
        return NOTHING

    async def _evaluate(self, expression: Sentence) -> str | None:
        answer = await self._execute(f"SELECT CAST(({self._text_of(expression)}) AS CHAR)")
        [value] = to_datums(answer.relation.vectors[0])
        return None if value is None else str(value)

    async def _set(self, variables: Variables) -> None:
        if variables.once != self.variables.once and self.transactions.is_open:
            raise Refusal(Code.IN_TRANSACTION, "SET TRANSACTION cannot change a transaction that has begun")
        if variables["autocommit"] and not self.variables["autocommit"]:
            await self.transactions.end("COMMIT")
            variables.once.clear()
        self.variables, self.session.settings = variables, variables.settings

    def _kill(self, phrase: Phrase) -> None:
        phrase.expect("KILL")
        only_query = phrase.accept("QUERY", "CONNECTION") == "QUERY"
        if not phrase.next_key.isdecimal() or len(phrase.next_key) > 20:
            raise phrase.error()
        id = int(phrase.word().value)
        phrase.end()
        self._processes.kill(self.account, id, only_query=only_query)

    async def _run_in_engine(self, sentence: Sentence, parameters: Sequence[object]) -> Answer:
        text, verb, variables = self._text_of(sentence), _verb(sentence), self.variables
        most = int(variables["sql_select_limit"] or 0)
        if most != NO_LIMIT and verb in _QUERIES and verb != "SUMMARIZE" and not has_limit(sentence):
            text += f" LIMIT {min(most, BIGINT.bounds[1])}"
        if verb in (*_QUERIES, "EXPLAIN", "DESCRIBE", "DESC"):
            isolation = str(variables.of_transaction("transaction_isolation"))
            if not variables["autocommit"] and not isolation.startswith("READ-"):
                self.transactions.begin()
            if verb not in _QUERIES or self._sees_its_own():
                return await self._execute(text, parameters)
            profile = Profile(self._namespace.current, variables.settings)
            return await self._service.scheduler.query(
                SqlRequest(text, parameters),
                profile,
                self._process.watch,
                expects_company=len(self._processes) > 1,
            )
        await self.work(lambda _: self._parsed(text))  # a mistyped query is not an attempt to write
        if verb in (*_OWN, "ATTACH", "DETACH"):
            raise Refusal(Code.DENIED, f"a client cannot run this {verb}")
        if not self.account.writes:
            hint = "The server's --allow-writes and --users say who may write."
            raise Refusal(Code.READ_ONLY, f'the user "{self.account.name}" is read-only', hint=hint)
        if variables.of_transaction("transaction_read_only"):
            raise Refusal(Code.READ_ONLY, "transaction_read_only is on")
        async with self.transactions.writing(begin=verb in _CHANGES and not variables["autocommit"]):
            return await self._execute(text, parameters)

    def _sees_its_own(self) -> bool:
        """Whether a query could mean something else to this client than to the others."""
        temporary = self._namespace.temporary.latest()
        has_own = temporary.tables or temporary.manifest.views or self._namespace.secrets
        return bool(self.transactions.is_open or has_own)

    async def _execute(self, text: str, parameters: Sequence[object] = ()) -> Answer:
        return await self.work(
            lambda progress: self.session.execute_parsed(self._parsed(text), progress, parameters),
            may_write=True,
        )

    def _parsed(self, text: str) -> ParsedStatement:
        if len(statements := self.session.parse(text)) != 1:
            raise ParseError("expected one statement")
        return statements[0]

    def _text_of(self, sentence: Sentence) -> str:
        return rewritten(sentence, self.variables, self._facts, codec_of(self.variables.charset("client")))

    def _facts(self) -> dict[str, Value]:
        process = self._process
        return dict.fromkeys(FUNCTIONS, f"{self.account.name}@{process.host.rpartition(':')[0]}") | {
            "CONNECTION_ID": process.id,
            "DATABASE": process.database,
            "SCHEMA": process.database,
            "VERSION": VERSION,
        }


def _is_own(sentence: Sentence) -> bool:
    first, *second = sentence.keys[:2]
    describes_query = first in ("DESCRIBE", "DESC") and any(key in _QUERIES for key in second)
    return first in _OWN and not describes_query


def _verb(sentence: Sentence) -> str:
    """The word that says what a statement does."""
    keys = sentence.keys
    if keys[0] == "WITH":
        following = (key for before, key in pairwise(keys) if before == ")")
        return next((key for key in following if key in _CHANGES[:3]), "WITH")
    return keys[0]
