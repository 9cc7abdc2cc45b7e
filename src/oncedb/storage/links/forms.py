"""Links and backward indexes as the arrays of their files, and back. What comes back is verified.

Some forms save room, where restoring them is quick:

- If the parents' keys count up by one, a child's key gives its parent's row. The file has only a checksum.
- If children with one parent tend to lie together, the file has the first row and the length of each run.
- If children lie in their parents' order, the file has how many each parent has.
  That gives the backward index too, whose own file is empty.

Any other backward index that is quick to build and would be a notable part of the database has no file.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from oncedb.columns.integers import is_ascending
from oncedb.columns.surveys import Survey, Surveyor
from oncedb.columns.tables import Children, Link, LinkKey
from oncedb.columns.vectors import INT128, Array, Flat, Packed
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import INTEGER
from oncedb.errors import FileError
from oncedb.storage.extents import surveyed, surveyed_numbers
from oncedb.storage.links.files import Item
from oncedb.storage.media.system import run_all
from oncedb.storage.tables import StoredTable

_LEAST_ROWS, _MOST_ROWS = 1 << 16, 1 << 24  # fewer save little, and more are better mapped than restored
_QUICKLY_RESTORED = 1 << 22  # rows; a longer link delays a first query, so it must save much
_NOTABLE_SHARE = 0.02
_REBUILT_ROWS = range(1 << 20, 1 << 23)  # for fewer, compiling takes longer than the work
_LEAST_RUN = 4  # rows, on average
_ROWS_AT_ONCE, _RUNS_AT_ONCE = 1 << 18, 1 << 14
_TESTED_AT_ONCE = 1 << 20


class LinkTools(Protocol):
    """What reading a link takes from the engine."""

    surveyor: Surveyor | None

    def check(self, link: Link) -> bool:
        """Whether generated code may follow its row numbers without looking."""

    def count_from(self, keys: Flat, first: int, limit: int) -> Packed:
        """Each key's distance from `first`. The keys need not be verified."""

    def row_numbers(self, count: int) -> Array:
        """Room for them, which outlives the statement."""


@dataclass(frozen=True)
class Sides:
    """A link's tables, and how many rows each had when it was made."""

    key: LinkKey
    child: StoredTable
    parent: StoredTable
    child_rows: int
    parent_rows: int

    def counted_keys(self) -> tuple[Flat, int] | None:
        """The children's keys, unverified, and the first parent's. None unless both are plain integers."""
        try:
            ours = self.child.unverified(self.key.child_fields[0])
            theirs = self.parent.unverified(self.key.parent_fields[0])
        except FileError:
            return None
        if not (isinstance(ours, Flat) and isinstance(theirs, Flat) and len(theirs)):
            return None
        if not ours.type.is_ordinal or INT128 in (ours.data.dtype, theirs.data.dtype):
            return None
        return replace(ours, data=ours.data[: self.child_rows]), int(theirs.data[0])


def compact_parents(item: Item, link: Link, sides: Sides, database_size: int) -> Item:
    if counted := _as_counted(item, sides, database_size):
        return counted
    if link.children and link.children.rows is None and is_worth_rebuilding(sides, database_size):
        families = np.diff(link.children.offsets)
        if link.children.offsets[-1] == sides.child_rows and families.max() <= np.iinfo(np.uint8).max:
            return replace(item, facts={**item.facts, "families": 1}, arrays=[families.astype(np.uint8)])
    return item


def is_worth_rebuilding(sides: Sides, database_size: int) -> bool:
    """Of a row number for each child."""
    return sides.child_rows in _REBUILT_ROWS and 4 * sides.child_rows >= database_size * _NOTABLE_SHARE


def _as_counted(item: Item, sides: Sides, database_size: int) -> Item | None:
    key, parent = sides.key, sides.parent
    if len(key.child_fields) > 1 or sides.child.deleted or parent.deleted:
        return None
    known = parent.statistics(key.parent_fields[0])
    low, high = known.bounds if known.bounds and known.ascending else (0, -1)
    if (
        high - low + 1 == parent.rows
        and _LEAST_ROWS <= sides.child_rows <= _MOST_ROWS
        and (sides.child_rows <= _QUICKLY_RESTORED or item.size >= database_size * _NOTABLE_SHARE)
        and sides.counted_keys()
    ):
        return replace(item, facts={**item.facts, "counted": _digest(item.arrays[0])}, arrays=())
    return None


def compact_children(item: Item, children: Children) -> Item:
    if (rows := children.rows) is None or not _LEAST_ROWS <= len(rows) <= _MOST_ROWS:
        return item
    pieces = [rows[at : at + _ROWS_AT_ONCE] for at in range(0, len(rows), _ROWS_AT_ONCE)]
    if sum(np.count_nonzero(np.diff(piece) != 1) + 1 for piece in pieces) * _LEAST_RUN > len(rows):
        return item
    starts = [np.append(0, np.flatnonzero(np.diff(piece) != 1) + 1) for piece in pieces]
    firsts = np.concatenate([piece[at] for piece, at in zip(pieces, starts, strict=True)])
    lengths = np.concatenate(
        [np.diff(at, append=len(piece)) for piece, at in zip(pieces, starts, strict=True)]
    )
    return replace(
        item, arrays=[item.arrays[0], firsts.view(np.uint8), lengths.astype(np.int32).view(np.uint8)]
    )


def read_link(item: Item, sides: Sides, tools: LinkTools) -> Link | None:
    facts, rows, limit = item.facts, sides.child_rows, sides.parent_rows
    if (facts.get("rows"), facts.get("limit")) != (rows, limit):
        return None
    if facts.get("families"):
        return _from_families(item, sides, tools)
    if item.arrays:
        packed = Packed(item.arrays[0], rows, limit, bool(facts.get("nullable")))
    elif (counted := _counted(facts, sides, tools)) is not None:
        packed = counted
    else:
        return None
    if len(packed.data) * 8 < rows * packed.bits:
        return None
    packed = replace(packed, ascending=bool(facts.get("ascending")))
    link = Link(packed, facts.get("orphans", 0), facts.get("null_keys", 0))
    if item.checksums:
        found, survey = surveyed_numbers(packed, tools.surveyor)
        if [found] != [*item.checksums]:
            return None
        if survey:
            in_order = not packed.ascending or (survey.ascending and not packed.nullable)
            return link if in_order and survey.extremes()[1] < limit + packed.nullable else None
    is_proven = not item.arrays and not packed.ascending  # by the way that it was made
    return link if is_proven or tools.check(link) else None


def _from_families(item: Item, sides: Sides, tools: LinkTools) -> Link | None:
    if [len(array) for array in item.arrays] != [sides.parent_rows] or not item.is_intact():
        return None
    if item.arrays[0].sum(dtype=np.int64) != sides.child_rows:
        return None
    rows, filled = tools.row_numbers(sides.child_rows), 0
    for at in range(0, sides.parent_rows, _RUNS_AT_ONCE):
        sizes = item.arrays[0][at : at + _RUNS_AT_ONCE]
        some = np.arange(at, at + len(sizes), dtype=np.int32).repeat(sizes)
        rows[filled : (filled := filled + len(some))] = some
    packed = tools.count_from(Flat(INTEGER, rows), 0, sides.parent_rows)
    offsets = tools.row_numbers(sides.parent_rows + 1)
    offsets[0] = 0
    item.arrays[0].cumsum(dtype=np.int32, out=offsets[1:])
    return Link(replace(packed, ascending=True), 0, 0, Children(offsets, None))


def read_children(item: Item, link: Link, sides: Sides, tools: LinkTools) -> Children | None:
    if not item.arrays:
        return link.children
    if len(item.arrays) > 3 or any(len(array) % 4 for array in item.arrays):
        return None
    if (surveys := _surveys(item, tools)) is None:
        return None
    offsets, *listed = (array.view(np.int32) for array in item.arrays)
    if len(offsets) != sides.parent_rows + 1 or offsets[0] != 0:
        return None
    if not (surveys[0].ascending if surveys[0] else _throughout(offsets, is_ascending)):
        return None
    if (count := int(offsets[-1])) > sides.child_rows:
        return None
    if not listed:
        return Children(offsets, None) if count == sides.child_rows else None
    rows = listed[0] if len(listed) == 1 else _spelled_runs(listed[0], listed[1], count, tools)
    if rows is None or len(rows) != count:
        return None
    if len(listed) == 1 and surveys[1]:
        least, greatest = surveys[1].extremes()
        in_range = least >= 0 and greatest < sides.child_rows
    else:
        in_range = _throughout(rows.view(np.uint32), lambda piece: piece.max() < sides.child_rows)
    return Children(offsets, rows) if in_range else None


def _surveys(item: Item, tools: LinkTools) -> list[Survey | None] | None:
    """One for each array of a backward index, where it can be had. None if the item is not intact."""
    if not item.checksums:  # it was made in this process
        return [None] * len(item.arrays)
    found = [surveyed(array.view(np.int32), tools.surveyor) for array in item.arrays]
    return [survey for _, survey in found] if [sums for sums, _ in found] == [*item.checksums] else None


def _throughout(values: Array, holds: Callable[[Array], object]) -> bool:
    """Tests pieces that overlap by one value, on all cores."""
    starts = range(0, len(values), _TESTED_AT_ONCE)
    return all(run_all([partial(holds, values[at : at + _TESTED_AT_ONCE + 1]) for at in starts]))


def _counted(facts: Mapping[str, int], sides: Sides, tools: LinkTools) -> Packed | None:
    if (keys := sides.counted_keys()) is None or len(keys[0]) != sides.child_rows:
        return None
    packed = tools.count_from(*keys, sides.parent_rows)
    return packed if _digest(packed.data) == facts.get("counted") else None


def _digest(data: Array) -> int:
    return xxh3_64_intdigest(data.data) >> 3


def _spelled_runs(firsts: Array, lengths: Array, count: int, tools: LinkTools) -> Array | None:
    if len(firsts) != len(lengths) or lengths.min(initial=1) < 1 or lengths.sum(dtype=np.int64) != count:
        return None
    rows, filled = tools.row_numbers(count), 0
    for at in range(0, len(firsts), _RUNS_AT_ONCE):
        some = lengths[at : at + _RUNS_AT_ONCE]
        ends = some.cumsum(dtype=np.int32)
        shifts = (firsts[at : at + _RUNS_AT_ONCE] - (ends - some)).repeat(some)
        np.add(shifts, np.arange(len(shifts), dtype=np.int32), out=rows[filled : filled + len(shifts)])
        filled += len(shifts)
    return rows
