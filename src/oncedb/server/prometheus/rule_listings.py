"""Rules and alerts, in the JSON of `/api/v1/rules` and `/api/v1/alerts`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha1
from typing import Any

import numpy as np

from oncedb.datatypes.moments import SECOND
from oncedb.functions.promql.labels import decode
from oncedb.metrics.times import EARLIEST, instant
from oncedb.server.prometheus.arguments import Arguments, invalid
from oncedb.server.prometheus.responses import timestamp
from oncedb.server.rules import Status
from oncedb.workloads.evaluation import details_of
from oncedb.workloads.reads import may_match
from oncedb.workloads.rules import Alerts
from oncedb.workloads.tasks import Alert, Rule, Task

_TRUE, _FALSE = ("1", "t", "true"), ("", "0", "f", "false")

_Json = dict[str, Any]
_Statuses = Mapping[Task, Status]


def alert_listing(statuses: _Statuses) -> _Json:
    return {"alerts": [alert for status in statuses.values() for alert in _alerts(status.alerts)]}


def rule_listing(statuses: _Statuses, arguments: Arguments) -> _Json:
    is_wanted, groups = _filter(arguments), dict[tuple[str, str], list[Rule]]()
    if (excludes := arguments.text("exclude_alerts").lower()) not in _TRUE + _FALSE:
        raise invalid("exclude_alerts", "it must be true or false")
    for rule in (task for task in statuses if isinstance(task, Rule)):
        groups.setdefault((rule.file, rule.group or ""), []).extend([rule] * is_wanted(rule))
    tokens = {sha1(repr(key).encode(), usedforsecurity=False).hexdigest(): key for key in sorted(groups)}
    first, most = _page(arguments, list(tokens))
    listed = [token for token in list(tokens)[first:] if groups[tokens[token]]]
    page = [_group(groups[tokens[token]], statuses, excludes in _FALSE) for token in listed[:most]]
    return {"groups": page} | ({"groupNextToken": listed[len(page)]} if len(page) < len(listed) else {})


def _filter(arguments: Arguments) -> Callable[[Rule], bool]:
    if (kind := arguments.text("type").lower()) not in ("", "alert", "record"):
        raise invalid("type", "it must be alert or record")
    allowed = [[kind] if kind else [], *map(arguments.all, ("rule_name[]", "rule_group[]", "file[]"))]
    selectors = arguments.selectors()

    def is_wanted(rule: Rule) -> bool:
        facts = "alert" if isinstance(rule, Alert) else "record", rule.name, rule.group, rule.file
        labels = {
            each.label: "" for selector in selectors for each in selector.matchers
        } | rule.written_labels
        return all(fact in some for fact, some in zip(facts, allowed, strict=True) if some) and (
            not selectors or any(may_match(selector, labels) for selector in selectors)
        )

    return is_wanted


def _page(arguments: Arguments, tokens: Sequence[str]) -> tuple[int, int | None]:
    """The number of its first group, and how many it may have."""
    token, most = arguments.text("group_next_token"), arguments.limit("group_limit")
    if most is None and (token or arguments.text("group_limit")):
        raise invalid("group_limit", "a page needs one, from 1 up")
    if token and token not in tokens:
        raise invalid("group_next_token", "no group has it; the rules may have changed")
    return tokens.index(token) if token else 0, most


def _group(rules: Sequence[Rule], statuses: _Statuses, with_alerts: bool) -> _Json:
    first = rules[0]
    return {
        "name": first.group,
        "file": first.file,
        "rules": [_rule(rule, statuses[rule], with_alerts) for rule in rules],
        "interval": _seconds(first.every or 0),
        "limit": first.limit,
        **_timing([statuses[rule] for rule in rules]),
    }


def _rule(rule: Rule, status: Status, with_alerts: bool) -> _Json:
    error = status.latest and status.latest.error
    common = {
        "name": rule.name,
        "query": rule.text.strip(),
        **({"labels": rule.written_labels} if rule.labels or isinstance(rule, Alert) else {}),
        "health": "unknown" if status.latest is None else "err" if error else "ok",
        **({"lastError": str(error)} if error else {}),
        **_timing([status]),
    }
    if not isinstance(rule, Alert):
        return common | {"type": "recording"}
    states = {alert.state for alert in status.alerts.active.values()} if status.alerts else set()
    return common | {
        "type": "alerting",
        "state": "firing" if "firing" in states else "pending" if states else "inactive",
        "duration": _seconds(rule.hold),
        "keepFiringFor": _seconds(rule.keep_firing),
        "annotations": {name: template.text for name, template in rule.annotations.items()},
        "alerts": _alerts(status.alerts) if with_alerts else None,
    }


def _timing(statuses: Sequence[Status]) -> _Json:
    latest = [status.latest for status in statuses if status.latest]
    return {
        "evaluationTime": sum(details_of(each).seconds for each in latest),
        "lastEvaluation": timestamp(max((instant("time", each.time) for each in latest), default=EARLIEST)),
    }


def _alerts(alerts: Alerts | None) -> list[_Json]:
    if alerts is None:
        return []
    return [
        {
            "labels": decode(labels),
            "annotations": alerts.annotations(alert),
            "state": alert.state,
            "activeAt": timestamp(alert.since),
            **({} if alert.missing_since is None else {"keepFiringSince": timestamp(alert.missing_since)}),
            "value": _scientific(alert.value),
        }
        for labels, alert in sorted(alerts.active.items())
    ]


def _seconds(micros: int) -> float:
    """Whole ones have no fraction in JSON, as in Go's."""
    return micros / SECOND if micros % SECOND else micros // SECOND


def _scientific(value: float) -> str:
    if math.isfinite(value):
        return np.format_float_scientific(value, trim="-", exp_digits=2)
    return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
