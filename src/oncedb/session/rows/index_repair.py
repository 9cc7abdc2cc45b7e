"""Builds an index again once it has proved damaged. Until then, queries scan."""

from __future__ import annotations

from contextlib import suppress

from oncedb.engine.runner import Runner
from oncedb.errors import Error
from oncedb.execution import build_index
from oncedb.storage import Database, Snapshot, StoredTable, Transaction


def rebuild_index(transaction: Transaction, runner: Runner, name: str, field: int) -> None:
    runner.report(f"indexing {name}", 0.0)
    vector = transaction.snapshot().table(name).vector(field)
    transaction.replace_index(name, field, build_index(runner.new_run(), vector))


class IndexRepair:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._tried: set[tuple[str, int]] = set()  # a table's version and a field, so that none fails twice

    def after_statement(self, database: Database) -> None:
        """Never waits for a writer, and never fails."""
        if database.read_only or not self._untried(database.last_seen):
            return
        with suppress(Error, MemoryError), database.begin(0) as transaction:
            for table, field in self._untried(transaction.snapshot()):
                self._tried.add((table.version, field))
                rebuild_index(transaction, self._runner, table.name, field)

    def _untried(self, snapshot: Snapshot) -> list[tuple[StoredTable, int]]:
        return [
            (table, field)
            for table in snapshot.with_damaged_indexes()
            for field in table.index_damage
            if (table.version, field) not in self._tried
        ]
