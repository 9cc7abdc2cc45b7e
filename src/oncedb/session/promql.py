"""Runs a PromQL query, on grids or by a plan, and gives each label of its result a column."""

from __future__ import annotations

from dataclasses import field

import numpy as np

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Array, Coded, Relation, Text, integer_dtype, padded
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import VARCHAR
from oncedb.engine.runner import Runner
from oncedb.errors import InvalidInputError
from oncedb.functions.promql.labels import NAME, decode
from oncedb.metrics.schema import column_name
from oncedb.metrics.storing import has_metrics, metric_tables
from oncedb.metrics.times import Period, period
from oncedb.promql.grids.evaluating import Context, evaluate
from oncedb.promql.label_sets import SeriesRuns, runs_of
from oncedb.promql.lowering import lower
from oncedb.promql.reading import read
from oncedb.promql.shapes import Shape
from oncedb.promql.syntax import Selector, parse
from oncedb.promql.timing import Timing, timing
from oncedb.session.answers import Answer
from oncedb.session.dispatch import Dispatcher
from oncedb.session.requests import Member
from oncedb.sql.statements import Select
from oncedb.storage import Snapshot


@dataclass(frozen=True)
class Evaluation:
    """A query at any times that fit `timing`. Equal ones share a cached plan."""

    text: str = field(compare=False)
    form: Shape | str  # or else its text, if the literals are part of the plan
    timing: Timing
    has_tables: bool
    opened: frozenset[Selector] = frozenset()
    ordered: bool = True

    def bind(self) -> Select:
        tree = self.form.tree if isinstance(self.form, Shape) else parse(self.form, self.opened)
        query = lower(tree, self.timing, has_tables=self.has_tables, ordered=self.ordered)
        return Select(query=query)


def run_promql(dispatcher: Dispatcher, text: object, *times: object) -> Answer:
    """`times` are the time, the start, the end and the step."""
    if not isinstance(text, str):
        raise InvalidInputError(f"a PromQL query must be a str, not {type(text).__name__}")
    snapshot, when = dispatcher.database.snapshot(), period(*times)
    if runs := on_grids(dispatcher.runner, text, when, snapshot):
        return with_label_columns((), runs.relation())
    member = promql_member(text, when, snapshot)
    prepared = dispatcher.planner.prepare(member.query, member.parameters, snapshot)
    return member.answer((), dispatcher.queries.rows(prepared))


def on_grids(
    runner: Runner, text: str, when: Period, snapshot: Snapshot, *, hurried: bool = False
) -> SeriesRuns | None:
    """None if the query needs its plan, or more than a few milliseconds when it is `hurried`."""
    evaluator, settings = read(text).evaluator, runner.settings
    if not evaluator or "use_grids" in settings.disabled_rules or not (tables := metric_tables(snapshot)):
        return None
    return evaluate(
        evaluator,
        Context(runner.new_run(), snapshot, tables, when, keeps_steps=settings.sharing, hurried=hurried),
    )


def promql_member(
    text: str,
    when: Period,
    snapshot: Snapshot,
    opened: frozenset[Selector] = frozenset(),
    *,
    ordered: bool = True,
    as_written: bool = False,
) -> Member:
    """Its literals are parameters, unless it is wanted `as_written`, to be compared with other queries."""
    reading = read(text)
    shape = None if as_written or opened or when.grid.every else reading.shape
    given, outline = (shape.values, shape.outline) if shape else ((), None)
    assumed, values = timing(when, reading.subqueries, given, outline)
    query = Evaluation(text, shape or text, assumed, has_metrics(snapshot), opened, ordered)
    return Member(query, values, with_label_columns)


def with_label_columns(_: tuple[str, ...], rows: Relation) -> Answer:
    """A column for each label that some row has: the metric's name, then the rest in order."""
    texts, positions, edges = runs_of(rows.vectors[0])
    series, counts = list(map(decode, texts)), edges[1:] - edges[:-1]
    labels = sorted({name for each in series for name in each}, key=lambda name: (name != NAME, name))
    vectors = [_spread([each.get(name) for each in series], positions, counts) for name in labels]
    names = (*map(column_name, labels), "timestamp", "value")
    return Answer(names, Relation((*vectors, *rows.vectors[1:]), rows.rows))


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
