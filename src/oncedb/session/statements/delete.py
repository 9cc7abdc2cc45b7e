"""DELETE. It reads the tables as they were before it, and is checked once it is done."""

from __future__ import annotations

from oncedb.columns.vectors import Array
from oncedb.session.answers import Answer
from oncedb.session.rows.appending import refresh_indexes
from oncedb.session.rows.constraints import check_deleted
from oncedb.session.statements.chosen_rows import answer_for, each_once
from oncedb.session.statements.context import Write
from oncedb.sql import statements as sql
from oncedb.storage import StoredTable


def delete(write: Write, statement: sql.Delete) -> Answer:
    old, (rows, _) = write.table(statement.table.name), each_once(write, write.rows().vectors)
    remove(write, old, rows)
    return answer_for(write, statement.returning, old, rows)


def remove(write: Write, old: StoredTable, rows: Array) -> None:
    """The rows are distinct."""
    write.transaction.delete(old.name, rows)
    check_deleted(write.runner, old, write.transaction.snapshot(), rows)
    refresh_indexes(write.transaction, write.runner, old.name)  # if no row is left, neither is an index
