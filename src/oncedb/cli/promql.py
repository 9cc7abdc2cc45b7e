"""`oncedb promql`"""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing

from oncedb.cli.output import print_answer
from oncedb.cli.progress import progress_bar
from oncedb.session import Session

_TERMINAL_ROWS = 1000


def run(arguments: Namespace) -> None:
    session = Session(arguments.db, read_only=arguments.db is not None, settings=dict(arguments.settings))
    times = arguments.time, arguments.start, arguments.end, arguments.step
    with closing(session), progress_bar() as bar:
        answer = session.promql(arguments.query, *times, progress=bar)
    print_answer(answer, arguments.format, _TERMINAL_ROWS)
