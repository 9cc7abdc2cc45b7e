"""A query that is ready to run, any number of times."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from itertools import chain
from traceback import clear_frames
from typing import TypeVar

from oncedb.errors import Error
from oncedb.execution.allocators import give_back_freed_memory
from oncedb.execution.collecting import collect, collect_in_waves
from oncedb.execution.joins.verdicts import Fact
from oncedb.execution.lowering import Advice, Lowering
from oncedb.execution.pipeline import Pipeline
from oncedb.execution.run import Late, Run
from oncedb.execution.spilling.joins import Overflow
from oncedb.plan.display import plan_lines, show_plan
from oncedb.plan.nodes import Exchange, Join, Plan, Query, Scan, Together
from oncedb.plan.report import PipelineReport, PlanReport, ReportNode
from oncedb.plan.sizes import pieces
from oncedb.plan.tables import Catalog
from oncedb.plan.vectors import Relation

T = TypeVar("T")

_LOWERINGS = 4


class _Lowered:
    def __init__(self, query: Query, lowering: Lowering, partitioned: frozenset[Join]) -> None:
        lowering.partitioned = partitioned
        if isinstance(query.plan, Together):
            parts = ((plan, [c for c in query.outputs if c in plan.columns]) for plan in query.plan.inputs)
            self.results = [lowering.relation(plan, outputs) for plan, outputs in parts]
        else:
            stream = lowering.stream(query.plan, frozenset(query.outputs))
            self.results, self.waves = (
                [collect(stream, query.outputs)],
                collect_in_waves(stream, query.outputs),
            )
        self.descriptions, self.wanted_children = lowering.descriptions, lowering.wanted_children


class Program:
    def __init__(self, query: Query, catalog: Catalog, advice: Advice, join_filter_limit: int) -> None:
        self.query = query
        self._lowered = lru_cache(_LOWERINGS)(
            lambda joins: _Lowered(query, Lowering(query.plan, catalog, advice, join_filter_limit), joins)
        )
        self._lowered(frozenset())

    def run(self, run: Run) -> Relation:
        try:
            return self._attempt(run, lambda lowered: lowered.results[0](run))
        finally:
            if not run.profile:
                run.release()

    def each(self, run: Run, skipped: Container[int] = ()) -> list[Relation | Error | None]:
        """The outcome of each query that was planned together, or None. Only an interrupt is raised."""

        def outcome(position: int, result: Late[Relation]) -> Relation | Error | None:
            try:
                return None if position in skipped else result(run)
            except Error as error:
                run.check()
                return error

        try:
            return self._attempt(run, lambda lowered: [outcome(*each) for each in enumerate(lowered.results)])
        finally:
            if not run.profile:
                run.release()

    def batches(self, run: Run) -> Iterator[Relation]:
        """The same rows, without holding them all at once where the plan allows."""

        def begin(lowered: _Lowered) -> Iterator[Relation]:
            waves = lowered.waves(run)
            return chain(iter([next(waves)]), waves)  # every join's right side is finished by then

        try:
            for wave in self._attempt(run, begin):
                for piece in pieces(wave, run.memory.piece):
                    give_back_freed_memory(run.memory.limit)
                    yield piece
        finally:
            run.release()

    def _attempt(self, run: Run, work: Callable[[_Lowered], T]) -> T:
        """Starts again whenever a join proves too large for memory; see `spilling.joins`."""
        while True:
            lowered = self._lowered(run.partitioned)
            run.wanted_children |= lowered.wanted_children
            try:
                return work(lowered)
            except Overflow as overflow:
                run.partitioned |= {overflow.join}
                clear_frames(overflow.__traceback__)
            except (Error, KeyboardInterrupt) as error:
                if run.memory.on_disk:  # so that the files go now, however long the error is kept
                    run.release()
                    clear_frames(error.__traceback__)
                    error.__traceback__ = None
                raise
            run.release()
            run.tallies.clear()

    def explain(self, run: Run | None = None) -> str:
        """With a profiled run that has finished, it says what happened too."""
        text = show_plan(self.query.plan, lambda node: " ".join(map(_show_fact, self._facts(node, run))))
        pipelines = (
            f"pipeline {number}: {each.text}  rows={each.rows} "
            f"run={each.run_ms:.2f} ms compile={each.compile_ms:.2f} ms"
            for number, each in enumerate(_pipelines(run), 1)
        )
        return "\n".join((text, *pipelines))

    def report(self, run: Run | None = None) -> PlanReport:
        """What `explain` says, as data."""
        stack: list[list[ReportNode]] = []
        for node, depth, text in reversed(list(plan_lines(self.query.plan))):
            stack += [[] for _ in range(depth + 2 - len(stack))]
            inputs, stack[depth + 1] = tuple(reversed(stack[depth + 1])), []
            stack[depth].append(ReportNode(text, tuple(self._facts(node, run)), inputs))
        return PlanReport(stack[0][0], tuple(_pipelines(run)))

    def _facts(self, node: Plan, run: Run | None) -> Iterator[Fact]:
        for describe in self._lowered(run.partitioned if run else frozenset()).descriptions.get(node, ()):
            yield from describe(run)
        if run and node is self.query.plan and run.memory.peak_on_disk:
            yield "most on disk", f"{run.memory.peak_on_disk / 1e6:,.1f} MB"
        if isinstance(node, Join | Scan | Exchange):
            yield from node.notes


def _show_fact(fact: Fact) -> str:
    name, value = fact
    return f"{name.replace(' ', '_')}=" + (f'"{value}"' if " " in value else value)


def _pipelines(run: Run | None) -> Iterator[PipelineReport]:
    for pipeline, what in run.tallies if run else ():
        if run and isinstance(pipeline, Pipeline) and what == "run µs":
            rows, ran, compiled = (run.tallies[pipeline, name] for name in ("rows", "run µs", "compile µs"))
            text = f"{pipeline.stream.source.label} -> {pipeline.sink.label}"
            yield PipelineReport(text, rows, ran / 1000, compiled / 1000)
