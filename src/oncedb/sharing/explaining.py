"""What was shared and why, and why the rest was not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from oncedb.plan.display import plan_lines
from oncedb.plan.nodes import Panes, Plan, Resample, Scan, Shared
from oncedb.plan.traversal import inputs
from oncedb.sharing.memo import Derivation, Group, Memo
from oncedb.sharing.report import LoneReport, ProducerReport, ReaderReport, SharingReport
from oncedb.sharing.selection import Benefit, Selection, Use


class Explainer:
    def __init__(self, memo: Memo, selection: Selection, producers: Mapping[Plan, str]) -> None:
        self._memo, self._selection, self._producers = memo, selection, producers
        self._owners: defaultdict[Use, list[str]] = defaultdict(list)

    def report(self, queries: Sequence[tuple[str, Sequence[Plan], bool]]) -> SharingReport:
        """Each query has a name and its comparable parts, and says whether those are all of it."""
        uses = [self._claim(name, [Use(part) for part in parts]) for name, parts, _ in queries]
        for producer, name in self._producers.items():
            self._claim(name, [Use(producer, as_producer=True)])
        benefits = {benefit.offer.producer: benefit for benefit in self._selection.benefits()}
        producers = tuple(self._producer(name, benefits[plan]) for plan, name in self._producers.items())
        alone = [
            LoneReport(name, reason)
            for (name, _, is_whole), own in zip(queries, uses, strict=True)
            if not any(self._selection.alternative(use).derivation for use in own)
            for reason in dict.fromkeys(self._reasons(own)) or _nothing_in_common(is_whole, len(queries))
        ]
        return SharingReport(producers, tuple(alone), tuple(name for name, _, _ in queries))

    def _claim(self, name: str, roots: list[Use]) -> list[Use]:
        """The uses below these, down to the producers that they read."""
        uses = list(roots)
        for use in uses:
            self._owners[use].append(name)
            uses += (child for child, _ in self._selection.below(use) if not child.as_producer)
        return uses

    def _producer(self, name: str, benefit: Benefit) -> ProducerReport:
        readers: list[ReaderReport] = []
        for use in benefit.readers:
            derivation = self._selection.alternative(use).derivation
            assert derivation
            group = derivation.offer.group
            need = group.kind.describe(self._memo.needs(use.node)[group])
            readers += (ReaderReport(owner, need, _steps(derivation)) for owner in self._owners[use])
        kind = benefit.offer.group.kind
        cover = kind.describe(benefit.offer.cover)
        sources = tuple(dict.fromkeys(_sources(benefit.offer.producer)))
        return ProducerReport(name, kind.name, cover, benefit.shared, benefit.alone, tuple(readers), sources)

    def _reasons(self, uses: Sequence[Use]) -> Iterator[str]:
        for use in uses:
            for group in self._memo.needs(use.node):
                readers = self._selection.readers[group]
                if len(readers) > 1 or len(self._owners[use]) > 1:
                    yield f"{group.kind.name}: {self._why_not(group, readers)}"

    def _why_not(self, group: Group, readers: Sequence[Use]) -> str:
        if not (benefit := self._selection.if_all_shared(group)):
            return "no one need covers it and the others"
        count = sum(len(self._owners[use]) for use in readers)
        costs = (
            f"one producer for {count} readers would cost {benefit.shared:,.0f}, against {benefit.alone:,.0f}"
        )
        return costs + (", which gains too little" if benefit.gain > 0 else "")


def _nothing_in_common(is_whole: bool, queries: int) -> tuple[str, ...]:
    if not is_whole:
        return ("what is volatile or recursive is never shared",)
    return ("no other query needs any of its work",) if queries > 1 else ()


def _sources(plan: Plan) -> Iterator[str]:
    order, seen = [plan], {plan}
    for node in order:
        if isinstance(node, Resample | Panes) and node.stored:
            yield node.stored.selector
        elif isinstance(node, Scan):
            yield node.table.name
        else:
            order += (new := [each for each in inputs(node) if each not in seen])
            seen.update(new)


def _steps(derivation: Derivation) -> str:
    """From the producer upward."""
    steps = []
    for node, _, text in plan_lines(derivation.plan):
        if isinstance(node, Shared):
            break
        steps.append(text)
    return ", then ".join(reversed(steps)) or "read it"
