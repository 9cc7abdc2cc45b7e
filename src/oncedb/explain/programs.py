"""A program as text: its tasks in order, what each waits for, and what a profiled run's kernels assumed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import getitem
from typing import Any

from oncedb.columns.vectors import Layout, Packed
from oncedb.execution.kernels.kernel import is_about
from oncedb.execution.kernels.pipeline import FusedPipeline
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.runtime.run import RUN
from oncedb.explain.profile import PipelineProfile, Profile
from oncedb.physical.program import Program, in_order
from oncedb.physical.tasks import Action, Attempt, Choice, Chunks, Forward, Pipeline, Repeat, Task
from oncedb.physical.values import Attribute, Constant, Fact, Value, exceeds, is_present, is_zero, tasks_of
from oncedb.plan.display import show_expr

_DEEPEST = 3  # functions within functions that a fact's name spells out


_PHRASES: dict[object, str] = {
    getitem: "{0}[{1}]",
    is_present: "{0} exists",
    is_zero: "{0} is 0",
    is_about: "{0} is about {hint:,.10g}",
    exceeds: "{0} > {limit:,}",
}


def program_text(program: Program, profile: Profile | None = None) -> str:
    ran = list(profile.pipelines) if profile else []
    listing = _Listing([task for task in in_order((*program.results, *ran)) if _has_a_line(task)])
    lines = []
    for task, number in listing.numbers.items():
        lines.append(f"{number}. {_title(task)}{listing.waits(task)}")
        if profile and isinstance(task, Pipeline):
            lines += (f"     {line}" for line in _measured(listing, profile.pipelines.get(task)))
    return "\n".join((*lines, f"result: {', '.join(map(listing.name, program.results))}"))


def _has_a_line(task: Task[Any]) -> bool:
    return isinstance(task, Pipeline | Action | Repeat)


def _title(task: Task[Any]) -> str:
    if isinstance(task, Action | Repeat):
        return task.label
    assert isinstance(task, FusedPipeline)
    conditions = ["filter"] if task.conditions else []
    return " -> ".join(
        (task.source.label, *conditions, *(step.label for step in task.steps), task.sink.label)
    )


def _measured(listing: _Listing, profile: PipelineProfile | None) -> Iterator[str]:
    if not profile or profile.assumptions is None:
        yield "not run"
        return
    ran, compiled = profile.run_seconds * 1000, profile.compile_seconds * 1000
    yield f"rows={profile.rows} run={ran:.2f} ms compile={compiled:.2f} ms"
    for fact, value in profile.assumptions.items():
        name = listing.name(fact)
        yield (
            f"assumes {name}"
            if value is True
            else f"assumes not: {name}"
            if value is False
            else f"assumes {name} = {_show(value)}"
        )


class _Listing:
    def __init__(self, tasks: Sequence[Task[Any]]) -> None:
        self.numbers = {task: number for number, task in enumerate(tasks, 1)}
        self._behind: dict[Task[Any], tuple[set[int], set[int]]] = {}

    def waits(self, task: Task[Any]) -> str:
        always, perhaps = self._listed(task.waits_for)
        body = set[int]().union(*self._listed(tasks_of(task.may_run)))
        clauses = ("waits for", always), ("may wait for", perhaps - always), ("repeats", body)
        return "".join(f"; {verb} {', '.join(map(str, sorted(some)))}" for verb, some in clauses if some)

    def _listed(self, tasks: Iterable[Task[Any]]) -> tuple[set[int], set[int]]:
        """The nearest that have a line: those that every run finishes, and those that a choice may."""
        always, perhaps = set[int](), set[int]()
        for task in tasks:
            if task in self.numbers:
                always.add(self.numbers[task])
                continue
            if task not in self._behind:
                sure, unsure = self._listed(task.whole.tasks if isinstance(task, Chunks) else task.waits_for)
                self._behind[task] = sure, unsure.union(*self._listed(tasks_of(task.may_run)))
            always |= self._behind[task][0]
            perhaps |= self._behind[task][1]
        return always, perhaps

    def name(self, value: Value[Any], depth: int = 0) -> str:
        if isinstance(value, Task) and value in self.numbers:
            return f"#{self.numbers[value]}"
        if value.name:
            return value.name
        match value:
            case Constant():
                return _show(value.value)
            case Attribute():
                return f"{self.name(value.inputs[0], depth)}.{value.path}"
            case Forward() | Attempt():
                return self.name(value.value, depth)
            case Choice() if depth < _DEEPEST:
                return f"either({self.name(value.then, depth + 1)}, {self.name(value.otherwise, depth + 1)})"
            case Fact():
                return self._call(value, depth)
        return "..."

    def _call(self, fact: Fact[Any], depth: int) -> str:
        function: Any = fact.function
        function, constants = (
            (function.func, function.keywords) if isinstance(function, partial) else (function, {})
        )
        if function in _PHRASES:
            return _PHRASES[function].format(*(self.name(each, depth) for each in fact.inputs), **constants)
        if depth >= _DEEPEST:
            return "..."
        inputs = (self.name(each, depth + 1) for each in fact.inputs if each is not RUN)
        plain = (
            f"{name}={value}" for name, value in constants.items() if isinstance(value, int | float | str)
        )
        return f"{function.__name__}({', '.join((*inputs, *plain))})"


def _show(value: object) -> str:
    if isinstance(value, Layout):
        unit = "bit" if value.encoding is Packed else "byte"
        values = f", {value.low} to {value.high}" if value.low or value.high else ""
        nullable = ", nullable" if value.nullable else ""
        return f"{value.encoding.__name__.lower()}, {value.width}-{unit}{values}{nullable}"
    if isinstance(value, Condition):
        return show_expr(value.expr)
    if value is None or isinstance(value, int | float | str | tuple):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)
