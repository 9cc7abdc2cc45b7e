"""Finds samples in a table's blocks and its head, and tells what has changed since an earlier state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.metrics.blocks.block import PIECE, Block
from oncedb.metrics.blocks.listing import ENTRY, Listing
from oncedb.metrics.head import Head, Index
from oncedb.metrics.runs import FAR, NO_ROWS, Rows, Runs, stretches
from oncedb.storage import Snapshot, StoredTable

EVERY_SERIES = range(-(2**31), 2**31)

# How a kernel is told of each part of `Places`. These are addresses but for COUNT, the number of runs.
# A block has OFFSETS and CHUNKS. A segment of the head has 0 for its CHUNKS, and its listed rows for OFFSETS.
COUNT, EARLIEST, LATEST, SERIES, STARTS, OFFSETS, CHUNKS = range(PART_WORDS := 7)
# Before the parts come their number, and the addresses of the head's times and values.
PARTS, TIMES, VALUES = range(LEADING_WORDS := 3)


def span_of(ids: Array) -> range:
    return range(int(ids.min()), int(ids.max()) + 1) if len(ids) else range(0)


@dataclass(frozen=True, eq=False)
class Places:
    """Where to look for some series' samples in some stretch of time."""

    head: Head
    blocks: Sequence[Block]
    indexes: Sequence[Index]

    @cached_property
    def words(self) -> Array:
        words = [len(self.blocks) + len(self.indexes), *self.head.addresses]
        for block in self.blocks:
            words += block.run_count, *block.addresses
        for index in self.indexes:
            words += len(index.runs.series), *index.addresses, 0
        return np.array(words, np.int64)

    @property
    def runs(self) -> list[Runs]:
        return [it.runs for it in self.blocks] + [it.runs for it in self.indexes if len(it.runs.series)]

    def usual_samples(self, opens: int, closes: int) -> int:
        """Roughly how many a series has in that time, by a run from the middle of each part."""
        total = 0
        for earliest, latest, _, starts in self.runs:
            first, last, middle = earliest.item(at := len(earliest) // 2), latest.item(at), starts.item(at)
            share = max(min(last, closes) - max(first, opens) + 1, 0) / (last - first + 1)
            total += int((starts.item(at + 1) - middle) * share)
        return total

    def extents(self, ids: Array) -> tuple[Array, Array]:
        """Each series' earliest and latest time here. The former is the greater if it has no sample."""
        earliest, latest = np.full(len(ids), FAR), np.full(len(ids), -FAR)
        for runs in self.runs:
            found, is_there = runs.find(ids)
            np.minimum(earliest, runs.earliest[found], out=earliest, where=is_there)
            np.maximum(latest, runs.latest[found], out=latest, where=is_there)
        return earliest, latest


class Mark(NamedTuple):
    """Stands for a state of a table's samples, and keeps none of its files alive."""

    lineage: str | None
    rows: int
    times: tuple[int, int]  # the earliest and the latest in its head
    blocks: Array  # their entries


class Changes(NamedTuple):
    """Within some stretch of time, no sample differs before `since`, but for those that were `appended`."""

    since: int
    appended: Rows


class Directory:
    """A sample's row number is its position in the blocks, and then in the head."""

    def __init__(self, head: Head, listing: Listing | None = None) -> None:
        self.head, self.listing = head, listing

    @staticmethod
    def of(snapshot: Snapshot, table: StoredTable) -> Directory:
        return Directory(Head.of(table), Listing(snapshot, table) if table.blocks else None)

    @property
    def first_of_head(self) -> int:
        return int(self.listing.starts[-1]) if self.listing else 0

    def _blocks(self, ids: range, opens: int, closes: int) -> Iterator[tuple[int, Block]]:
        for position in self.listing.reaching(ids, opens, closes) if self.listing else ():
            assert self.listing
            yield position, self.listing.block(position)

    def places(self, ids: range, opens: int, closes: int) -> Places:
        """For series among `ids`, and the times `(opens, closes]`."""
        head, blocks = self.head, [block for _, block in self._blocks(ids, opens, closes)]
        return Places(
            head, blocks, [it.index(head) for it in head.segments if it.may_have(ids, opens, closes)]
        )

    def samples(self, ids: Array | None, opens: int, closes: int) -> Iterator[tuple[Array, Rows]]:
        """Those in `(opens, closes]` of some distinct series, or all; in pieces, with row numbers."""
        span = EVERY_SERIES if ids is None else span_of(ids)
        for position, block in self._blocks(span, opens, closes):
            for numbers, rows in self._of_runs(position, block.runs.during(opens, closes, ids)):
                yield numbers[inside := (rows.times > opens) & (rows.times <= closes)], rows.at(inside)
        yield from self._of_head(ids, span, opens, closes)

    def rivals(self, new: Rows) -> Iterator[tuple[Array, Array, Array]]:
        """The stored samples for the same series and instants as some that are in order, one for an instant.

        Each piece has their row numbers, the positions of their rivals, and their values.
        """
        keys = times = None
        for numbers, rows in self._near(new):
            if keys is None or times is None:
                times, ranks = np.unique(new.times, return_inverse=True)
                keys = new.series.astype(np.int64) * len(times) + ranks
            own = rows.series.astype(np.int64) * len(times) + times.searchsorted(rows.times)
            found = keys[:-1].searchsorted(own)
            is_same = (new.series[found] == rows.series) & (new.times[found] == rows.times)
            yield numbers[is_same], found[is_same], rows.values[is_same]

    def _near(self, new: Rows) -> Iterator[tuple[Array, Rows]]:
        """The runs that some of them fall into, and the head's rows of about that time."""
        span, opens, closes = span_of(new.series), int(new.times.min()) - 1, int(new.times.max())
        if self.listing and (reached := self.listing.reaching(span, opens, closes)):
            for position in set(reached).intersection(self.listing.holding(np.sort(new.times))):
                block, entry = self.listing.block(position), self.listing.entries[position]
                some = new.at((new.times >= entry["earliest"]) & (new.times <= entry["latest"]))
                runs, is_own = block.runs.find(some.series)
                is_own &= (block.runs.earliest[runs] <= some.times) & (some.times <= block.runs.latest[runs])
                yield from self._of_runs(position, np.unique(runs[is_own]))
        yield from self._of_head(new.series, span, opens, closes)

    def _of_runs(self, position: int, runs: Array) -> Iterator[tuple[Array, Rows]]:
        assert self.listing
        block = self.listing.block(position)
        for some in stretches(block.runs.sizes(runs), PIECE):
            yield block.positions(runs[some]) + self.listing.starts[position], block.rows(runs[some])

    def _of_head(
        self, ids: Array | None, span: range, opens: int, closes: int
    ) -> Iterator[tuple[Array, Rows]]:
        for numbers in self.head.between(span, opens, closes):
            numbers = numbers if ids is None else numbers[np.isin(self.head.rows.series[numbers], ids)]
            yield numbers + self.first_of_head, self.head.rows.at(numbers)

    def rows_at(self, numbers: Array) -> Rows:
        """They ascend."""
        starts = self.listing.starts if self.listing else np.zeros(1, np.int64)
        cuts, parts = numbers.searchsorted(starts), []
        for position in np.flatnonzero(np.diff(cuts)).tolist():
            assert self.listing
            own = numbers[cuts[position] : cuts[position + 1]] - starts[position]
            parts += [rows.at(at) for _, rows, at in self.listing.block(position).pieces_with(own)]
        return Rows.joined([NO_ROWS, *parts, self.head.rows.at(numbers[cuts[-1] :] - starts[-1])])

    def have_samples(self, ids: Array, opens: int, closes: int) -> Array:
        """For each of some distinct series. Samples are read only where a run's ends do not tell."""
        found, may_have = np.zeros(len(ids), np.bool_), np.zeros(len(ids), np.bool_)
        for runs in reversed(self.places(span_of(ids), opens, closes).runs):
            if not len(unknown := np.flatnonzero(~found)):
                break
            own, is_there = runs.find(ids[unknown])
            earliest, latest = runs.earliest[own], runs.latest[own]
            reaches = is_there & (latest > opens) & (earliest <= closes)
            found[unknown], may_have[unknown[reaches]] = (
                reaches & ((earliest > opens) | (latest <= closes)),
                True,
            )
        if len(unknown := np.flatnonzero(may_have & ~found)):
            for _, rows in self.samples(ids[unknown], opens, closes):
                found[unknown] |= np.isin(ids[unknown], rows.series)
        return found

    def extent(self, ids: Array, *, invert: bool = False) -> tuple[int, int]:
        """The earliest and the latest time of some series, or of the others.

        The former is the greater if they have no sample.
        """
        ends = [(FAR, -FAR)]

        def note(runs: Runs) -> None:
            counts = np.isin(runs.series, ids, invert=invert)
            ends.append(
                (runs.earliest.min(initial=FAR, where=counts), runs.latest.max(initial=-FAR, where=counts))
            )

        for segment in self.head.segments:
            note(segment.index(self.head).runs)
        if listing := self.listing:  # from either end, until no block can reach further
            for side, (name, sign) in enumerate((("earliest", 1), ("latest", -1))):
                for position in (sign * listing.entries[name]).argsort().tolist():
                    if sign * listing.entries[name][position] >= min(sign * each[side] for each in ends):
                        break
                    note(listing.block(position).runs)
        return int(min(first for first, _ in ends)), int(max(last for _, last in ends))

    @cached_property
    def mark(self) -> Mark:
        bounds = [segment.bounds for segment in self.head.segments]
        times = min((it[2] for it in bounds), default=FAR), max((it[3] for it in bounds), default=-FAR)
        blocks = self.listing.entries if self.listing else np.zeros(0, ENTRY)
        return Mark(self.head.lineage, self.head.rows.size, times, blocks)

    def changes(self, earlier: Mark, ids: range, opens: int, closes: int) -> Changes:
        """Of those series in `(opens, closes]`. Samples that have only moved to another block count too."""
        mark, head, spans = self.mark, self.head, list[tuple[int, int]]()
        for ours, theirs in ((mark.blocks, earlier.blocks), (earlier.blocks, mark.blocks)):
            if ours is not theirs and ours.tobytes() != theirs.tobytes():
                spans += ours[~np.isin(ours["number"], theirs["number"])][["earliest", "latest"]].tolist()
        has_grown = mark.lineage is not None and mark.lineage == earlier.lineage and mark.rows >= earlier.rows
        spans += [] if has_grown else [mark.times, earlier.times]
        since = min((first for first, last in spans if first <= closes and last > opens), default=FAR)
        added = head.between(ids, opens, closes, earlier.rows) if has_grown else ()
        return Changes(since, Rows.joined([head.rows.at(numbers) for numbers in added]))
