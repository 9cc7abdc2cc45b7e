"""Readers of one table, or of one join, take their rows from a single pass over it."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.optimizer.building import filtered
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.predicates import is_safe
from oncedb.plan.nodes import Filter, Join, Plan, Scan
from oncedb.sharing import predicates
from oncedb.sharing.predicates import Conjuncts, split

_Filters = frozenset[Conjuncts]


class Scans:
    """A need is the rows that pass any of some filters. Columns cost nothing until a reader reads them.

    A conjunct that can raise is left to its reader, which tests it after its others, as it would alone.
    """

    name = "shared scan"

    def read(self, node: Plan) -> tuple[Plan, _Filters] | None:
        source, conjuncts = split(node)
        if not isinstance(source, Scan | Join):
            return None
        return source, frozenset((frozenset(filter(is_safe, conjuncts)),))

    def cover(self, needs: Sequence[_Filters]) -> _Filters:
        filters = frozenset[Conjuncts]().union(*needs)
        return frozenset(each for each in filters if not any(wider < each for wider in filters))

    def produce(self, key: Plan, cover: _Filters, estimates: Estimates) -> Plan:
        return filtered(key, predicates.union(key, cover, estimates))

    def derive(self, reader: Plan, producer: Plan) -> Plan:
        applied = split(producer)[1]
        own = tuple(conjunct for conjunct in split(reader)[1] if conjunct not in applied)
        return Filter(producer, own) if own else producer

    def describe(self, need: _Filters) -> str:
        return predicates.describe(need)
