"""The options of `oncedb serve`."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress

from oncedb.server.options import Limits, ServerOptions


def add_serve_arguments(parser: ArgumentParser) -> None:
    parser.allow_abbrev = False  # or --password SECRET would pass for --password-file
    add, port = parser.add_argument, _within(int, 0, 65_535)
    add("--db", metavar="PATH", help="the database's folder; made if missing, when someone may write")
    add("--git", metavar="FOLDER", help="serve the git repositories in this folder, as the database git")
    add("--mysql", type=port, metavar="PORT", help="for MySQL clients (with neither port given: 3306)")
    add("--http", type=port, metavar="PORT", help="for Prometheus's API (with neither port given: 9090)")
    add("--retention", metavar="DURATION", help="remove older samples, such as 30d (default: keep them all)")

    add = parser.add_argument_group("rules").add_argument
    add("--rules", nargs="+", action="extend", metavar="FILE", help="files or globs; SIGHUP reloads them")
    add("--alertmanager", action="append", metavar="URL", help="send their alerts there; can be repeated")

    add = parser.add_argument_group("access").add_argument
    add("--host", default=ServerOptions.host, help="the address to listen on (default: %(default)s)")
    add("--password-file", metavar="FILE", help="root's, as ONCEDB_PASSWORD is (default: one is printed)")
    add("--no-password", action="store_true", help="let in every user of this machine; on loopback only")
    add("--users", metavar="FILE", help="more users, in TOML: a table for each, with password and writes")
    add("--allow-writes", action="store_true", help="let root change the database, and send samples")
    add("--tls-cert", metavar="FILE", help="a certificate in PEM; both ports then require TLS")
    add("--tls-key", metavar="FILE", help="its key, unless that is in the same file")

    add = parser.add_argument_group("limits").add_argument
    count, seconds = _within(int, 1, 2**30), _within(float, 0.001, 10**6)
    for flag, type, default, metavar, what in (
        ("--query-timeout", seconds, Limits.query_time, "SECONDS", "for a statement, waiting included"),
        ("--max-connections", count, Limits.connections, "N", "on each port"),
        ("--max-running", count, Limits.running, "N", "statements or batches at a time"),
        ("--max-request-bytes", count, Limits.request_bytes, "N", "in a statement or an HTTP body"),
        ("--max-samples", count, Limits.samples, "N", "in an answer over HTTP"),
        (
            "--batch-window",
            _within(float, 0, 1000),
            ServerOptions.batch_window * 1000,
            "MS",
            "0 turns batching off",
        ),
    ):
        add(flag, type=type, default=default, metavar=metavar, help=f"{what} (default: %(default)s)")


def _within(convert: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        with suppress(ValueError):
            if low <= (number := convert(text)) <= high:
                return number
        raise ArgumentTypeError(f"expected a number from {low:,} to {high:,}, not {text!r}")

    return read
