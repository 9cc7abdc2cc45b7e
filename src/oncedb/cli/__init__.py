"""The `oncedb` command. Each subcommand is a module with a `run(arguments)`, imported when it is chosen."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from oncedb import __version__
from oncedb.cli.serve_arguments import add_serve_arguments
from oncedb.errors import Error

# As a shell reports a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _BROKEN_PIPE = 130, 141

FORMATS = ("table", "csv", "json")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    _choose_output_encoding()
    try:
        import_module(f"oncedb.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _BROKEN_PIPE
    except (Error, UnicodeError) as error:
        print_error(error)
        return 1
    except OSError as error:
        _discard_output()
        print(f"FileError: {error}", file=sys.stderr)
        return 1
    return 0


def print_error(error: Exception, prefix: str = "") -> None:
    print(f"{prefix}{type(error).__name__}: {printable(str(error))}", file=sys.stderr)


def printable(message: str) -> str:
    """A message may quote a file's contents, so its control characters are spelled out."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], message)


def _choose_output_encoding() -> None:
    """Files and pipes get UTF-8 in any locale, as from COPY. A terminal gets what it can show."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.isatty():
            sys.stdout.reconfigure(errors="replace")
        else:
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as threads=4, not {text!r}")
    return name.strip().lower(), value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="oncedb", description="An embedded analytical database.")
    parser.add_argument("--version", action="version", version=f"oncedb {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.add_argument(
            "--set",
            dest="settings",
            type=_setting,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="change a setting, such as threads=4 or memory_limit=2GB; may be repeated",
        )
        return sub

    demo = command("demo", "watch a join and a dashboard get quicker, on made-up data")
    demo.add_argument(
        "--rows", type=int, default=5_000_000, help="in the larger table (default: %(default)s)"
    )

    load = command("load", "load Parquet, CSV and JSON files, each into the table that is named after it")
    load.add_argument("files", nargs="+", metavar="FILE", help="with --metrics, - is standard input")
    load.add_argument("--db", required=True, metavar="PATH", help="the database's folder; made if missing")
    mode = load.add_mutually_exclusive_group()
    mode.add_argument("--replace", action="store_true", help="replace tables that exist")
    mode.add_argument("--append", action="store_true", help="add rows to tables that exist")
    mode.add_argument("--metrics", action="store_true", help="add samples for PromQL: tables, or OpenMetrics")

    check = command("check", "verify a database's files, constraints, indexes and links")
    check.add_argument("--db", required=True, metavar="PATH", help="the database's folder")
    check.add_argument("--repair", action="store_true", help="drop bad links and rebuild bad indexes")

    backup = command("backup", "copy a database as it is now, even while it is written to")
    backup.add_argument("--db", required=True, metavar="PATH", help="the database's folder")
    backup.add_argument("target", metavar="TARGET", help="a new or empty folder")

    promql = command("promql", "evaluate a PromQL query and print its result")
    promql.add_argument("query", metavar="QUERY")
    promql.add_argument("--db", metavar="PATH", help="the database's folder")
    promql.add_argument("--time", help="of an instant query, in Unix seconds or ISO 8601 (default: now)")
    promql.add_argument("--start", metavar="TIME", help="of a range query")
    promql.add_argument("--end", metavar="TIME", help="of a range query")
    promql.add_argument("--step", metavar="DURATION", help="of a range query, such as 30 or 5m")
    promql.add_argument("--format", choices=FORMATS, default="table", help="of the result (default: table)")

    run = command("run", "evaluate a workload or a Prometheus rule file")
    run.add_argument("file", metavar="FILE")
    run.add_argument("--db", metavar="PATH", help="the database's folder (default: in memory)")
    run.add_argument("--time", help="of a single evaluation, in Unix seconds or ISO 8601 (default: now)")
    run.add_argument("--from", dest="start", metavar="TIME", help="where to start replaying or following")
    run.add_argument("--to", dest="end", metavar="TIME", help="where to end a replay")
    run.add_argument("--follow", action="store_true", help="go on evaluating as data arrives")
    run.add_argument("--out", metavar="DIR", help="write a file for each query, instead of printing")
    run.add_argument("--explain", action="store_true", help="show what is shared, and run nothing")
    run.add_argument("--format", choices=(*FORMATS, "html"), default="table", help="(default: table)")

    add_serve_arguments(command("serve", "answer MySQL clients and Prometheus's HTTP API"))

    query = command("query", "run SQL statements and print their results")
    query.add_argument("sql", nargs="*", metavar="SQL", help="read from standard input if missing or -")
    shell = command("shell", "type SQL statements, with history and completion")
    for sub in (query, shell):
        sub.add_argument("--db", metavar="PATH", help="the database's folder (default: in memory)")
        sub.add_argument("--git", metavar="FOLDER", help="query the git repositories in this folder")
        sub.add_argument("--format", choices=FORMATS, default="table", help="of results (default: table)")
        sub.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler, such as tcp://host:8786")
        sub.add_argument("--read-only", action="store_true", help="write nothing, not even learned links")
    return parser
