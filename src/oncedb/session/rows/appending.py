"""Adding rows to a table, and what must follow: its keys checked, and its indexes kept useful."""

from __future__ import annotations

from collections.abc import Iterable

from oncedb.columns.tables import Index
from oncedb.columns.vectors import Relation
from oncedb.engine.runner import Runner
from oncedb.errors import UnsupportedError
from oncedb.execution import build_index
from oncedb.session.rows.clustering import clustered
from oncedb.session.rows.constraints import check_appended
from oncedb.storage import Snapshot, StoredTable, Transaction


def append(transaction: Transaction, runner: Runner, name: str, rows: Iterable[Relation]) -> int:
    before = transaction.snapshot()
    added = append_rows(transaction, runner, name, rows)
    finish_append(transaction, runner, before, name)
    return added


def append_rows(transaction: Transaction, runner: Runner, name: str, rows: Iterable[Relation]) -> int:
    if (table := transaction.snapshot().table(name)).partitioned_by:
        rows = clustered(runner.new_run(), table, rows)
    return transaction.append(name, rows, threads=runner.settings.threads)


def finish_append(transaction: Transaction, runner: Runner, before: Snapshot, name: str) -> None:
    """For the rows that a table has gained since `before`."""
    after = transaction.snapshot()
    if after.table(name).rows > before.table(name).rows:
        check_appended(runner, before, after, name)
    refresh_indexes(transaction, runner, name)


def require_no_rules(table: StoredTable) -> None:
    """For rows that do not come through SQL, which is what applies them."""
    if table.schema.rules:
        message = f'loading into "{table.name}", which has a CHECK or a generated column, is not supported'
        raise UnsupportedError(message, hint="Use COPY or INSERT.")


def refresh_indexes(transaction: Transaction, runner: Runner, name: str) -> None:
    table = transaction.snapshot().table(name)
    for field in {index.field for index in table.stale_indexes}:
        transaction.replace_index(name, field, index_of(runner, table, field))


def index_of(runner: Runner, table: StoredTable, field: int) -> Index:
    runner.report(f"indexing {table.name}", 0.0)
    return build_index(runner.new_run(), table.vector(field))
