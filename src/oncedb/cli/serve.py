"""`oncedb serve`"""

from __future__ import annotations

import asyncio
import faulthandler
import logging
import os
import secrets
import signal
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from oncedb import __version__
from oncedb.errors import FileError, InvalidInputError, UnsupportedError
from oncedb.server.options import Limits, ServerOptions

_PORTS = 3306, 9090  # MySQL's and Prometheus's own
_SECONDS_TO_STOP = 5  # then it ends regardless, which loses nothing that was committed
_STDERR = 2


def run(arguments: Namespace) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    options, made_password = options_of(arguments), None
    if options.password is not None or options.users_file is not None:
        if arguments.no_password:
            raise InvalidInputError(
                "--no-password cannot go with --password-file, ONCEDB_PASSWORD or --users"
            )
    elif not arguments.no_password:
        made_password = secrets.token_hex(16)  # which needs no quoting in a shell or a URL
        options = replace(options, password=made_password)
    asyncio.run(_serve(options, made_password))


def options_of(arguments: Namespace) -> ServerOptions:
    ports = arguments.mysql, arguments.http
    mysql_port, http_port = _PORTS if ports == (None, None) else ports
    return ServerOptions(
        database=arguments.db,
        git=arguments.git,
        host=arguments.host,
        mysql_port=mysql_port,
        http_port=http_port,
        password=_password(arguments.password_file),
        users_file=arguments.users,
        allow_writes=arguments.allow_writes,
        tls_certificate=arguments.tls_cert,
        tls_key=arguments.tls_key,
        rule_files=arguments.rules or (),
        alertmanagers=arguments.alertmanager or (),
        batch_window=arguments.batch_window / 1000,
        settings=dict(arguments.settings) | ({"retention": it} if (it := arguments.retention) else {}),
        version=__version__,
        limits=Limits(
            connections=arguments.max_connections,
            running=arguments.max_running,
            request_bytes=arguments.max_request_bytes,
            query_time=arguments.query_timeout,
            samples=arguments.max_samples,
        ),
    )


def _password(path: str | None) -> str | None:
    if path is None:
        return os.environ.get("ONCEDB_PASSWORD")
    try:
        return Path(path).read_text("utf-8").rstrip("\r\n")
    except OSError as error:
        raise FileError(f"cannot read the file of --password-file: {error.strerror}") from None


async def _serve(options: ServerOptions, made_password: str | None) -> None:
    try:
        from oncedb.server.serving import serving
    except ImportError as error:
        raise UnsupportedError(
            f"serving needs {error.name}, which is not installed",
            hint="Install it with: pip install 'oncedb[server]'",
        ) from error
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def on_signal(*_: object) -> None:
        """It needs nothing of the loop, which may be stuck too."""
        faulthandler.dump_traceback_later(_SECONDS_TO_STOP, exit=True, file=_STDERR)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
        signal.signal(number, on_signal)  # the loop still hears of it, through its wake-up descriptor
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there are rules to reload
    async with serving(options) as server:
        loop.add_signal_handler(signal.SIGHUP, server.service.rules.reload)
        for protocol in server.addresses:
            print(f"Listening on {server.url(protocol)}", flush=True)
        if made_password:
            print(f"Password of root, until the server stops: {made_password}", flush=True)
        await stop.wait()
