"""`oncedb query`"""

from __future__ import annotations

import sys
from argparse import Namespace

from oncedb.cli.opening import open_session
from oncedb.cli.output import print_answer
from oncedb.cli.progress import progress_bar
from oncedb.cli.scripts import piped_lines
from oncedb.errors import InvalidInputError

_TERMINAL_ROWS = 1000


def run(arguments: Namespace) -> None:
    if not arguments.sql and sys.stdin.isatty():
        raise InvalidInputError("there is no SQL to run", hint="Give it as an argument or on standard input.")
    texts = ["".join(piped_lines()) if text == "-" else text for text in arguments.sql or ["-"]]
    with open_session(arguments) as session:
        for text in texts:
            for statement in session.parse(text):
                with progress_bar() as bar:
                    answer = session.execute_parsed(statement, bar)
                print_answer(answer, arguments.format, _TERMINAL_ROWS)
