"""Runs a PromQL query as the planner runs any other, and gives each label of its result a column."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from oncedb.errors import CatalogError, InvalidInputError
from oncedb.functions.promql.labels import NAME, decode
from oncedb.plan.arrow import from_arrow, numbers_of, to_arrow
from oncedb.plan.datum import from_datums, to_datums
from oncedb.plan.gathering import take
from oncedb.plan.nodes import Scan
from oncedb.plan.traversal import nodes
from oncedb.plan.types import VARCHAR
from oncedb.plan.vectors import Array, Coded, Relation, Text, Vector, integer_dtype, padded
from oncedb.promql.lowering import lower
from oncedb.promql.schema import SAMPLES, SERIES, column_name
from oncedb.promql.syntax import Selector, parse
from oncedb.promql.times import Period, period
from oncedb.promql.timing import Nesting, Timing, nestings, timing
from oncedb.session.answers import Answer
from oncedb.session.catalog import StatementCatalog
from oncedb.session.dispatch import Dispatcher
from oncedb.session.planner import CACHED_PLANS
from oncedb.session.requests import Member
from oncedb.sql.statements import Select
from oncedb.storage import Snapshot


@dataclass(frozen=True)
class Evaluation:
    """A query at any times that fit `timing`. Equal ones share a cached plan."""

    text: str
    timing: Timing
    has_tables: bool
    opened: frozenset[Selector] = frozenset()
    ordered: bool = True

    def bind(self, catalog: StatementCatalog) -> Select:
        tree = parse(self.text, self.opened)
        query = lower(tree, self.timing, has_tables=self.has_tables, ordered=self.ordered)
        scanned = {node.table for node in nodes(query.plan) if isinstance(node, Scan)}
        for table in (SERIES, SAMPLES) if self.has_tables else ():
            catalog.allow_appends(table.ref, SAMPLES.ref not in scanned)  # or else it relies on their link
        return Select(query=query)


def run_promql(dispatcher: Dispatcher, text: object, *times: object) -> Answer:
    """`times` are the time, the start, the end and the step."""
    if not isinstance(text, str):
        raise InvalidInputError(f"a PromQL query must be a str, not {type(text).__name__}")
    snapshot = dispatcher.database.snapshot()
    member = promql_member(text, period(*times), snapshot)
    prepared = dispatcher.planner.prepare(member.query, member.parameters, snapshot)
    return member.answer((), dispatcher.queries.rows(prepared, member.parameters))


def promql_member(
    text: str,
    when: Period,
    snapshot: Snapshot,
    opened: frozenset[Selector] = frozenset(),
    *,
    ordered: bool = True,
) -> Member:
    assumed, times = timing(when, _subqueries(text))
    return Member(
        Evaluation(text, assumed, has_metrics(snapshot), opened, ordered), times, with_label_columns
    )


@functools.lru_cache(CACHED_PLANS)
def _subqueries(text: str) -> tuple[Nesting, ...]:
    return tuple(nestings(parse(text)))


def with_label_columns(_: tuple[str, ...], rows: Relation) -> Answer:
    labels = _label_columns(rows.vectors[0])
    names = (*map(column_name, labels), "timestamp", "value")
    return Answer(names, Relation((*labels.values(), *rows.vectors[1:]), rows.rows))


def has_metrics(snapshot: Snapshot) -> bool:
    """Whether both tables are there. Another table of either name is an error."""
    for wanted in (SERIES, SAMPLES):
        if (table := snapshot.find(wanted.name)) and (table.name, table.fields) != (
            wanted.name,
            wanted.fields,
        ):
            columns = ", ".join(f"{field.name} {field.type}" for field in wanted.fields)
            raise CatalogError(
                f'metrics need the table {wanted.name}({columns}), but "{table.name}" is another'
            )
    return all(snapshot.find(wanted.name) for wanted in (SERIES, SAMPLES))


def _label_columns(label_sets: Vector) -> dict[str, Vector]:
    """A vector for each label that some row has: the metric's name, then the rest in order."""
    entries: Vector
    if isinstance(label_sets, Coded):
        entries, codes = label_sets.entries, label_sets.codes
    else:
        encoded = to_arrow(label_sets).dictionary_encode()
        entries, codes = from_arrow(encoded.dictionary, VARCHAR), numbers_of(encoded.indices)
    starts = np.flatnonzero(np.append(len(codes) > 0, codes[1:] != codes[:-1]))  # of runs of one series
    used, positions = np.unique(codes[starts], return_inverse=True)
    runs, texts = (positions, np.diff(starts, append=len(codes))), to_datums(take(entries, used))
    series = [decode(str(text)) for text in texts]
    names = sorted({name for labels in series for name in labels}, key=lambda name: (name != NAME, name))
    return {name: _spread([labels.get(name) for labels in series], *runs) for name in names}


def _spread(values: list[str | None], positions: Array, counts: Array) -> Coded:
    """`values[p]` for each position, so many times."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(filter(None, values)))}
    entries = from_datums(list(numbers), VARCHAR)
    assert isinstance(entries, Text)
    codes = np.array([numbers.get(value or "", 0) for value in values], integer_dtype(0, len(values)))
    valid = (
        padded(np.array(list(map(bool, values)), np.uint8)[positions].repeat(counts))
        if None in values
        else None
    )
    return Coded(VARCHAR, padded(codes[positions].repeat(counts)), entries, valid)
