"""Range functions straight from the samples: a kernel slides a window along each series."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from oncedb.codegen import Buffer, Int, Pointer, Variable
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
    def __init__(self, kernel: Kernel, reader: SeriesReader) -> None:
        self._kernel, self._reader, self._at_start = kernel, reader, kernel.bookmark()

    def position(self) -> Variable[Int]:
        with self._at_start():
            return self._kernel.counter(0, 0, MAX_ROWS)

    def room(self, doubles: int) -> Pointer:
        with self._at_start():
            return self._reader.room(doubles)()


def _emit(calls: Calls, kernel: Kernel, job: Value[_Job], series: Int) -> None:
    def numbers(array: str, low: int = 0) -> Buffer:
        return Buffer(kernel.pointer(job.attr(array)), 8, low, MAX_ROWS + 1)

    with_stale = RANGE_FUNCTIONS[calls[0][0]].sees_stale_markers
    reader = SeriesReader(kernel, job.attr("places"), with_stale=with_stale)
    writer, starts = SlotWriter(kernel, job.attr("slots"), calls), numbers("starts")
    first_slot, end_slot, first_step = (
        starts[series],
        starts[series + 1],
        numbers("first_steps")[series],
    )
    with kernel.when(first_slot < end_slot):
        opens, closes = writer.edges(first_step)[0], writer.edges(first_step + end_slot - first_slot - 1)[1]
        id = numbers("slots.windows.series.ids", -(2**31))[series]
        samples = reader.read(id, opens, closes)
        numbers("read")[series] = samples.end
        first, end, slide = (
            _Edge(samples, kernel.int(0)),
            _Edge(samples, kernel.select((end_slot - first_slot).equals(1), samples.end, kernel.int(0))),
            _Slide(kernel, reader),
        )
        with kernel.count(first_slot, end_slot) as slot, kernel.loop() as this_slot:
            step = (first_step + slot - first_slot).within(0, MAX_ROWS)
            writer.open(slot, series, step)
            window = Window(kernel, *writer.edges(step), this_slot.exit_if)
            inside = replace(
                samples, first=first.after(window.opens), end=end.after(window.closes), slide=slide
            )
            this_slot.exit_if(inside.first >= inside.end)
            if not RANGE_FUNCTIONS[calls[0][0]].slides:
                kernel.spend(inside.size)
            writer.fill(slot, window, inside)
            this_slot.exit()
        kernel.spend(end_slot - first_slot)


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
