"""MERGE. It reads the tables as they were before it, and then deletes, updates and inserts, in that order."""

from __future__ import annotations

import numpy as np

from oncedb.columns.vectors import Flat
from oncedb.session.answers import Answer, count_answer
from oncedb.session.rows.appending import append
from oncedb.session.rows.intermediates import rows_at
from oncedb.session.statements.context import Write
from oncedb.session.statements.delete import remove
from oncedb.session.statements.insert import in_pieces
from oncedb.session.statements.update import assign
from oncedb.sql import statements as sql


def merge(write: Write, statement: sql.Merge) -> Answer:
    """If several rows of the source match one stored row, a deletion counts, or else one update."""
    name, relation = statement.table.name, write.rows()
    actions, rows, *values = relation.vectors
    assert isinstance(actions, Flat) and isinstance(rows, Flat)
    inserted, updated, deleted = (np.flatnonzero(actions.data == at) for at in range(len(sql.MERGE_ACTIONS)))
    returned = write.run_over(statement.returning, relation.vectors) if statement.returning else None
    if len(deleted):
        remove(write, write.table(name), gone := np.unique(rows.data[deleted]).astype(np.int32))
        updated = updated[~np.isin(rows.data[updated], gone)]
    if len(updated):
        firsts = updated[np.unique(rows.data[updated], return_index=True)[1]]
        assign(
            write,
            name,
            statement.fields,
            rows_at(write.runner, [rows, *(values[k] for k in statement.fields)], firsts),
        )
    if len(inserted):
        append(write.transaction, write.runner, name, in_pieces(write, values, inserted))
    if statement.returning is None or returned is None:
        return count_answer(relation.rows)
    return Answer(statement.returning.names, returned, rows_written=relation.rows)
