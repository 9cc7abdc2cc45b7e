"""After a commit, steps of compaction in proportion to its change. So deleted rows' room comes back."""

from __future__ import annotations

import shutil
import time
from contextlib import suppress
from weakref import WeakKeyDictionary

from oncedb.engine.runner import Runner
from oncedb.errors import Error, InterruptError
from oncedb.loading import loading
from oncedb.storage import Database, Snapshot
from oncedb.storage.records import TableRecord

_ROWS_PER_CHANGE = 4  # a table is due with a quarter of its rows deleted, so that change pays for it all
_LEAST_SECONDS = 5.0  # a statement may spend so long on steps, or twice its own time
_TURN = 0.006  # seconds between steps, in which a waiting writer gets the lock
_PAUSE = 60.0  # seconds for which a table is passed over after a step has failed

_paused_until = WeakKeyDictionary[Database, dict[str, float]]()  # by table


def reclaim(runner: Runner, database: Database, since: float) -> None:
    """For a statement that began to write `since` then. It never waits for a writer, and never fails."""
    owed, database.changed_rows = database.changed_rows * _ROWS_PER_CHANGE, 0
    now = time.monotonic()
    deadline = now + max(_LEAST_SECONDS, 2 * (now - since))
    with suppress(Error, MemoryError, OSError):
        is_first = True
        while owed > 0 and _next_table(database, database.last_seen):
            if not is_first:
                if time.monotonic() > deadline:
                    return
                time.sleep(_TURN)
                runner.between_pieces()
            owed, is_first = owed - _step(runner, database), False


def _next_table(database: Database, snapshot: Snapshot) -> TableRecord | None:
    """One that cannot be compacted holds up no other."""

    def is_fit(table: TableRecord) -> bool:
        is_paused = _paused_until.get(database, {}).get(table.name, 0) > time.monotonic()
        return not is_paused and _has_room(database, table)

    return snapshot.manifest.wasteful_table(is_fit)


def _has_room(database: Database, table: TableRecord) -> bool:
    """For the copy, and as much again, so that it does not fill the disk."""
    if database.path is None or table.compaction or not table.deleted:
        return True
    return shutil.disk_usage(database.path).free > 2 * table.size * (
        1 - table.deleted.rows / table.columns[0].rows
    )


def _step(runner: Runner, database: Database) -> int:
    with loading():
        from oncedb.session.rows.appending import refresh_indexes

    table = None
    try:
        with database.begin(0) as transaction:
            if (table := _next_table(database, transaction.snapshot())) is None:
                return 0
            runner.report(
                f"compacting {table.name}",
                (table.compaction.passed if table.compaction else 0) / table.columns[0].rows,
            )
            passed = transaction.compact(table.name)
            refresh_indexes(transaction, runner, table.name)
            return passed
    except (Error, MemoryError) as error:
        if table and not isinstance(error, InterruptError):
            _paused_until.setdefault(database, {})[table.name] = time.monotonic() + _PAUSE
            with database.begin(0) as transaction:
                transaction.give_up_compacting(table.name)
        raise
