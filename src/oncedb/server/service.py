"""What both protocols work with."""

from __future__ import annotations

import ssl

from oncedb.errors import FileError, InvalidInputError
from oncedb.server.accounts import read_accounts
from oncedb.server.alertmanager import Alertmanager
from oncedb.server.notices import Notices
from oncedb.server.options import ServerOptions
from oncedb.server.rules import Rules
from oncedb.server.scheduler import Scheduler
from oncedb.server.sessions import Sessions


class Service:
    """Making one checks the options, and listens nowhere."""

    def __init__(self, options: ServerOptions) -> None:
        self.limits, self.version = options.limits, options.version
        self.accounts = read_accounts(options)
        self.tls = _tls_context(options.tls_certificate, options.tls_key)
        if options.alertmanagers and not options.rule_files:
            raise InvalidInputError("--alertmanager needs --rules")
        notices = Notices()
        self.alertmanagers = [
            Alertmanager(url, notices, self.version) for url in dict.fromkeys(options.alertmanagers)
        ]
        has_writers = any(account.writes for account in self.accounts.values())
        self.sessions = Sessions(options, writable=has_writers or bool(options.rule_files))
        self.scheduler = Scheduler(self.sessions, options.batch_window, self.limits.running)
        self.rules = Rules(self.sessions, options.rule_files, notices if self.alertmanagers else None)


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
