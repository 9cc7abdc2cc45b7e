"""Runs a prepared statement's query: for its rows, as a stream to be stored, or to explain it."""

from __future__ import annotations

import time
from collections.abc import Container, Generator, Sequence
from dataclasses import replace

from oncedb.errors import DataError, Error, InvalidInputError, OutOfMemoryError
from oncedb.execution import Run
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Query
from oncedb.plan.report_page import report_page
from oncedb.plan.sharing_report import sharing_lines
from oncedb.plan.vectors import Relation, Vector
from oncedb.session.answers import Answer, plan_answer
from oncedb.session.links import LinkPolicy
from oncedb.session.relations import Beside, VectorTable
from oncedb.session.runner import Runner
from oncedb.session.stages import Prepared
from oncedb.sql.statements import AT_HAND


class Queries:
    def __init__(self, runner: Runner, links: LinkPolicy) -> None:
        self._runner = runner
        self._links = links

    def rows(self, prepared: Prepared, parameters: Sequence[Literal]) -> Relation:
        assert prepared.program
        run = self._start(prepared, parameters)
        try:
            relation = prepared.program.run(run)
        except (DataError, InvalidInputError, OutOfMemoryError):
            if not prepared.unshared:
                raise
            # A producer works on more rows than any one reader, and may overflow on those.
            return self.rows(prepared.unshared(parameters), parameters)
        self._learn_from(run, prepared)
        return relation

    def each(
        self, prepared: Prepared, parameters: Sequence[Literal], skipped: Container[int]
    ) -> list[Relation | Error | None]:
        """For queries that were planned together."""
        assert prepared.program
        run = self._start(prepared, parameters)
        outcomes = prepared.program.each(run, skipped)
        self._learn_from(run, prepared)
        return outcomes

    def batches(self, prepared: Prepared, parameters: Sequence[Literal]) -> Generator[Relation]:
        """Nothing runs until the first is drawn. Closing the generator stops the run."""
        if prepared.program:
            run = self._start(prepared, parameters)
            yield from prepared.program.batches(run)
            self._learn_from(run, prepared)

    def over(
        self, prepared: Prepared, parameters: Sequence[Literal], query: Query, vectors: Sequence[Vector]
    ) -> Relation:
        """Runs one of the statement's further queries, with these vectors as `AT_HAND`."""
        catalog = Beside(prepared.catalog, {AT_HAND: VectorTable([""] * len(vectors), vectors)})
        return self._runner.run_once(query, catalog, [literal.value for literal in parameters])

    def explain(self, prepared: Prepared, page_of: str | None = None) -> Answer:
        """Given the statement's text in `page_of`, the plan is an HTML page."""
        assert prepared.program
        if page_of is not None:
            report = replace(prepared.program.report(), sharing=prepared.sharing)
            return plan_answer("physical_plan", report_page(report, page_of))
        return plan_answer(
            "physical_plan", "\n".join((*sharing_lines(prepared.sharing), prepared.program.explain()))
        )

    def analyze(
        self,
        prepared: Prepared,
        parameters: Sequence[Literal],
        linking_seconds: float,
        page_of: str | None = None,
    ) -> Answer:
        """`linking_seconds` went on links that were built for this run."""
        assert prepared.program
        started = time.perf_counter()
        run = self._start(prepared, parameters, profile=True)
        if error := next((each for each in prepared.program.each(run) if isinstance(each, Error)), None):
            raise error
        seconds = {
            "planning": prepared.planning_seconds,
            "building links": linking_seconds,
            "compiling and running": time.perf_counter() - started,
        }
        times = tuple((name, value * 1000) for name, value in seconds.items() if value)
        if page_of is not None:
            text = report_page(
                replace(prepared.program.report(run), times=times, sharing=prepared.sharing), page_of
            )
        else:
            text = "\n".join(
                (
                    *sharing_lines(prepared.sharing),
                    prepared.program.explain(run).rstrip(),
                    *(f"{n}: {ms:.2f} ms" for n, ms in times),
                )
            )
        self._learn_from(run, prepared)
        return plan_answer("analyzed_plan", text)

    def _start(self, prepared: Prepared, parameters: Sequence[Literal], profile: bool = False) -> Run:
        return self._runner.new_run(
            prepared.catalog, [literal.value for literal in parameters], profile=profile
        )

    def _learn_from(self, run: Run, prepared: Prepared) -> None:
        catalog = prepared.catalog
        for key in run.wanted_children - prepared.settled_children:
            if not self._links.children_wanted(catalog.snapshot, key, catalog.link(key)):
                prepared.settled_children.add(key)
