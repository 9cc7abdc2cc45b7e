"""From a workload's file to its tasks. Whatever can be wrong with one before it runs is raised here."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from oncedb.datatypes.moments import SECOND
from oncedb.errors import InvalidInputError
from oncedb.functions.promql.labels import NAME
from oncedb.metrics.times import duration
from oncedb.promql.syntax import Node, Range, Subquery
from oncedb.session import Session
from oncedb.workloads.documents import Entry, blamed, read_document
from oncedb.workloads.tasks import Alert, Rule, Task
from oncedb.workloads.templates import Template

DEFAULT_INTERVAL = 60 * SECOND

_QUERY = ("name", "sql", "promql", "every", "error")
_GROUP = ("name", "interval", "query_offset", "limit", "labels", "rules")
_RECORDING = ("record", "expr", "labels")
_ALERT = ("alert", "expr", "for", "keep_firing_for", "labels", "annotations")

_Fields = Mapping[str, Entry]


def read_tasks(sources: Sequence[object], session: Session) -> list[Task]:
    """In the order in which they run: the rules of every source, then the queries."""
    rules: list[Task] = []
    listings: list[Entry] = []
    for source in sources:
        with _finite(document := read_document(source)):
            if not (fields := document.members("a workload", ("queries", "groups"))):
                raise document.error('a workload has "queries" or "groups"')
            rules += _groups(fields["groups"], session) if "groups" in fields else ()
            listings += [fields["queries"]] if "queries" in fields else []
    taken, queries = dict.fromkeys((rule.name for rule in rules), "a rule"), list[Task]()
    for listing in listings:
        with _finite(listing):
            queries += _queries(listing, taken, session)
    return rules + queries


@contextmanager
def _finite(entry: Entry) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise entry.error("a mapping is merged into itself") from None


def _queries(listing: Entry, taken: dict[str, str], session: Session) -> Iterator[Task]:
    """A list of queries that have names, or a mapping from their names. `taken` says who has each name."""
    if listing.is_mapping:
        named = list(listing.members("queries").items())
    else:
        named = [(_name(entry, "a query", "name"), entry) for entry in listing.items("queries")]
    for name, listed in named:
        entry = listed.within(f'query "{name}"')
        if not name or name in taken:
            raise entry.error(f"{taken[name]} has that name" if name else "its name is empty")
        taken[name] = "another query"
        yield _query(name, entry, entry.members("a query", _QUERY[listing.is_mapping :]), session)


def _query(name: str, entry: Entry, fields: _Fields, session: Session) -> Task:
    if ("sql" in fields) == ("promql" in fields):
        raise entry.error('a query has either "sql" or "promql"')
    every, error = _duration(fields, "every", may_be_zero=False) or None, _error(fields.get("error"))
    if "promql" in fields:
        text, tree = _promql(fields["promql"], "promql", session)
        return Task(name=name, place=entry.place, text=text, tree=tree, every=every, error=error)
    text = fields["sql"].text("sql")
    with blamed(fields["sql"].place):
        takes_time = session.check_sql(text)
    return Task(
        name=name, place=entry.place, text=text, tree=None, every=every, error=error, takes_time=takes_time
    )


def _groups(listing: Entry, session: Session) -> Iterator[Rule]:
    seen: set[str] = set()
    for listed in listing.items("groups"):
        name = _name(listed, "a group", "name")
        group = listed.within(f'group "{name}"')
        if name in seen:
            raise group.error("another group has that name")
        seen.add(name)
        fields = group.members("a group", _GROUP)
        common = {
            "group": name,
            "file": listing.file,
            "every": _duration(fields, "interval") or DEFAULT_INTERVAL,
            "offset": _duration(fields, "query_offset"),
            "limit": _limit(fields.get("limit")),
        }
        labels = _labels(fields, "labels")
        for entry in fields["rules"].items("rules") if "rules" in fields else ():
            yield _rule(entry, labels, common, session)


def _rule(listed: Entry, group_labels: _Fields, common: Mapping[str, Any], session: Session) -> Rule:
    if len(kinds := listed.members("a rule").keys() & {"record", "alert"}) != 1:
        raise listed.error('a rule has either "record" or "alert"')
    is_alert, name = "alert" in kinds, _name(listed, "a rule", *kinds)
    entry = listed.within(f'{"alert" if is_alert else "rule"} "{name}"')
    fields = entry.members("an alert", _ALERT) if is_alert else entry.members("a recording rule", _RECORDING)
    if "expr" not in fields:
        raise entry.error('it has no "expr"')
    text, tree = _promql(fields["expr"], "expr", session)
    if isinstance(tree, str | Range | Subquery):
        raise fields["expr"].error("a rule must give an instant vector or a scalar")
    common = {**common, "name": name, "place": entry.place, "text": text, "tree": tree}
    labels = {**group_labels, **_labels(fields, "labels")}
    texts = {label: value.text(f'the label "{label}"') for label, value in labels.items()}
    if not is_alert:
        if re.search("[{}]", name):
            raise entry.error("the name of a recorded metric cannot have braces", 'Is it meant for "expr"?')
        return Rule(**common, labels=texts)
    return Alert(
        **common,
        hold=_duration(fields, "for"),
        keep_firing=_duration(fields, "keep_firing_for"),
        labels={label: text for label, text in texts.items() if "{{" not in text},
        templates={n: _template(labels[n], f'the label "{n}"') for n, text in texts.items() if "{{" in text},
        annotations={
            n: _template(value, f'the annotation "{n}"', lenient=True)
            for n, value in _labels(fields, "annotations").items()
        },
    )


def _name(entry: Entry, what: str, field: str) -> str:
    if not (value := entry.members(what).get(field)) or not (name := value.text(field)):
        raise entry.error(f'{what} needs a name, in "{field}"')
    return name


def _promql(entry: Entry, field: str, session: Session) -> tuple[str, Node]:
    text = entry.text(field)
    with blamed(entry.place):
        return text, session.check_promql(text)


def _duration(fields: _Fields, field: str, *, may_be_zero: bool = True) -> int:
    """0 if it is not given."""
    if field not in fields or fields[field].is_null:
        return 0
    text = fields[field].text(field)
    if may_be_zero and re.fullmatch("0|(0+(ms|[smhdwy]))+", text):
        return 0
    with blamed(fields[field].place):
        return duration(field, text)


def _error(entry: Entry | None) -> float | None:
    if entry is None or entry.is_null:
        return None
    try:
        error = float(text := entry.text("error"))
    except ValueError:
        error = math.nan
    if not 0 <= error < 1:
        raise entry.error(f"error must be a number from 0 up to but not including 1, such as 0.01: {text!r}")
    return error or None


def _limit(entry: Entry | None) -> int:
    if entry is None or entry.is_null:
        return 0
    if not re.fullmatch("[0-9]{1,18}", text := entry.text("limit")):
        raise entry.error(f"limit must be a whole number from 0 up: {text!r}")
    return int(text)


def _labels(fields: _Fields, field: str) -> _Fields:
    labels = fields[field].members(field) if field in fields else {}
    for name, value in labels.items():
        if not name or (name == NAME and field == "labels"):
            raise value.error(f'"{name}" cannot be the name of one of its {field}')
    return labels


def _template(entry: Entry, what: str, *, lenient: bool = False) -> Template:
    text = entry.text(what)
    with blamed(f"{entry.place}: {what}"):
        try:
            return Template(text, lenient=lenient)
        except RecursionError:
            raise InvalidInputError("the template is nested too deeply") from None
