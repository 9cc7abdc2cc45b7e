"""The series of rules, on their way into the database and back."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from oncedb.columns.datum import to_datums
from oncedb.functions.promql.labels import NAME, decode
from oncedb.functions.promql.numbers import STALE_BITS
from oncedb.metrics.samples import Samples
from oncedb.metrics.schema import SERIES
from oncedb.session import Session
from oncedb.workloads.rules import Output
from oncedb.workloads.tasks import Rule


class Store:
    """For one stretch of steps.

    Where rules write the same series at the same instant, the later rule's value counts, and any value
    beats a stale marker, whichever stages they are in.
    """

    def __init__(self, session: Session, rules: Sequence[Rule]) -> None:
        self._session = session
        self._rules = rules
        self._outputs: defaultdict[Rule, list[Output]] = defaultdict(list)
        self._changed: set[str] = set()  # metrics
        self._replaced: list[tuple[Collection[str], Sequence[int]]] = []

    def add(self, rule: Rule, output: Output) -> None:
        if output.samples.labels or output.ended:
            self._outputs[rule].append(output)
            self._changed.update(known[NAME] for known in rule.writes)

    def clear(self, rule: Rule, series: Collection[str], times: Sequence[int]) -> None:
        """Removes what an earlier evaluation at those times stored in them, unless a rule gives it again."""
        if series and times:
            self._replaced.append((series, [time - rule.offset for time in times]))
            self._changed.update(known[NAME] for known in rule.writes)

    def flush(self) -> None:
        """One commit, if there is anything to store."""
        changed, replaced, self._changed, self._replaced = self._changed, self._replaced, set(), []
        rules = [rule for rule in self._rules if any(known[NAME] in changed for known in rule.writes)]
        if (outputs := [output for rule in rules for output in self._outputs[rule]]) or replaced:
            self._session.load_metrics([replace(_samples(outputs), replaced=replaced)])


def _samples(outputs: Sequence[Output]) -> Samples:
    """Stale markers come first, since the last sample for an instant counts."""
    parts = [*(output.ended for output in outputs), *(output.samples.labels for output in outputs)]
    numbers = {labels: number for number, labels in enumerate(dict.fromkeys(chain.from_iterable(parts)))}
    series = np.fromiter(map(numbers.__getitem__, chain.from_iterable(parts)), np.int64)
    times = np.repeat(
        np.array([output.time for output in outputs] * 2, np.int64), np.array(list(map(len, parts)), np.int64)
    )
    values = np.fromiter(chain.from_iterable(output.samples.values for output in outputs), np.float64)
    markers = np.full(len(series) - len(values), STALE_BITS, np.int64).view(np.float64)
    return Samples(list(numbers), series, times, np.concatenate([markers, values]))


class StoredSeries:
    """The label sets of each metric. They are read again only when the table has changed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._version: object = None
        self._by_name: dict[str, Sequence[Mapping[str, str]]] = {}

    def __call__(self, name: str) -> Sequence[Mapping[str, str]]:
        table = self._session.snapshot().find(SERIES.name)
        if table is None or table.fields != SERIES.fields:
            return ()
        if table.version != self._version:
            self._version, self._by_name = table.version, {}
        if name not in self._by_name:
            answer = self._session.execute(f"SELECT labels FROM main.{SERIES.name} WHERE name = ?", [name])
            self._by_name[name] = [decode(str(text)) for text in to_datums(answer.relation.vectors[0])]
        return self._by_name[name]


def selector_of(metrics: Sequence[str]) -> str:
    pattern = "|".join(re.sub(r"[][\\.+*?(){}|^$]", r"\\\g<0>", name) for name in metrics)
    return f"{{{NAME}=~{json.dumps(pattern, ensure_ascii=False)}}}"
