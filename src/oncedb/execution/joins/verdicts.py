"""Whether a join becomes a filter. It is decided in each run, once the right side is finished."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from oncedb.execution.joins.filters import KeyFilter
from oncedb.execution.joins.tables import KeyTable
from oncedb.execution.run import Late, Run

# Past the limit, a test is still worth making if no more than this share of rows is expected to pass.
_BITMAP_PAYS = 0.6
_HASHING_PAYS = 0.1

Fact = tuple[str, str]


class Verdict(Enum):
    FULL = "full"
    PARTIAL = "partial"
    KEPT = "kept"


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    keys: int
    reason: str


class Conversion:
    """One join's verdict. In a profile it is credited with the rows and blocks that its filters save."""

    def __init__(self, table: KeyTable, limit: int | None, obstacle: str, *, needs_unique: bool) -> None:
        """A link has no `limit`. An `obstacle` says why the join stays in any case."""
        self._table, self._limit, self._obstacle, self._needs_unique = table, limit, obstacle, needs_unique
        self.decision = Late(self._decide)

    def _decide(self, run: Run) -> Decision:
        keys = self._table.count(run)
        if self._limit == 0:
            return Decision(Verdict.KEPT, keys, "join_filter_limit is 0")
        if self._limit is not None and keys > self._limit:
            return Decision(Verdict.KEPT, keys, f"more keys than join_filter_limit ({self._limit})")
        if self._obstacle:
            return Decision(Verdict.PARTIAL, keys, self._obstacle)
        if self._needs_unique and not self._table.is_unique(run):
            return Decision(Verdict.PARTIAL, keys, "its keys are not unique")
        return Decision(
            Verdict.FULL, keys, "nothing reads its columns" if self._needs_unique else "only its keys matter"
        )

    def is_full(self, run: Run) -> bool:
        return self.decision(run).verdict is Verdict.FULL

    def filter(self, column: KeyTable, values: float, *, varies: bool) -> tuple[KeyFilter, Late[float]]:
        """A filter by one of the keys, of which the other side has about so many `values`.

        With it comes the share of the rows that pass the filter which are expected to have a match.
        """

        def share(run: Run) -> float:
            return min(column.count(run) / values, 1.0)

        def passing(run: Run) -> float | None:
            if self.decision(run).verdict is not Verdict.KEPT:
                return share(run)
            if column is not self._table and not column.may_be_dense(run):
                return None
            return (
                share(run) if share(run) <= (_BITMAP_PAYS if column.bitmap(run) else _HASHING_PAYS) else None
            )

        keys = KeyFilter(column, passing, self, self._limit or 0, varies=varies)
        return keys, Late(lambda run: share(run) if passing(run) is None else 1.0)

    def facts(self, run: Run) -> Iterator[Fact]:
        if self.decision in run.known:
            decision = self.decision(run)
            yield from verdict_facts(run, self, decision)


def verdict_facts(run: Run, owner: object, decision: Decision) -> Sequence[Fact]:
    saved = ((what, str(run.tallies[owner, what])) for what in ("rows saved", "blocks saved"))
    return (
        ("filter", decision.verdict.value),
        ("keys", str(decision.keys)),
        ("reason", decision.reason),
        *saved,
    )
