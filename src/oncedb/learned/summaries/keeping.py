"""Summaries as learned work: when one is built, brought up to date, and evicted."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import field, replace

from oncedb.bounded_cache import BoundedCache
from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.errors import Error, InterruptError
from oncedb.learned.kind import Item, Kind
from oncedb.learned.links import Links
from oncedb.learned.summaries import choosing
from oncedb.learned.summaries.changes import version_of
from oncedb.learned.summaries.definitions import Definition, Opaque
from oncedb.learned.summaries.encoding import name_of
from oncedb.learned.summaries.questions import Question
from oncedb.learned.summaries.shelf import Shelf, Summary, mark_of
from oncedb.learned.summaries.upkeep import Keeper, RunUpkeep, State, Tables
from oncedb.plan.nodes import Query
from oncedb.storage import Snapshot

_SHARE_OF_MEMORY = 0.125  # of `memory_limit`: for all learned ones, and for the new files that extend one
_VIEW_SHARE_OF_MEMORY = 0.25  # for all materialized views
_MOST_SUMMARIES = 256
_ROW_SECONDS = 2e-9  # to read one; a summary must save at least as long as it takes
_THINKING = 40  # questions take so many times longer than choosing a summary for them does
_SAVING = 25  # and extending a summary than saving it does
_SAVING_SECONDS, _BYTE_SECONDS = 0.005, 2e-9


@dataclass(frozen=True)
class Wanted:
    name: str
    definition: Definition | Opaque = field(compare=False)
    tables: Tables | None = field(default=None, compare=False)  # to build it from
    proposal: choosing.Proposal | None = field(default=None, compare=False)  # if it is learned
    query: Query | None = field(default=None, compare=False)  # if it is opaque
    views: Mapping[str, tuple[str, int]] = field(default_factory=dict, compare=False)


_NO_SUMMARY = Wanted("", Opaque("", frozenset(), (), ()))


class Keeping(Kind[Wanted]):
    """Credits and costs are in seconds. Nothing is built from rows that may yet be rolled back."""

    def __init__(self, shelf: Shelf, runner: Runner, links: Links, run: RunUpkeep) -> None:
        super().__init__(runner)
        self._shelf, self._links, self._run = shelf, links, run
        self._settings = runner.settings  # when it last looked
        self._failures = BoundedCache[str, object](_MOST_SUMMARIES)

    def learned(self, question: Definition, tables: Tables) -> Summary | None:
        """A new one that answers the question, if one is due."""
        history, started = self._shelf.history(question.source), time.perf_counter()
        if tables.snapshot is not self._shelf.latest:
            return None
        proposal = None
        with _failing_no_query():
            proposal = choosing.propose(question, history, tables)
        history.due = (
            (time.perf_counter() - started) * _THINKING * (not proposal or proposal.credit < proposal.cost)
        )
        if proposal is None:
            return None
        key = Wanted(name_of(proposal.summary), proposal.summary, tables, proposal)
        self.want(tables.snapshot, key, proposal.credit)
        return self._shelf.summaries.get(key.name)

    def declared(
        self, question: Question, key: Wanted, tables: Tables, *, builds: bool
    ) -> tuple[Summary, State] | None:
        """The one for a part of a materialized view, which is made again if it cannot be extended."""
        shelf, snapshot, view = self._shelf, tables.snapshot, question.view.lower()
        place = {view: (mark_of(snapshot.manifest.views.get(view)), question.part)}
        state = (summary := shelf.summaries.get(key.name)) and self.state(summary, tables)
        if snapshot is shelf.latest and builds and not (summary and state and view in summary.views):
            for other in shelf.summaries.values():
                if other.views == place and other is not summary:  # the view has come to mean something else
                    shelf.drop(other)
            if not (summary and state):
                summary = self._made_for_view(replace(key, tables=tables, query=question.query, views=place))
            if summary:
                summary.views, state = {**summary.views, **place}, summary.state
                shelf.put(summary)
                shelf.save(summary, snapshot)
        return (summary, state) if summary and state and state.is_current(tables) else None

    def _made_for_view(self, key: Wanted) -> Summary | None:
        """After a failure it is not tried again until something has changed."""
        assert key.tables
        versions = [version_of(key.tables.origin(leaf.table)) for leaf in key.definition.leaves]
        if self._failures.get(key.name) != (attempt := (versions, self._runner.settings.memory_limit)):
            self.build(key.tables.snapshot, key)
            if key.name not in self._shelf.summaries:
                self._failures.put(key.name, attempt)
        return self._shelf.summaries.get(key.name)

    def keep_to_budget(self, snapshot: Snapshot) -> None:
        """Which the settings may have lowered."""
        if (settings := self._runner.settings) is not self._settings:
            self._settings = settings
            self._evict(snapshot, _NO_SUMMARY)

    def state(self, summary: Summary, tables: Tables) -> State | None:
        """For exactly those tables. None if it cannot be had, and it is then dropped if it never can."""
        snapshot, state = tables.snapshot, summary.state
        state = summary.drafts.get(snapshot, state) if snapshot.is_draft else state
        if not (is_current := state.is_current(tables)):
            tables.require_certain_types()  # which has the statement start again, unless they are
        with self._working_on(Wanted(summary.name, summary.definition)) if not is_current else nullcontext():
            for peers in () if is_current else self._groups(summary, snapshot):
                if later := self._extended(peers, tables):
                    return later
            if is_current and _is_readable(state):
                return state
        if snapshot is self._shelf.latest:
            self._give_up(summary)
        return None

    def _groups(self, summary: Summary, snapshot: Snapshot) -> Sequence[Sequence[Summary]]:
        """With those that the same changes would have to be found for next, and failing that alone."""

        def alike(each: Summary) -> object:
            if not isinstance(definition := each.definition, Definition) or definition.calls is None:
                return each
            return (
                definition.source,
                definition.conditions,
                {r: it.version for r, it in each.state.stamps.items()},
            )

        others = (each for each in self._shelf.summaries.values() if each.is_read and each is not summary)
        own = alike(summary)
        peers = [each for each in others if alike(each) == own and not snapshot.is_draft]
        return [[summary, *peers], [summary]] if peers else [[summary]]

    def _extended(self, peers: Sequence[Summary], tables: Tables) -> State | None:
        """Returns the first one's."""
        started, earlier = time.perf_counter(), [each.state for each in peers]
        states = None
        with _failing_no_query():
            if all(map(_is_readable, earlier)):
                states = self._keeper(tables).extended(
                    [(each.definition, it) for each, it in zip(peers, earlier, strict=True)]
                )
        if states and not self._fits(peers[0], states[0], tables):
            return None
        seconds = (time.perf_counter() - started) / len(peers)
        for summary, old, state in zip(peers, earlier, states or (), strict=False):
            summary.extensions += state.rows is not old.rows
            summary.saved -= seconds
            if tables.snapshot.is_draft:
                summary.drafts[tables.snapshot] = state
            elif summary.state is old:
                summary.state, summary.is_read, summary.unsaved = state, False, summary.unsaved + seconds
                if summary.unsaved > _SAVING * (_SAVING_SECONDS + state.rows.size * _BYTE_SECONDS):
                    self._shelf.save(summary, tables.snapshot)
        if states and not tables.snapshot.is_draft:
            self._shelf.release_old_columns(peers[0], earlier[0])
            self._evict(tables.snapshot, Wanted(peers[0].name, peers[0].definition))
        return states[0] if states else None

    def _fits(self, summary: Summary, state: State, tables: Tables) -> bool:
        if summary.views:
            others = (
                each for each in self._shelf.summaries.values() if each.views and each.name != summary.name
            )
            room = self._runner.settings.memory_limit * _VIEW_SHARE_OF_MEMORY
            return state.rows.size + sum(each.state.rows.size for each in others) <= room
        is_small = state.folded <= _most_groups(summary.definition, tables)
        return is_small and state.rows.size <= self._budget(tables.snapshot)

    def _give_up(self, summary: Summary) -> None:
        self._shelf.drop(summary)
        if isinstance(summary.definition, Definition) and not summary.views:
            history = self._shelf.history(summary.definition.source)
            has_repaid = summary.saved > summary.cost
            history.setbacks = 0 if has_repaid else min(history.setbacks + 1, choosing.MOST_SETBACKS)

    def _keeper(self, tables: Tables) -> Keeper:
        return Keeper(
            tables, self._links, self._run, int(self._runner.settings.memory_limit * _SHARE_OF_MEMORY)
        )

    # As a kind

    @property
    def learns(self) -> bool:
        return self._runner.settings.summaries

    def items(self, snapshot: Snapshot) -> Mapping[Wanted, Item]:
        least = self._budget(snapshot) // _MOST_SUMMARIES
        return {
            Wanted(each.name, each.definition): Item(True, max(each.state.rows.size, least), each.credit)
            for each in self._shelf.summaries.values()
            if not each.views
        }

    def is_declared(self, snapshot: Snapshot, key: Wanted) -> bool:
        """A view's is built by `declared`, and is outside the budget."""
        return False

    def _is_settled(self, snapshot: Snapshot, key: Wanted) -> bool:
        return key.name in self._shelf.summaries

    def _add_credit(self, snapshot: Snapshot, key: Wanted, saving: float) -> float:
        return saving

    def _cost(self, snapshot: Snapshot, key: Wanted) -> float:
        return key.proposal.cost if key.proposal else 0

    def _budget(self, snapshot: Snapshot) -> int:
        settings = self._runner.settings
        return min(settings.summary_budget, int(settings.memory_limit * _SHARE_OF_MEMORY))

    def _describe(self, key: Wanted) -> str:
        return f"summarizing {', '.join(leaf.table.name for leaf in key.definition.leaves)}"

    def _build(self, snapshot: Snapshot, key: Wanted) -> None:
        tables, proposal, started = key.tables, key.proposal, time.perf_counter()
        assert tables
        most_rows = math.inf
        if proposal:
            most_rows = min(_most_groups(key.definition, tables), proposal.seconds / 2 / _ROW_SECONDS)
            for ask in proposal.serves:
                ask.credit = 0
        state, has_raised = None, True
        with _failing_no_query():
            state, has_raised = self._keeper(tables).made(key.definition, key.query, most_rows), False
        tables.require_certain_types()
        cost = time.perf_counter() - started
        typical = proposal.seconds if proposal else cost
        summary = (
            Summary(key.name, key.definition, state, cost, typical, key.views, credit=cost) if state else None
        )
        if summary and self._fits(summary, summary.state, tables):
            self._shelf.put(summary)
            self._shelf.release_old_columns(summary, None)
            if proposal:
                self._shelf.save(summary, snapshot)
        elif proposal:
            failed = proposal.summary
            history = self._shelf.history(failed.source)
            history.failures.append(frozenset((*failed.keys, *(failed.calls or ()) * has_raised)))
            self._shelf.note(history, failed.source, snapshot)

    def _drop(self, snapshot: Snapshot, key: Wanted) -> None:
        if summary := self._shelf.summaries.get(key.name):
            self._give_up(summary)
        for other in self._shelf.summaries.values():
            other.credit *= 1 - 1 / _MOST_SUMMARIES


def _most_groups(definition: Definition | Opaque, tables: Tables) -> float:
    return max(tables.table(leaf.table).rows for leaf in definition.leaves) / choosing.ROWS_PER_GROUP


@contextmanager
def _failing_no_query() -> Iterator[None]:
    """The cause may be a bad value, in a row that the query's own conditions keep out."""
    try:
        yield
    except InterruptError:
        raise
    except Exception:
        logging.getLogger("oncedb.summaries").debug("a summary could not be made", exc_info=True)


def _is_readable(state: State) -> bool:
    try:
        return state.rows.vectors is not None
    except Error:
        return False
