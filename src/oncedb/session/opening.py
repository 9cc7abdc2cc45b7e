"""Opens a database with what storage needs from the engine."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from oncedb.errors import UnsupportedError
from oncedb.execution import CODEC, SURVEYOR
from oncedb.storage import Database

# What other databases do not take for a path: `:memory:a`, `md:x`, `sqlite:///x`, `s3://x`.
_SCHEME = re.compile(r":\w+:|[A-Za-z][A-Za-z0-9+]+:|[\w+.-]+://")


def open_database(path: str | os.PathLike[str] | None = None, *, read_only: bool = False) -> Database:
    """A folder that exists is opened whatever its name."""
    if path is not None and not os.path.isdir(path):
        path = os.path.expanduser(os.fsdecode(path))
        if scheme := _SCHEME.match(path):  # the rest can hold a password, so it is not shown
            what = "named databases in memory" if path.startswith(":") else "URLs and connection strings"
            raise UnsupportedError(
                f'cannot open "{scheme[0]}...": {what} are not supported',
                hint="A database is a local folder. To make one of this name, give its absolute path.",
            )
        _refuse_duckdb_file(path)
    database = Database(path, read_only=read_only, codec=CODEC, surveyor=SURVEYOR)
    SURVEYOR.expect(database.last_seen.manifest.size)
    return database


def _refuse_duckdb_file(path: str) -> None:
    start = b""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            start = file.read(12)
    if start[8:] != b"DUCK":
        return
    stem = os.path.splitext(path)[0]
    ours = f"{stem}_2.oncedb" if path == f"{stem}.oncedb" else f"{stem}.oncedb"
    folder = "'" + f"{stem}_export".replace("'", "''") + "'"
    export, load = f"EXPORT DATABASE {folder} (FORMAT parquet)", f"IMPORT DATABASE {folder}"
    raise UnsupportedError(
        f'"{path}" is a DuckDB database, whose format OnceDB does not read',
        hint=f'This line of Python copies its tables and views to "{ours}":\n'
        f"import duckdb, oncedb; duckdb.connect({path!r}, read_only=True).execute({export!r}); "
        f"oncedb.connect({ours!r}).execute({load!r})",
    )
