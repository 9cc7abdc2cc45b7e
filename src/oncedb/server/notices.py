"""What Alertmanager should know: the alerts that fire, and those that have lately been resolved.

This is a state and not a queue, so it does not grow while nobody takes it. Times are microseconds.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from oncedb.data_classes import dataclass
from oncedb.datatypes.moments import SECOND
from oncedb.workloads.following import machine_time
from oncedb.workloads.rules import Alerts
from oncedb.workloads.tasks import Task

# These three are Prometheus's.
RESEND = 60 * SECOND
KEPT_RESOLVED = 900 * SECOND
_VALIDITY = 4  # how many resends or evaluations can fail, before Alertmanager takes an alert for resolved


@dataclass(frozen=True)
class Notice:
    expression: str
    annotations: Mapping[str, str]
    starts: int
    ends: int  # while it fires, a time to come


def notices_of(alerts: Alerts) -> dict[str, Notice]:
    """By their labels. Pending alerts have none."""
    rule = alerts.rule
    valid_until = machine_time() + _VALIDITY * max(RESEND, rule.every or 0)
    return {
        labels: Notice(rule.text, alerts.annotations(alert), alerts.fired(alert), ends)
        for some, ends in ((alerts.resolved, alerts.time), (alerts.active, valid_until))
        for labels, alert in some.items()
        if alert.is_firing
    }


class Notices:
    """For the event loop only."""

    def __init__(self) -> None:
        self.by_labels: dict[str, Notice] = {}
        self.watchers: list[Callable[[Collection[str]], None]] = []  # told of those that begin or end
        self._firing: dict[Task, set[str]] = {}  # two rules can give the same labels

    def post(self, rule: Task, notices: Mapping[str, Notice], time: int) -> None:
        """All that a rule has to tell as of `time`. Its other alerts have ended by then."""
        firing, now, changed = {key for key, each in notices.items() if each.ends > time}, machine_time(), []
        before, self._firing[rule] = self._firing.get(rule, set()), firing
        for labels, notice in notices.items():
            known = self.by_labels.get(labels)
            if labels in firing and known and known.ends > now:
                self.by_labels[labels] = replace(notice, starts=known.starts)
            elif labels in firing or known is None:  # the second: it fired before a restart, and has ended
                self.by_labels[labels] = notice
                changed.append(labels)
        self._announce(changed)
        self._resolve(before - firing, time)

    def hand_over(self, heirs: Mapping[Task, Task]) -> None:
        """The alerts of a rule without an heir end now."""
        before = self._firing
        self._firing = {heirs[rule]: labels for rule, labels in before.items() if rule in heirs}
        self._resolve(set().union(*(before[rule] for rule in before.keys() - heirs.keys())), machine_time())

    def forget_old(self) -> None:
        oldest = machine_time() - KEPT_RESOLVED
        self.by_labels = {labels: each for labels, each in self.by_labels.items() if each.ends > oldest}

    def _resolve(self, ended: set[str], time: int) -> None:
        for firing in self._firing.values() if ended else ():
            ended -= firing
        for labels in (ended := ended & self.by_labels.keys()):
            notice = self.by_labels[labels]
            self.by_labels[labels] = replace(notice, ends=max(notice.starts, min(notice.ends, time)))
        self._announce(ended)

    def _announce(self, changed: Collection[str]) -> None:
        for watcher in self.watchers if changed else ():
            watcher(changed)
