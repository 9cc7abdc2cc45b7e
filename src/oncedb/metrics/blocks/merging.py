"""How samples are cut into blocks, and which blocks are merged.

New samples make small blocks. Those of one day are merged once that makes the largest of them half as large
again, so a sample is written a few times in all. What is too sparse to fill a day's block is merged likewise,
whatever its times.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import DAY
from oncedb.metrics.blocks.block import PIECE, Block
from oncedb.metrics.blocks.listing import Listing
from oncedb.metrics.runs import Rows, stretches

MOST_IN_BLOCK, MOST_BYTES = 1 << 26, 1 << 26

_GROWTH = 1.5
_BUSY_DAY = 1 << 14  # samples, which get a block of their own


def cut(rows: Rows) -> Iterator[Block]:
    """Of samples in order. Each busy day gets a block, and the others share one."""
    days = rows.times // DAY
    if days.min() == days.max():
        yield Block.of(rows)
        return
    _, ranks, counts = np.unique(days, return_inverse=True, return_counts=True)
    groups = np.where(counts >= _BUSY_DAY, np.arange(len(counts)), -1)[ranks]
    order = groups.argsort(kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        yield Block.of(rows.at(part))


def merged(listing: Listing, check: Callable[[], None]) -> Listing:
    entries, by_day = listing.entries, defaultdict[int | None, list[int]](list)
    is_sparse = (entries["samples"] < _BUSY_DAY) | (entries["earliest"] // DAY < entries["latest"] // DAY)
    days, figures = (entries["earliest"] // DAY).tolist(), entries[["samples", "size", "runs"]].tolist()
    for position in entries["samples"].argsort(kind="stable").tolist():
        by_day[None if is_sparse[position] else days[position]].append(position)
    groups = []
    for day, positions in by_day.items():
        most = PIECE if day is None else MOST_IN_BLOCK
        while count := _worth_merging([figures[at] for at in positions], most):
            groups.append(sorted(positions[:count]))
            del positions[:count]
    added = [_merge([listing.block(at) for at in group], check) for group in groups]
    return listing.changed([at for group in groups for at in group], added)


def _worth_merging(blocks: Sequence[tuple[int, int, int]], most: int) -> int:
    """How many of the first are. Each is its samples, which ascend, its bytes and its runs."""
    samples = size = runs = count = 0
    for number, block in enumerate(blocks, 1):
        samples, size, runs = samples + block[0], size + block[1], max(runs, block[2])
        if samples > min(most, runs * PIECE) or size > MOST_BYTES:
            break
        count = number if samples >= _GROWTH * block[0] else count
    return count


def _merge(blocks: Sequence[Block], check: Callable[[], None]) -> Block:
    owners = np.arange(len(blocks)).repeat([block.run_count for block in blocks])
    runs = np.concatenate([np.arange(block.run_count) for block in blocks])
    series = np.concatenate([block.runs.series for block in blocks])
    sizes = np.concatenate([np.diff(block.runs.starts) for block in blocks]).astype(np.int64)
    order = series.argsort(kind="stable")
    owners, runs, series, sizes = owners[order], runs[order], series[order], sizes[order]
    edges: Array = np.flatnonzero(np.concatenate([[True], series[1:] != series[:-1], [True]]))
    parts = []
    for stretch in stretches(np.add.reduceat(sizes, edges[:-1]), PIECE):
        check()
        some = slice(edges[stretch.start], edges[stretch.stop])
        ids, places = series[some].repeat(sizes[some]), sizes[some].cumsum() - sizes[some]
        rows = Rows(ids, np.empty(len(ids), np.int64), np.empty(len(ids), np.float64))
        for number, block in enumerate(blocks):
            is_own = owners[some] == number
            block.unpack(runs[some][is_own], places[is_own], rows)
        is_late = (rows.times[places[1:]] < rows.times[places[1:] - 1]) & (np.diff(series[some]) == 0)
        parts.append(Block.of(rows.in_order() if is_late.any() else rows))
    return Block.spliced([(part, 0, part.run_count) for part in parts])
