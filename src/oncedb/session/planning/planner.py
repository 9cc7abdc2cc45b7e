"""Finds a plan that holds for a statement's literals, tables and links, and makes one if there is none."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING

from oncedb.columns.tables import LinkKey, Table, TableRef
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
from oncedb.session.planning.stages import Approximate, Layouts, Plannable, Planned, Stages
from oncedb.session.planning.together import QueryBatch
from oncedb.sql import ParsedStatement, Statement
from oncedb.sql.statements import Explain, Select
from oncedb.storage import Snapshot
from oncedb.storage.media.disk_file import when_crowded

if TYPE_CHECKING:
    from oncedb.learned.summaries.answering import Answers

_MOST_ATTEMPTS = 4  # at a plan for the summaries that answer it. Reading a view's changes the other questions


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
    # Summaries and shared producers have more rows than the query asks for, and may raise on those.
    plainer: Callable[[], Prepared] | None
    answers: Answers | None = None  # if it has questions
    given: Mapping[TableRef, Table] | None = None  # the rows that it has only outlines of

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
        self._learned = learned
        self._bindings: weakref.WeakKeyDictionary[Planned, Binding] = weakref.WeakKeyDictionary()
        self._snapshot: Snapshot | None = None  # of all the bindings
        self._shelf_changes = 0  # likewise
        when_crowded(self, Planner._drop_bindings)

    def _drop_bindings(self) -> None:
        self._bindings = weakref.WeakKeyDictionary()

    def parse(self, text: str) -> Sequence[ParsedStatement]:
        return self._cache.parse(text, self._runner.settings.dialect)

    def prepare(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        """Ready to run once. This counts towards learned work, and builds any that is now due."""
        return self._external.looking_once(partial(self._prepare, parsed, parameters, snapshot))

    def _prepare(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        prepared = self._current(parsed, parameters, snapshot)
        statement = prepared.statement
        runs = not isinstance(statement, Explain) or statement.analyze
        # A loaded file is not kept.
        if isinstance(statement, Select | Explain) and _counts(parsed, statement):
            prepared.catalog.keep_files(prepared.planned.scanned)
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

    def bound(self, parsed: ParsedStatement, snapshot: Snapshot) -> Statement:
        """With its names looked up and its types settled, but not planned."""
        return self._stages.bind(parsed, (), RecordingCatalog(self._stages.catalog(snapshot), now=0))

    def unbind(self) -> None:
        """For when names or tables may have changed. It lets go of the old tables, and keeps the plans."""
        self._bindings, self._snapshot = weakref.WeakKeyDictionary(), None

    def _current(self, parsed: Plannable, parameters: Sequence[Literal], snapshot: Snapshot) -> Prepared:
        """A plan that reads just the summaries that answer this run."""
        shape = parsed.shape if isinstance(parsed, ParsedStatement | QueryBatch) else None
        cluster = self._runner.cluster and weakref.ref(self._runner.cluster)
        key = shape or parsed, self._runner.settings.planning, cluster, *[each.type for each in parameters]
        layouts = noted = self._cache.layouts(key)
        for _ in range(_MOST_ATTEMPTS):
            prepared = self._with_layouts(key, parsed, parameters, snapshot, layouts)
            if not (questions := prepared.planned.questions):
                return prepared
            learns = _counts(parsed, prepared.statement)
            answers = self._learned.summaries.answer(
                questions, prepared.arguments, prepared.catalog, learns=learns
            )
            if (layouts := answers.layouts) == prepared.planned.layouts:
                if layouts != (noted or ()):
                    self._cache.note_layouts(key, layouts)
                given = {
                    it.table: found.rows
                    for it, found in zip(questions, answers.found, strict=True)
                    if found and it.table
                }
                plainer = (
                    partial(self._with_layouts, key, parsed, parameters, snapshot, ())
                    if given
                    else prepared.plainer
                )
                return Prepared(
                    prepared.planned, prepared.binding, prepared.arguments, plainer, answers, given
                )
        return self._with_layouts(key, parsed, parameters, snapshot, ())

    def _with_layouts(
        self,
        key: Hashable,
        parsed: Plannable,
        parameters: Sequence[Literal],
        snapshot: Snapshot,
        layouts: Layouts | None,
    ) -> Prepared:
        """Without any, those of a cached plan that reads no summary, or else whichever seem right."""
        if snapshot is not self._snapshot or SHELF.changes != self._shelf_changes:
            self.unbind()
            self._snapshot, self._shelf_changes = snapshot, SHELF.changes
        plain, key = key, (key, layouts) if layouts else key
        keys: list[Hashable] = [key]
        plans = self._cache.plans(key)
        if len(plans) == MOST_VARIANTS:  # too many, so each has a key of its own too
            keys.append((key, parsed, *[parameters[n] for n, _ in plans[0].assumed]))
            plans = *self._cache.plans(keys[1]), *plans
        for planned in plans if len(plans) == 1 else sorted(plans, key=lambda it: it not in self._bindings):
            if prepared := self._reused(planned, parsed, parameters, snapshot):
                return prepared
        prepared = on_deep_stack(self._planned, parsed, parameters, snapshot, layouts, True)
        if (found := prepared.planned.layouts) != (layouts or ()):
            keys = [(plain, found) if found else plain]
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
        self,
        parsed: Plannable,
        parameters: Sequence[Literal],
        snapshot: Snapshot,
        layouts: Layouts | None,
        shares: bool,
    ) -> Prepared:
        planned, traced = self._stages.plan(
            parsed, parameters, catalog := self._stages.catalog(snapshot), layouts, shares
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
            unshared = partial(self._planned, parsed, parameters, binding.catalog.snapshot, (), False)
        return Prepared(planned, binding, [*[each.value for each in parameters], *traced], unshared)


def _counts(parsed: Plannable, statement: Statement) -> bool:
    """Whether it counts towards learned work, which a plan that is only shown does not."""
    if isinstance(statement, Explain):
        return statement.analyze
    return not (isinstance(parsed, QueryBatch) and parsed.explained)
