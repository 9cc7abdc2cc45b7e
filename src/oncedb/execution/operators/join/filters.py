"""A join's keys as a filter on its other side. Each run decides how much of the join that replaces."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum

from oncedb.columns.vectors import Packed
from oncedb.data_classes import dataclass
from oncedb.execution.arrays.key_sets import Bitmap, KeySet
from oncedb.execution.kernels.readers import AnyVector
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.selection import Condition, JoinKeys
from oncedb.execution.structures.key_tables import KeyTable
from oncedb.physical.tasks import when
from oncedb.physical.values import NOTHING, Fact, Value
from oncedb.plan.expressions import Column, Expr

# Past the limit, a test is still worth making if no more than this share of rows is expected to pass.
_BITMAP_PAYS = 0.6
_HASHING_PAYS = 0.1


@dataclass(frozen=True, eq=False)
class KeyFilter:
    """Rows whose value is not among the keys make no difference to the query's answer."""

    contains: Callable[[Scope, Expr], Column]
    passing: Value[float | None]  # the share of rows expected to pass, or None if a run is not to test each
    origin: object
    keys: JoinKeys

    def condition(self, scope: Scope, expr: Expr) -> Condition:
        return Condition(self.contains(scope, expr), self.passing, self.origin, self.keys)


class FilterKind(Enum):
    FULL = "full"  # the join disappears
    PARTIAL = "partial"
    KEPT = "kept"


@dataclass(frozen=True)
class Decision:
    kind: FilterKind
    keys: int
    reason: str


class JoinFilters:
    """The filters that one join may give, by each of its keys."""

    def __init__(self, table: KeyTable, limit: int, obstacle: str, *, needs_unique: bool) -> None:
        """An `obstacle` says why the join stays in any case."""
        self._table, self._limit = table, limit
        unique = table.is_unique if needs_unique and not obstacle else NOTHING
        self.decision = Fact(decide, table.keys, unique, limit=limit, obstacle=obstacle)
        self.is_full = self.decision.map(is_full).named(f"the join with {table.label} is only a filter")

    def by(
        self, column: KeyTable, values: float, *, varies: bool, probed: bool = False
    ) -> tuple[KeyFilter, Value[float]]:
        """A filter by one of the keys, of which the other side has about so many `values`.

        If `probed`, the rows that pass will look up their match in `column`.
        With it comes the share of the rows that pass the filter which are expected to have a match.
        """
        share = column.keys.map(share_of_values, values=values)
        passing: Value[float | None] = Fact(share_if_tested, self.decision, column.keys, share)
        if column is not self._table:  # whose table is then built only for this
            passing = when(Fact(may_be_tested, self.decision, column.extent), passing)
        passing.named(f"share that passes {column.label}")
        keys = JoinKeys(column.keys, self._limit, varies)
        contains = column.has_first if probed else column.contains
        test = KeyFilter(lambda scope, expr: contains(scope, [expr]), passing, self.decision, keys)
        return test, Fact(share_left_to_match, passing, share)


def decide(keys: KeySet, is_unique: bool | None, limit: int, obstacle: str) -> Decision:
    """`is_unique` is None where that does not matter."""
    if limit == 0:
        return Decision(FilterKind.KEPT, keys.count, "join_filter_limit is 0")
    if keys.count > limit:
        return Decision(FilterKind.KEPT, keys.count, f"more keys than join_filter_limit ({limit})")
    if obstacle or is_unique is False:
        return Decision(FilterKind.PARTIAL, keys.count, obstacle or "its keys are not unique")
    reason = "nothing reads its columns" if is_unique else "only its keys matter"
    return Decision(FilterKind.FULL, keys.count, reason)


def is_full(decision: Decision) -> bool:
    return decision.kind is FilterKind.FULL


def share_of_values(keys: KeySet, values: float) -> float:
    return min(keys.count / values, 1.0)


def may_be_tested(decision: Decision, extent: tuple[int, int] | None) -> bool:
    return decision.kind is not FilterKind.KEPT or extent is not None


def share_if_tested(decision: Decision, keys: KeySet, share: float) -> float | None:
    pays = share <= (_BITMAP_PAYS if keys.bitmap else _HASHING_PAYS)
    return share if pays or decision.kind is not FilterKind.KEPT else None


def share_left_to_match(passing: float | None, share: float) -> float:
    return share if passing is None else 1.0


def share_with_match(is_full: bool, matching: float, passing: float) -> float | None:
    """For a semi join's own test, which a full filter makes needless."""
    return None if is_full else matching * passing


def share_of_children(passing: Bitmap, link: AnyVector | None) -> float | None:
    """Of a link's children, those whose parent passes. None if every parent does."""
    if passing.count == passing.span:
        return None
    return passing.share_of(link) if isinstance(link, Packed) else passing.count / passing.span
