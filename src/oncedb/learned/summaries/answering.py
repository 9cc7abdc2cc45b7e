"""Finds the summaries that answer a run's questions, and learns from the runs that had none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field
from functools import partial
from typing import NamedTuple
from weakref import ref

from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.deep_stack import on_deep_stack
from oncedb.engine.runner import Runner
from oncedb.learned.links import Links
from oncedb.learned.summaries.choosing import Ask, summary_for
from oncedb.learned.summaries.definitions import Definition, Opaque, with_values
from oncedb.learned.summaries.encoding import name_of
from oncedb.learned.summaries.joins import have_same_rows
from oncedb.learned.summaries.keeping import Keeping, Wanted
from oncedb.learned.summaries.matching import Derivation, Match, Mismatch, match, may_imply
from oncedb.learned.summaries.questions import Question
from oncedb.learned.summaries.reading import Layout, layout_of
from oncedb.learned.summaries.rows import Rows, columns_for
from oncedb.learned.summaries.saving import column_files
from oncedb.learned.summaries.shelf import Summary, shelf_of
from oncedb.learned.summaries.upkeep import RunUpkeep, State, Tables
from oncedb.storage import Database

_QUICK = 0.001  # seconds. A run that takes no longer has nothing to gain
_NOTED = 0.01  # and one that takes longer is worth telling other processes of
_NOTES_APART = 200  # times that


class Memo(NamedTuple):
    """How a question was last answered. It keeps no summary alive."""

    summary: ref[Summary]
    match: Match
    layout: Layout
    version: str  # of the snapshot, if it rests on what links prove


class Answer(NamedTuple):
    summary: Summary
    rows: Rows
    layout: Layout


@dataclass(eq=False)
class Answers:
    """For one run."""

    questions: Sequence[Question]
    values: list[Sequence[Datum]] = field(default_factory=list)  # these two have an item for each question
    found: list[Answer | None] = field(default_factory=list)

    @property
    def layouts(self) -> tuple[Layout | None, ...]:
        return tuple([each and each.layout for each in self.found]) if any(self.found) else ()


class Summaries:
    def __init__(self, database: Database, runner: Runner, links: Links, run: RunUpkeep) -> None:
        self.shelf, self._links = shelf_of(database), links
        self.keeping = Keeping(self.shelf, runner, links, run)

    def guess(self, question: Question, values: Sequence[Datum], tables: Tables) -> Layout | None:
        """The layout that a run would most likely want, without any work on summaries."""
        self.shelf.catch_up()
        if question.view:
            summary = self.shelf.summaries.get(_declared(question).name)
            return self._answer(question, summary, summary.state, None).layout if summary else None
        for summary, found, version in self._matches(question, values, tables):
            return self._answer(question, summary, summary.state, found, version).layout
        return None

    def answer(
        self, questions: Sequence[Question], arguments: Sequence[Datum], tables: Tables, *, learns: bool
    ) -> Answers:
        """It extends the summaries that it takes, and builds those that are due."""
        answers, is_final = Answers(questions), True
        self.keeping.keep_to_budget(tables.snapshot)
        for question in questions:
            answers.values.append(values := [arguments[each.index] for each in question.parameters])
            found = self._again(question, values, tables)
            if not found and (question.view or (is_final and self._is_worth_a_look(question))):
                found = on_deep_stack(self._anew, question, values, tables, learns)
            answers.found.append(found)
            # The questions within a view are not asked once the plan reads its rows.
            is_final &= not (question.view and found and not question.layout)
        return answers

    def ran(self, answers: Answers, seconds: float, tables: Tables) -> None:
        """The run took so long, without compiling."""
        asked = [
            each
            for each in zip(answers.questions, answers.values, answers.found, strict=True)
            if each[0].is_run
        ]
        missed = sum(not found for _, _, found in asked)
        for question, values, found in asked:
            if found:
                summary = found.summary
                saving = max(found.summary.typical - (not missed) * seconds / len(asked), 0)
                summary.uses, summary.is_read = summary.uses + 1, True
                summary.saved, summary.credit = summary.saved + saving, summary.credit + saving
            elif not question.view:
                question.seconds = seconds
                if seconds > _QUICK:
                    self._missed(question, values, seconds / missed, tables)

    def nearest(
        self, question: Question, values: Sequence[Datum], tables: Tables
    ) -> tuple[Summary, str] | None:
        """For EXPLAIN: one of the same tables that does not answer the question, and why."""
        asked = question.template
        near = [
            (summary, it)
            for summary in self.shelf.summaries.values()
            if isinstance(it := summary.definition, Definition) and it.calls and isinstance(asked, Definition)
            if not set(it.leaves).isdisjoint(asked.leaves)
        ]
        if not near or not isinstance(asked, Definition):
            return None
        wanted = {*_with_values(asked, values).expressions}
        summary, own = max(
            near, key=lambda it: (it[1].source == asked.source, len(wanted & {*it[1].expressions}))
        )
        if not self._has_same_rows(asked, own, tables):
            return summary, "its joins may not give the same rows"
        found = match(asked, values, own)
        return summary, str(found) if isinstance(found, Mismatch) else "it cannot be brought up to date"

    def _is_worth_a_look(self, question: Question) -> bool:
        """Not if it is quick anyway, or if there is no summary and it is too soon to think of one."""
        if question.seconds <= _QUICK or not isinstance(question.template, Definition):
            return False
        return bool(self.shelf.summaries) or self.shelf.is_due(question.template.source)

    def _missed(self, question: Question, values: Sequence[Datum], seconds: float, tables: Tables) -> None:
        assert isinstance(question.template, Definition)
        history = self.shelf.history(source := question.template.source)
        asked = _with_values(question.template, values)
        history.asks.append(Ask(asked, seconds, seconds, column_files(asked, tables.snapshot)))
        history.due, history.unnoted = history.due - seconds, history.unnoted - seconds
        if seconds > _NOTED and history.unnoted <= 0 and tables.snapshot is self.shelf.latest:
            history.unnoted = _NOTED * _NOTES_APART
            self.shelf.note(history, source, tables.snapshot)

    def _again(self, question: Question, values: Sequence[Datum], tables: Tables) -> Answer | None:
        """From the same summary as last time, if that is up to date."""
        if not (memo := question.memo) or not (summary := memo.summary()):
            return None
        state = summary.state
        if (
            self.shelf.summaries.get(summary.name) is not summary
            or state.rows.outline is not memo.layout.outline
        ):
            return None
        if memo.version not in ("", tables.snapshot.version) or not memo.match.holds_for(values):
            return None
        return (
            Answer(summary, state.rows, memo.layout)
            if state.is_current(tables) and state.rows.is_read
            else None
        )

    def _anew(
        self, question: Question, values: Sequence[Datum], tables: Tables, learns: bool
    ) -> Answer | None:
        self.shelf.catch_up()
        if question.view:
            declared = self.keeping.declared(question, _declared(question), tables, builds=learns)
            return declared and self._answer(question, *declared, None)
        for summary, found, version in self._matches(question, values, tables):
            if state := self.keeping.state(summary, tables):
                return self._answer(question, summary, state, found, version)
        assert isinstance(question.template, Definition)
        if not learns or not self.shelf.is_due(question.template.source):
            return None
        new = self.keeping.learned(_with_values(question.template, values), tables)
        if not new or not isinstance(again := match(question.template, values, _grouped(new)), Match):
            return None
        return (
            self._answer(question, new, state, again) if (state := self.keeping.state(new, tables)) else None
        )

    def _matches(
        self, question: Question, values: Sequence[Datum], tables: Tables
    ) -> Iterator[tuple[Summary, Match, str]]:
        """The one that served last, and then the smallest first."""
        asked, memo, summaries = question.template, question.memo, self.shelf.summaries
        assert isinstance(asked, Definition)
        last = memo.summary() if memo and not memo.version and memo.match.holds_for(values) else None
        if memo and last and summaries.get(last.name) is last:
            yield last, memo.match, ""
        conditions, leaves = None, set(asked.leaves)
        for summary in sorted(summaries.values(), key=lambda each: each.state.rows.rows):
            own = summary.definition
            if (
                summary is last
                or isinstance(own, Opaque)
                or own.calls is None
                or leaves.isdisjoint(own.leaves)
            ):
                continue
            conditions = conditions or {with_values(each, values) for each in asked.filters}
            if not may_imply(conditions, own) or not self._has_same_rows(asked, own, tables):
                continue
            if isinstance(found := match(asked, values, own), Match):
                yield summary, found, "" if own.source == asked.source else tables.snapshot.version

    def _has_same_rows(self, asked: Definition, own: Definition, tables: Tables) -> bool:
        return own.source == asked.source or have_same_rows(asked, own, tables.snapshot, self._links)

    def _answer(
        self, question: Question, summary: Summary, state: State, found: Match | None, version: str = ""
    ) -> Answer:
        found = found or _as_declared(question.template, summary.definition)
        layout = layout_of(question.template, found.derivation, state.rows.outline)
        question.memo = Memo(ref(summary), found, layout, version)
        return Answer(summary, state.rows, layout)


def _with_values(template: Definition, values: Sequence[Datum]) -> Definition:
    return template.map(partial(with_values, values=values))


def _grouped(summary: Summary) -> Definition:
    assert isinstance(summary.definition, Definition)
    return summary.definition


def _declared(question: Question) -> Wanted:
    definition = summary_for(it) if isinstance(it := question.template, Definition) else it
    return Wanted(name_of(definition), definition)


def _as_declared(template: Definition | Opaque, summary: Definition | Opaque) -> Match:
    if isinstance(template, Definition) and isinstance(summary, Definition) and template.calls is not None:
        found = match(template, (), summary)
        assert isinstance(found, Match)
        return found
    width = len(template.keys if isinstance(template, Definition) else template.fields)
    return Match(Derivation((), tuple(columns_for(summary.fields)[:width]), None), ())
