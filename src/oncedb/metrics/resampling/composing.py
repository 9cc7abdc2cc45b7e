"""Range functions from a chain of panes: a window merges the panes that lie within it, and is finished once.

Where a window does not begin or end at a pane's edge, the rest comes from the samples themselves.
"""

from __future__ import annotations

import functools

import numpy as np

from oncedb.codegen import Buffer, Int, Pointer
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.routines import Routine
from oncedb.execution.runtime.run import Run
from oncedb.functions.promql.windows import Window
from oncedb.metrics.directory import Places
from oncedb.metrics.resampling.chains import LEVEL_BITS, MOST_PANES, Chain, ChainAccess
from oncedb.metrics.resampling.merging import Merged
from oncedb.metrics.resampling.reading import SeriesReader
from oncedb.metrics.resampling.slots import Calls, Slots, SlotWriter, Windows
from oncedb.metrics.runs import FAR
from oncedb.physical.values import Value

_BLOCK = 64  # series that take a window's rows together
_MOST_ROWS = 256  # that cover a window: up to six from each level


@dataclass(frozen=True)
class _Job:
    chain: Chain
    places: Places
    slots: Slots
    read: Array


def compose(run: Run, windows: Windows, chain: Chain) -> tuple[Slots, int]:
    """The slots, and how many samples were read. The chain is valid for all the of the windows."""
    series = len(windows.series.ids)
    places, blocks = windows.places, -(-series // _BLOCK)
    job = _Job(chain, places, Slots(run, windows, series * windows.count), np.zeros(blocks, np.int64))
    _routine(chain.parts, windows.calls)(run, job, blocks, job.slots.count * 16)
    return job.slots, int(job.read.sum())


@functools.cache
def _routine(parts: frozenset[str], calls: Calls) -> Routine[_Job]:
    return Routine("windows of panes", functools.partial(_emit, parts, calls))


def _emit(parts: frozenset[str], calls: Calls, kernel: Kernel, job: Value[_Job], block: Int) -> None:
    chain = ChainAccess(kernel, job.attr("chain"), parts)
    reader, writer = (
        SeriesReader(kernel, job.attr("places")),
        SlotWriter(kernel, job.attr("slots"), calls),
    )
    series, steps = (
        kernel.integer(job.attr("chain.series.ids").map(len)),
        kernel.integer(job.attr("slots.windows.count")),
    )
    read, rows = Buffer(kernel.pointer(job.attr("read")), 8, 0, 2**62), kernel.stack(8 * _MOST_ROWS)
    with kernel.count(0, steps) as step:
        opens, closes = writer.edges(step)
        first, end = (
            (time - chain.epoch).within(0, 2 * FAR).quotient(chain.width).within(0, MOST_PANES)
            for time in (opens + chain.width - 1, closes)
        )
        inner = [kernel.select(first < end, chain.edge(pane), closes) for pane in (first, end)]
        cover = _cover(kernel, chain, first, end, rows)
        with (
            kernel.count(block * _BLOCK, series.least((block + 1) * _BLOCK)) as column,
            kernel.loop() as this_slot,
        ):
            slot, merged = (column * steps + step).within(0, MAX_ROWS), Merged(kernel, chain.layout)
            writer.open(slot, column, step)
            with kernel.count(0, kernel.int(2)) as side:
                is_head = side.equals(0)
                since, until = (
                    kernel.select(is_head, opens, inner[1]),
                    kernel.select(is_head, inner[0], closes),
                )
                with kernel.when(since < until):
                    merged.append(samples := reader.read(chain.ids[column], since, until))
                    read[block] += samples.end
                with kernel.when(is_head), kernel.count(0, cover) as at:
                    merged.append(chain.pane((rows + at * 8).load_pointer(), column))
            this_slot.exit_if(merged.size.equals(0))
            writer.fill(slot, Window(kernel, opens, closes, this_slot.exit_if), merged)
            this_slot.exit()
        kernel.spend(cover * _BLOCK + 1)


def _cover(kernel: Kernel, chain: ChainAccess, first: Int, end: Int, rows: Pointer) -> Int:
    """Lists the fewest rows that make up the panes from `first` up to `end`, in order, and counts them."""
    count, pane = kernel.counter(0, 0, _MOST_ROWS), kernel.counter(first, 0, MOST_PANES)
    with kernel.loop() as covering:
        covering.exit_if(pane.value >= end)
        level = kernel.counter(0, 0, 31)
        with kernel.loop() as rising:
            size = (kernel.word(1) << (level.value + 1) * LEVEL_BITS).to_int(1, 4 * MOST_PANES)
            is_aligned = (pane.value & (size - 1)).equals(0)
            rising.exit_if(~is_aligned | (pane.value + size > end) | (level.value + 1 >= chain.levels))
            level.value = level.value + 1
        shift = level.value * LEVEL_BITS
        (rows + count.value * 8).store(
            chain.row(level.value, (pane.value.word() >> shift).to_int(0, MOST_PANES))
        )
        count.value = count.value + 1
        pane.value = pane.value + (kernel.word(1) << shift).to_int(1, MOST_PANES)
    return count.value
