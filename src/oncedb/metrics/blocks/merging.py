"""How samples are cut into blocks, and which blocks are merged.

New samples make small blocks. Neighbours in time are merged once that triples the largest of them, so a
sample is written a few times in all, until its block spans about a day or is large.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.columns.vectors import Array
from oncedb.metrics.blocks.block import PIECE, Block
from oncedb.metrics.blocks.listing import Listing
from oncedb.metrics.runs import Rows, stretches

SPAN = 86_400 * 10**6  # microseconds
MOST_SAMPLES, MOST_BYTES = 1 << 26, 1 << 26

_GROWTH = 3
_BUSY_DAY = 1 << 14  # samples, which get a block of their own


def cut(rows: Rows) -> Iterator[Block]:
    """Of samples in order. Quiet days share a block with their neighbours."""
    days = rows.times // SPAN
    if days.min() == days.max():
        yield Block.of(rows)
        return
    _, ranks, counts = np.unique(days, return_inverse=True, return_counts=True)
    is_busy = counts >= _BUSY_DAY
    begins = is_busy | np.append(True, is_busy[:-1])
    groups = begins.cumsum()[ranks]
    order = groups.argsort(kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        yield Block.of(rows.at(part))


class _Group(NamedTuple):
    """Blocks that follow one another in the listing, and are to become one."""

    first: int
    size: int
    samples: int
    runs: int  # at least
    earliest: int
    latest: int

    def before(self, later: _Group) -> _Group:
        sums = self.size + later.size, self.samples + later.samples
        return _Group(
            self.first, *sums, max(self.runs, later.runs), self.earliest, max(self.latest, later.latest)
        )

    @property
    def fits(self) -> bool:
        """A small block may span any time."""
        is_short = self.latest - self.earliest < SPAN or self.samples <= PIECE
        return is_short and self.size <= MOST_BYTES and self.samples <= min(MOST_SAMPLES, self.runs * PIECE)


def merged(listing: Listing, check: Callable[[], None]) -> Listing:
    groups: list[_Group] = []
    for position, entry in enumerate(listing.entries[list(_Group._fields[1:])].tolist()):
        groups.append(_Group(position, *entry))
        while found := _worth_merging(groups):
            groups[found[0] :] = [found[1]]
    edges = [*(group.first for group in groups), len(listing)]
    spans = [span for span in map(range, edges, edges[1:]) if len(span) > 1]
    added = [_merge([listing.block(at) for at in span], check) for span in spans]
    return listing.changed([at for span in spans for at in span], added)


def _worth_merging(groups: Sequence[_Group]) -> tuple[int, _Group] | None:
    """The most of the last ones that are, by their first."""
    whole, largest, found = groups[-1], groups[-1].samples, None
    for at in reversed(range(len(groups) - 1)):
        whole, largest = groups[at].before(whole), max(largest, groups[at].samples)
        if not whole.fits:
            break
        if whole.samples >= _GROWTH * largest:
            found = at, whole
    return found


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
