"""How a server is set up. Nothing here needs the extra `server`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field

from oncedb.data_classes import dataclass

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Limits:
    """Times are in seconds."""

    connections: int = 200  # on each port
    running: int = 16  # statements or batches
    request_bytes: int = 4 << 20
    query_time: float = 120  # waiting included
    login_time: float = 10
    transfer_time: float = 60  # for a request to arrive, and for each part of an answer to leave
    idle_time: float = 8 * 3600
    idle_transaction_time: float = 60  # once it has written, and so keeps other writers waiting
    prepared_statements: int = 1024  # on each connection
    points: int = 11_000  # steps of a range query
    samples: int = 5_000_000  # in an answer over HTTP


@dataclass(frozen=True)
class ServerOptions:
    database: str | None = None
    git: str | None = None
    host: str = LOOPBACK
    mysql_port: int | None = None  # 0 for any that is free
    http_port: int | None = None
    password: str | None = field(
        default=None, repr=False
    )  # of root; the command makes one, unless told not to
    users_file: str | None = None
    allow_writes: bool = False  # to root
    tls_certificate: str | None = None
    tls_key: str | None = None
    rule_files: Sequence[str] = ()  # paths or globs
    alertmanagers: Sequence[str] = field(default=(), repr=False)  # URLs, which may hold passwords
    batch_window: float = 0.002  # with 0, each query runs alone
    settings: Mapping[str, object] = field(default_factory=dict)
    limits: Limits = Limits()
    version: str = ""  # OnceDB's, to tell clients
