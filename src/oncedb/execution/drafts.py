"""Kernels that are written but not compiled, and the choice of one to write while another compiles."""

from __future__ import annotations

import time
from collections.abc import Container, Iterator, Sequence
from typing import Any, Generic, TypeVar

from oncedb.codegen.jit import begin_compiling
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import Finish, FusedPipeline
from oncedb.execution.runtime.results import Results
from oncedb.physical.tasks import Attempt, Task
from oncedb.physical.values import Value

T = TypeVar("T")

_MOST_SEARCHED = 32  # tasks
_OPTIMIZED_AT_ONCE_FROM = 12_000_000  # rows of work that repay the slower compile in a single run
_SIMD_GAIN = 1 / 16  # for each row, against a loop that takes one at a time


@dataclass(frozen=True)
class Draft(Generic[T]):
    kernel: Kernel
    finish: Finish[T]
    text: str
    seconds: float  # that it took to write

    @property
    def is_heavy(self) -> bool:
        return self.kernel.work >= _OPTIMIZED_AT_ONCE_FROM

    @property
    def repays_optimizing(self) -> bool:
        """In a single run. A loop in SIMD gains little by it."""
        kernel = self.kernel
        gaining = kernel.work * _SIMD_GAIN + kernel.rows_looped if kernel.scans_in_simd else kernel.work
        return self.is_heavy and gaining >= _OPTIMIZED_AT_ONCE_FROM

    def begin_compiling(self) -> bool:
        """On another thread. False if none is free, or the code is at hand."""
        return begin_compiling(self.text, optimize=self.repays_optimizing)


def write(pipeline: FusedPipeline[T], results: Results, forecasts: dict[Value[Any], object]) -> Draft[T]:
    """As if the tasks among `forecasts` had those results. Its assumptions tell later if it serves."""
    started, kernel = time.perf_counter(), Kernel(results)
    kernel.guesses.update(forecasts)
    return Draft(kernel, pipeline.write(kernel), kernel.finish(), time.perf_counter() - started)


def next_to_write(
    agenda: Sequence[Value[Any]],
    results: Results,
    written: Container[Task[Any]],
    forecast: Container[Task[Any]],
) -> FusedPipeline[Any] | None:
    """The first pipeline ahead that is sure to run, has no kernel, and has its inputs finished or forecast.

    `agenda` has the values that are being worked out, each for the sake of the one before.
    """
    seen = set[Task[Any]]()

    def ahead(tasks: Sequence[Task[Any]]) -> Iterator[Task[Any]]:
        for task in tasks:
            if len(seen) >= _MOST_SEARCHED:
                return
            if task not in results and task not in seen and results.home_of(task) is results:
                seen.add(task)
                yield from ahead(task.value.tasks if isinstance(task, Attempt) else task.waits_for)
                yield task

    for value in reversed(agenda):
        for task in ahead(value.tasks):
            is_new = isinstance(task, FusedPipeline) and not task.variants and task not in written
            if is_new and all(earlier in results or earlier in forecast for earlier in task.waits_for):
                assert isinstance(task, FusedPipeline)
                return task
    return None
