"""`samples` as SQL reads it once it has blocks: a stream of their runs, and then of the head."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.gathering import concat_flat, take
from oncedb.columns.integers import flat_dtype
from oncedb.columns.tables import Field, Restriction, Statistics, StreamedTable
from oncedb.columns.vector_table import live_flags
from oncedb.columns.vectors import Array, Flat, Relation, padded
from oncedb.datatypes.types import BIGINT
from oncedb.metrics.blocks.block import Block
from oncedb.metrics.blocks.listing import Listing
from oncedb.metrics.directory import EVERY_SERIES, Directory
from oncedb.metrics.runs import FAR, stretches
from oncedb.metrics.schema import SERIES_FIELD, TIME_FIELD, VALUE_FIELD
from oncedb.storage import Snapshot

_MORSEL = 1 << 17  # samples
_BOUNDS = ("least", "greatest"), ("earliest", "latest")  # of the first two fields, in a listing


class SampleTable(StreamedTable):
    """PromQL reads it so even while it has no blocks."""

    def __init__(self, snapshot: Snapshot, name: str, *, numbered: bool = False) -> None:
        self._snapshot, self._head = snapshot, snapshot.table(name)
        self.fields = (*self._head.fields, Field("row", BIGINT)) if numbered else self._head.fields

    @cached_property
    def directory(self) -> Directory:
        return Directory.of(self._snapshot, self._head)

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self._snapshot, self._head)

    @cached_property
    def rows(self) -> int:
        return int(self._listing.starts[-1]) + self._head.rows - self._head.deleted

    def statistics(self, field: int) -> Statistics:
        if field == len(self._head.fields):
            return Statistics(nullable=False, distinct=self.rows)
        own, entries = self._head.statistics(field), self._listing.entries
        if not len(entries) or field >= len(_BOUNDS):
            return Statistics(own.nullable, own.bounds, own.distinct)
        low, high = (entries[name] for name in _BOUNDS[field])
        ends = int(low.min()), int(high.max()), *(own.bounds or ())
        runs = entries["runs"]
        distinct = runs.max() if field == SERIES_FIELD else (entries["samples"] / runs).sum()
        return Statistics(own.nullable, (min(ends), max(ends)), float(distinct))

    def morsels(
        self, fields: Sequence[int], restrictions: Sequence[Restriction]
    ) -> Iterator[Callable[[], Relation] | None]:
        listing, ids, span, opens, closes = self._listing, *_wanted(restrictions)
        reached = listing.reaching(span, opens, closes)
        yield from [None] * (len(listing) - len(reached))
        for position in reached:
            block = listing.block(position)
            runs = block.runs.during(opens, closes, ids)
            runs = runs[(block.runs.series[runs] >= span.start) & (block.runs.series[runs] < span.stop)]
            for some in stretches(block.runs.sizes(runs), _MORSEL):
                yield partial(self._of_block, fields, block, runs[some], listing.starts[position])
        for first in range(0, self._head.rows, _MORSEL):
            yield partial(self._of_head, fields, first)

    def _of_block(self, fields: Sequence[int], block: Block, runs: Array, first: int) -> Relation:
        sizes = block.runs.sizes(runs)
        if {TIME_FIELD, VALUE_FIELD}.isdisjoint(fields):  # nothing need be unpacked
            columns = [padded(block.runs.series[runs].repeat(sizes))] if SERIES_FIELD in fields else []
        else:
            columns = list(block.rows(runs))
        arrays = (columns[at] if at < 3 else padded(block.positions(runs) + first) for at in fields)
        vectors = (Flat(self.fields[at].type, array) for at, array in zip(fields, arrays, strict=True))
        return Relation(tuple(vectors), int(sizes.sum()))

    def _of_head(self, fields: Sequence[int], first: int) -> Relation:
        head, rows = self._head, np.arange(first, min(first + _MORSEL, self._head.rows))
        rows = rows if (live := live_flags(head)) is None else rows[live[rows]]
        vectors = []
        for at in fields:
            if at == len(head.fields):
                vectors.append(Flat(BIGINT, padded(rows + self._listing.starts[-1])))
                continue
            vector = concat_flat([take(head.vector(at), rows)], flat_dtype(head.fields[at].type))
            has_flags = head.statistics(at).nullable and vector.valid is None
            valid = padded(np.ones(len(rows), np.uint8)) if has_flags else vector.valid
            vectors.append(Flat(vector.type, vector.data, valid))
        return Relation(tuple(vectors), len(rows))


def _wanted(restrictions: Sequence[Restriction]) -> tuple[Array | None, range, int, int]:
    """Some series or all, a range that they are in, and the edges of a window."""
    of_series, of_time = ([it for it in restrictions if it.field == at] for at in (SERIES_FIELD, TIME_FIELD))
    least, greatest = _narrowed(EVERY_SERIES.start, EVERY_SERIES.stop - 1, of_series)
    earliest, latest = _narrowed(-FAR, FAR, of_time)
    lists = [np.array(it.values, np.int64) for it in of_series if it.values is not None]
    ids = np.unique(lists[-1][(lists[-1] >= least) & (lists[-1] <= greatest)]) if lists else None
    return ids, range(least, greatest + 1), earliest - 1, latest


def _narrowed(low: int, high: int, restrictions: Sequence[Restriction]) -> tuple[int, int]:
    bounds = [(it.low, it.high) for it in restrictions]
    bounds += [(it.values[0], it.values[-1]) for it in restrictions if it.values is not None]
    for least, greatest in bounds:
        low = max(low, int(least)) if isinstance(least, int | np.integer) else low
        high = min(high, int(greatest)) if isinstance(greatest, int | np.integer) else high
    return low, high
