"""The readers of each kind, grouped by what must be equal, and the producers that are on offer to them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from oncedb.data_classes import dataclass
from oncedb.optimizer.estimates import Estimates
from oncedb.optimizer.facts import Facts
from oncedb.plan.nodes import Plan
from oncedb.sharing.kind import Kind
from oncedb.sharing.normal_form import Names, NormalForms


class Group(NamedTuple):
    kind: Kind[Any, Any]
    key: Hashable


@dataclass(frozen=True, eq=False)
class Offer:
    group: Group
    cover: Hashable
    made: Plan  # as the kind made it
    producer: Plan  # in normal form


@dataclass(frozen=True, eq=False)
class Derivation:
    """One more way to get a reader's rows. `names` gives its columns in those of `plan`."""

    offer: Offer
    plan: Plan
    names: Names


class Memo:
    def __init__(
        self, kinds: Sequence[Kind[Any, Any]], forms: NormalForms, facts: Facts, estimates: Estimates
    ) -> None:
        self._kinds, self._forms, self._facts, self._estimates = kinds, forms, facts, estimates
        self._needs: dict[Plan, dict[Group, Hashable]] = {}
        self._offers: dict[tuple[Group, Hashable], Offer | None] = {}
        self._derivations: dict[tuple[Plan, Offer], Derivation | None] = {}

    def needs(self, node: Plan) -> dict[Group, Hashable]:
        """What a node needs, in each group that it is a reader of."""
        if (needs := self._needs.get(node)) is None:
            found = () if self._facts.outer_columns(node) else ((k, k.read(node)) for k in self._kinds)
            needs = self._needs[node] = {Group(kind, read[0]): read[1] for kind, read in found if read}
        return needs

    def draft(self, group: Group, cover: Hashable) -> Plan:
        """A producer that is only to be costed."""
        return group.kind.produce(group.key, cover, self._estimates)

    def offer(self, group: Group, needs: Sequence[Hashable]) -> Offer | None:
        """A producer at the covering need, if there is one."""
        if (cover := group.kind.cover(needs)) is None:
            return None
        if (group, cover) not in self._offers:
            made = self.draft(group, cover)
            normal = self._forms.of(made)
            self._offers[group, cover] = normal and Offer(group, cover, made, normal[0])
        return self._offers[group, cover]

    def derivation(self, reader: Plan, offer: Offer) -> Derivation | None:
        """None unless the offer covers the reader, which is in its group."""
        if (reader, offer) not in self._derivations:
            kind, derivation = offer.group.kind, None
            if kind.cover((offer.cover, self.needs(reader)[offer.group])) == offer.cover:
                derived = kind.derive(reader, offer.made)
                derivation = Derivation(offer, *self._forms.over_producer(derived, offer.made))
            self._derivations[reader, offer] = derivation
        return self._derivations[reader, offer]
