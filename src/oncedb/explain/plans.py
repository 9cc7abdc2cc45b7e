"""A plan with its nodes' methods, and a profile's pipelines: as text, or as data to be drawn."""

from __future__ import annotations

from collections.abc import Iterator

from oncedb.execution.operators.exchange import Exchanged
from oncedb.explain.methods import Note, notes_on
from oncedb.explain.profile import Profile
from oncedb.explain.report import PipelineReport, PlanReport, ReportNode
from oncedb.physical.methods import ExchangeMethod
from oncedb.physical.program import Program
from oncedb.plan.display import plan_lines, show_plan
from oncedb.plan.nodes import Exchange, Join, Plan, Scan
from oncedb.plan.traversal import nodes


def plan_text(plan: Plan, program: Program, profile: Profile | None = None) -> str:
    notes = _Notes(plan, program, profile)
    text = show_plan(plan, lambda node: " ".join(map(_show_note, notes.on(node))))
    pipelines = (
        f"pipeline {number}: {each.text}  rows={each.rows} "
        f"run={each.run_ms:.2f} ms compile={each.compile_ms:.2f} ms"
        for number, each in enumerate(_pipelines(profile), 1)
    )
    return "\n".join((text, *pipelines))


def plan_report(plan: Plan, program: Program, profile: Profile | None = None) -> PlanReport:
    notes, stack = _Notes(plan, program, profile), list[list[ReportNode]]()
    for node, depth, text in reversed(list(plan_lines(plan))):
        stack += [[] for _ in range(depth + 2 - len(stack))]
        inputs, stack[depth + 1] = tuple(reversed(stack[depth + 1])), []
        stack[depth].append(ReportNode(text, tuple(notes.on(node)), inputs))
    return PlanReport(stack[0][0], tuple(_pipelines(profile)))


class _Notes:
    def __init__(self, root: Plan, program: Program, profile: Profile | None) -> None:
        self._root, self._methods, self._profile = root, program.methods, profile
        self._sent: dict[Plan, Exchanged] = {}  # the nodes that a cluster's workers ran
        for node, methods in program.methods.items() if profile else ():
            for method in methods:
                if profile and isinstance(method, ExchangeMethod) and isinstance(node, Exchange):
                    exchanged = profile.firsts.get(method.loop)
                    self._sent |= (
                        dict.fromkeys(nodes(node.input), exchanged) if exchanged and exchanged.remote else {}
                    )

    def on(self, node: Plan) -> Iterator[Note]:
        yield from notes_on(node, self._methods.get(node, ()), self._profile, self._sent.get(node))
        if self._profile and node is self._root and self._profile.peak_on_disk:
            yield "most on disk", f"{self._profile.peak_on_disk / 1e6:,.1f} MB"
        if isinstance(node, Join | Scan | Exchange):
            yield from node.notes


def _show_note(note: Note) -> str:
    name, value = note
    return f"{name.replace(' ', '_')}=" + (f'"{value}"' if " " in value else value)


def _pipelines(profile: Profile | None) -> Iterator[PipelineReport]:
    for pipeline, each in profile.pipelines.items() if profile else ():
        text = f"{pipeline.source.label} -> {pipeline.sink.label}"
        yield PipelineReport(text, each.rows, each.run_seconds * 1000, each.compile_seconds * 1000)
