"""Accepts MySQL connections, and notices at once when one has gone."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from oncedb.server.mysql.connection import Connection
from oncedb.server.mysql.errors import Code, Refusal, error_packet
from oncedb.server.mysql.processes import Processes
from oncedb.server.mysql.wire import Wire
from oncedb.server.service import Service

_Serve = Callable[["_Protocol", asyncio.StreamReader, asyncio.StreamWriter], Coroutine[Any, Any, None]]


class _Protocol(asyncio.StreamReaderProtocol):
    """Nothing reads while a statement runs, so the end of the stream would not be seen until it had ended."""

    def __init__(self, serve: _Serve) -> None:
        self.connection: Connection | None = None
        self._reader = asyncio.StreamReader()
        super().__init__(self._reader, lambda reader, writer: serve(self, reader, writer))

    def eof_received(self) -> bool:
        super().eof_received()
        return False  # which closes the transport

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        if self.connection:
            self.connection.stop_query()


@asynccontextmanager
async def listen(service: Service, host: str, port: int) -> AsyncIterator[asyncio.Server]:
    processes, tasks = Processes(service.scheduler), set[asyncio.Task[Any]]()

    async def serve(protocol: _Protocol, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(processes) >= (most := service.limits.connections):
            refusal = Refusal(Code.TOO_MANY_CONNECTIONS, f"the server has its limit of {most} connections")
            await Wire(reader, writer, service.limits.login_time).write(error_packet(refusal))
            return writer.close()
        if writer.is_closing():
            return None
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        task = asyncio.current_task()
        assert task
        tasks.add(task)
        task.add_done_callback(tasks.remove)
        protocol.connection = Connection(service, processes, reader, writer)
        try:
            return await protocol.connection.serve()
        finally:
            protocol.connection = None

    server = await asyncio.get_running_loop().create_server(lambda: _Protocol(serve), host, port)
    try:
        yield server
    finally:
        server.close()
        processes.disconnect_all()
        await asyncio.gather(*tasks, return_exceptions=True)
