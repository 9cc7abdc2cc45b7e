"""Who shares: again and again, the producer that saves the most (Roy and others, SIGMOD 2000).

A chosen producer is paid for once, and each reader takes the cheapest of its alternatives.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import field
from functools import cache
from typing import NamedTuple

from oncedb.data_classes import dataclass
from oncedb.optimizer.estimates import Estimates
from oncedb.plan.nodes import Plan, Shared
from oncedb.plan.traversal import nodes
from oncedb.sharing.costs import Costs
from oncedb.sharing.memo import Derivation, Group, Memo, Offer
from oncedb.sharing.subgroups import subgroups

_MARGIN = 0.1  # of a producer's cost; estimates are not good enough to go after less
_TRIFLE = 0.01  # of all the work that its rows took; a smaller gain does not repay compiling a producer
_ROUNDS = 4  # in each, the producers of the last may become readers


class Use(NamedTuple):
    """A node where it is read, or where it is worked out as a producer."""

    node: Plan
    as_producer: bool = False


class Alternative(NamedTuple):
    cost: float
    derivation: Derivation | None = None


@dataclass
class Benefit:
    """What some readers cost with a producer, and without it."""

    offer: Offer
    shared: float
    alone: float = 0.0
    readers: list[Use] = field(default_factory=list)

    @property
    def gain(self) -> float:
        return self.alone - self.shared


class Selection:
    def __init__(self, roots: Sequence[Plan], memo: Memo, costs: Costs, estimates: Estimates) -> None:
        self._roots, self._memo, self._costs, self._rows = roots, memo, costs, estimates.rows
        self._offered: defaultdict[Group, dict[Offer, None]] = defaultdict(dict)
        self._considered: set[tuple[Group, frozenset[Use]]] = set()
        self._chosen: defaultdict[Group, list[Offer]] = defaultdict(list)
        self._tried: set[Offer] = set()
        self._survey()

    def choose(self) -> None:
        for _ in range(_ROUNDS):
            if not self._make_offers():
                break
            while best := self._best():
                for benefit in best:
                    self._take(benefit)
                self._survey()
            while losing := [b for b in self.benefits() if b.gain <= 0]:
                offer = min(losing, key=lambda benefit: benefit.gain).offer
                self._chosen[offer.group].remove(offer)
                self._survey()

    # The plan as it stands

    def alternative(self, use: Use) -> Alternative:
        if (best := self._alternatives.get(use)) is None:
            derivations = (
                found
                for group in self._memo.needs(use.node)
                for offer in self._chosen.get(group, ())
                if (found := self._derivation(use, offer))
            )
            alternatives = (Alternative(self.alternative(Use(each.plan)).cost, each) for each in derivations)
            best = self._alternatives[use] = min(
                (Alternative(self._as_written(use.node)), *alternatives), key=lambda each: each.cost
            )
        return best

    def below(self, use: Use) -> Iterator[tuple[Use, float]]:
        """What a use reads, each with how much of it."""
        if derivation := self.alternative(use).derivation:
            yield Use(derivation.plan), 1.0
        elif isinstance(use.node, Shared) and use.node.producer:
            yield Use(use.node.input, as_producer=True), 0.0
        else:
            yield from ((Use(child), share) for child, share in self._costs.work(use.node).inputs)

    def benefits(self) -> list[Benefit]:
        """One for each chosen producer that is read."""
        benefits: dict[Plan, Benefit] = {}
        for use, times in self.times.items():
            if derivation := (best := self.alternative(use)).derivation:
                offer = derivation.offer
                benefit = benefits.setdefault(offer.producer, Benefit(offer, self._producing(offer)))
                benefit.readers.append(use)
                benefit.alone += times * self._as_written(use.node)
                benefit.shared += times * best.cost
        return list(benefits.values())

    def _as_written(self, node: Plan) -> float:
        work = self._costs.work(node)
        return work.own + sum(share * self.alternative(Use(child)).cost for child, share in work.inputs)

    def _producing(self, offer: Offer) -> float:
        return self.alternative(Use(offer.producer, as_producer=True)).cost + self._costs.keeping(
            offer.producer
        )

    def _derivation(self, use: Use, offer: Offer) -> Derivation | None:
        """A producer reads only a larger one, so that no two wait for each other."""
        if use.as_producer and self._rows(offer.producer) <= self._rows(use.node):
            return None
        return self._memo.derivation(use.node, offer)

    def _survey(self) -> None:
        """Finds the uses that the plan now has, how many times each is worked out, and their groups."""
        self._alternatives: dict[Use, Alternative] = {}
        edges: dict[Use, list[tuple[Use, float]]] = {}

        def visit(use: Use) -> None:
            if use not in edges:
                below = list(self.below(use))
                for child, _ in below:
                    visit(child)
                edges[use] = below

        for root in self._roots:
            visit(Use(root))
        self.times = {use: float(use.as_producer) for use in edges}
        self.readers: defaultdict[Group, list[Use]] = defaultdict(list)
        for root in self._roots:
            self.times[Use(root)] += 1
        for use in reversed(edges):
            for child, share in edges[use]:
                self.times[child] += self.times[use] * share
        for use in edges:
            for group in self._memo.needs(use.node):
                self.readers[group].append(use)

    # Offers

    def _make_offers(self) -> bool:
        """For each group, the cover of all its readers, and covers that leave out demanding ones."""
        before = sum(map(len, self._offered.values()))
        for group, readers in self.readers.items():
            unshared = [use for use in readers if not self.alternative(use).derivation]
            occasion = group, frozenset(unshared)
            if sum(self.times[use] for use in unshared) > 1 and occasion not in self._considered:
                self._considered.add(occasion)
                narrower = self._subgroups(group, unshared) if len(unshared) > 2 else ()
                offers = (self._cover(group, unshared), *narrower)
                self._offered[group].update(dict.fromkeys(filter(None, offers)))
        return sum(map(len, self._offered.values())) > before

    def _cover(self, group: Group, readers: Sequence[Use]) -> Offer | None:
        return self._memo.offer(group, [self._memo.needs(use.node)[group] for use in readers])

    def _subgroups(self, group: Group, readers: Sequence[Use]) -> Iterator[Offer | None]:
        needs = [(self._memo.needs(use.node)[group], self.alternative(use).cost) for use in readers]
        by_size = [
            need for _, need in sorted(zip(readers, needs, strict=True), key=lambda p: self._rows(p[0].node))
        ]

        @cache
        def costs(cover: Hashable) -> tuple[float, float]:
            draft = self._memo.draft(group, cover)
            return self._as_written(draft) + self._costs.keeping(draft), self._costs.deriving(draft)

        return (self._memo.offer(group, (cover,)) for cover in subgroups(by_size, group.kind.cover, costs))

    def _weigh(self, offer: Offer) -> Benefit:
        """What choosing an offer would do for the readers that would take it."""
        is_made = Use(offer.producer, as_producer=True) in self.times
        benefit = Benefit(offer, 0.0 if is_made else self._producing(offer))
        for use in self.readers.get(offer.group, ()):
            derivation, present = self._derivation(use, offer), self.alternative(use).cost
            if derivation and (derived := self.alternative(Use(derivation.plan)).cost) < present:
                benefit.readers.append(use)
                benefit.alone += self.times[use] * present
                benefit.shared += self.times[use] * derived
        return benefit

    def if_all_shared(self, group: Group) -> Benefit | None:
        """What one producer for a whole group would do, were every reader made to take it."""
        readers = self.readers[group]
        if not (offer := self._cover(group, readers)):
            return None
        benefit = Benefit(offer, self._producing(offer), readers=readers)
        for use in readers:
            derivation = self._memo.derivation(use.node, offer)
            benefit.alone += self.times[use] * self.alternative(use).cost
            benefit.shared += (
                self.times[use] * self.alternative(Use(derivation.plan) if derivation else use).cost
            )
        return benefit

    def _best(self) -> list[Benefit]:
        """The offer that gains the most, and those next in line as far as they cannot affect each other."""
        untried = (offer for offers in self._offered.values() for offer in offers if offer not in self._tried)
        gaining = [b for b in map(self._weigh, untried) if b.gain > self._least_gain(b.offer)]
        best: list[Benefit] = []
        reached: set[Plan] = set()
        taking: set[Plan] = set()
        for benefit in sorted(gaining, key=lambda benefit: -benefit.gain):
            own = {benefit.offer.producer, *(use.node for use in benefit.readers)}
            below = {node for top in own for node in nodes(top)}
            if not own.isdisjoint(reached) or not below.isdisjoint(taking):
                break
            best.append(benefit)
            reached |= below
            taking |= own
        return best

    def _least_gain(self, offer: Offer) -> float:
        return max(_MARGIN * self._producing(offer), _TRIFLE * self._costs.from_scratch(offer.producer))

    def _take(self, benefit: Benefit) -> None:
        """Unless fewer readers would take it than it was made for: their own cover is then weighed first."""
        offer, offered = benefit.offer, self._offered[benefit.offer.group]
        if (tighter := self._cover(offer.group, benefit.readers)) and tighter not in offered:
            offered[tighter] = None
            return
        self._tried.add(offer)
        self._chosen[offer.group].append(offer)
