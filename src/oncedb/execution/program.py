"""A query that is ready to run, any number of times."""

from __future__ import annotations

from collections.abc import Iterator

from oncedb.execution.collecting import collect, collect_in_waves
from oncedb.execution.joins.verdicts import Fact
from oncedb.execution.lowering import Advice, Lowering
from oncedb.execution.pipeline import Pipeline
from oncedb.execution.run import Run
from oncedb.plan.display import plan_lines, show_plan
from oncedb.plan.nodes import Join, Plan, Query
from oncedb.plan.report import PipelineReport, PlanReport, ReportNode
from oncedb.plan.tables import Catalog
from oncedb.plan.vectors import Relation


class Program:
    def __init__(self, query: Query, catalog: Catalog, advice: Advice, join_filter_limit: int) -> None:
        self.query = query
        lowering = Lowering(query.plan, catalog, advice, join_filter_limit)
        stream = lowering.stream(query.plan, frozenset(query.outputs))
        self._result, self._waves = collect(stream, query.outputs), collect_in_waves(stream, query.outputs)
        self._descriptions, self._wanted_children = lowering.descriptions, lowering.wanted_children

    def run(self, run: Run) -> Relation:
        run.wanted_children |= self._wanted_children
        try:
            return self._result(run)
        finally:
            if not run.profile:
                run.release()

    def batches(self, run: Run) -> Iterator[Relation]:
        """The same rows, without holding them all at once where the plan allows."""
        run.wanted_children |= self._wanted_children
        try:
            yield from self._waves(run)
        finally:
            run.release()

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
        for describe in self._descriptions.get(node, ()):
            yield from describe(run)
        if isinstance(node, Join):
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
