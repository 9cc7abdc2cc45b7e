"""Opens a server's ports, and closes them."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.errors import InvalidInputError
from oncedb.server.alertmanager import notified
from oncedb.server.mysql.listener import listen as listen_mysql
from oncedb.server.options import LOOPBACK, ServerOptions
from oncedb.server.prometheus.listener import listen as listen_http
from oncedb.server.service import Service


@dataclass
class Server:
    service: Service
    addresses: dict[str, tuple[str, int]] = field(default_factory=dict)  # by protocol

    def url(self, protocol: str, *, for_others: bool = False) -> str:
        """`for_others`, an address that stands for all of the machine's gives way to the machine's name."""
        host, port = self.addresses[protocol]
        host = socket.gethostname() if for_others and host in ("0.0.0.0", "::") else host
        scheme = "https" if protocol == "http" and self.service.tls else protocol
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


@asynccontextmanager
async def serving(options: ServerOptions) -> AsyncIterator[Server]:
    """At the end of the block statements are stopped, and open transactions are rolled back."""
    server = Server(Service(options))
    host = LOOPBACK if options.host.lower() == "localhost" else options.host
    ports = ("mysql", listen_mysql, options.mysql_port), ("http", listen_http, options.http_port)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(server.service.scheduler.close)
        await stack.enter_async_context(server.service.rules.following())
        for protocol, listen, port in ports:
            if port is None:
                continue
            try:
                listener: asyncio.Server = await stack.enter_async_context(listen(server.service, host, port))
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                raise InvalidInputError(f"cannot listen on {host}, port {port}: {cause}") from None
            server.addresses[protocol] = listener.sockets[0].getsockname()[:2]
        own_url = server.url("http", for_others=True) if "http" in server.addresses else None
        await stack.enter_async_context(notified(server.service.alertmanagers, own_url))
        yield server
