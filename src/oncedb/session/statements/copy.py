"""COPY ... TO. COPY ... FROM is an INSERT."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing

from oncedb.columns import sizes
from oncedb.columns.vectors import Relation
from oncedb.engine.settings import Settings
from oncedb.file_system import is_stream
from oncedb.session.answers import Answer, count_answer
from oncedb.session.planning.planner import Prepared
from oncedb.session.statements.select import Queries
from oncedb.sources import write_file
from oncedb.sql import statements as sql

_PIECES_IN_LIMIT = 64  # COPY holds several copies of a piece on each thread while it encodes it
_LEAST_PIECE = 1 << 19


def copy_to(queries: Queries, settings: Settings, prepared: Prepared) -> Answer:
    statement = prepared.statement
    assert isinstance(statement, sql.CopyTo)
    settings.require_external_access(f'write "{statement.path}"')
    if statement.path.startswith("/dev/") or is_stream(os.path.expanduser(statement.path)):
        prepared.catalog.require_certain_types()
    types = [column.type for column in statement.query.outputs]
    most = max(settings.memory_limit // _PIECES_IN_LIMIT, _LEAST_PIECE)

    def rows(batches: Iterable[Relation]) -> Iterator[Relation]:
        yield from (piece for batch in batches for piece in sizes.pieces(batch, most))
        prepared.catalog.require_certain_types()

    with closing(queries.batches(prepared)) as batches:
        names, options = statement.query.names, dict(statement.options)
        return count_answer(write_file(statement.path, names, types, rows(batches), options))
