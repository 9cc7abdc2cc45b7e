"""A chain of panes: pane *p* summarises each series' samples in `(edge(p), edge(p + 1)]`.

Above the panes stand levels that each merge four of the level below, so that a window of *n* panes takes
O(log *n*) merges. Each level is a ring of rows, with a record for each series in a row; a chain that moves on
in time thus reuses the rows that no window needs any more.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from oncedb.codegen import Buffer, Int, Pointer
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.routines import Routine
from oncedb.execution.runtime.run import Run
from oncedb.metrics.directory import Directory, Mark, Places
from oncedb.metrics.resampling.merging import Merged, Pane, PaneLayout
from oncedb.metrics.resampling.reading import SeriesReader
from oncedb.metrics.resampling.slots import Selection
from oncedb.metrics.runs import FAR, Rows
from oncedb.physical.values import Value
from oncedb.plan.nodes import Panes

LEVEL_BITS = 2
MOST_PANES = 2**52  # from a chain's epoch on


class Chain:
    def __init__(self, run: Run, panes: Panes, series: Selection, opens: int, budget: int) -> None:
        """To stay within `budget` bytes, it may have fewer and wider panes than were asked for."""
        self.parts, self.series, self.epoch, self.width = panes.parts, series, opens, panes.grid.step
        span = panes.grid.step * panes.grid.count
        self.room = len(series.ids) + len(series.ids) // 8 + 2  # for series that are yet to come
        self.row_size = self.room * PaneLayout(panes.parts).size
        while self.width <= span and sum(self._rings(span)) * self.row_size > budget:
            self.width *= 2
        rings = self._rings(span)
        self.levels = np.stack([np.cumsum(rings) - rings, rings], axis=1)  # a first row, and how many
        self.records = run.memory.allocate(sum(rings) * self.row_size, np.uint8)
        self.valid = range(0)
        self._seen: Mark | None = None  # the samples that the valid panes are of

    def _rings(self, span: int) -> list[int]:
        panes = span // self.width
        return [(panes >> shift) + 1 for shift in range(0, max(panes.bit_length(), 1), LEVEL_BITS)]

    def can_move_to(self, series: Selection, opens: int) -> bool:
        """Only forward in time, and while series have only been added."""
        ours, theirs = self.series.ids, series.ids
        return (
            opens >= self.epoch
            and self._after(opens) >= self.valid.start
            and (
                series is self.series
                or (len(theirs) <= self.room and np.array_equal(theirs[: len(ours)], ours))
            )
        )

    def _after(self, time: int) -> int:
        """The first pane that has nothing up to `time`."""
        return -((self.epoch - time) // self.width)

    def edge(self, pane: int) -> int:
        return self.epoch + pane * self.width

    def move_to(self, run: Run, directory: Directory, series: Selection, opens: int, closes: int) -> int:
        """Makes the panes within `(opens, closes]` valid. Returns how many samples that read."""
        first = self._after(opens)
        wanted = range(first, max((closes - self.epoch) // self.width, first))
        if wanted == self.valid and series is self.series and directory.mark is self._seen:
            return 0
        known, everyone = len(self.series.ids), np.arange(len(series.ids))
        kept, due = range(first, max(min(self.valid.stop, wanted.stop), first)), []
        if self._seen and kept:
            changes = directory.changes(self._seen, self.series.span, self.edge(first), self.edge(kept.stop))
            kept = range(first, max(min(kept.stop, self._after(changes.since) - 1), first))
            due = self._late(changes.appended, kept)
        due += (everyone[known:], kept), (everyone, range(kept.stop, wanted.stop))
        self.series, self._seen = series, directory.mark
        read = 0
        for columns, panes in due:
            self.valid = range(first, max(kept.stop, panes.stop))
            read += self._fill(run, directory, columns, panes) if len(columns) and panes else 0
        return read

    def _late(self, added: Rows, panes: range) -> list[tuple[Array, range]]:
        """The runs of panes that samples have been added to, each with the series concerned."""
        opens, closes, ids = self.edge(panes.start), self.edge(panes.stop), self.series.ids
        owners, times, _ = added
        is_late = (times > opens) & (times <= closes) & np.isin(owners, ids)
        if not is_late.any():
            return []
        numbers = (times[is_late].astype(np.int64) - self.epoch - 1) // self.width
        numbers, owners = numbers[order := numbers.argsort()], owners[is_late][order]
        cuts = np.flatnonzero(np.diff(numbers) > 1) + 1
        return [
            (np.flatnonzero(np.isin(ids, touched)), range(int(run[0]), int(run[-1]) + 1))
            for run, touched in zip(np.split(numbers, cuts), np.split(owners, cuts), strict=True)
        ]

    def _fill(self, run: Run, directory: Directory, columns: Array, panes: range) -> int:
        opens, closes = self.edge(panes.start), self.edge(panes.stop)
        places = directory.places(self.series.span, opens, closes)
        job = _Filling(self, places, columns, panes, np.zeros(len(columns), np.int64))
        work = len(columns) * (8 + 4 * len(panes) + places.usual_samples(opens, closes))
        _routine(self.parts)(run, job, len(columns), work)
        return int(job.read.sum())


class ChainAccess:
    """A chain in generated code."""

    def __init__(self, kernel: Kernel, chain: Value[Chain], parts: frozenset[str]) -> None:
        self.layout = PaneLayout(parts)
        self.ids = Buffer(kernel.pointer(chain.attr("series.ids")), 8, -(2**31), 2**31)
        self.epoch = kernel.integer(chain.attr("epoch"), -FAR, FAR)
        self.width = kernel.integer(chain.attr("width"), 1, FAR)
        self.levels = kernel.integer(chain.attr("levels").map(len), 1, 32)
        self._rings = Buffer(kernel.pointer(chain.attr("levels")), 8, 0, MAX_ROWS)
        self._records = kernel.pointer(chain.attr("records"))
        self._row_size = kernel.integer(chain.attr("row_size"), 0, 2**62)

    def edge(self, pane: Int) -> Int:
        return (self.epoch.word() + self.width.word() * pane).to_int(-FAR, FAR)

    def row(self, level: Int, number: Int) -> Pointer:
        row = self._rings[2 * level] + number.remainder(self._rings[2 * level + 1])
        return self._records + (self._row_size.word() * row).to_int()

    def pane(self, row: Pointer, column: Int) -> Pane:
        return Pane(self.layout, row + column * self.layout.size)


@dataclass(frozen=True)
class _Filling:
    chain: Chain
    places: Places
    columns: Array  # positions among the chain's series
    panes: range
    read: Array


@functools.cache
def _routine(parts: frozenset[str]) -> Routine[_Filling]:
    return Routine("panes", functools.partial(_emit, parts))


def _emit(parts: frozenset[str], kernel: Kernel, job: Value[_Filling], index: Int) -> None:
    def span(panes: Value[range]) -> list[Int]:
        return [kernel.integer(panes.attr(end), 0, MOST_PANES) for end in ("start", "stop")]

    chain = ChainAccess(kernel, job.attr("chain"), parts)
    column = Buffer(kernel.pointer(job.attr("columns")), 8, 0, MAX_ROWS)[index]
    (first, end), valid = span(job.attr("panes")), span(job.attr("chain.valid"))
    reader = SeriesReader(kernel, job.attr("places"))
    samples, position = (
        reader.read(chain.ids[column], chain.edge(first), chain.edge(end)),
        kernel.counter(0, 0, MAX_ROWS),
    )
    Buffer(kernel.pointer(job.attr("read")), 8)[index] = samples.end
    with kernel.count(first, end) as number:
        start, closes = position.value, chain.edge(number + 1)
        with kernel.loop() as passing:
            passing.exit_if(position.value >= samples.end)
            passing.exit_if(samples.times[position.value] > closes)
            position.value = position.value + 1
        record = chain.pane(chain.row(kernel.int(0), number), column).record
        with kernel.choice(start < position.value) as (filled, empty):
            with filled:
                chain.layout.store(record, replace(samples, first=start, end=position.value))
            with empty:
                record.store_int(8, kernel.int(0))
    kernel.spend(end - first)
    with kernel.count(1, chain.levels) as level:  # those that hold a changed pane, and only valid ones
        shift = level * LEVEL_BITS
        size = (kernel.word(1) << shift).to_int(1, MOST_PANES)

        def above(pane: Int) -> Int:
            return (pane.word() >> shift).to_int(0, MOST_PANES)

        lowest, highest = (
            above(first).greatest(above(valid[0] + size - 1)),
            above(end + size - 1).least(above(valid[1])),
        )
        with kernel.count(lowest, highest) as number:
            merged = Merged(kernel, chain.layout)
            with kernel.count(number << LEVEL_BITS, (number + 1) << LEVEL_BITS) as child:
                merged.append(chain.pane(chain.row(level - 1, child), column))
            chain.layout.store(chain.pane(chain.row(level, number), column).record, merged)
