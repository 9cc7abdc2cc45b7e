"""Kernels that belong to no plan: each is written once, and every call hands it a job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from oncedb.codegen import Int
from oncedb.execution.drafts import write
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import FusedPipeline
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.scheduler import Scheduler
from oncedb.execution.structures.parallel_for import parallel_for
from oncedb.physical.values import NOTHING, Given, Value

T = TypeVar("T")

_OPTIMIZED_WORK = 20_000  # enough to be compiled with care, and too little for a second thread


class Routine(Generic[T]):
    def __init__(self, label: str, body: Callable[[Kernel, Value[T], Int], None]) -> None:
        self._job, self._count, self._work = Given[T]("job"), Given[int]("count"), Given[int]("work")

        def emit(kernel: Kernel, index: Int) -> Value[None]:
            body(kernel, self._job, index)
            kernel.work = max(kernel.work, _OPTIMIZED_WORK)
            return NOTHING

        self._pipeline = parallel_for(label, self._count, emit, (), rows=self._work)

    def __call__(self, run: Run, job: T, count: int, work: int) -> None:
        """Runs the body for each index below `count`. `work` is about how many rows that comes to."""
        if count:
            with Scheduler(run, self._given(run, job, count, work)) as scheduler:
                scheduler.result(self._pipeline)

    def anticipate(self, run: Run, job: T, work: int) -> None:
        """Has another thread compile the kernel that such a job needs."""
        assert isinstance(self._pipeline, FusedPipeline)
        write(self._pipeline, self._given(run, job, 1, work), {}).begin_compiling()

    def _given(self, run: Run, job: T, count: int, work: int) -> Results:
        return Results({RUN: run, self._job: job, self._count: count, self._work: work})
