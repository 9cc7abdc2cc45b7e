"""What both protocols work with."""

from __future__ import annotations

import ssl

from oncedb.errors import FileError, InvalidInputError
from oncedb.server.accounts import read_accounts
from oncedb.server.options import ServerOptions
from oncedb.server.scheduler import Scheduler
from oncedb.server.sessions import Sessions
from oncedb.workloads import Evaluation
from oncedb.workloads.tasks import Task


class Service:
    """Making one checks the options, and listens nowhere."""

    def __init__(self, options: ServerOptions) -> None:
        self.limits, self.version = options.limits, options.version
        self.accounts = read_accounts(options)
        self.tls = _tls_context(options.tls_certificate, options.tls_key)
        has_writers = any(account.writes for account in self.accounts.values())
        self.sessions = Sessions(options, writable=has_writers or options.rules_file is not None)
        self.scheduler = Scheduler(self.sessions, options.batch_window, self.limits.running)
        self.evaluations: dict[Task, Evaluation] = {}  # the latest of each


def _tls_context(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise InvalidInputError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # rather than ask at the terminal
    except OSError as error:
        raise FileError(f'cannot use the certificate "{certificate}" and its key: {error}') from None
    return context
