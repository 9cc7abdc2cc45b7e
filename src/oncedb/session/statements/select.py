"""Runs a prepared statement's query: for its rows, or as a stream to be stored."""

from __future__ import annotations

from collections.abc import Container, Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from oncedb.columns.vector_table import Beside, VectorTable
from oncedb.columns.vectors import Relation, Vector
from oncedb.engine.runner import Runner
from oncedb.errors import DataError, Error, InvalidInputError, OutOfMemoryError, UnsupportedError
from oncedb.execution import Run
from oncedb.learned.work import LearnedWork
from oncedb.loading import loading
from oncedb.plan.nodes import Query
from oncedb.session.planning.planner import Prepared
from oncedb.sql.statements import AT_HAND

if TYPE_CHECKING:
    from oncedb.explain import Profile

_OF_OTHER_ROWS = DataError, InvalidInputError, OutOfMemoryError


class Queries:
    def __init__(self, runner: Runner, learned: LearnedWork) -> None:
        self._runner = runner
        self._learned = learned

    def rows(self, prepared: Prepared) -> Relation:
        assert prepared.executable
        run = self._start(prepared)
        try:
            relation = prepared.executable.run(run)
        except _OF_OTHER_ROWS:
            if not prepared.plainer:
                raise
            return self.rows(prepared.plainer())
        self._learn_from(run, prepared)
        return relation

    def upkeep(self, prepared: Prepared) -> Relation:
        """For a summary. It learns no backward index, which the next change would make it build again."""
        assert prepared.executable
        return prepared.executable.run(self._start(prepared))

    def each(
        self,
        prepared: Prepared,
        skipped: Container[int],
        profile: Profile | None = None,
    ) -> list[Relation | Error | None]:
        """For queries that were planned together."""
        assert prepared.executable
        run = self._start(prepared, profile)
        outcomes = prepared.executable.each(run, skipped)
        self._learn_from(run, prepared)
        return outcomes

    def batches(self, prepared: Prepared) -> Generator[Relation]:
        """Nothing runs until the first is drawn. Closing the generator stops the run."""
        if prepared.executable:
            run, plainer = self._start(prepared), prepared.plainer
            try:
                with closing(prepared.executable.batches(run)) as batches:
                    for batch in batches:
                        plainer = None  # rows cannot be taken back
                        yield batch
            except _OF_OTHER_ROWS:
                if not plainer:
                    raise
                yield from self.batches(plainer())
            else:
                self._learn_from(run, prepared)

    def over(self, prepared: Prepared, query: Query, vectors: Sequence[Vector]) -> Relation:
        """Runs one of the statement's further queries, with these vectors as `AT_HAND`."""
        catalog = Beside(prepared.catalog, {AT_HAND: VectorTable([""] * len(vectors), vectors)})
        return self._runner.run_once(query, catalog, prepared.arguments)

    def summary_lines(self, prepared: Prepared) -> list[str]:
        """For EXPLAIN."""
        if not prepared.answers:
            return []
        with loading():
            from oncedb.learned.summaries.describing import explained

        return explained(self._learned.summaries, prepared.answers, prepared.catalog)

    def _start(self, prepared: Prepared, profile: Profile | None = None) -> Run:
        if any(counter.holder is not self._runner for counter in prepared.planned.draws):
            message = "nextval is not supported in a query of a batch, or of the MySQL dialect"
            raise UnsupportedError(message, hint="It changes the database. Use it in an INSERT.")
        catalog = Beside(prepared.catalog, {**prepared.given}) if prepared.given else prepared.catalog
        return self._runner.new_run(catalog, prepared.arguments, profile=profile)

    def _learn_from(self, run: Run, prepared: Prepared) -> None:
        catalog, indexes = prepared.catalog, self._learned.backward_indexes
        if prepared.answers:
            self._learned.summaries.ran(prepared.answers, run.seconds, catalog)
        for key in run.wanted_children - prepared.binding.settled_children:
            if not (
                indexes.want(catalog.snapshot, key, 1)
                if key.is_stored
                else catalog.file_links.want_children(key)
            ):
                prepared.binding.settled_children.add(key)
