"""Choosing how a run reads a resident table: by blocks, through an index, or along a link backward."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oncedb.columns.sizes import spans
from oncedb.columns.tables import ZONE_ROWS, Children, LinkKey, ResidentTable, Restriction, RowNumber
from oncedb.columns.vectors import Array
from oncedb.data_classes import dataclass
from oncedb.execution.arrays.key_sets import Bitmap, KeySet
from oncedb.execution.kernels.row_scan import whole
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.operators.scan.restrictions import FieldFilter, index_positions, passing_zones
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run

# What it costs to reach a row, against scanning and testing one.
ADJACENT_COST = 4.0
SCATTERED_COST = 40.0

ROW_NUMBER = -1  # in place of a field


@dataclass(frozen=True, eq=False)
class AccessPath:
    """The rows to read: `ranges` of the table, of `listed`, or of the `parents` that pass the `driver`."""

    ranges: Array
    rows: float
    listed: Array | None = None
    driver: Condition | None = None
    parents: Bitmap | None = None
    origin: object = None  # the join whose keys chose the listed rows or the parents, or left nothing
    is_empty: bool = False
    blocks: Sequence[tuple[object, Array]] = ()  # those left after each filter, with its origin


@dataclass(frozen=True, eq=False)
class AccessOptions:
    """What a scan's conditions offer."""

    keyed: Sequence[Condition]  # those that test a join's keys
    filters: Sequence[FieldFilter]
    drivers: Mapping[Condition, LinkKey | RowNumber]  # those whose keys are row numbers, and of what
    may_use_index: bool


def cheapest_path(
    run: Run,
    table: ResidentTable,
    partitions: Sequence[int] | None,
    keys: Sequence[KeySet],
    operands: Sequence[Restriction | KeySet],
    options: AccessOptions,
) -> AccessPath:
    """`keys` and `operands` are this run's for each of the options' keyed conditions and filters."""
    for condition, found in zip(options.keyed, keys, strict=True):
        if not found.count:
            return AccessPath(whole(0), 0, origin=condition.origin, is_empty=True)
    every = list(zip(options.filters, operands, strict=True))
    best = _by_zones(table, filters := [pair for pair in every if pair[0].field != ROW_NUMBER])
    for each, operand in every:
        if each.field == ROW_NUMBER and isinstance(operand, Restriction):
            low = operand.low if isinstance(operand.low, int) else 0
            ranges = best.ranges.clip(low, operand.high + 1 if isinstance(operand.high, int) else None)
            ranges = ranges[ranges[:, 0] < ranges[:, 1]]
            best = replace(best, ranges=ranges, rows=_rows_in(ranges))
    if partitions is not None and len(partitions) < len(table.partitions()):
        ranges = _common_ranges(best.ranges, [table.partition_ranges(position) for position in partitions])
        best = replace(best, ranges=ranges, rows=_rows_in(ranges))
    cost = best.rows
    for each, operand in filters if options.may_use_index else ():
        if (index := table.index(each.field)) and (restriction := each.restriction(operand)):
            if (positions := index_positions(index, restriction)) is None:
                continue
            children = Children(index.offsets, index.rows)
            price = _count(children, positions) * SCATTERED_COST + len(index.unlisted) * ADJACENT_COST
            if price < cost:
                listed = rows_of(run, children, np.asarray(positions, np.int64), index.unlisted)
                cost, best = price, AccessPath(whole(len(listed)), len(listed), listed, origin=each.origin)
    for condition, found in zip(options.keyed, keys, strict=True):
        slot, bitmap = options.drivers.get(condition), found.bitmap
        if slot is None or bitmap is None or bitmap.low < 0:
            continue
        link = run.catalog.link(slot) if isinstance(slot, LinkKey) else None
        parents = link.parents.limit if link else table.rows
        rows = table.rows * (bitmap.share_of(link.parents) if link else bitmap.count / max(parents, 1))
        price = rows * (1 if link is None else ADJACENT_COST if link.parents.ascending else SCATTERED_COST)
        if price >= cost:
            continue
        if link and not link.children and isinstance(slot, LinkKey):
            run.wanted_children.add(slot)
        else:
            span = whole(max(min(bitmap.span, parents - bitmap.low), 0))
            cost = price
            best = AccessPath(span, rows, driver=condition, parents=bitmap, origin=condition.origin)
    return best


def _by_zones(
    table: ResidentTable, filters: Sequence[tuple[FieldFilter, Restriction | KeySet]]
) -> AccessPath:
    """The blocks that may hold a passing row."""
    stages: list[tuple[object, Array]] = []
    for each, operand in filters if table.rows > ZONE_ROWS else ():
        if (zones := table.zones(each.field)) and (restriction := each.restriction(operand)):
            passing = passing_zones(zones, table.vector(each.field), restriction)
            if passing is not None and not passing.all():
                stages.append((each.origin, passing & stages[-1][1] if stages else passing))
    if not stages:
        return AccessPath(whole(table.rows), table.rows)
    edges = np.flatnonzero(np.diff(stages[-1][1], prepend=False, append=False))
    ranges = np.minimum(edges * ZONE_ROWS, table.rows).reshape(-1, 2)
    return AccessPath(ranges, _rows_in(ranges), blocks=stages)


def _rows_in(ranges: Array) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())


def _common_ranges(ranges: Array, parts: Sequence[Array]) -> Array:
    """What lies both in one of `ranges` and in one of the parts, which do not overlap each other."""
    ours, theirs = ranges.ravel(), np.sort(np.concatenate([ranges[:0], *parts]).ravel())
    edges = np.union1d(ours, theirs)
    inside = (ours.searchsorted(edges, "right") & theirs.searchsorted(edges, "right") & 1).astype(bool)
    common: Array = edges[np.diff(inside, prepend=False)].reshape(-1, 2)
    return common


def _count(children: Children, positions: Array | range) -> int:
    offsets = children.offsets
    if isinstance(positions, range):
        return int(offsets[positions.stop] - offsets[positions.start])
    return int((offsets[positions + 1] - offsets[positions]).sum())


def rows_of(run: Run, children: Children, parents: Array, later: range = range(0)) -> Array:
    """The children of some parents, in the table's order, and then some `later` rows."""
    offsets, filled = children.offsets, 0

    def count(span: slice) -> int:
        return _count(children, parents[span])

    every = run.memory.spillable(count(slice(None)) + len(later), np.int32, TABLES)
    rows = every[: len(every) - len(later)]
    every[len(rows) :] = np.arange(later.start, later.stop)
    for span in spans(len(parents), count, run.memory.piece // 32):
        starts = offsets[parents[span]]
        lengths = offsets[parents[span] + 1] - starts
        places = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
        places = places + np.arange(len(places))
        rows[filled : filled + len(places)] = places if children.rows is None else children.rows[places]
        filled += len(places)
    rows.sort()
    return every
