"""The stages from a parsed statement to a program: binding, sharing, optimizing, exchanges and links."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, Protocol

from oncedb import sharing
from oncedb.columns.tables import Catalog, TableRef
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.engine.runner import Runner
from oncedb.errors import BindError
from oncedb.execution import Executable
from oncedb.functions.arguments import without_traced
from oncedb.functions.dates.connection_zone import binding_in
from oncedb.learned import work
from oncedb.learned.links import Candidate, distinct_joins
from oncedb.learned.work import LearnedWork
from oncedb.loading import loading
from oncedb.optimizer import Driver
from oncedb.optimizer.context import Context
from oncedb.optimizer.distribution import distribute, explain_local_scans
from oncedb.optimizer.links import explain_missing_links, link_candidates, use_links
from oncedb.optimizer.partitioning import explain_whole_joins, with_exchanges
from oncedb.optimizer.rules.check_estimates import check_estimates
from oncedb.optimizer.sketches import with_sketches
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Aggregate, Plan, Query, Scan, Shared
from oncedb.plan.tracing import FIRST_SPELLING, NOW, Trace, pinned
from oncedb.plan.traversal import bottom_up, expressions, fields_read, map_expressions, nodes
from oncedb.session.catalog.dependencies import Dependencies, RecordingCatalog
from oncedb.session.catalog.namespace import Namespace
from oncedb.session.catalog.statement import StatementCatalog
from oncedb.session.planning.collector import without_cycle_collection
from oncedb.session.planning.together import BatchSelect, QueryBatch, spellings_of
from oncedb.sharing.report import SharingReport
from oncedb.sql import ParsedStatement, Statement, bind
from oncedb.sql.conventions import binding_by
from oncedb.sql.shapes import is_repeatable
from oncedb.sql.statements import Change, Explain, Insert, Select, WithQuery
from oncedb.storage import Snapshot

if TYPE_CHECKING:
    from oncedb.learned.summaries.questions import Question
    from oncedb.learned.summaries.reading import Layout
    from oncedb.session.catalog.counters import Counter

_SWITCHES = {"share": "sharing", "place_exchanges": "partition_joins", "use_links": "links"}  # rule: setting


class OtherQuery(Hashable, Protocol):
    """A query in another language than SQL."""

    @property
    def text(self) -> str: ...

    def bind(self) -> Select: ...


@dataclass(frozen=True)
class Approximate:
    """A query whose quantiles and distinct counts may be out by `error`."""

    query: ParsedStatement | OtherQuery
    error: float

    @property
    def text(self) -> str:
        return self.query.text


Layouts = tuple["Layout | None", ...]  # for each of a plan's questions; empty if summaries answer none
Plannable = ParsedStatement | OtherQuery | Approximate | QueryBatch[Any]


@dataclass(eq=False)
class Planned:
    """A plan, for any run in which what it relies on holds. It has a program if it has a query."""

    statement: Statement
    assumed: tuple[tuple[int, Literal], ...]  # the parameter values that it holds for
    trace: Trace  # and the literals
    dependencies: Dependencies | None = None  # None if it serves one run only
    executable: Executable | None = None
    planning_seconds: float = 0.0
    candidates: Sequence[Candidate] = ()  # joins that could have links
    sharing: SharingReport = field(default_factory=SharingReport)  # if it is to be explained
    shares_within: bool = False  # it is one query, and parts of it share
    questions: Sequence[Question] = ()  # that summaries could answer
    layouts: Layouts = ()
    scanned: frozenset[TableRef] = frozenset()
    draws: Sequence[Counter] = ()  # the sequences that a run advances
    latest: tuple[Plannable, Sequence[Datum]] | None = None  # a statement that it served, and its values


class Stages:
    def __init__(self, runner: Runner, learned: LearnedWork, namespace: Namespace) -> None:
        self._runner, self._learned, self._namespace = runner, learned, namespace

    def catalog(self, snapshot: Snapshot) -> StatementCatalog:
        return StatementCatalog(snapshot, self._namespace, self._learned, self._runner)

    def inputs(self, parsed: Plannable) -> list[Any]:
        """Those of a trace, for a run that starts now."""
        return [time.time_ns() // 1000, self._runner.evaluate, *spellings_of(parsed)]

    @without_cycle_collection()
    def plan(
        self,
        parsed: Plannable,
        parameters: Sequence[Literal],
        catalog: StatementCatalog,
        layouts: Layouts | None,
        shares: bool = True,
    ) -> tuple[Planned, list[Datum]]:
        """With the values of its traced literals, which a run takes after the parameters.

        Without `layouts`, it reads the summaries that seem to answer it now.
        """
        started, inputs = time.perf_counter(), self.inputs(parsed)
        trace = Trace(inputs)
        recording = RecordingCatalog(catalog, inputs[NOW], exact=self._runner.cluster is not None)
        try:
            statement = self.bind(parsed, parameters, recording, trace if _is_traced(parsed) else None)
        except BindError:
            if not trace.has_steps:
                raise
            # An item may repeat its GROUP BY key in another spelling, which only plain literals make equal.
            statement, trace = self.bind(parsed, parameters, recording), Trace(inputs)
        assumed = tuple((n, parameters[n]) for n in sorted(statement.assumed_parameters))
        planned = Planned(_further_queries_pinned(statement), assumed, trace)
        if isinstance(statement, WithQuery) and (query := statement.query):
            recording.end_binding(scanned := fields_read(query, *_further_queries(statement)))
            if recording.counters:
                planned.draws = _drawn(recording.counters, query, *_further_queries(statement))
            driver, members = self._driver(recording), list[Sequence["Question"]]()
            if self._may_ask(parsed, query.plan, catalog):
                query, members = self._asking(driver, planned, query, recording, catalog, parameters, layouts)
                scanned = fields_read(query, *_further_queries(statement)) if planned.layouts else scanned
            planned.scanned, answered = frozenset(scanned), query
            recording.open_links(scanned)
            explained = parsed.explained if isinstance(parsed, QueryBatch) else ()
            explained = ("the query",) if isinstance(statement, Explain) else explained
            if isinstance(statement, Select | Explain) and shares and driver.is_on("share"):
                query = _shared(driver, planned, query, explained)
            if isinstance(planned.statement, BatchSelect) and isinstance(statement, BatchSelect):
                for at, questions in zip(statement.members, members, strict=False):
                    for question in questions:
                        question.is_run = at in planned.statement.members
            planned.shares_within = query is not answered and not isinstance(statement, BatchSelect)
            if query.outputs:
                query, planned.candidates = self._optimize(driver, query, recording, bool(explained))
                if trace.has_steps:
                    query = without_traced(driver.apply(check_estimates, query), len(parameters))
                planned.executable = self._runner.executable(query, recording)
        dependencies = recording.close()
        if recording.is_repeatable and isinstance(statement, Select | Change):
            planned.dependencies = dependencies
        planned.planning_seconds = time.perf_counter() - started
        return planned, trace.close()

    def bind(
        self,
        parsed: Plannable,
        parameters: Sequence[Literal],
        catalog: RecordingCatalog,
        trace: Trace | None = None,
        start: int = 0,
    ) -> Statement:
        if isinstance(parsed, ParsedStatement):
            with binding_in(self._runner.settings.timezone), binding_by(self._runner.settings.conventions):
                return bind(parsed, catalog, parameters, trace, FIRST_SPELLING + start)
        if isinstance(parsed, QueryBatch):
            return parsed.bind(lambda one, values, at: self.bind(one, values, catalog, trace, at), parameters)
        if not isinstance(parsed, Approximate):
            return parsed.bind()
        if not isinstance(statement := self.bind(parsed.query, parameters, catalog), Select):
            return statement
        limit = self._runner.settings.memory_limit
        return replace(statement, query=with_sketches(statement.query, parsed.error, catalog, limit))

    def _may_ask(self, parsed: Plannable, plan: Plan, catalog: Catalog) -> bool:
        """A first test, without which nothing of summaries is imported."""
        is_sql = isinstance(
            parsed.query if isinstance(parsed, Approximate) else parsed, ParsedStatement | QueryBatch
        )
        if not is_sql or self._runner.cluster:
            return False
        planned = list(nodes(plan))
        if any(isinstance(node, Shared) and node.materialized for node in planned):
            return True
        if not (self._runner.settings.summaries and any(isinstance(node, Aggregate) for node in planned)):
            return False
        return any(isinstance(it, Scan) and catalog.table(it.table).rows >= work.LEAST_ROWS for it in planned)

    def _asking(
        self,
        driver: Driver,
        planned: Planned,
        query: Query,
        recording: Catalog,
        catalog: StatementCatalog,
        parameters: Sequence[Literal],
        layouts: Layouts | None,
    ) -> tuple[Query, list[Sequence[Question]]]:
        """The query as it reads summaries, and the questions of each of a batch's members."""
        summaries = self._learned.summaries
        with loading():
            from oncedb.learned.summaries.questions import Questions

        def pick(question: Question, position: int) -> Layout | None:
            if layouts is not None:
                return layouts[position] if position < len(layouts) else None
            own = (
                parameters[it.index].value if it.index < len(parameters) else it.likely
                for it in question.parameters
            )
            return summaries.guess(question, list(own), catalog)

        questions, members = Questions(driver, recording, len(parameters), pick), list[Sequence["Question"]]()

        def answered(member: Query) -> Query:
            before, member = len(questions.found), questions.in_views(member)
            member = questions.in_aggregates(member) if self._runner.settings.summaries else member
            members.append(questions.found[before:])
            return member

        if isinstance(statement := planned.statement, BatchSelect):
            planned.statement = statement.with_members(
                {at: answered(it) for at, it in statement.members.items()}
            )
            query = planned.statement.query
        else:
            query = answered(query)
        planned.questions = questions.found
        if any(each.layout for each in questions.found):
            planned.layouts = tuple(each.layout for each in questions.found)
        return query, members

    def _driver(self, catalog: Catalog) -> Driver:
        settings = self._runner.settings
        off = (rule for rule, setting in _SWITCHES.items() if not getattr(settings, setting))
        return Driver(catalog, self._runner.evaluate, settings.disabled_rules.union(off))

    def _optimize(
        self, driver: Driver, query: Query, catalog: Catalog, explained: bool
    ) -> tuple[Query, Sequence[Candidate]]:
        """The plan to run, and the joins in it that could have links."""
        cluster, exchanges = self._runner.cluster, driver.is_on("place_exchanges")

        def place_exchanges(plan: Plan, context: Context) -> Plan:
            return (
                with_exchanges(plan, catalog)
                if cluster is None
                else distribute(plan, catalog, cluster.unreachable)
            )

        query = driver.optimize(query)
        candidates = distinct_joins(link_candidates(query.plan, catalog)) if driver.is_on("use_links") else []
        if explained:
            query = replace(query, plan=explain_whole_joins(query.plan, catalog, enabled=exchanges))
        query = driver.apply(place_exchanges, query)
        if explained and cluster is not None:
            noted = explain_local_scans(query.plan, catalog, cluster.unreachable, enabled=exchanges)
            query = replace(query, plan=noted)
        query = driver.apply(use_links, query)
        if explained:
            query = replace(query, plan=explain_missing_links(query.plan, catalog))
        return query, candidates


def _shared(driver: Driver, planned: Planned, query: Query, explained: Sequence[str]) -> Query:
    """The same query if nothing shares. A batch that is to be run keeps only the queries that do."""

    def share(plan: Plan, context: Context) -> Plan:
        plan, planned.sharing = sharing.share(plan, context.catalog, explained)
        return plan

    before = after = query
    if len(explained) > 1 or sharing.may_share(query.plan):
        before = driver.tidy(query)
        after = driver.apply(share, before)
    if isinstance(planned.statement, BatchSelect) and not explained:
        planned.statement = planned.statement.sharing(before.plan, after.plan)
        return planned.statement.query
    return query if after is before else after


def _is_traced(parsed: Plannable) -> bool:
    if isinstance(parsed, QueryBatch):
        return parsed.is_traced
    return isinstance(parsed, ParsedStatement) and is_repeatable(parsed.tree)


def _drawn(counters: Iterable[Counter], *queries: Query) -> list[Counter]:
    exprs = [expr for query in queries for node in nodes(query.plan) for expr in expressions(node)]
    return [counter for counter in counters if counter.is_drawn_by(exprs)]


def _further_queries(statement: Statement) -> list[Query]:
    """Those that run in the middle of a statement."""
    conflict = statement.conflict if isinstance(statement, Insert) else None
    returning = statement.returning if isinstance(statement, Change) else None
    return [
        query for query in (conflict and conflict.update, conflict and conflict.checked, returning) if query
    ]


def _further_queries_pinned(statement: Statement) -> Statement:
    """They are planned each time, when the trace is closed."""

    def plain(query: Query | None) -> Query | None:
        return query and replace(
            query, plan=bottom_up(query.plan, lambda node: map_expressions(node, pinned))
        )

    if isinstance(statement, Insert) and (conflict := statement.conflict):
        conflict = replace(conflict, update=plain(conflict.update), checked=plain(conflict.checked))
        statement = replace(statement, conflict=conflict)
    if isinstance(statement, Change):
        return replace(statement, returning=plain(statement.returning))
    return statement
