"""The stages from a parsed statement to a program: binding, sharing, optimizing, exchanges and links."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from oncedb.execution import Program
from oncedb.optimizer import tidy, with_links
from oncedb.optimizer.links import explain_missing_links, link_candidates
from oncedb.optimizer.partitioning import explain_whole_joins, with_exchanges
from oncedb.optimizer.sketches import with_sketches
from oncedb.optimizer.spreading import explain_local_scans, spread
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Plan, Query, Scan
from oncedb.plan.report import SharingReport
from oncedb.plan.tables import LinkKey
from oncedb.plan.traversal import nodes
from oncedb.session.catalog import StatementCatalog
from oncedb.session.collector import without_cycle_collection
from oncedb.session.links import Candidate, LinkPolicy, distinct_joins
from oncedb.session.namespace import Namespace
from oncedb.session.runner import Runner
from oncedb.session.together import Batch, Several
from oncedb.sharing import may_share, share
from oncedb.sql import ParsedStatement, Statement, bind
from oncedb.sql.statements import Explain, Insert, Select, WithQuery
from oncedb.storage import Snapshot


class OtherQuery(Hashable, Protocol):
    """A query in another language than SQL."""

    @property
    def text(self) -> str: ...

    def bind(self, catalog: StatementCatalog) -> Select: ...


@dataclass(frozen=True)
class Approximate:
    """A query whose quantiles and distinct counts may be out by `error`."""

    query: ParsedStatement | OtherQuery
    error: float

    @property
    def text(self) -> str:
        return self.query.text


Plannable = ParsedStatement | OtherQuery | Approximate | Batch[Any]


@dataclass(eq=False)
class Prepared:
    """A statement as planned against its catalog. It has a program if it has a query."""

    statement: Statement
    catalog: StatementCatalog
    assumed: tuple[tuple[int, Literal], ...]  # the parameter values that it holds for
    program: Program | None = None
    planning_seconds: float = 0.0
    unsettled: Sequence[Candidate] = ()  # joins that may yet be given a link
    settled_children: set[LinkKey] = field(default_factory=set)  # links that it need not ask about again
    sharing: SharingReport = field(default_factory=SharingReport)  # if it is to be explained
    unshared: Callable[[Sequence[Literal]], Prepared] | None = None  # if one query shares within itself


class Stages:
    def __init__(self, runner: Runner, links: LinkPolicy, namespace: Namespace) -> None:
        self._runner, self._links, self._namespace = runner, links, namespace

    def catalog(self, snapshot: Snapshot) -> StatementCatalog:
        return StatementCatalog(snapshot, self._namespace, self._links, self._runner)

    @without_cycle_collection()
    def plan(
        self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot, *, sharing: bool = True
    ) -> Prepared:
        started, catalog = time.perf_counter(), self.catalog(snapshot)
        statement = self.bind(parsed, parameters, catalog)
        assumed = tuple((n, parameters[n]) for n in sorted(statement.assumed_parameters))
        prepared = Prepared(statement, catalog, assumed)
        if isinstance(statement, WithQuery) and statement.query:
            if not isinstance(statement, Insert) or reads_tables(statement.query):
                catalog.open_links()
            explained = parsed.explained if isinstance(parsed, Batch) else ()
            explained = ("the query",) if isinstance(statement, Explain) else explained
            query = statement.query
            if isinstance(statement, Select | Explain) and sharing and self._runner.settings.sharing:
                query = self._share(prepared, query, explained)
            if query is not statement.query and not isinstance(statement, Several):
                prepared.unshared = lambda values: self.plan(parsed, values, catalog.snapshot, sharing=False)
            if query.outputs:
                query, prepared.unsettled = self._optimize(query, catalog, bool(explained))
                prepared.program = self._runner.program(query, catalog)
        prepared.planning_seconds = time.perf_counter() - started
        return prepared

    def bind(self, parsed: Plannable, parameters: Sequence[Literal], catalog: StatementCatalog) -> Statement:
        if isinstance(parsed, ParsedStatement):
            return bind(parsed, catalog, parameters)
        if isinstance(parsed, Batch):
            return parsed.bind(lambda member, values: self.bind(member, values, catalog), parameters)
        if not isinstance(parsed, Approximate):
            return parsed.bind(catalog)
        if not isinstance(statement := self.bind(parsed.query, parameters, catalog), Select):
            return statement
        limit = self._runner.settings.memory_limit
        return replace(statement, query=with_sketches(statement.query, parsed.error, catalog, limit))

    def _share(self, prepared: Prepared, query: Query, explained: Sequence[str]) -> Query:
        """The same query if nothing shares. A batch that is to be run keeps only the queries that do."""
        before = after = query.plan
        if len(explained) > 1 or may_share(before):
            before = tidy(
                query, prepared.catalog, self._runner.evaluate, self._runner.settings.disabled_rules
            ).plan
            after, prepared.sharing = share(before, prepared.catalog, explained)
        if isinstance(prepared.statement, Several) and not explained:
            prepared.statement = prepared.statement.sharing(before, after)
            return prepared.statement.query
        return query if after is before else replace(query, plan=after)

    def _optimize(
        self, query: Query, catalog: StatementCatalog, explained: bool
    ) -> tuple[Query, Sequence[Candidate]]:
        """The plan to run, and the joins in it that could have links."""
        settings, query = self._runner.settings, self._runner.optimize(query, catalog)
        candidates = distinct_joins(link_candidates(query.plan, catalog)) if settings.links else []
        if explained:
            query = replace(
                query, plan=explain_whole_joins(query.plan, catalog, enabled=settings.partition_joins)
            )
        query = replace(query, plan=self._with_exchanges(query.plan, catalog, explained))
        if settings.links:
            query = with_links(query, catalog, self._runner.evaluate, settings.disabled_rules)
        if explained:
            query = replace(query, plan=explain_missing_links(query.plan, catalog))
        return query, candidates

    def _with_exchanges(self, plan: Plan, catalog: StatementCatalog, explained: bool) -> Plan:
        enabled, cluster = self._runner.settings.partition_joins, self._runner.cluster
        if cluster is None:
            return with_exchanges(plan, catalog) if enabled else plan
        if enabled:
            plan = spread(plan, catalog, cluster.unreachable)
        return explain_local_scans(plan, catalog, cluster.unreachable, enabled=enabled) if explained else plan


def reads_tables(query: Query) -> bool:
    return any(isinstance(node, Scan) for node in nodes(query.plan))
