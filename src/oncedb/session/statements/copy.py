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


def copy_to(queries: Queries, settings: Settings, prepared: Prepared) -> Answer:
    statement = prepared.statement
    assert isinstance(statement, sql.CopyTo)
    settings.require_external_access(f'write "{statement.path}"')
    if statement.path.startswith("/dev/") or is_stream(os.path.expanduser(statement.path)):
        prepared.catalog.require_certain_types()
    types = [column.type for column in statement.query.outputs]

    def rows(batches: Iterable[Relation]) -> Iterator[Relation]:
        yield from (
            piece for batch in batches for piece in sizes.encoded_pieces(batch, settings.memory_limit)
        )
        prepared.catalog.require_certain_types()

    with closing(queries.batches(prepared)) as batches:
        names, options = statement.query.names, dict(statement.options)
        return count_answer(write_file(statement.path, names, types, rows(batches), options))
