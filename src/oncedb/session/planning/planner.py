"""Finds a plan that holds for a statement's literals, tables and links, and makes one if there is none."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from functools import partial

from oncedb.columns.tables import LinkKey
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.deep_stack import on_deep_stack
from oncedb.engine.runner import Runner
from oncedb.execution import Executable
from oncedb.functions import is_volatile
from oncedb.learned.kept_files import SHELF
from oncedb.learned.links import Candidate
from oncedb.learned.work import LearnedWork
from oncedb.plan.expressions import Literal
from oncedb.plan.traversal import expressions, nodes
from oncedb.session.catalog.dependencies import RecordingCatalog
from oncedb.session.catalog.namespace import Namespace
from oncedb.session.catalog.statement import StatementCatalog
from oncedb.session.planning.cache import LONGEST_CACHED_TEXT, MOST_VARIANTS, PlanCache
from oncedb.session.planning.stages import Approximate, Plannable, Planned, Stages
from oncedb.session.planning.together import QueryBatch
from oncedb.sql import ParsedStatement, Statement
from oncedb.sql.statements import Explain, Select
from oncedb.storage import Snapshot


@dataclass(eq=False)
class Binding:
    """A plan's tables and links in one snapshot, as one connection names them."""

    catalog: StatementCatalog
    unsettled: Sequence[Candidate]  # joins that may yet be given a link
    settled_children: set[LinkKey] = field(default_factory=set)  # links that it need not ask about again


@dataclass(frozen=True, eq=False)
class Prepared:
    """All that one run needs."""

    planned: Planned
    binding: Binding
    arguments: Sequence[Datum]  # the values of the parameters, and then those of the traced literals
    unshared: Callable[[], Prepared] | None  # if one query shares within itself

    @property
    def statement(self) -> Statement:
        return self.planned.statement

    @property
    def executable(self) -> Executable | None:
        return self.planned.executable

    @property
    def catalog(self) -> StatementCatalog:
        return self.binding.catalog


class Planner:
    def __init__(self, cache: PlanCache, runner: Runner, learned: LearnedWork, namespace: Namespace) -> None:
        self._cache, self._runner, self._links = cache, runner, learned.links
        self._stages, self._external = Stages(runner, learned, namespace), namespace.external
        self._bindings: weakref.WeakKeyDictionary[Planned, Binding] = weakref.WeakKeyDictionary()
        self._snapshot: Snapshot | None = None  # of all the bindings
        self._shelf_changes = 0  # likewise

    def parse(self, text: str) -> Sequence[ParsedStatement]:
        return self._cache.parse(text, self._runner.settings.dialect)

    def prepare(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        """Ready to run once. This counts towards learned work, and builds any that is now due."""
        return self._external.looking_once(partial(self._prepare, parsed, parameters, snapshot))

    def _prepare(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        prepared = self._current(parsed, parameters, snapshot)
        statement = prepared.statement
        runs = not isinstance(statement, Explain) or statement.analyze
        is_explained = not runs or (isinstance(parsed, QueryBatch) and parsed.explained)
        if isinstance(statement, Select | Explain) and not is_explained:  # a file that is loaded is not kept
            prepared.catalog.keep_files()
            if SHELF.changes != self._shelf_changes:
                prepared = self._current(parsed, parameters, snapshot)
        if unsettled := prepared.binding.unsettled:
            catalog = prepared.catalog

            def is_unsettled(join: Candidate) -> bool:
                if join[0].is_stored:
                    return self._links.want(snapshot, join, int(runs))
                return runs and catalog.file_links.want(join)

            prepared.binding.unsettled = list(filter(is_unsettled, unsettled))
            if not catalog.has_current_links() or SHELF.changes != self._shelf_changes:
                prepared = self._current(parsed, parameters, snapshot)
        return prepared

    def is_steady(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> bool:
        """Whether it is a query that would give the same answer twice."""
        if not isinstance(parsed, ParsedStatement | Approximate):
            return True  # only SQL has volatile functions
        recording = RecordingCatalog(catalog := self._stages.catalog(snapshot), now=0)
        statement = self._stages.bind(parsed, parameters, recording)
        if not isinstance(statement, Select) or not recording.is_repeatable or not catalog.lasts:
            return False
        return not any(
            is_volatile(expr) for node in nodes(statement.query.plan) for expr in expressions(node)
        )

    def unbind(self) -> None:
        """For when names or tables may have changed. It lets go of the old tables, and keeps the plans."""
        self._bindings, self._snapshot = weakref.WeakKeyDictionary(), None

    def _current(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        if snapshot is not self._snapshot or SHELF.changes != self._shelf_changes:
            self.unbind()
            self._snapshot, self._shelf_changes = snapshot, SHELF.changes
        shape = parsed.shape if isinstance(parsed, ParsedStatement | QueryBatch) else None
        cluster = self._runner.cluster and weakref.ref(self._runner.cluster)
        key = shape or parsed, self._runner.settings.planning, cluster, *[each.type for each in parameters]
        keys: list[Hashable] = [key]
        plans = self._cache.plans(key)
        if len(plans) == MOST_VARIANTS:  # too many, so each has a key of its own too
            keys.append((key, parsed, *[parameters[n] for n, _ in plans[0].assumed]))
            plans = *self._cache.plans(keys[1]), *plans
        for planned in plans if len(plans) == 1 else sorted(plans, key=lambda it: it not in self._bindings):
            if prepared := self._reused(planned, parsed, parameters, snapshot):
                return prepared
        prepared = on_deep_stack(self._planned, parsed, parameters, snapshot, True)
        if prepared.planned.dependencies and len(parsed.text) <= LONGEST_CACHED_TEXT:
            for each in keys:
                self._cache.keep(each, prepared.planned)
            self._keep(prepared.planned, prepared.binding)
        return prepared

    def _reused(
        self, planned: Planned, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot
    ) -> Prepared | None:
        if planned.assumed and any(parameters[n] != value for n, value in planned.assumed):
            return None
        if (latest := planned.latest) and latest[0] == parsed and not planned.trace.reads_clock:
            traced = latest[1]
        elif (replayed := planned.trace.replay(self._stages.inputs(parsed))) is None:
            return None
        else:
            planned.latest = parsed, (traced := replayed)
        binding = self._bindings.get(planned)
        if not binding or not binding.catalog.is_current():
            self._bindings.pop(planned, None)
            binding = Binding(self._stages.catalog(snapshot), planned.candidates)
            assert planned.dependencies
            if not on_deep_stack(planned.dependencies.hold_in, binding.catalog):
                return None
            self._keep(planned, binding)
        return self._prepared(planned, binding, parsed, parameters, traced)

    def _planned(
        self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot, shares: bool
    ) -> Prepared:
        planned, traced = self._stages.plan(
            parsed, parameters, catalog := self._stages.catalog(snapshot), shares
        )
        return self._prepared(planned, Binding(catalog, planned.candidates), parsed, parameters, traced)

    def _keep(self, planned: Planned, binding: Binding) -> None:
        if binding.catalog.lasts:
            self._bindings[planned] = binding

    def _prepared(
        self,
        planned: Planned,
        binding: Binding,
        parsed: Plannable,
        parameters: Sequence[Literal],
        traced: Sequence[Datum],
    ) -> Prepared:
        unshared = None
        if planned.shares_within:
            unshared = partial(self._planned, parsed, parameters, binding.catalog.snapshot, False)
        return Prepared(planned, binding, [*[each.value for each in parameters], *traced], unshared)
