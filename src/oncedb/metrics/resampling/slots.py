"""What the two ways to evaluate range functions have in common: the windows, and the slots to fill."""

from __future__ import annotations

import numpy as np

from oncedb.caching import cached_property
from oncedb.codegen import Buffer, Int
from oncedb.columns.vectors import Array, Text
from oncedb.data_classes import dataclass
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.runtime.run import Run
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.functions.promql.windows import Summary, Window
from oncedb.metrics.directory import Directory, Places, span_of
from oncedb.metrics.runs import FAR
from oncedb.physical.values import Value

Calls = tuple[tuple[str, int], ...]  # each function's name, and how many constants it takes


@dataclass(frozen=True, eq=False)
class Selection:
    """Some series: `names[s]` is the one that samples know as `ids[s]`."""

    ids: Array  # int64
    names: Text

    @cached_property
    def span(self) -> range:
        return span_of(self.ids)


@dataclass(frozen=True)
class Windows:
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
    def opens(self) -> int:
        return self.start - self.width

    def without_first(self, count: int) -> Windows:
        times = self.start + count * self.step, self.step, self.count - count, self.width
        return Windows(self.directory, self.series, *times, self.calls, self.constants)

    @cached_property
    def places(self) -> Places:
        return self.directory.places(self.series.span, self.opens, self.end)

    @cached_property
    def samples(self) -> int:
        """Roughly how many they have in all."""
        return len(self.series.ids) * self.places.usual_samples(self.opens, self.end)

    @property
    def slides(self) -> bool:
        """Whether a sample costs the same however many windows it is in."""
        return RANGE_FUNCTIONS[self.calls[0][0]].slides

    @property
    def end(self) -> int:
        return self.start + self.step * (self.count - 1)


class Slots:
    """A result for each call in each slot. A slot is for one series and step, and may be left empty."""

    def __init__(self, run: Run, windows: Windows, count: int) -> None:
        allocate, self.windows, self.count = run.memory.allocate, windows, checked_rows(count)
        self.series, self.steps = allocate(count, np.int32), allocate(count, np.int32)
        self.present = allocate(count, np.int8)
        self.results = [allocate(count, np.float64) for _ in windows.calls]


class SlotWriter:
    def __init__(self, kernel: Kernel, slots: Value[Slots], calls: Calls) -> None:
        self._kernel, self._slots, self._calls = kernel, slots, calls
        self._start = kernel.integer(slots.attr("windows.start"), -FAR, FAR)
        self._step = kernel.integer(slots.attr("windows.step"), 0, FAR)
        self._width = kernel.integer(slots.attr("windows.width"), 0, FAR)
        self._present = Buffer(kernel.pointer(slots.attr("present")), 1)

    def edges(self, step: Int) -> tuple[Int, Int]:
        closes = (self._start.word() + self._step.word() * step).to_int(-FAR, FAR)
        return (closes - self._width).within(-FAR, FAR), closes

    def open(self, slot: Int, series: Int, step: Int) -> None:
        """Leaves the slot empty."""
        self._kernel.row_numbers(self._slots.attr("series"))[slot] = series
        self._kernel.row_numbers(self._slots.attr("steps"))[slot] = step
        self._present[slot] = self._kernel.int(0)

    def fill(self, slot: Int, window: Window, samples: Summary) -> None:
        kernel, slots, used = self._kernel, self._slots, 0
        for at, (name, arity) in enumerate(self._calls):
            constants = [
                (kernel.pointer(slots.attr("windows.constants")) + 8 * place).load_float(8)
                for place in range(used, used + arity)
            ]
            used += arity
            results = kernel.pointer(slots.attr("results").item(at))
            (results + slot * 8).store(RANGE_FUNCTIONS[name].compute(window, samples, *constants))
        self._present[slot] = kernel.int(1)
