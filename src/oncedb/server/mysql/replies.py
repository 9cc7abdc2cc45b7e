"""What is sent back to a client that has logged in."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from mysql_mimic import packets
from mysql_mimic.types import Capabilities, ServerStatus, uint_len

from oncedb.columns.arrow import take
from oncedb.datatypes.types import SqlType
from oncedb.errors import Error
from oncedb.formats import plan_text
from oncedb.server.mysql.client import Client
from oncedb.server.mysql.columns import codec_of, column_definition
from oncedb.server.mysql.errors import error_packet
from oncedb.server.mysql.listings import listing
from oncedb.server.mysql.rows import send_rows
from oncedb.server.mysql.wire import Wire
from oncedb.session.answers import Answer, AnswerKind

_FIRST_ROWS, _MOST_ROWS = 256, 16_384  # encoded at a time
_CHUNK_BYTES = 1 << 20


class Replies:
    def __init__(self, wire: Wire, client: Client) -> None:
        self._wire, self._client = wire, client

    def ok(self, rows: int = 0, *, more: bool = False) -> None:
        self._wire.send(
            packets.make_ok(Capabilities.CLIENT_PROTOCOL_41, self._status(more), affected_rows=rows)
        )

    def eof(self, *, more: bool = False) -> None:
        self._wire.send(packets.make_eof(Capabilities.CLIENT_PROTOCOL_41, self._status(more)))

    def error(self, error: Error) -> None:
        self._wire.send(error_packet(error, codec_of(self._client.variables.charset("results"))))

    def columns(self, columns: Sequence[tuple[str, SqlType]], *, of: str = "") -> None:
        """Those `of` a table end with a default, which is left NULL."""
        charset = self._client.variables.charset("results")
        for name, type in columns:
            self._wire.send(column_definition(name, type, charset, of) + b"\xfb" * bool(of))
        self.eof()

    async def answer(self, answer: Answer, *, binary: bool = False, more: bool = False) -> None:
        """Rows leave no faster than the client takes them, and other clients are served in between."""
        if answer.kind in (AnswerKind.NOTHING, AnswerKind.COUNT):
            return self.ok(answer.rows_written, more=more)
        if answer.kind is AnswerKind.PLAN:
            answer = listing(["EXPLAIN"], zip(plan_text(answer).splitlines()))
        vectors, rows = answer.relation.vectors, answer.relation.rows
        self._wire.send(uint_len(len(vectors)))
        self.columns([(name, vector.type) for name, vector in zip(answer.names, vectors, strict=True)])
        start, size, codec = 0, _FIRST_ROWS, codec_of(self._client.variables.charset("results"))
        while start < rows:
            if start:
                await self._wire.flush()
                await asyncio.sleep(0)
            end = min(start + size, rows)
            chunk = vectors if end - start == rows else [take(each, slice(start, end)) for each in vectors]
            sent = send_rows(self._wire, chunk, codec, binary=binary)
            start, size = end, max(1, min(size * _CHUNK_BYTES // sent, _MOST_ROWS))
        return self.eof(more=more)

    def _status(self, more: bool) -> ServerStatus:
        client = self._client
        return ServerStatus(
            ServerStatus.SERVER_STATUS_AUTOCOMMIT * bool(client.variables["autocommit"])
            | ServerStatus.SERVER_STATUS_IN_TRANS * client.transactions.is_open
            | ServerStatus.SERVER_MORE_RESULTS_EXISTS * more
        )
