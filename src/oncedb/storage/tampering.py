"""Notices changes to an open database's files that no commit would make, without reading them."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from oncedb.columns.vectors import PADDING
from oncedb.errors import Error
from oncedb.storage.database import Database
from oncedb.storage.extents import FILE_NAME
from oncedb.storage.links.files import Role


class _State(NamedTuple):
    inode: int
    size: int
    changed: int  # nanoseconds


FileStates = dict[str, _State]


def file_states(database: Database) -> FileStates:
    """Of the files that are mapped when they are used, by name."""
    assert database.path
    states = {}
    for folder in (database.path, os.path.join(database.path, "links")):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if FILE_NAME.fullmatch(entry.name) or entry.name.endswith((Role.PARENTS, Role.CHILDREN)):
                    with suppress(FileNotFoundError):  # a writer has just removed it
                        status = entry.stat(follow_symlinks=False)
                        states[entry.name] = _State(status.st_ino, status.st_size, status.st_ctime_ns)
    return states


def is_tampered_with(database: Database, before: FileStates, now: FileStates) -> bool:
    """A commit only appends to files, adds them, and removes those that it no longer names."""
    seen, seen_at = database.last_seen.manifest.lengths(), database.last_seen_at
    for name, state in now.items():
        if name in seen and state.changed > seen_at and state.size <= seen[name] + PADDING:
            return True
        if (old := before.get(name, state)) != state and (state.inode != old.inode or state.size <= old.size):
            return True
    try:
        return not database.snapshot().manifest.lengths().keys() <= now.keys()
    except Error:  # which opening it afresh meets again
        return True
