"""Loads samples into the tables `series` and `samples`."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.engine.runner import Runner
from oncedb.metrics.changing import SampleWriter
from oncedb.metrics.reading import read_samples
from oncedb.metrics.retention import expire
from oncedb.metrics.schema import SAMPLES, SERIES
from oncedb.metrics.storing import create_tables, is_as_made, store
from oncedb.metrics.times import duration
from oncedb.session.rows.appending import finish_append, require_no_rules
from oncedb.session.transactions import Store


def load_metrics(database: Store, runner: Runner, sources: Sequence[object]) -> int:
    """All of the sources or none. Returns how many samples were new."""
    added, check = 0, runner.check_interrupt
    with runner.transaction(database) as transaction:
        create_tables(transaction)
        before, writer = transaction.snapshot(), SampleWriter(transaction, SAMPLES.name, check)
        for done, source in enumerate(sources):
            runner.report("loading metrics", done / len(sources))
            for samples in read_samples(source, check):
                added += store(transaction, writer, samples)
        if retention := runner.settings.retention:
            expire(transaction, writer, duration("retention", retention))
        writer.finish()
        for name, since in (SERIES.name, before), (SAMPLES.name, writer.emptied or before):
            if not is_as_made(table := since.table(name)):
                require_no_rules(table)
                finish_append(transaction, runner, since, name)
        check()
    return added
