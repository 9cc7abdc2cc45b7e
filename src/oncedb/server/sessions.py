"""The sessions of a server. They share one open database, and so its mapped files and links.

Each client has a session for what is its own. Its queries run on pooled sessions, whose plans all can reuse.
"""

from __future__ import annotations

import asyncio
from typing import NamedTuple

from oncedb.engine.settings import Settings, default_memory_limit
from oncedb.errors import InvalidInputError
from oncedb.server.options import ServerOptions
from oncedb.session import Session
from oncedb.session.opening import open_database
from oncedb.sources.git import GitFolder
from oncedb.sql.names import MAIN, Schema

_GIT = "git"
_IDLE_SESSIONS = 6
_SHARE_OF_MEMORY = 4  # several statements run at once, each within memory_limit


class Profile(NamedTuple):
    """What a query means and how it runs, besides its text. Queries share only within one profile."""

    schema: Schema
    settings: Settings


class Sessions:
    def __init__(self, options: ServerOptions, *, writable: bool) -> None:
        if options.database is None and (writable or options.git is None):
            raise InvalidInputError(
                "writes need a database: give --db" if writable else "there is nothing to serve: give --db"
            )
        settings = _settings(options)
        self._git = None if options.git is None else GitFolder(options.git)
        self.database = open_database(options.database, read_only=not writable)
        # Whatever a reader's statement turns out to be, its session has no way to write.
        self._read_only = open_database(options.database, read_only=True) if writable else self.database
        main = Session(self.database).check_open().namespace.main
        if self._git and main.catalog.lower() == _GIT:
            raise InvalidInputError(f'with --git, the database needs another name than "{main.catalog}"')
        self.catalog = main.catalog
        self.profile = Profile(Schema(_GIT, MAIN) if self._git else main, settings)
        self.turn_to_write = asyncio.Lock()  # waiting here is fair, takes no thread and can be cancelled
        self._idle: list[tuple[Profile, Session]] = []

    def open(self, *, writes: bool, profile: Profile | None = None) -> Session:
        session = Session(self.database if writes else self._read_only)
        self.set_up(session, profile or self.profile)
        return session

    def set_up(self, session: Session, profile: Profile) -> None:
        """For one that has run nothing yet."""
        namespace = session.check_open().namespace
        namespace.current, session.settings = profile
        if self._git:
            namespace.attached[_GIT] = self._git

    def borrow(self, profile: Profile) -> Session:
        """For queries only, though it may store the links that it learns. The last used is the warmest."""
        for position in reversed(range(len(self._idle))):
            if self._idle[position][0] == profile:
                return self._idle.pop(position)[1]
        return self.open(writes=True, profile=profile)

    def give_back(self, profile: Profile, session: Session) -> None:
        self._idle.append((profile, session))
        if len(self._idle) > _IDLE_SESSIONS:
            self._idle.pop(0)[1].close()


def _settings(options: ServerOptions) -> Settings:
    share = default_memory_limit() // _SHARE_OF_MEMORY
    settings = Settings(
        memory_limit=share, max_temp_directory_size=share, dialect="mysql", enable_external_access=False
    )
    for name, value in options.settings.items():
        settings = settings.changed(name, value)
    if settings.dialect != "mysql":
        raise InvalidInputError("a server speaks only the MySQL dialect")
    return settings
