"""What the two ways to evaluate range functions have in common: their task, and the slots that they fill."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncedb.codegen import Buffer, Int
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.resampling.directory import Directory
from oncedb.execution.resampling.reading import FAR
from oncedb.execution.run import Run
from oncedb.execution.writers import checked_rows
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.functions.promql.windows import Summary, Window
from oncedb.plan.vectors import Array, Text

Calls = tuple[tuple[str, int], ...]  # each function's name, and how many constants it takes


@dataclass(frozen=True, eq=False)
class Selection:
    """Some series: `names[s]` is the one that samples know as `ids[s]`."""

    ids: Array  # int64
    names: Text

    @cached_property
    def span(self) -> range:
        return range(int(self.ids.min()), int(self.ids.max()) + 1) if len(self.ids) else range(0)


@dataclass(frozen=True)
class Task:
    """For each series, `count` windows of `width`; the first closes at `start`."""

    directory: Directory
    series: Selection
    start: int
    step: int
    count: int
    width: int
    calls: Calls
    constants: Array  # those of all the calls

    @property
    def end(self) -> int:
        return self.start + self.step * (self.count - 1)


class Slots:
    """A result for each call in each slot. A slot is for one series and step, and may be left empty."""

    def __init__(self, run: Run, task: Task, count: int) -> None:
        allocate, self.task, self.count = run.memory.allocate, task, checked_rows(count)
        self.series, self.steps = allocate(count, np.int32), allocate(count, np.int32)
        self.present = allocate(count, np.int8)
        self.results = [allocate(count, np.float64) for _ in task.calls]


class SlotWriter:
    def __init__(self, kernel: Kernel, slots: Getter[Slots], calls: Calls) -> None:
        self._kernel, self._slots, self._calls = kernel, slots, calls
        self._start = kernel.integer(lambda run: slots(run).task.start, -FAR, FAR)
        self._step = kernel.integer(lambda run: slots(run).task.step, 0, FAR)
        self._width = kernel.integer(lambda run: slots(run).task.width, 0, FAR)
        self._present = Buffer(kernel.pointer(lambda run: slots(run).present), 1)

    def edges(self, step: Int) -> tuple[Int, Int]:
        closes = (self._start.word() + self._step.word() * step).to_int(-FAR, FAR)
        return (closes - self._width).within(-FAR, FAR), closes

    def open(self, slot: Int, series: Int, step: Int) -> None:
        """Leaves the slot empty."""
        self._kernel.row_numbers(lambda run: self._slots(run).series)[slot] = series
        self._kernel.row_numbers(lambda run: self._slots(run).steps)[slot] = step
        self._present[slot] = self._kernel.int(0)

    def fill(self, slot: Int, window: Window, samples: Summary) -> None:
        kernel, slots, used = self._kernel, self._slots, 0
        for at, (name, arity) in enumerate(self._calls):
            constants = [
                (kernel.pointer(lambda run: slots(run).task.constants) + 8 * place).load_float(8)
                for place in range(used, used + arity)
            ]
            used += arity
            results = kernel.pointer(lambda run, at=at: slots(run).results[at])  # type: ignore[misc]
            (results + slot * 8).store(RANGE_FUNCTIONS[name].compute(window, samples, *constants))
        self._present[slot] = kernel.int(1)
