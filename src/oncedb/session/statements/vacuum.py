"""VACUUM."""

from __future__ import annotations

import numpy as np

from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Array
from oncedb.session.answers import NOTHING, Answer
from oncedb.session.rows.appending import refresh_indexes
from oncedb.session.statements.context import Write
from oncedb.sql import statements as sql
from oncedb.storage import StoredTable


def vacuum(write: Write, statement: sql.Vacuum) -> Answer:
    """Drops the deleted rows, replaced values and old pages of the catalog, and unites each partition."""
    tables = [write.table(statement.table.name)] if statement.table else write.transaction.snapshot().tables
    for done, table in enumerate(tables):
        write.runner.report(f"vacuuming {table.name}", done / len(tables))
        if (order := _tidy_order(table)) is not None:
            write.transaction.rewrite(table.name, order, write.runner.between_pieces)
            refresh_indexes(write.transaction, write.runner, table.name)
        else:
            write.transaction.settle(table.name, write.runner.between_pieces)
    write.transaction.is_thorough = True
    return NOTHING


def _tidy_order(table: StoredTable) -> Array | None:
    """The rows to keep, in the order that they should have. None if that is how they are."""
    ranges, live = [table.partition_ranges(at) for at in range(len(table.partitions()))], live_flags(table)
    if all(len(runs) == 1 for runs in ranges):
        return None if live is None else np.arange(table.rows, dtype=np.int32)[live]
    starts, ends = np.concatenate(ranges).T
    lengths = ends - starts
    order: Array = (starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(table.rows)
    return order if live is None else order[live[order]]
