"""What a statement that writes is given. Its caller commits the transaction, or rolls it back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from oncedb.columns.vectors import Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.learned.links import Links
from oncedb.plan.nodes import Query
from oncedb.storage import StoredTable, Transaction


@dataclass(frozen=True)
class Write:
    transaction: Transaction
    runner: Runner
    links: Links | None  # temporary tables have none
    batches: Iterable[Relation]  # of the statement's query; nothing runs until one is drawn
    rows: Callable[[], Relation]  # the same, at once and able to spill
    # A further query, with these vectors as `AT_HAND`.
    run_over: Callable[[Query, Sequence[Vector]], Relation]

    def table(self, name: str) -> StoredTable:
        """With the changes so far."""
        return self.transaction.snapshot().table(name)
