"""Opens a database with what storage needs from the engine."""

from __future__ import annotations

import os

from oncedb.execution import CODEC
from oncedb.storage import Database


def open_database(path: str | os.PathLike[str] | None = None, *, read_only: bool = False) -> Database:
    return Database(path, read_only=read_only, codec=CODEC)
