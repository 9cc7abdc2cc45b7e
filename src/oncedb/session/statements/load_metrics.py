"""Loads samples into the tables `series` and `samples`."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.engine.runner import Runner
from oncedb.metrics.reading import read_samples
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.storing import create_tables, store
from oncedb.session.rows.appending import finish_append, require_no_rules
from oncedb.session.transactions import Store


def load_metrics(database: Store, runner: Runner, sources: Sequence[object]) -> int:
    """All of the sources or none. Returns how many samples were new."""
    added, check = 0, runner.check_interrupt
    with runner.transaction(database) as transaction:
        create_tables(transaction)
        before = transaction.snapshot()
        for done, source in enumerate(sources):
            runner.report("loading metrics", done / len(sources))
            for samples in read_samples(source, check):
                added += store(transaction, samples, runner.settings.threads, check)
        for table in (SERIES, SAMPLES):
            require_no_rules(before.table(table.name))
            finish_append(transaction, runner, before, table.name)
        check()
    return added
