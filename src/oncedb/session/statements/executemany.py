"""`executemany` of an INSERT: works out the rows to store for whole columns of parameters at a time."""

from __future__ import annotations

from collections.abc import Generator, Sequence

import numpy as np

from oncedb.columns.arrow import concat, take
from oncedb.columns.vector_table import VectorTable
from oncedb.columns.vectors import Relation, Vector
from oncedb.errors import ProgrammingError, UnsupportedError
from oncedb.session.catalog.external import ExternalTables
from oncedb.session.parameters import Parameters, parameter_literals
from oncedb.session.planning.planner import Planner
from oncedb.session.statements.parameter_columns import parameter_groups
from oncedb.session.statements.select import Queries
from oncedb.sql import ParsedStatement
from oncedb.sql.commands.bulk_insert import PARAMETER_TABLE, BulkInsert, parameter_column
from oncedb.storage import Snapshot

_CHUNK_SETS = 1 << 16


class BulkRows:
    def __init__(self, planner: Planner, queries: Queries, external: ExternalTables) -> None:
        self._planner = planner
        self._queries = queries
        self._external = external

    def batches(
        self,
        parsed: ParsedStatement,
        bulk: BulkInsert,
        sets: Sequence[Parameters],
        snapshot: Snapshot,
        in_order: bool,
    ) -> Generator[Relation]:
        """A row for each set, in their order. If `in_order`, they are also computed in that order."""
        for start in range(0, len(sets), _CHUNK_SETS):
            chunk = sets[start : start + _CHUNK_SETS]
            parts, positions = [], []
            groups = list(parameter_groups(parsed.parameters, chunk, bulk.only_stored))
            if in_order and len(groups) > 1:
                yield from (self._alone(parsed, each, snapshot) for each in chunk)
                continue
            for rows, vectors in groups:
                positions.append(rows)
                try:
                    parts.append(self._together(bulk, vectors, snapshot))
                except (ProgrammingError, UnsupportedError):  # some arguments have to be constants
                    parts += (self._alone(parsed, chunk[row], snapshot) for row in rows)
            if len(parts) == 1:
                yield parts[0]
            else:
                order = np.concatenate(positions).argsort()
                columns = zip(*(part.vectors for part in parts), strict=True)
                yield Relation(tuple(take(concat(column), order) for column in columns), len(chunk))

    def _together(self, bulk: BulkInsert, vectors: Sequence[Vector], snapshot: Snapshot) -> Relation:
        names = [parameter_column(index) for index in range(len(vectors))]
        self._external.variable_tables[PARAMETER_TABLE] = VectorTable(names, vectors)
        return self._queries.rows(self._planner.prepare(bulk.parsed, (), snapshot))

    def _alone(self, parsed: ParsedStatement, parameters: Parameters, snapshot: Snapshot) -> Relation:
        literals = parameter_literals(parsed.parameters, parameters)
        return self._queries.rows(self._planner.prepare(parsed, literals, snapshot))
