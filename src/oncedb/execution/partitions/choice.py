"""Which of a table's partitions one scan reads."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb import functions
from oncedb.errors import ConversionError, InvalidInputError, OutOfRangeError
from oncedb.execution.collecting import collect
from oncedb.execution.partitions.errands import Key
from oncedb.execution.pipeline import Stream
from oncedb.execution.row_scan import RowScan
from oncedb.execution.run import Late, Run, fixed
from oncedb.execution.scope import Derived, Gathered, Scope
from oncedb.execution.selection import Condition
from oncedb.plan.datum import from_datums, to_datums
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Scan
from oncedb.plan.tables import LinkKey, ResidentTable, Slot, Table
from oncedb.plan.types import INTEGER, Datum, SqlType


class PartitionChoice:
    """The scan's own conditions on the partition key are run over the list of keys, to see which pass."""

    def __init__(self, scan: Scan, table: Table, batch: Late[Sequence[Key]] | None) -> None:
        """`batch` has the keys that an enclosing exchange is working on."""
        self.scan, self._table, self._batch = scan, table, batch
        self._stream: Stream | None = None
        self._passing: Late[Sequence[int]] | None = None
        self.by_key = Late(self._group)
        self.positions = Late(self._choose)

    def watch(self, stream: Stream) -> None:
        """The scan's stream, whose conditions are not all known until the plan is lowered."""
        self._stream = stream

    def passing(self, run: Run) -> Sequence[int]:
        self._passing = self._passing or self._test_keys()
        return self._passing(run)

    def _group(self, run: Run) -> dict[Key, list[int]]:
        """The passing partitions, by the part of their key that the exchange goes by."""
        assert self.scan.split
        places = [self._table.partitioned_by.index(field) for field in self.scan.split.fields]
        partitions, groups = self._table.partitions(), dict[Key, list[int]]()
        for position in self.passing(run):
            groups.setdefault(tuple(partitions[position].key[at] for at in places), []).append(position)
        return groups

    def rows(self, run: Run, key: Key) -> int:
        partitions = self._table.partitions()
        return sum(partitions[position].rows for position in self.by_key(run).get(key, ()))

    def _choose(self, run: Run) -> Sequence[int]:
        if self._batch is None:
            chosen = self.passing(run)
        else:
            chosen = sorted(
                position for key in self._batch(run) for position in self.by_key(run).get(key, ())
            )
        run.tallies[self, "read"] += len(chosen)
        return chosen

    def _follows_from_key(self, slot: Slot) -> bool:
        return set(slot.child_fields if isinstance(slot, LinkKey) else (slot,)) <= set(
            self._table.partitioned_by
        )

    def _test_keys(self) -> Late[Sequence[int]]:
        assert self._stream
        table, outer, everything = self._table, self._stream.scope, range(len(self._table.partitions()))
        columns = {column: slot for column, slot in self.scan.slots if self._follows_from_key(slot)}
        conditions = [each for each in self._stream.conditions if _reads_only(outer, each, columns)]
        if not conditions:
            return Late(lambda _: everything)
        scope = Scope()
        scope.include(outer)
        source = RowScan(scope, lambda _: len(everything), f"partitions of {self.scan.table.name}")

        def listed(values: Sequence[Datum], type: SqlType) -> Gathered:
            return Gathered(fixed(from_datums(values, type)), source.row)

        if isinstance(table, ResidentTable):  # a partition's first row stands for it, links and all
            firsts = [_first_row(table, position) for position in everything]
            scope.bindings[self._stream.source.row] = listed(firsts, INTEGER)
        else:
            for column, slot in columns.items():
                at = table.partitioned_by.index(slot)
                scope.bindings[column] = listed([each.key[at] for each in table.partitions()], column.type)
        kept = collect(
            Stream(source, scope, [Condition(each.expr, each.passing) for each in conditions]), [source.row]
        )

        def passing(run: Run) -> Sequence[int]:
            try:
                return [number for number in to_datums(kept(run).vectors[0]) if isinstance(number, int)]
            except (ConversionError, InvalidInputError, OutOfRangeError):
                return everything  # another condition may spare the rows that would raise

        return Late(passing)


def _first_row(table: ResidentTable, position: int) -> int:
    """One that is not deleted if there is any, since a deleted row's links mean nothing."""
    ranges, live = table.partition_ranges(position), table.live()
    if live is not None:
        for start, end in ranges.tolist():
            if live.data[row := start + live.data[start:end].view(bool).argmax()]:
                return int(row)
    return int(ranges[0, 0])


def _reads_only(scope: Scope, condition: Condition, columns: dict[Column, Slot]) -> bool:
    """Whether it depends on nothing else: on no other column, and on no other partition."""
    if condition.keys and condition.keys.varies:
        return False
    for part in scope.parts(condition.expr):
        if scope.applied(part):
            if not (condition.keys and part == condition.expr):
                return False
        elif isinstance(part, Column):
            if part not in columns and not isinstance(scope.bindings[part], Derived):
                return False
        elif functions.is_volatile(part):
            return False
    return True
