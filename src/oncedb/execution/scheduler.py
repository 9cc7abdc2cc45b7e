"""Runs a program: each task that a result needs, once, after those that it waits for.

A pipeline's kernel is written and compiled when its inputs are finished, so that it knows their sizes and
ranges. Writing reads facts, and never runs a task. While it compiles, the next one is written.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self, TypeVar

from oncedb.codegen.jit import MachineCode, compile_kernel, note_use
from oncedb.errors import Error, InternalError
from oncedb.execution.drafts import Draft, next_to_write, write
from oncedb.execution.kernels.pipeline import FusedPipeline, Variant
from oncedb.execution.runtime.morsels import call_in_chunks
from oncedb.execution.runtime.results import Again, IterationResults, Results, Unfinished
from oncedb.execution.runtime.run import RUN, Run
from oncedb.physical.tasks import Action, Attempt, Choice, Chunks, Forward, LoopVariable, Repeat, Task
from oncedb.physical.values import Value, tuple_of

T = TypeVar("T")

_MAX_VARIANTS = 8
_OPTIMIZED_FROM = 20_000  # rows of work that repay the slower compile over many runs


def compute(run: Run, value: Value[T]) -> T:
    with Scheduler(run) as scheduler:
        return scheduler.result(value)


class Scheduler:
    """Leaving its `with` block frees the intermediate results."""

    def __init__(self, run: Run, results: Results | None = None) -> None:
        self._run, self._results = run, Results({RUN: run}) if results is None else results
        self._agenda: list[Value[Any]] = []  # being worked out, each for the sake of the one before
        self._drafts: dict[Task[Any], Draft[Any]] = {}
        self._heavy: list[tuple[MachineCode, str]] = []  # to be optimized as soon as the cores are free

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._run.observer:
            self._run.observer.leaving(self._results)
        self._results.clear()
        self._drafts.clear()
        while self._heavy:
            note_use(*self._heavy.pop())

    def result(self, value: Value[T]) -> T:
        results = self._results
        for task in value.tasks:
            if task not in results:
                self._finish(task)
        found: T = results[value]
        return found

    def iterate(self, run: Run, variable: LoopVariable[Any], setting: object, body: Value[T]) -> T:
        """One iteration of a loop. Several threads may each be in one."""
        with Scheduler(run, IterationResults(self._results, variable, setting)) as iteration:
            return iteration.result(body)

    def _finish(self, task: Task[Any]) -> None:
        results, run = self._results, self._run
        if (home := results.home_of(task)) is not results:  # it is the same in every iteration of this loop
            if task not in home:
                with home.locks.setdefault(task, threading.Lock()):
                    Scheduler(run, home).result(task)
            results[task] = home[task]
            return
        self._agenda.append(task)
        try:
            for earlier in task.waits_for:
                if earlier not in results:
                    self._finish(earlier)
            results[task] = self._perform(task)
        finally:
            self._agenda.pop()
        if run.observer:
            run.observer.finished(task, results, run)

    def _perform(self, task: Task[Any]) -> object:
        results = self._results
        if isinstance(task, Choice):
            return self.result(task.then if results[task.condition] else task.otherwise)
        while isinstance(task, FusedPipeline):
            try:
                return next(self._start(task, None))
            except Again as again:
                results[again.key] = again.setting
        if isinstance(task, Action):
            try:
                return task.perform(self._run, *map(results.__getitem__, task.arguments))
            finally:
                results.pop(task.frees, None)  # type: ignore[arg-type]
        if isinstance(task, Forward):
            return results[task.value]
        if isinstance(task, Attempt):
            with suppress(*task.errors):
                return self.result(task.value)
            return None
        if isinstance(task, Repeat):
            return task.drive(self._run, self.iterate, [results[each] for each in task.arguments])
        if isinstance(task, Chunks):
            if isinstance(task.whole, FusedPipeline):
                return self._start(task.whole, self._run.resources.threads)
            return iter((results[task.whole],))
        raise InternalError(f"{task.name} was read outside its loop")

    # Pipelines

    def _start(self, pipeline: FusedPipeline[T], morsels: int | None) -> Iterator[T]:
        """A result for each so many morsels, or one for all. The kernel is called as they are drawn."""
        self._run.check()
        for variant in pipeline.variants:
            if self._given_tasks(variant.kernel.signature.holds_in):
                break
        else:
            variant = self._compile(pipeline)
            pipeline.variants = [variant, *pipeline.variants[: _MAX_VARIANTS - 1]]
        if variant.text:
            note_use(variant.kernel.code, variant.text)
        return self._calls(pipeline, variant, self._given_tasks(variant.kernel.frame_for), morsels)

    def _calls(
        self, pipeline: FusedPipeline[T], variant: Variant[T], cells: list[int], morsels: int | None
    ) -> Iterator[T]:
        run, started = self._run, time.perf_counter()
        threads = run.resources.threads if pipeline.parallel else 1
        for outcome in call_in_chunks(run, self._results, variant.kernel, cells, threads, morsels):
            result = variant.finish(outcome)
            if run.observer:
                run.observer.called(pipeline, variant.kernel, outcome, time.perf_counter() - started)
            yield result
            started = time.perf_counter()

    def _compile(self, pipeline: FusedPipeline[T]) -> Variant[T]:
        draft, seconds = self._drafts.get(pipeline), 0.0
        while True:
            self._drafts[pipeline] = draft = draft or self._given_tasks(lambda r: write(pipeline, r, {}))
            seconds += draft.seconds
            if self._serves(draft):
                break
            draft = None
        if self._run.resources.threads > 1:
            self._write_ahead(pipeline, draft)
        del self._drafts[pipeline]
        started, kernel = time.perf_counter(), draft.kernel
        code = compile_kernel(draft.text, optimize=draft.repays_optimizing)
        self._run.compiling += (seconds := seconds + time.perf_counter() - started)
        if self._run.observer:
            self._run.observer.compiled(pipeline, seconds)
        later = not code.optimized and kernel.work >= _OPTIMIZED_FROM
        if later and draft.is_heavy:
            self._heavy.append((code, draft.text))
        return Variant(kernel.compiled_as(code), draft.finish, draft.text if later else None)

    def _serves(self, draft: Draft[Any]) -> bool:
        """Finishes the tasks whose results it guessed, and tells whether the guesses were good enough."""
        if not draft.kernel.guesses:
            return True
        self._agenda.append(guessed := tuple_of(draft.kernel.guesses))
        try:
            self.result(guessed)
        finally:
            self._agenda.pop()
        draft.kernel.guesses.clear()
        return self._given_tasks(draft.kernel.signature.holds_in)

    def _write_ahead(self, pipeline: FusedPipeline[Any], draft: Draft[Any]) -> None:
        """Has another thread compile `draft`, and meanwhile writes the next kernel for a third to compile."""
        forecast = draft.kernel.forecasts.pop(pipeline.sink, None)
        following = next_to_write(self._agenda, self._results, self._drafts, (pipeline,) if forecast else ())
        if following and draft.begin_compiling():
            with suppress(Error, Unfinished):  # it is raised again when the pipeline's turn comes
                forecasts: dict[Value[Any], object] = {}
                if forecast and pipeline in following.waits_for:
                    forecasts[pipeline] = forecast(self._results)
                self._drafts[following] = ahead = write(following, self._results, forecasts)
                if len(ahead.kernel.guesses) == len(forecasts):  # other guesses are too often wrong
                    ahead.begin_compiling()

    def _given_tasks(self, read: Callable[[Results], T]) -> T:
        """A kernel may read tasks that it chose as it was written, besides those its pipeline waits for."""
        while True:
            try:
                return read(self._results)
            except Unfinished as unfinished:
                tasks = unfinished.tasks
            if not tasks:
                raise InternalError("a kernel reads a value that it was not given")
            for task in tasks:
                self._finish(task)
