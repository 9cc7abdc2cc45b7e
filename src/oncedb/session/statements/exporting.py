"""EXPORT DATABASE, IMPORT DATABASE and COPY FROM DATABASE: each runs its script within one transaction."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from oncedb.engine.settings import Settings
from oncedb.errors import FileError
from oncedb.session.catalog.namespace import Namespace
from oncedb.sql import ParsedStatement, parse
from oncedb.sql import statements as sql
from oncedb.sql.commands.exporting import SCRIPTS, imported

Run = Callable[[ParsedStatement], object]


def run_script(
    statement: sql.Export | sql.Import | sql.CopyDatabase, run: Run, settings: Settings, namespace: Namespace
) -> None:
    match statement:
        case sql.Export():
            settings.require_external_access(f'write "{statement.folder}"')
            _export(statement, run)
        case sql.Import():
            settings.require_external_access(f'read "{statement.folder}"')
            folder = os.path.expanduser(statement.folder)
            with _file_errors(f'import "{statement.folder}"'):
                texts = [Path(folder, name).read_bytes().decode() for name in SCRIPTS]
            with namespace.for_script(namespace.current):
                for parsed in [parsed for text in texts for parsed in imported(text, folder)]:
                    run(parsed)
        case sql.CopyDatabase():
            with namespace.for_script(statement.target):
                for text in statement.script:
                    run(*parse(text))


def _export(statement: sql.Export, run: Run) -> None:
    """The scripts go first and come last, so a folder that has both holds one whole export."""
    folder, action = Path(os.path.expanduser(statement.folder)), f'export to "{statement.folder}"'
    with _file_errors(action):
        folder.mkdir(exist_ok=True)
        for name in SCRIPTS:
            (folder / name).unlink(missing_ok=True)
    for text in statement.copies:
        run(*parse(text))
    with _file_errors(action):
        for name, text in statement.scripts:
            (partial := folder / f"{name}.partial").write_bytes(text.encode())
            partial.replace(folder / name)


@contextmanager
def _file_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise FileError(f"cannot {action}: {error}") from None
