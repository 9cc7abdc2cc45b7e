"""MERGE. It reads the tables as they were before it, and then deletes, updates and inserts, in that order."""

from __future__ import annotations

import numpy as np

from oncedb.columns.vectors import Flat
from oncedb.loading import loading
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
    updated = updated[~np.isin(rows.data[updated], rows.data[deleted])]
    deleted, updated = (each[np.unique(rows.data[each], return_index=True)[1]] for each in (deleted, updated))
    returned = None
    if statement.returning:
        written = np.sort(np.concatenate([deleted, updated, inserted]))
        returned = write.run_over(statement.returning, rows_at(write.runner, relation.vectors, written))
    assigned = rows_at(write.runner, [rows, *(values[k] for k in statement.fields)], updated)
    if write.table(name).blocks:
        with loading():
            from oncedb.session.statements.in_blocks import change

        change(write, name, rows.data[deleted], statement.fields, assigned)
    else:
        if len(deleted):
            remove(write, write.table(name), rows.data[deleted].astype(np.int32))
        if len(updated):
            assign(write, name, statement.fields, assigned)
    if len(inserted):
        append(write.transaction, write.runner, name, in_pieces(write, values, inserted))
    if statement.returning is None or returned is None:
        return count_answer(relation.rows)
    return Answer(statement.returning.names, returned, rows_written=relation.rows)
