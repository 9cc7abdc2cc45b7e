"""Accepts HTTP requests: who is let in, how many, and errors as Prometheus reports them."""

from __future__ import annotations

import asyncio
import logging
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import perf_counter

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from oncedb.errors import BindError, Error, InternalError, ParseError
from oncedb.server.accounts import ROOT, Account, is_loopback
from oncedb.server.prometheus.api import ACCOUNT, PROBES, Api
from oncedb.server.prometheus.arguments import BadDataError
from oncedb.server.prometheus.compression import compress
from oncedb.server.prometheus.own_metrics import OwnMetrics
from oncedb.server.prometheus.rule_api import RuleApi
from oncedb.server.service import Service

_SHUTDOWN_TIME = 0.1  # seconds for requests to end, before they are cancelled
_ERRORS = (
    (BadDataError | ParseError | BindError, 400, "bad_data"),
    (InternalError, 500, "internal"),
    (Error, 422, "execution"),
)
_ABANDONED = 499  # how Prometheus too counts a request whose client went away
_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\ntoo many connections\n"

_log = logging.getLogger(__name__)


class _Refuser(asyncio.Protocol):
    """It lets the request come first, since a client that is cut off while sending sees no answer."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        asyncio.get_running_loop().call_later(1, transport.close)

    def data_received(self, data: bytes) -> None:
        self._transport.write(_BUSY)  # type: ignore[attr-defined]
        self._transport.close()


@asynccontextmanager
async def listen(service: Service, host: str, port: int) -> AsyncIterator[asyncio.Server]:
    limits, metrics = service.limits, OwnMetrics(service)
    app = web.Application(
        middlewares=[_counter(metrics), _guard(service)], client_max_size=limits.request_bytes
    )
    app.add_routes([*Api(service).routes(), *RuleApi(service).routes(), *metrics.routes()])
    _log.addFilter(_is_our_fault)
    runner = web.AppRunner(
        app,
        logger=_log,
        access_log=None,
        handler_cancellation=True,
        auto_decompress=False,
        shutdown_timeout=_SHUTDOWN_TIME,
        keepalive_timeout=limits.transfer_time,
        max_line_size=1 << 16,
    )
    await runner.setup()

    def accept() -> asyncio.Protocol:
        assert runner.server
        return runner.server() if len(runner.server.connections) < limits.connections else _Refuser()

    try:
        timeout = limits.login_time if service.tls else None
        loop = asyncio.get_running_loop()
        server = await loop.create_server(accept, host, port, ssl=service.tls, ssl_handshake_timeout=timeout)
        try:
            yield server
        finally:
            server.close()
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A malformed request gets its 400, and no trace in the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


def _counter(metrics: OwnMetrics) -> Middleware:
    @web.middleware
    async def counter(request: web.Request, handler: Handler) -> web.StreamResponse:
        started, status = perf_counter(), _ABANDONED
        try:
            status = (response := await handler(request)).status
            return response
        except web.HTTPException as error:
            status = error.status
            raise
        finally:
            metrics.count(request, status, perf_counter() - started)

    return counter


def _guard(service: Service) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in PROBES:
            request[ACCOUNT] = _account(service, request)
        try:
            if request.body_exists:
                async with asyncio.timeout(service.limits.transfer_time):
                    await request.read()
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        try:
            response = await handler(request)
        except TimeoutError as error:
            response = _failure(503, "timeout", str(error))
        except Error as error:
            status, kind = next((status, kind) for each, status, kind in _ERRORS if isinstance(error, each))
            response = _failure(status, kind, str(error))
        except web.HTTPException:
            raise
        except Exception as error:
            _log.exception("an HTTP request failed")
            response = _failure(500, "internal", f"{type(error).__name__}: {error}\nThis is a bug in OnceDB.")
        await compress(request, response)
        try:
            async with asyncio.timeout(service.limits.transfer_time):
                await response.prepare(request)
                await response.write_eof()
        except TimeoutError:
            if request.transport:
                request.transport.abort()
        return response

    return guard


def _failure(status: int, kind: str, message: str) -> web.Response:
    return web.json_response({"status": "error", "errorType": kind, "error": message}, status=status)


def _account(service: Service, request: web.Request) -> Account:
    root = service.accounts.get(ROOT)
    if root and not root.password:
        # A web page can point a name of its own at 127.0.0.1, and would then be let in.
        with suppress(ValueError):
            if is_loopback(request.url.host or ""):
                return root
        raise web.HTTPForbidden(
            text="without a password, the server answers only as localhost or 127.0.0.1\n"
        )
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        name, _, password = b64decode(credentials).decode().partition(":")
        if (
            scheme.lower() == "basic"
            and (account := service.accounts.get(name))
            and account.has_password(password)
        ):
            return account
    raise web.HTTPUnauthorized(text="Unauthorized\n", headers={"WWW-Authenticate": 'Basic realm="OnceDB"'})
