"""The caches that spare a repeated statement its parsing and planning."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from oncedb.functions import is_volatile
from oncedb.plan.expressions import Literal
from oncedb.plan.traversal import expressions, nodes
from oncedb.session.links import LinkPolicy
from oncedb.session.namespace import Namespace
from oncedb.session.recent import Recent
from oncedb.session.runner import Runner
from oncedb.session.stages import Approximate, Plannable, Prepared, Stages, reads_tables
from oncedb.sql import ParsedStatement, parse
from oncedb.sql.statements import Explain, Insert, Select
from oncedb.storage import Snapshot

CACHED_PLANS = 512
CACHED_PLAN_SIZE = 100_000  # the columns of every node, added up; each keeps about 2 kB alive
_CACHED_TEXT = 1_000_000  # characters
_LONGEST_CACHED_TEXT = 50_000  # characters; anything longer is mostly data, and seldom comes again


class Planner:
    def __init__(self, runner: Runner, links: LinkPolicy, namespace: Namespace) -> None:
        self._runner = runner
        self._links = links
        self._stages = Stages(runner, links, namespace)
        self._parsed: Recent[tuple[str, str], Sequence[ParsedStatement]] = Recent(CACHED_PLANS, _CACHED_TEXT)
        self._plans: Recent[Hashable, Prepared] = Recent(CACHED_PLANS, CACHED_PLAN_SIZE)
        self._snapshot: Snapshot | None = None  # in which every cached plan's names and tables hold

    def parse(self, text: str) -> Sequence[ParsedStatement]:
        """The same objects each time, which is how `prepare` knows a statement again."""
        key = text, self._runner.settings.dialect
        if (parsed := self._parsed.get(key)) is not None:
            return parsed
        parsed = parse(*key)
        if len(text) <= _LONGEST_CACHED_TEXT:
            self._parsed.put(key, parsed, len(text))
        return parsed

    def prepare(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        """Ready to run once. This counts towards learning the statement's links, and builds any now due."""
        prepared = self._current(parsed, parameters, snapshot)
        if prepared.unsettled:
            statement = prepared.statement
            runs = not isinstance(statement, Explain) or statement.analyze
            prepared.unsettled = self._links.before_run(snapshot, prepared.unsettled, count=runs)
            if not prepared.catalog.has_current_links():
                prepared = self._current(parsed, parameters, snapshot)
        return prepared

    def is_steady(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> bool:
        """Whether it is a query that would give the same answer twice."""
        if not isinstance(parsed, ParsedStatement | Approximate):
            return True  # only SQL has volatile functions
        statement = self._stages.bind(parsed, parameters, catalog := self._stages.catalog(snapshot))
        if not isinstance(statement, Select) or not catalog.is_repeatable:
            return False
        return not any(
            is_volatile(expr) for node in nodes(statement.query.plan) for expr in expressions(node)
        )

    def drop_all(self) -> None:
        self._plans.clear()

    def drop_outdated(self, snapshot: Snapshot) -> None:
        """Forgets plans whose names or tables have changed, so that they keep no old table alive."""
        self._snapshot = None  # in case Ctrl-C stops the loop
        for key, prepared in self._plans.items():
            if not prepared.catalog.move_to(snapshot):
                self._plans.drop(key)
        self._snapshot = snapshot

    def _current(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        """The latest plan for a statement is under its key. One that assumed values is also under those."""
        if snapshot is not self._snapshot:
            self.drop_outdated(snapshot)
        key = parsed, self._runner.settings.planning, *[parameter.type for parameter in parameters]
        prepared = self._plans.get(key)
        if prepared and prepared.assumed:
            prepared = self._plans.get((key, tuple([(n, parameters[n]) for n, _ in prepared.assumed])))
        if prepared and prepared.catalog.has_current_files() and prepared.catalog.has_current_links():
            return prepared
        prepared = self._stages.plan(parsed, parameters, snapshot)
        reusable = isinstance(prepared.statement, Select)
        if parameters and isinstance(insert := prepared.statement, Insert) and not reads_tables(insert.query):
            prepared.catalog.need_only_fields(insert.table)
            reusable = True
        reusable &= prepared.catalog.is_repeatable
        if reusable and len(parsed.text) <= _LONGEST_CACHED_TEXT:
            planned = nodes(prepared.program.query.plan) if prepared.program else ()
            size = 1 + sum(1 + len(node.columns) for node in planned)
            self._plans.put(key, prepared, size)
            if prepared.assumed:
                self._plans.put((key, prepared.assumed), prepared, size)
        return prepared
