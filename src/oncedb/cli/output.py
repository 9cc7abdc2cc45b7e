"""Prints answers for the commands."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable

from oncedb.formats import csv_lines, json_lines, screen_lines, table_lines
from oncedb.session.answers import Answer, AnswerKind


def print_answer(answer: Answer, format: str, terminal_rows: int) -> None:
    """Only a table on a terminal is cut short, to its width and to `terminal_rows`."""
    sys.stdout.writelines(f"{line}\n" for line in _lines(answer, format, terminal_rows))
    sys.stdout.flush()


def _lines(answer: Answer, format: str, terminal_rows: int) -> Iterable[str]:
    if format != "table":  # for programs, so it holds the results of queries and nothing else
        if answer.kind in (AnswerKind.COUNT, AnswerKind.NOTHING):
            return ()
        return csv_lines(answer) if format == "csv" else json_lines(answer)
    if answer.kind is AnswerKind.COUNT:
        return [f"{answer.rows_written:,} row{'s' * (answer.rows_written != 1)} written"]
    if sys.stdout.isatty():
        return screen_lines(answer, terminal_rows, shutil.get_terminal_size().columns)
    return table_lines(answer)
