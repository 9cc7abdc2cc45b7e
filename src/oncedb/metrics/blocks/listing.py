"""The blocks of a table, in order of their earliest times. One is opened when it is first read."""

from __future__ import annotations

import secrets
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
from xxhash import xxh3_64_intdigest

from oncedb.caching import cached_property
from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.errors import FileError
from oncedb.functions.batches import data_of
from oncedb.metrics.blocks.block import PIECE, Block, directory_size
from oncedb.metrics.runs import FAR, stretches
from oncedb.storage import Snapshot, StoredTable, Transaction

# What the listing has for each block. `least` and `greatest` are series, and the checksum is the directory's.
_FIELDS = "number", "size", "runs", "samples", "least", "greatest", "earliest", "latest", "checksum"
ENTRY = np.dtype([(name, np.int64) for name in _FIELDS])


class _Extents:
    """Entries, with their bounds as lists, which are the quicker to search for one query."""

    def __init__(self, entries: Array) -> None:
        self.entries, self.earliest = entries, entries["earliest"].tolist()
        self.reached = np.maximum.accumulate(entries["latest"]).tolist()  # by each, or one before it
        self.rest = entries[["least", "greatest", "latest"]].tolist()


_NO_ENTRIES = _Extents(np.zeros(0, ENTRY))


class Listing:
    """It never changes. A copy may have `unwritten` blocks, by number."""

    def __init__(self, snapshot: Snapshot, table: StoredTable) -> None:
        self._snapshot, self._table = snapshot, table
        self._extents = _extents_of(table)
        self.entries = self._stored = self._extents.entries
        self.unwritten: Mapping[int, Block] = {}

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def starts(self) -> Array:
        """The row number of each block's first sample, and then how many samples there are."""
        return np.append(0, self.entries["samples"].cumsum())

    def reaching(self, ids: range, opens: int, closes: int) -> list[int]:
        """The positions of the blocks that may have some of those series in `(opens, closes]`."""
        extents = self._extents
        first, end = bisect(extents.reached, opens), bisect(extents.earliest, closes)
        return [
            position
            for position, (least, greatest, latest) in enumerate(extents.rest[first:end], first)
            if least < ids.stop and greatest >= ids.start and latest > opens
        ]

    def holding(self, times: Array) -> list[int]:
        """The positions of the blocks that some of those times, which ascend, fall into."""
        first, end = (
            times.searchsorted(self.entries["earliest"]),
            times.searchsorted(self.entries["latest"], "right"),
        )
        return (first < end).nonzero()[0].tolist()

    def block(self, position: int) -> Block:
        entry = self.entries[position].item()
        if new := self.unwritten.get(entry[0]):
            return new
        stored = self._snapshot.block(self._table, entry[0])
        if (key := (Block, entry)) not in stored.derived:
            stored.derived[key] = _verified(stored, entry)
        return cast(Block, stored.derived[key])

    def verified(self, check: Callable[[], None]) -> Iterator[Array]:
        """Reads each block whole, and gives its series."""
        for position, number in enumerate(self.entries["number"].tolist()):
            self._snapshot.block(self._table, number).vector(0)
            runs = np.arange((block := self.block(position)).run_count)
            for some in stretches(block.runs.sizes(runs), PIECE):
                check()
                block.rows(runs[some])
            yield block.runs.series

    def changed(self, removed: Sequence[int], added: Sequence[Block]) -> Listing:
        if not removed and not added:
            return self
        new = {secrets.randbits(62): block for block in added}  # a number is never used again
        rows = np.array([(number, *_described(block)) for number, block in new.items()], ENTRY)
        entries = np.append(np.delete(self.entries, list(removed)), rows)
        gone = set(self.entries["number"][list(removed)].tolist())
        unwritten = {number: block for number, block in self.unwritten.items() if number not in gone}
        changed = Listing(self._snapshot, self._table)
        changed._extents = _Extents(entries[entries["earliest"].argsort(kind="stable")])
        changed.entries, changed.unwritten = changed._extents.entries, unwritten | new
        return changed

    def write(self, transaction: Transaction) -> None:
        if self.entries is not self._stored:
            words = self.entries.view(np.int64).reshape(-1, len(_FIELDS))
            transaction.set_blocks(self._table.name, words, {n: it.data for n, it in self.unwritten.items()})


def _described(block: Block) -> tuple[int, ...]:
    """Its entry, but for the number."""
    runs, checksum = block.runs, xxh3_64_intdigest(block.data[: directory_size(block.run_count)].data) >> 1
    bounds = runs.series[0], runs.series[-1], runs.earliest.min(), runs.latest.max()
    return len(block.data), block.run_count, int(runs.starts[-1]), *map(int, bounds), checksum


def _verified(stored: StoredTable, entry: tuple[int, ...]) -> Block:
    data = data_of(stored.unverified(0)).view(np.uint8)
    block = Block(data, entry[_FIELDS.index("runs")], stored.file_of(stored.column(0)))
    if directory_size(block.run_count) > len(data) or _described(block) != entry[1:]:
        raise block.damaged()
    if not block.is_well_formed():
        raise block.damaged()
    return block


def _extents_of(table: StoredTable) -> _Extents:
    if (column := table.blocks) is None:
        return _NO_ENTRIES
    version, extents = cast(tuple[str, _Extents], table.derived.get(Listing, ("", _NO_ENTRIES)))
    if version != column.record.version:
        words = data_of(column.vector())
        known = words[: len(words) - len(words) % len(_FIELDS)].view(ENTRY).copy()
        limits = {"runs": (1, MAX_ROWS), "samples": (1, MAX_ROWS), "least": (-(2**31), 2**31 - 1)}
        limits |= {"greatest": limits["least"], "earliest": (-FAR, FAR), "latest": (-FAR, FAR)}
        are_within = (((low <= known[it]) & (known[it] <= high)).all() for it, (low, high) in limits.items())
        if not len(known) or not all(are_within) or (np.diff(known["earliest"]) < 0).any():
            raise FileError(f"{table.file_of(column)} is damaged: it is not a list of blocks")
        table.derived[Listing] = column.record.version, (extents := _Extents(known))
    return extents
