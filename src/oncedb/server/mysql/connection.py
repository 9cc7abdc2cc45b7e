"""One connection: it logs in, and then each command gets its answer."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache
from itertools import count

from mysql_mimic.types import Capabilities, Commands, uint_2, uint_4

from oncedb.datatypes.types import VARCHAR
from oncedb.errors import Error, InternalError, InterruptError, ParseError
from oncedb.server.mysql.client import Client
from oncedb.server.mysql.columns import codec_of
from oncedb.server.mysql.errors import Breach, Code, Refusal, error_packet
from oncedb.server.mysql.login import Admission, Login
from oncedb.server.mysql.parameters import PreparedStatement
from oncedb.server.mysql.processes import Processes
from oncedb.server.mysql.replies import Replies
from oncedb.server.mysql.tables import Catalog
from oncedb.server.mysql.wire import Fields, Wire
from oncedb.server.service import Service
from oncedb.sql.mysql.words import Sentence, sentences

_SHORT_TEXT = 4096  # characters; a longer one is split on a thread, and not remembered
_MOST_PARAMETERS = 2**16 - 1
_HELD_REQUESTS = 4  # the text and long data of a connection's prepared statements, in largest requests

_log = logging.getLogger(__name__)
_remembered_sentences = lru_cache(256)(sentences)


class Connection:
    def __init__(
        self,
        service: Service,
        processes: Processes,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._service, self._limits, self._processes, self._writer = (
            service,
            service.limits,
            processes,
            writer,
        )
        self._wire = Wire(reader, writer, service.limits.transfer_time)
        host, port, *_ = writer.get_extra_info("peername") or ("", 0)
        self._process = processes.add(f"{host}:{port}", self.stop_query, self.disconnect)
        self._login = Login(self._wire, service, self._process.id)
        self._client: Client | None = None
        self._command: asyncio.Task[None] | None = None
        self._prepared: dict[int, PreparedStatement] = {}
        self._statement_ids = count(1)
        self._takes_several = False  # statements in one query

    @property
    def client(self) -> Client:
        assert self._client
        return self._client

    def stop_query(self) -> None:
        if self._command:
            self._command.cancel()

    def disconnect(self) -> None:
        self.stop_query()
        self._writer.transport.abort()

    async def serve(self) -> None:
        """Whatever goes wrong costs only this connection."""
        try:
            try:
                await self._log_in()
                while await self._take_command():
                    pass
            except Error as error:
                await self._wire.write(error_packet(error))
        except (EOFError, OSError):  # it has gone, or has run out of time
            self.disconnect()
        finally:
            self._writer.close()
            try:
                if self._client:
                    await self._client.close()
            finally:
                self._processes.remove(self._process)

    async def _log_in(self) -> None:
        async with asyncio.timeout(self._limits.login_time):
            admission = await self._login.handshake()
        self._takes_several = Capabilities.CLIENT_MULTI_STATEMENTS in self._login.capabilities
        self._wire.most_bytes = self._limits.request_bytes
        await self._admit(admission)
        await self._wire.flush()

    async def _admit(self, admission: Admission | None) -> None:
        """A new start, with nothing left of any earlier client."""
        if admission is None:
            raise EOFError
        if self._client:
            await self._client.close()
        self._prepared.clear()
        self._admission = admission
        self._client = Client(self._service, self._processes, self._process, admission.account)
        self._replies = Replies(self._wire, self._client)
        self._client.variables.use_charset(admission.charset)
        if admission.database:
            await self._client.use(admission.database)
        self._replies.ok()

    async def _take_command(self) -> bool:
        """False at the end."""
        limits, self._wire.sequence = self._limits, 0
        self._process.turn_to(None)
        holds_others_up = self.client.transactions.has_turn
        async with asyncio.timeout(limits.idle_transaction_time if holds_others_up else limits.idle_time):
            fields = Fields(await self._wire.read())
        match code := fields.integer(1):
            case Commands.COM_QUIT:
                return False
            case Commands.COM_CHANGE_USER:
                async with asyncio.timeout(limits.login_time):
                    admission = await self._login.change_user(fields)
                await self._admit(admission)
            case Commands.COM_RESET_CONNECTION:
                await self._admit(self._admission._replace(database=self._process.database or ""))
            case _:
                await self._answer(_HANDLERS.get(code, Connection._unknown), fields)
        await self._wire.flush()
        return not self._writer.is_closing()

    async def _answer(self, handler: Callable[[Connection, Fields], Awaitable[None]], fields: Fields) -> None:
        """In a task of its own, which KILL QUERY cancels. A handler never waits after its last packet."""

        async def handle() -> None:
            await handler(self, fields)
            self._command = None

        if self._writer.is_closing():
            raise EOFError
        self._command = command = asyncio.create_task(handle())
        try:
            await command
        except asyncio.CancelledError:
            self._replies.error(InterruptError("the statement was interrupted"))
        except (Breach, OSError):
            raise
        except Error as error:
            self._replies.error(error)
        except Exception as error:
            _log.exception("a MySQL command failed")
            self._replies.error(
                InternalError(f"{type(error).__name__}: {error}", hint="This is a bug in OnceDB.")
            )
        finally:
            self._command = None

    @property
    def _codec(self) -> str:
        return codec_of(self.client.variables.charset("client"))

    async def _sentences(self, fields: Fields, *, several: bool) -> tuple[Sentence, ...]:
        text = fields.rest().decode(self._codec, "surrogateescape")
        if not text.strip():
            raise Refusal(Code.EMPTY_QUERY, "the query is empty")
        self._process.turn_to(text)
        if len(text) <= _SHORT_TEXT:
            found = _remembered_sentences(text)
        else:
            found = await self.client.work(lambda _: sentences(text))
        if len(found) > 1 and not several:
            raise ParseError("expected one statement", hint="Several need the client's option for them.")
        return found

    async def _query(self, fields: Fields) -> None:
        if not (found := await self._sentences(fields, several=self._takes_several)):
            self._replies.ok()
        for number, sentence in enumerate(found, 1):
            await self._replies.answer(await self.client.run(sentence), more=number < len(found))
            if number < len(found):
                await self._wire.flush()
                await asyncio.sleep(0)
                if self._command and self._command.cancelling():  # too late for a write that committed
                    raise asyncio.CancelledError

    async def _prepare(self, fields: Fields) -> None:
        if len(self._prepared) >= (most := self._limits.prepared_statements):
            raise Refusal(Code.TOO_MANY_STATEMENTS, f"a connection can have {most} prepared statements")
        if not (found := await self._sentences(fields, several=False)):
            raise Refusal(Code.EMPTY_QUERY, "the query is empty")
        statement = PreparedStatement(found[0], found[0].keys.count("?"))
        if statement.count > _MOST_PARAMETERS:
            raise Refusal(Code.WRONG_ARGUMENTS, f"a statement can have {_MOST_PARAMETERS:,} parameters")
        self._make_room(len(statement.sentence.text), Refusal)
        await self.client.check_syntax(statement.sentence)
        self._prepared[id := next(self._statement_ids) % 2**32] = statement
        # Its columns are told when it runs, since their types may follow the parameters'.
        self._wire.send(b"\0" + uint_4(id) + uint_2(0) + uint_2(statement.count) + bytes(3))
        if statement.count:
            self._replies.columns([("?", VARCHAR)] * statement.count)

    def _make_room(self, size: int, error: type[Refusal]) -> None:
        most = _HELD_REQUESTS * self._limits.request_bytes
        if size + sum(statement.size for statement in self._prepared.values()) > most:
            raise error(Code.PACKET_TOO_LARGE, f"a connection's prepared statements can hold {most:,} bytes")

    def _statement(self, fields: Fields) -> PreparedStatement:
        if (id := fields.integer(4)) not in self._prepared:
            raise Refusal(Code.UNKNOWN_STATEMENT, f"there is no prepared statement {id}")
        return self._prepared[id]

    async def _execute(self, fields: Fields) -> None:
        """A request for a cursor gets the whole result, as the protocol allows."""
        statement, _ = self._statement(fields), fields.take(5)
        answer = await self.client.run(statement.sentence, statement.read_values(fields, self._codec))
        await self._replies.answer(answer, binary=True)

    async def _take_long_data(self, fields: Fields) -> None:
        """It has no answer, so an unknown statement is reported when it is run."""
        if statement := self._prepared.get(fields.integer(4)):
            position, data = fields.integer(2), fields.rest()
            if position >= statement.count:
                raise Breach(Code.MALFORMED_PACKET, f"the statement has no parameter {position + 1}")
            self._make_room(len(data), Breach)
            statement.long_data.setdefault(position, bytearray()).extend(data)

    async def _reset_statement(self, fields: Fields) -> None:
        self._statement(fields).long_data.clear()
        self._replies.ok()

    async def _close_statement(self, fields: Fields) -> None:
        with suppress(KeyError):
            del self._prepared[fields.integer(4)]

    async def _use(self, fields: Fields) -> None:
        await self.client.use(fields.rest().decode(self._codec, "replace"))
        self._replies.ok()

    async def _list_fields(self, fields: Fields) -> None:
        """For the completion of the `mariadb` command."""
        name = fields.terminated().decode(self._codec, "replace")
        table = await self.client.work(lambda _: Catalog(self.client.session).table(None, name))
        self._replies.columns([(field.name, field.type) for field in table.declared.fields], of=table.name)

    async def _set_option(self, fields: Fields) -> None:
        self._takes_several = not fields.integer(2)
        self._replies.eof()

    async def _kill(self, fields: Fields) -> None:
        self._processes.kill(self.client.account, fields.integer(4), only_query=False)
        self._replies.ok()

    async def _statistics(self, _: Fields) -> None:
        status = self._processes.status()
        self._wire.send(
            "Uptime: {Uptime}  Threads: {Threads_connected}  Questions: {Queries}".format_map(status).encode()
        )

    async def _ping(self, _: Fields) -> None:
        self._replies.ok()

    async def _unknown(self, _: Fields) -> None:
        raise Refusal(Code.UNKNOWN_COMMAND, "the command is not supported")


_HANDLERS: dict[int, Callable[[Connection, Fields], Awaitable[None]]] = {
    Commands.COM_QUERY: Connection._query,
    Commands.COM_STMT_PREPARE: Connection._prepare,
    Commands.COM_STMT_EXECUTE: Connection._execute,
    Commands.COM_STMT_SEND_LONG_DATA: Connection._take_long_data,
    Commands.COM_STMT_RESET: Connection._reset_statement,
    Commands.COM_STMT_CLOSE: Connection._close_statement,
    Commands.COM_INIT_DB: Connection._use,
    Commands.COM_FIELD_LIST: Connection._list_fields,
    Commands.COM_SET_OPTION: Connection._set_option,
    Commands.COM_PROCESS_KILL: Connection._kill,
    Commands.COM_STATISTICS: Connection._statistics,
    Commands.COM_PING: Connection._ping,
}
