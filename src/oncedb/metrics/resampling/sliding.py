"""Range functions straight from the samples: a kernel slides a window along each series."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from oncedb.codegen import Buffer, Code, Int, Pointer, Variable
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.routines import Routine
from oncedb.execution.runtime.run import Run
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS
from oncedb.functions.promql.windows import Samples, Window
from oncedb.metrics.directory import Places
from oncedb.metrics.resampling.reading import SeriesReader
from oncedb.metrics.resampling.slots import Calls, Slots, SlotWriter, Windows
from oncedb.physical.values import Value


@dataclass(frozen=True)
class _Job:
    """Series *s* has the slots from `starts[s]` up to `starts[s + 1]`, the first for `first_steps[s]`."""

    places: Places
    slots: Slots
    starts: Array
    first_steps: Array
    read: Array  # how many samples each series read


def slide(run: Run, windows: Windows, *, every_step: bool = False) -> tuple[Slots, int]:
    """The slots, and how many samples were read."""
    ids, places = windows.series.ids, windows.places
    if every_step or windows.count == 1:
        first, starts = np.zeros(len(ids), np.int64), np.arange(len(ids) + 1) * windows.count
    else:  # only for the steps that a series' samples can reach
        earliest, latest = places.extents(ids)
        first, end = (
            np.clip(-((windows.start - time) // windows.step), 0, windows.count)
            for time in (earliest, latest + windows.width)
        )
        starts = np.append(0, np.cumsum(np.maximum(end - first, 0)))
    job = _Job(places, Slots(run, windows, int(starts[-1])), starts, first, np.zeros(len(ids), np.int64))
    work = job.slots.count * 4 + windows.samples
    _routine(windows.calls)(run, job, len(ids), work)
    return job.slots, int(job.read.sum())


@functools.cache
def _routine(calls: Calls) -> Routine[_Job]:
    return Routine("range functions", functools.partial(_emit, calls))


class _Slide:
    def __init__(self, code: Code, room: Callable[[int], Pointer]) -> None:
        self._code, self._room, self._at_start = code, room, code.bookmark()

    def position(self) -> Variable[Int]:
        with self._at_start():
            return self._code.counter(0, 0, MAX_ROWS)

    def room(self, doubles: int) -> Pointer:
        with self._at_start():
            return self._room(doubles)


@contextmanager
def each_window(
    samples: Samples, count: Int, begin: Callable[[Int], tuple[Int, Int]], room: Callable[[int], Pointer]
) -> Iterator[tuple[Int, Window, Samples]]:
    """Loops over those of `count` windows that have samples. `begin` is for them all, and gives the edges."""
    code = samples.code
    first = _Edge(samples, code.int(0))
    end, slide = _Edge(samples, code.select(count.equals(1), samples.end, code.int(0))), _Slide(code, room)
    with code.count(0, count) as number, code.loop() as this_one:
        window = Window(code, *begin(number), this_one.exit_if)
        inside = replace(samples, first=first.after(window.opens), end=end.after(window.closes), slide=slide)
        this_one.exit_if(inside.first >= inside.end)
        yield number, window, inside
        this_one.exit()


def _emit(calls: Calls, kernel: Kernel, job: Value[_Job], series: Int) -> None:
    def numbers(array: str, low: int = 0) -> Buffer:
        return Buffer(kernel.pointer(job.attr(array)), 8, low, MAX_ROWS + 1)

    with_stale = RANGE_FUNCTIONS[calls[0][0]].sees_stale_markers
    reader = SeriesReader(kernel, job.attr("places"), with_stale=with_stale)
    writer, starts = SlotWriter(kernel, job.attr("slots"), calls), numbers("starts")
    first_slot, end_slot, first_step = starts[series], starts[series + 1], numbers("first_steps")[series]

    def begin(number: Int) -> tuple[Int, Int]:
        writer.open(first_slot + number, series, step := (first_step + number).within(0, MAX_ROWS))
        return writer.edges(step)

    with kernel.when(first_slot < end_slot):
        opens, closes = writer.edges(first_step)[0], writer.edges(first_step + end_slot - first_slot - 1)[1]
        id = numbers("slots.windows.series.ids", -(2**31))[series]
        samples = reader.read(id, opens, closes)
        numbers("read")[series] = samples.end
        count = (end_slot - first_slot).within(0, MAX_ROWS + 1)
        with each_window(samples, count, begin, lambda size: reader.room(size)()) as (at, window, inside):
            if not RANGE_FUNCTIONS[calls[0][0]].slides:
                kernel.spend(inside.size)
            writer.fill(first_slot + at, window, inside)
        kernel.spend(count)


class _Edge:
    """One end of the window. It mostly moves as far as it did the last time, so it looks there first."""

    def __init__(self, samples: Samples, stride: Int) -> None:
        self._samples, code = samples, samples.code
        self._position, self._stride = code.counter(0, 0, MAX_ROWS), code.counter(stride, 0, MAX_ROWS)

    def after(self, time: Int) -> Int:
        samples, position, before = self._samples, self._position, self._position.value
        position.value = (before + self._stride.value).least(samples.end)
        with samples.code.loop() as back:
            back.exit_if(position.value <= before)
            back.exit_if(samples.times[position.value - 1] <= time)
            position.value = position.value - 1
        with samples.code.loop() as onward:
            onward.exit_if(position.value >= samples.end)
            onward.exit_if(samples.times[position.value] > time)
            position.value = position.value + 1
        self._stride.value = position.value - before
        return position.value
