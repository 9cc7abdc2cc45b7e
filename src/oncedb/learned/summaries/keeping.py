"""Summaries as learned work: when one is built, brought up to date, and evicted."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import field

from oncedb.data_classes import dataclass
from oncedb.engine.runner import Runner
from oncedb.errors import Error, InterruptError
from oncedb.learned.kind import Item, Kind
from oncedb.learned.links import Links
from oncedb.learned.summaries import choosing
from oncedb.learned.summaries.definitions import Definition, Opaque
from oncedb.learned.summaries.encoding import name_of
from oncedb.learned.summaries.questions import Question
from oncedb.learned.summaries.shelf import Shelf, Summary, mark_of
from oncedb.learned.summaries.upkeep import Keeper, RunUpkeep, State, Tables
from oncedb.plan.nodes import Query
from oncedb.storage import Snapshot

_SHARE_OF_MEMORY = 0.125  # of `memory_limit`: for all learned ones, and for the new files that extend one
_VIEW_SHARE_OF_MEMORY = 0.25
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


class Keeping(Kind[Wanted]):
    """Credits and costs are in seconds. Nothing is built from rows that may yet be rolled back."""

    def __init__(self, shelf: Shelf, runner: Runner, links: Links, run: RunUpkeep) -> None:
        super().__init__(runner)
        self._shelf, self._links, self._run = shelf, links, run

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

    def declared(self, question: Question, key: Wanted, tables: Tables) -> tuple[Summary, State] | None:
        """The one for a part of a materialized view, which is made again if it cannot be extended."""
        snapshot, view = tables.snapshot, question.view.lower()
        state = (summary := self._shelf.summaries.get(key.name)) and self.state(summary, tables)
        if not (summary and state):
            if snapshot is not self._shelf.latest or question.failed_in == snapshot.version:
                return None
            self.build(snapshot, Wanted(key.name, key.definition, tables, query=question.query))
            if (summary := self._shelf.summaries.get(key.name)) is None:
                question.failed_in = (
                    snapshot.version if all(it.is_stored for it in key.definition.leaves) else ""
                )
                return None
            state = summary.state
        if view not in summary.views and snapshot is self._shelf.latest:
            place = mark_of(snapshot.manifest.views.get(view)), question.part
            for other in self._shelf.summaries.values():
                if other.views == {view: place}:  # the view's text has come to mean something else
                    self._shelf.drop(other)
            summary.views = {**summary.views, view: place}
            self._shelf.put(summary)
            self._shelf.save(summary, snapshot)
        return (summary, state) if state.is_current(tables) else None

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
        if states and not self._fits(states[0], tables.snapshot, is_declared=bool(peers[0].views)):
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
                    self._evict(tables.snapshot, Wanted("", summary.definition))
        return states[0] if states else None

    def _fits(self, state: State, snapshot: Snapshot, *, is_declared: bool) -> bool:
        of_views = self._runner.settings.memory_limit * _VIEW_SHARE_OF_MEMORY
        return state.rows.size <= (of_views if is_declared else self._budget(snapshot))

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
            rows = max(tables.table(leaf.table).rows for leaf in key.definition.leaves)
            most_rows = min(rows / choosing.ROWS_PER_GROUP, proposal.seconds / 2 / _ROW_SECONDS)
            for ask in proposal.serves:
                ask.credit = 0
        state, has_raised = None, True
        with _failing_no_query():
            state, has_raised = self._keeper(tables).made(key.definition, key.query, most_rows), False
        tables.require_certain_types()
        if state and self._fits(state, snapshot, is_declared=not proposal):
            cost = time.perf_counter() - started
            typical = proposal.seconds if proposal else cost
            self._shelf.put(summary := Summary(key.name, key.definition, state, cost, typical, credit=cost))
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
