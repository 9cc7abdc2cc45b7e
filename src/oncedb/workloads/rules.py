"""What a rule makes of its expression's result, and what it remembers from one evaluation to the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from oncedb.columns.datum import from_datums
from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import SECOND
from oncedb.datatypes.types import TIMESTAMP, VARCHAR
from oncedb.errors import InvalidInputError
from oncedb.functions.promql.labels import NAME, decode, encode, with_label, without_labels
from oncedb.session.answers import Answer
from oncedb.workloads.tasks import ALERTS, ALERTS_FOR_STATE, Alert, Rule
from oncedb.workloads.vectors import InstantVector


@dataclass(frozen=True)
class Active:
    """An alert that is pending or firing."""

    since: int
    source: str  # the labels of the series that it was last seen in
    value: float
    is_firing: bool = False
    missing_since: int | None = None
    is_seen: bool = True  # not if it was only found stored, where another rule of the name may have put it

    @property
    def state(self) -> str:
        return "firing" if self.is_firing else "pending"


@dataclass(frozen=True)
class Alerts:
    """Those of one rule after one step, by their labels."""

    rule: Alert
    time: int
    active: Mapping[str, Active]
    resolved: Mapping[str, Active]  # those that fired until this step, as they last were

    def annotations(self, alert: Active) -> dict[str, str]:
        labels = decode(alert.source)
        return {name: each.expand(labels, alert.value) for name, each in self.rule.annotations.items()}

    def fired(self, alert: Active) -> int:
        """The step at which it had been active for long enough."""
        assert self.rule.every
        return min(alert.since + self.rule.hold + -self.rule.hold % self.rule.every, self.time)


@dataclass(frozen=True)
class Output:
    """Of one evaluation of a rule."""

    time: int  # of its samples
    samples: InstantVector
    ended: Collection[str]  # the series that get a stale marker
    answer: Callable[[], Answer]
    alerts: Alerts | None = None


class Recorder:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.live: set[str] = set()
        self._renamed: dict[str, str] = {}  # for the series of the last evaluation

    def resume(self, stored: Collection[str], result: InstantVector) -> None:
        """Takes for its own those of the stored series that the result shows to be."""
        self.live = set(stored).intersection(self.labels(result))

    def advance(self, time: int, result: InstantVector) -> Output:
        rule, samples = self.rule, InstantVector(self.labels(result), result.values)
        live = _distinct(samples.labels)
        if rule.limit and len(live) > rule.limit:
            raise InvalidInputError(f"its {len(live)} series exceed the group's limit of {rule.limit}")
        ended, self.live = self.live - live, live
        return Output(
            time - rule.offset, samples, ended, lambda: samples.ordered().answer(time - rule.offset)
        )

    def labels(self, result: InstantVector) -> list[str]:
        known, [fixed] = self._renamed, self.rule.writes
        self._renamed = {text: known.get(text) or encode({**decode(text), **fixed}) for text in result.labels}
        return [self._renamed[text] for text in result.labels]


class Alerter:
    def __init__(self, rule: Alert, alerts: InstantVector, starts: InstantVector) -> None:
        """It goes on from its stored series of ALERTS and ALERTS_FOR_STATE."""
        self.rule = rule
        self._active: dict[str, Active] = {}  # by the alert's labels
        self.live = {*alerts.labels, *starts.labels}
        for series, seconds in zip(starts.labels, starts.values, strict=True):
            labels = without_labels(series, NAME)
            if abs(seconds) < 1e12:
                is_firing = _alert_series(labels, "firing") in self.live
                since = round(seconds * 1000) * 1000
                self._active[labels] = Active(since, labels, float("nan"), is_firing, is_seen=False)

    def recall(
        self, time: int, present: InstantVector, result_at: Callable[[int], InstantVector], reach: int
    ) -> None:
        """Finds each firing alert that is no longer `present` in the steps before `time`.

        It looks as far back as one is kept firing, and `reach` further.
        """
        rule, missing = self.rule, {labels for labels, alert in self._active.items() if alert.is_firing}
        missing.difference_update(self._names(present) if missing else ())
        assert rule.every
        for earlier in range(time - rule.every, time - rule.keep_firing - reach - rule.every, -rule.every):
            if not missing:
                return
            result = result_at(earlier)
            for labels, source, value in zip(self._names(result), result.labels, result.values, strict=True):
                if labels in missing:
                    self._active[labels] = replace(
                        self._active[labels], source=source, value=value, is_seen=True
                    )
                    missing.remove(labels)
            self._active |= {
                labels: replace(self._active[labels], missing_since=earlier) for labels in missing
            }

    def advance(self, time: int, result: InstantVector) -> Output:
        rule, active = self.rule, self._next_active(time, result)
        if rule.limit and len(active) > rule.limit:
            self._active = {}
            raise InvalidInputError(f"its {len(active)} alerts exceed the group's limit of {rule.limit}")
        series = [_alert_series(labels, alert.state) for labels, alert in active.items()]
        series += [with_label(labels, NAME, ALERTS_FOR_STATE) for labels in active]
        values = [1.0] * len(active) + [alert.since / SECOND for alert in active.values()]
        ended = self.live.difference(series)
        resolved = {key: old for key, old in self._active.items() if old.is_seen and key not in active}
        alerts = Alerts(rule, time, active, {key: old for key, old in resolved.items() if old.is_firing})
        self._active, self.live = active, set(series)
        at = time - rule.offset
        return Output(at, InstantVector(series, values), ended, partial(self._answer, at, active), alerts)

    def _next_active(self, time: int, result: InstantVector) -> dict[str, Active]:
        rule, active = self.rule, {}
        names = self._names(result)
        _distinct(names)
        for labels, source, value in zip(names, result.labels, result.values, strict=True):
            before = self._active.get(labels) or Active(time, source, value)
            active[labels] = Active(before.since, source, value, time - before.since >= rule.hold)
        for labels, alert in self._active.items():
            missing_since = time if alert.missing_since is None else alert.missing_since
            if labels not in active and alert.is_firing and time - missing_since < rule.keep_firing:
                active[labels] = replace(alert, missing_since=missing_since)
        return active

    def _names(self, result: InstantVector) -> list[str]:
        return list(map(self._labels, result.labels, result.values))

    def _labels(self, source: str, value: float) -> str:
        rule, labels = self.rule, decode(source)
        expanded = {name: template.expand(labels, value) for name, template in rule.templates.items()}
        return encode({**labels, **rule.labels, **expanded, NAME: "", "alertname": rule.name})

    def _answer(self, time: int, active: dict[str, Active]) -> Answer:
        by_labels = {with_label(labels, "alertstate", alert.state): alert for labels, alert in active.items()}
        alerts = [by_labels[labels] for labels in sorted(by_labels)]
        extra = {"active_at": from_datums([alert.since for alert in alerts], TIMESTAMP)}
        for name, template in self.rule.annotations.items():
            texts = [template.expand(decode(alert.source), alert.value) for alert in alerts]
            extra[f"annotation_{name}"] = from_datums(texts, VARCHAR)
        return InstantVector(sorted(by_labels), [alert.value for alert in alerts]).answer(time, extra)


def _alert_series(labels: str, state: str) -> str:
    return with_label(with_label(labels, NAME, ALERTS), "alertstate", state)


def _distinct(label_sets: Sequence[str]) -> set[str]:
    if len(distinct := set(label_sets)) < len(label_sets):
        [(repeated, _)] = Counter(label_sets).most_common(1)
        raise InvalidInputError(f"two of its series have the same labels once the rule's are set: {repeated}")
    return distinct
