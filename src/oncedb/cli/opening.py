"""Opens the session that the options of `query` and `shell` describe."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager

from oncedb.session import Session


@contextmanager
def open_session(arguments: Namespace) -> Iterator[Session]:
    settings = dict(arguments.settings)
    access = settings.pop("enable_external_access", None)  # it is for the SQL, and so comes after --git
    session = Session(
        arguments.db, read_only=arguments.read_only, settings=settings, cluster=arguments.cluster
    )
    with closing(session):
        if arguments.git is not None:
            folder = arguments.git.replace("'", "''")
            session.execute(f"ATTACH '{folder}' AS git (TYPE git); USE git")
        if access is not None:
            session.execute("SET enable_external_access = ?", [access])
        yield session
