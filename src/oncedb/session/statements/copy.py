"""COPY ... TO. COPY ... FROM is an INSERT."""

from __future__ import annotations

from contextlib import closing

from oncedb.columns import sizes
from oncedb.engine.settings import Settings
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
    types = [column.type for column in statement.query.outputs]
    with closing(queries.batches(prepared)) as batches:
        options = dict(statement.options)
        most = max(settings.memory_limit // _PIECES_IN_LIMIT, _LEAST_PIECE)
        rows = (piece for batch in batches for piece in sizes.pieces(batch, most))
        return count_answer(write_file(statement.path, statement.query.names, types, rows, options))
