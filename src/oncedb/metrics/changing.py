"""Changes the samples of a table, whether they are in its head or in blocks.

New samples go to the head. When that has enough for each series, it is *sealed*: it becomes blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oncedb.columns.vectors import Array, Flat, Relation, padded
from oncedb.metrics.blocks.listing import Listing
from oncedb.metrics.blocks.merging import cut, merged
from oncedb.metrics.directory import Directory
from oncedb.metrics.head import Head
from oncedb.metrics.runs import FAR, NO_ROWS, Rows
from oncedb.metrics.sample_table import SampleTable
from oncedb.metrics.schema import SAMPLES, SERIES, TIME_FIELD
from oncedb.storage import Snapshot, StoredTable, Transaction

LEAST_SEALED, MOST_IN_HEAD = 1 << 15, 1 << 21  # rows
LEAST_RUN = 16  # samples for each series, on average
MOST_UNWRITTEN = 1 << 26  # bytes of blocks, which may yet be merged in memory

_SLOTS = 1 << 21  # only those that are used take memory


class _Newest:
    """For each series, a time that none of its samples in the head is after. Most new samples are."""

    def __init__(self) -> None:
        self.version, self.series = "", 0  # of the table, and about how many its head has
        self._times = np.zeros(_SLOTS, np.int64)  # after -FAR

    @staticmethod
    def of(table: StoredTable) -> _Newest:
        known = table.derived.get(_Newest)
        if not isinstance(known, _Newest) or known.version != table.version:
            known = _Newest()
            for rows in _pieces(table):
                known.note(rows.in_order())
            known.version, table.derived[_Newest] = table.version, known
        return known

    def note(self, rows: Rows) -> None:
        """They are in order."""
        lasts = np.flatnonzero(np.append(rows.series[1:] != rows.series[:-1], rows.size > 0)[: rows.size])
        slots = rows.series[lasts].astype(np.int64) % _SLOTS
        self.series += len(slots) - int(np.count_nonzero(self._times[slots]))
        np.maximum.at(self._times, slots, rows.times[lasts].clip(-FAR + 1, FAR) + FAR)

    def may_have(self, rows: Rows) -> bool:
        return bool((rows.times + FAR <= self._times[rows.series.astype(np.int64) % _SLOTS]).any())


def _pieces(table: StoredTable) -> Iterator[Rows]:
    """Of its head."""
    for first in range(0, table.rows, MOST_IN_HEAD):
        head, span = Head.of(table), slice(first, first + MOST_IN_HEAD)
        yield head.rows.at(span) if head.usable is None else head.rows.at(span).at(head.usable[span])


def _has_far_times(table: StoredTable) -> bool:
    """No block can hold those. Its statistics may still count what was deleted or updated."""
    earliest, latest = table.statistics(TIME_FIELD).bounds or (0, 0)
    if -FAR < earliest <= latest < FAR:
        return False
    return any(((rows.times <= -FAR) | (rows.times >= FAR)).any() for rows in _pieces(table))


class SampleWriter:
    """Nothing is lost or complete until `finish`. Row numbers are those of a `Directory`."""

    def __init__(self, transaction: Transaction, name: str, check: Callable[[], None]) -> None:
        """`check` is called now and then, and may raise."""
        self._transaction, self._name, self._check = transaction, name, check
        self.listing = Listing(transaction.snapshot(), self.table)
        self.emptied: Snapshot | None = None  # when deleting last left the head without rows

    @property
    def table(self) -> StoredTable:
        return self._transaction.snapshot().table(self._name)

    @property
    def directory(self) -> Directory:
        return Directory(Head.of(self.table), self.listing)

    def put(self, rows: Rows, is_wanted: Array) -> int:
        """They are in order, one for an instant. Those that are not wanted only remove what is stored there.

        Returns how many were new.
        """
        in_head = _Newest.of(self.table).may_have(rows)
        directory = self.directory if in_head else Directory(Head(NO_ROWS), self.listing)
        is_new, replaced = is_wanted.copy(), [np.zeros(0, np.int64)]
        for numbers, positions, values in directory.rivals(rows):
            self._check()
            stays = is_wanted[positions] & (values.view(np.int64) == rows.values[positions].view(np.int64))
            is_new[positions[stays]] = False
            replaced.append(numbers[~stays])
        self.delete(np.sort(np.concatenate(replaced)))
        self.append(new := rows if is_new.all() else rows.at(is_new))
        return new.size

    def append(self, rows: Rows = NO_ROWS) -> None:
        """They are in order. Even without any, it seals a head that is due."""
        (newest := _Newest.of(table := self.table)).note(rows)
        due = min(max(LEAST_SEALED, LEAST_RUN * newest.series), MOST_IN_HEAD)
        if table.rows + rows.size >= due and self._can_seal(table):
            self._seal(table, rows)
        elif rows.size:
            vectors = (
                Flat(field.type, padded(each)) for field, each in zip(SAMPLES.fields, rows, strict=True)
            )
            self._transaction.append(self._name, [Relation(tuple(vectors), rows.size)], threads=1)
            newest.version = self.table.version

    def _can_seal(self, table: StoredTable) -> bool:
        """Not if it has been given anything that needs plain rows."""
        schema = table.schema
        keys = {(key.fields, key.parent, key.parent_fields) for key in schema.foreign_keys}
        return (
            table.fields == SAMPLES.fields
            and not (schema.unique_keys or schema.indexes or schema.partitioned_by or schema.rules)
            and keys <= {((0,), SERIES.name, (0,))}  # the one that a load keeps without a check
            and not any(map(schema.allows_null, range(len(table.fields))))
            and not self._transaction.snapshot().references_to(table.name)
            and not _has_far_times(table)
        )

    def _seal(self, table: StoredTable, new: Rows) -> None:
        pieces, last = _pieces(table), NO_ROWS
        for piece in pieces:  # the last one takes the new rows along
            self._add_blocks(last.in_order())
            last = piece
        self._add_blocks(Rows.joined([last, new]).in_order() if last.size else new)
        if table.rows:
            self._transaction.empty(self._name)
        for outdated in (Head, _Newest):
            table.derived.pop(outdated, None)

    def _add_blocks(self, rows: Rows) -> None:
        """They are in order."""
        for first in range(0, rows.size, 2 * MOST_IN_HEAD):
            self._check()
            blocks = list(cut(rows.at(slice(first, first + 2 * MOST_IN_HEAD))))
            self._change(merged(self.listing.changed([], blocks), self._check))

    def drop(self, positions: Sequence[int]) -> None:
        """Whole blocks."""
        self._change(self.listing.changed(positions, []))

    def delete(self, numbers: Array) -> None:
        """They ascend. Each costs its block."""
        listing = self.listing
        cuts = numbers.searchsorted(listing.starts)
        for position in np.flatnonzero(np.diff(cuts)).tolist():
            own = numbers[cuts[position] : cuts[position + 1]] - listing.starts[position]
            left = listing.block(position).without(own, self._check)
            place = np.flatnonzero(self.listing.entries["number"] == listing.entries["number"][position])
            self._change(self.listing.changed(place.tolist(), [left] if left else []))
        if len(in_head := numbers[cuts[-1] :] - listing.starts[-1]):
            self._transaction.delete(self._name, padded(in_head, np.int32))
            if not self.table.rows:
                self.emptied = self._transaction.snapshot()

    def _change(self, listing: Listing) -> None:
        self.listing = listing
        if sum(len(block.data) for block in listing.unwritten.values()) > MOST_UNWRITTEN:
            self.finish()

    def finish(self) -> None:
        self.listing.write(self._transaction)
        self.listing = Listing(self._transaction.snapshot(), self.table)

    def unseal(self) -> None:
        """Makes plain rows of its blocks, in the order in which a scan gives them."""
        scan = SampleTable(self._transaction.snapshot(), self._name).morsels(range(len(SAMPLES.fields)), ())
        self._transaction.empty(self._name)
        self._transaction.append(self._name, (self._check() or read() for read in scan if read))
        self.drop(range(len(self.listing)))
        self.finish()
