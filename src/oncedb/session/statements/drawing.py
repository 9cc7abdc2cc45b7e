"""A statement that calls `nextval` writes: how far its sequences have got is committed with its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from oncedb.datatypes.definitions import SEQUENCE, NumberSequence
from oncedb.engine.runner import Runner
from oncedb.errors import TransactionError
from oncedb.session.catalog.counters import Counter
from oncedb.session.catalog.namespace import Namespace
from oncedb.session.transactions import Transactions
from oncedb.storage import Transaction


@contextmanager
def drawing(
    counters: Sequence[Counter], transactions: Transactions, namespace: Namespace, runner: Runner
) -> Iterator[None]:
    """The body runs on one thread, so that rows are numbered in their order."""
    stores = {store.whole: store for store in (transactions.main, *namespace.others())}
    with transactions.as_one(), ExitStack() as held:
        writing = {}
        for counter in counters:
            database = counter.database()
            assert database
            writing[counter] = transaction = held.enter_context(runner.transaction(stores[database]))
            counter.catch_up(_stored(counter, transaction))
        settings = runner.settings
        try:
            runner.settings = replace(settings, threads=1)
            for counter in counters:
                counter.holder = runner
            yield
        finally:
            runner.settings = settings
            for counter in counters:
                if counter.holder is runner:  # a failure has given up the lock already
                    counter.holder = None
        for counter, transaction in writing.items():
            if (sequence := _stored(counter, transaction)).drawn != counter.drawn:
                transaction.define(SEQUENCE, sequence.name, replace(sequence, drawn=counter.drawn))


def _stored(counter: Counter, transaction: Transaction) -> NumberSequence:
    name = counter.sequence.name
    sequence = transaction.snapshot().manifest.definitions.get((SEQUENCE, name.lower()))
    if not isinstance(sequence, NumberSequence) or sequence.id != counter.sequence.id:
        raise TransactionError(
            f'another connection has dropped or replaced sequence "{name}"', hint="Run it again."
        )
    return sequence
