"""`oncedb query`"""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing

from oncedb.cli.progress import progress_bar
from oncedb.errors import InvalidInputError
from oncedb.formats import csv_lines, json_lines, table_lines
from oncedb.session import Session
from oncedb.session.answers import Answer, AnswerKind

_TERMINAL_ROWS = 1000  # a table for a pipe or a file is never cut short


def run(arguments: Namespace) -> None:
    if not arguments.sql and sys.stdin.isatty():
        raise InvalidInputError("there is no SQL to run", hint="Give it as an argument or on standard input.")
    texts = [sys.stdin.read() if text == "-" else text for text in arguments.sql or ["-"]]
    session = Session(arguments.db, read_only=arguments.read_only, settings=dict(arguments.settings))
    with closing(session):
        for statement in [statement for text in texts for statement in session.parse(text)]:
            with progress_bar() as bar:
                answer = session.execute_parsed(statement, bar)
            _print(answer, arguments.format)


def _print(answer: Answer, format: str) -> None:
    """CSV and JSON are for programs, so they hold the results of queries and nothing else."""
    if format == "table" and answer.kind is AnswerKind.COUNT:
        rows = answer.rows_written
        print(f"{rows:,} row{'s' * (rows != 1)} written")
    elif format == "table":
        lines = table_lines(answer, max_rows=_TERMINAL_ROWS if sys.stdout.isatty() else None)
        sys.stdout.writelines(f"{line}\n" for line in lines)
    elif answer.kind in (AnswerKind.ROWS, AnswerKind.PLAN):
        lines = csv_lines(answer) if format == "csv" else json_lines(answer)
        sys.stdout.writelines(f"{line}\n" for line in lines)
