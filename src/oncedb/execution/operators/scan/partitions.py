"""Which of a table's partitions one scan reads."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from oncedb import functions
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.tables import LinkKey, ResidentTable, Slot, Table
from oncedb.columns.vectors import Relation, Vector
from oncedb.datatypes.types import INTEGER
from oncedb.errors import ConversionError, InvalidInputError, OutOfRangeError
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.row_scan import RowScan
from oncedb.execution.kernels.scope import Derived, Gathered, Scope
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.runtime.remote import PartitionKey, PartitionsByKey
from oncedb.execution.runtime.run import table_named
from oncedb.execution.structures.collect import collect
from oncedb.physical.tasks import Attempt
from oncedb.physical.values import Fact, Value
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Scan

_ERRORS = ConversionError, InvalidInputError, OutOfRangeError

_first_rows: WeakKeyDictionary[Table, Vector] = WeakKeyDictionary()


def passing_partitions(scan: Scan, table: Table, stream: Stream) -> Value[Sequence[int]]:
    """The stream's own conditions on the partition key are run over the list of keys, to see which pass."""
    outer, current = stream.scope, table_named(scan.table)
    count = current.map(partition_count)
    columns = {column: slot for column, slot in scan.slots if _follows_from_key(table, slot)}
    conditions = [each for each in stream.conditions if _reads_only(outer, each, columns)]
    if not conditions:
        return count.map(range)
    scope = Scope()
    scope.include(outer)
    source = RowScan(scope, count, f"partitions of {scan.table.name}")
    if isinstance(table, ResidentTable):  # a partition's first row stands for it, links and all
        scope.bindings[stream.source.row] = Gathered(current.map(first_rows), source.row)
    else:
        for column, slot in columns.items():
            scope.bindings[column] = Gathered(current.map(partition_keys, field=slot), source.row)
    keys = Stream(source, scope, [Condition(each.expr, each.passing) for each in conditions])
    return Fact(positions_in, Attempt(collect(keys, [source.row]), _ERRORS), count)


def partition_count(table: Table) -> int:
    return len(table.partitions())


def first_rows(table: ResidentTable) -> Vector:
    if (known := _first_rows.get(table)) is None:
        rows = [_first_row(table, position) for position in range(partition_count(table))]
        known = _first_rows[table] = from_datums(rows, INTEGER)
    return known


def partition_keys(table: Table, field: int) -> Vector:
    at = table.partitioned_by.index(field)
    return from_datums([each.key[at] for each in table.partitions()], table.fields[field].type)


def positions_in(passing: Relation | None, count: int) -> Sequence[int]:
    """All of them if a condition raised: another may spare the rows that it would raise on."""
    if passing is None:
        return range(count)
    return [number for number in to_datums(passing.vectors[0]) if isinstance(number, int)]


def by_exchange_key(passing: Sequence[int], table: Table, fields: Sequence[int]) -> PartitionsByKey:
    places, partitions = [table.partitioned_by.index(field) for field in fields], table.partitions()
    groups: dict[PartitionKey, dict[int, int]] = {}
    for position in passing:
        key = tuple(partitions[position].key[at] for at in places)
        groups.setdefault(key, {})[position] = partitions[position].rows
    return groups


def positions_with(by_key: PartitionsByKey, keys: Sequence[PartitionKey]) -> Sequence[int]:
    return sorted(position for key in keys for position in by_key.get(key, ()))


def _follows_from_key(table: Table, slot: Slot) -> bool:
    return set(slot.child_fields if isinstance(slot, LinkKey) else (slot,)) <= set(table.partitioned_by)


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
