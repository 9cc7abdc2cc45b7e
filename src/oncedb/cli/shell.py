"""`oncedb shell`"""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches

from oncedb import __version__
from oncedb.cli import FORMATS, print_error
from oncedb.cli.opening import open_session
from oncedb.cli.output import print_answer
from oncedb.cli.progress import progress_bar
from oncedb.cli.scripts import entries, is_command, piped_lines
from oncedb.errors import Error, InvalidInputError
from oncedb.result import Result
from oncedb.session import Session

_HELP = """\
.tables                   list the tables
.schema [TABLE]           list the columns of one table, or of all
.links                    list the links
.format table|csv|json    choose how results are printed
.rows N                   show at most N rows of a table (at first, 40)
.timer on|off             print each statement's time
.help                     print this
.quit                     leave, as Ctrl-D does

A statement runs when it ends in a semicolon, or on Alt-Enter. Tab completes names, Up and Ctrl-R
find earlier statements, and Ctrl-C drops what you typed or stops what is running."""
_COLUMNS = "SELECT table_name, column_name, data_type FROM information_schema.columns"


def run(arguments: Namespace) -> None:
    with open_session(arguments) as session:
        if sys.stdin.isatty():
            print(f"OnceDB {__version__}, on {arguments.db or 'a database in memory'}. Type .help for help.")
            _converse(_Shell(session, arguments.format, timed=True))
        else:
            _follow_script(_Shell(session, arguments.format, timed=False))


def _follow_script(shell: _Shell) -> None:
    """The first error ends it: later statements may count on the one that failed."""
    for entry in entries(piped_lines()):
        shell.enter(entry)
        if shell.has_quit:
            return


def _converse(shell: _Shell) -> None:
    from oncedb.cli.editor import Editor  # a script need not wait for prompt_toolkit

    editor = Editor(list(shell.commands), shell.columns_by_table)
    while not shell.has_quit:
        try:
            shell.enter(editor.read())
        except EOFError:
            return
        except KeyboardInterrupt:
            print("\rInterrupted", file=sys.stderr)
        except Error as error:
            print_error(error)


class _Shell:
    def __init__(self, session: Session, format: str, *, timed: bool) -> None:
        self.has_quit = False
        self.commands: dict[str, Callable[[str], object]] = {
            ".tables": lambda _: self._run_sql("SHOW TABLES"),
            ".schema": self._schema,
            ".links": lambda _: self._run_sql("FROM oncedb_links()"),
            ".format": self._set_format,
            ".rows": self._set_rows,
            ".timer": self._set_timer,
            ".help": lambda _: print(_HELP),
            ".quit": self._quit,
            ".exit": self._quit,
        }
        self._session = session
        self._format = format
        self._rows = 40
        self._timed = timed

    def enter(self, text: str) -> None:
        if not is_command(text):
            self._run_sql(text, timed=self._timed)
            return
        name, *rest = text.strip().removesuffix(";").split(maxsplit=1)
        if name.lower() not in self.commands:
            close = get_close_matches(name, self.commands, n=1)
            hint = f"Did you mean {close[0]}?" if close else "Type .help for the list."
            raise InvalidInputError(f"there is no command {name}", hint=hint)
        self.commands[name.lower()]("".join(rest).strip())

    def columns_by_table(self) -> dict[str, list[str]]:
        """For completion, which does without them rather than fail."""
        columns = defaultdict(list)
        with suppress(Error):
            for table, column, _ in Result(self._session.execute(_COLUMNS)):
                columns[table].append(column)
        return dict(columns)

    def _run_sql(self, text: str, *, timed: bool = False) -> None:
        for statement in self._session.parse(text):
            started = time.perf_counter()
            with progress_bar() as bar:
                answer = self._session.execute_parsed(statement, bar)
            seconds = time.perf_counter() - started
            print_answer(answer, self._format, self._rows)
            if timed:
                shown = f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
                print(f"Time: {shown}", file=sys.stderr)

    def _schema(self, table: str) -> None:
        answer = self._session.execute(f"DESCRIBE {table}" if table else _COLUMNS)
        print_answer(answer, self._format, answer.relation.rows)

    def _set_format(self, format: str) -> None:
        self._format = _choice(".format", format, FORMATS)

    def _set_rows(self, rows: str) -> None:
        if not rows.isdecimal() or len(rows) > 18:
            raise InvalidInputError(f".rows takes a whole number, not {rows!r}")
        self._rows = int(rows)

    def _set_timer(self, state: str) -> None:
        self._timed = _choice(".timer", state, ("on", "off")) == "on"

    def _quit(self, _: str) -> None:
        self.has_quit = True


def _choice(command: str, given: str, choices: tuple[str, ...]) -> str:
    if given.lower() not in choices:
        raise InvalidInputError(f"{command} takes {' or '.join(choices)}, not {given!r}")
    return given.lower()
