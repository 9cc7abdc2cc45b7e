"""Scanning a resident table, in the way that `access_paths` chooses for each run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np

from oncedb.codegen import Int, simd
from oncedb.columns.tables import (
    Catalog,
    Children,
    Link,
    LinkKey,
    ResidentTable,
    RowId,
    RowNumber,
    Slot,
    Subfield,
    TableRef,
)
from oncedb.columns.vectors import MAX_ROWS, Array, Flat, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import BOOLEAN
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.kernels.kernel import BLOCK, Kernel
from oncedb.execution.kernels.pipeline import Source, Stream
from oncedb.execution.kernels.row_scan import FEW_ROWS
from oncedb.execution.kernels.scope import Derived, Gathered, Scope
from oncedb.execution.kernels.selection import Condition, narrow, plan_tests, scan_rows, select_rows
from oncedb.execution.operators.scan.access_paths import (
    ADJACENT_COST,
    ROW_NUMBER,
    AccessOptions,
    AccessPath,
    cheapest_path,
)
from oncedb.execution.operators.scan.restrictions import field_filters
from oncedb.execution.runtime.run import CATALOG, RUN, table_named
from oncedb.execution.runtime.signature import Align
from oncedb.execution.structures.bitmaps import BitmapAccess
from oncedb.physical.values import NOTHING, Constant, Fact, Value, is_present, tuple_of
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import Scan
from oncedb.plan.patterns import unwidened

_RUN = 16  # children listed by one instruction

_SMALL_TABLE, _LARGE_PART = 1 << 20, 32


@dataclass(eq=False)
class TableScan(Source):
    label: str
    row: Column
    ref: TableRef
    table: Value[ResidentTable]
    slots: Mapping[Column, Slot]
    is_indexed: bool
    is_split: bool  # an exchange has it read a batch of partitions at a time
    partitions: Value[Sequence[int]] | None  # the positions of those that it reads
    clustering: Slot | None = None  # rows that agree on this ascending slot stay in one morsel
    drivers: Mapping[Condition, LinkKey | RowNumber] = field(default_factory=dict)
    path: Value[AccessPath] = field(init=False)  # once it has its conditions

    @property
    def rows(self) -> Value[int]:
        return self.table.attr("rows")

    @property
    def count(self) -> Value[int] | None:
        return None if self.is_split else self.rows

    def slot_of(self, scope: Scope, expr: Expr) -> Slot | None:
        column = unwidened(scope.resolve(expr))
        return self.slots.get(column) if isinstance(column, Column) else None

    def key_slots(self, scope: Scope, conditions: Sequence[Condition]) -> dict[Condition, Slot | None]:
        """The slot that each join's keys are compared with."""
        return {each: self.slot_of(scope, scope.operands(each.expr)[0]) for each in conditions if each.keys}

    def for_conditions(self, scope: Scope, conditions: Sequence[Condition]) -> TableScan:
        fields = {column: slot for column, slot in self.slots.items() if isinstance(slot, int)}
        fields |= {column: ROW_NUMBER for column, slot in self.slots.items() if slot is RowNumber.SLOT}
        filters, keyed = field_filters(scope, conditions, fields), self.key_slots(scope, conditions)
        drivers = {
            condition: slot
            for condition, slot in keyed.items()
            if isinstance(slot, LinkKey | RowNumber) and self.clustering in (None, slot) and not self.is_split
        }
        options = AccessOptions(list(keyed), filters, drivers, self.clustering is None and not self.is_split)
        keys = tuple_of(each.keys.keys for each in keyed if each.keys)
        operands, partitions = tuple_of(each.operand for each in filters), self.partitions or NOTHING
        scan = replace(self, drivers=drivers)
        scan.path = Fact(cheapest_path, RUN, self.table, partitions, keys, operands, options=options)
        scan.path.named(f"{self.label}.path")
        return scan

    def needs(self) -> Iterable[Value[Any]]:
        return (self.path,)

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        path, driver = self.path, kernel.assume(self.path.attr("driver"))
        tests = plan_tests(kernel, scope, [condition for condition in conditions if condition is not driver])
        read = Fact(rows_to_plan_for, path.attr("rows"), self.rows).named(f"rows read of {self.label}")
        flow = Flow(kernel.magnitude(read, FEW_ROWS), kernel.assume(self.rows.map(power_above)))
        kernel.work = flow.expected
        with kernel.morsels(path.attr("ranges")) as span:
            if driver:
                kernel.row_cost *= ADJACENT_COST
                self._backward(
                    kernel, scope, driver, span, flow, lambda rows: downstream(narrow(rows, tests))
                )
            elif kernel.assume(path.attr("listed").map(is_present)):
                rows = kernel.row_numbers(path.attr("listed"))

                def listed(batch: Batch) -> None:
                    def read(column: Column, at: Int) -> Int:
                        return rows[batch.read(column, at)]

                    downstream(narrow(Batch(kernel, scope, batch.count, flow, read, batch.last), tests))

                scan_rows(kernel, scope, span, flow, (), listed)
            else:
                kernel.signature.align = self._alignment()
                scan_rows(kernel, scope, span, flow, tests, downstream)

    def _alignment(self) -> Value[Align] | None:
        if isinstance(self.clustering, LinkKey):
            return Fact(partial, Constant(_by_parent), link_named(self.clustering).attr("children.offsets"))
        if isinstance(self.clustering, int):
            return Fact(
                partial, Constant(_by_value), self.table.map(vector_in, field=self.clustering).attr("data")
            )
        return None

    def _backward(
        self,
        kernel: Kernel,
        scope: Scope,
        driver: Condition,
        span: tuple[Int, Int],
        flow: Flow,
        downstream: Downstream,
    ) -> None:
        assert driver.keys
        slot, bitmap = self.drivers[driver], BitmapAccess(driver.keys.keys.attr("bitmap"))
        low = kernel.integer(bitmap.bitmap.attr("low"))

        def members(batch: Batch) -> None:
            def read(column: Column, at: Int) -> Int:
                return (batch.read(column, at) + low).within(0, MAX_ROWS)

            parents = Batch(kernel, scope, batch.count, flow, read, batch.last)
            if isinstance(slot, RowNumber):
                downstream(parents)
            else:
                _list_children(parents, self.row, link_named(slot).attr("children"), downstream)

        first, end = (number.within(0, MAX_ROWS) for number in span)
        select_rows(
            kernel, scope, (first, end), flow, lambda at, mask: mask & bitmap.word(kernel, at), members
        )


def scan_table(
    scope: Scope, scan: Scan, table: ResidentTable, partitions: Value[Sequence[int]] | None
) -> Stream:
    """`table` is the state that the plan was made for. Each run reads its own catalog's."""
    label = scan.alias or scan.table.name
    current: Value[ResidentTable] = table_named(scan.table)
    row = scope.carry(current.attr("rows"))
    for column, slot in scan.slots:
        if isinstance(slot, LinkKey):
            scope.bindings[column] = Gathered(link_named(slot).attr("parents"), row, stored=True, packed=True)
        elif isinstance(slot, Subfield):
            vector = current.map(subvector_in, subfield=slot).named(f"{label}.{column.label}")
            scope.bindings[column] = Gathered(vector, row, stored=True)
        elif isinstance(slot, RowId):
            scope.bindings[column] = Gathered(
                current.map(row_ids_in).named(f"{label}.rowid"), row, stored=True
            )
        elif isinstance(slot, int):
            vector = current.map(vector_in, field=slot).named(f"{label}.{table.fields[slot].name}")
            scope.bindings[column] = Gathered(vector, row, stored=True)
        else:
            scope.bindings[column] = Derived(row)
    slots = {row: RowNumber.SLOT, **dict(scan.slots)}
    indexed = any(table.index(slot) for _, slot in scan.slots if isinstance(slot, int))
    source = TableScan(label, row, scan.table, current, slots, indexed, scan.split is not None, partitions)
    stream = Stream(source, scope)
    if table.deleted:  # it cannot raise, so it precedes all conditions that can
        live = scope.define("live", BOOLEAN, Gathered(current.map(live_flags), row, stored=True))
        stream.require(Condition(live, 1 - table.deleted / table.rows))
    return stream


def link_named(key: LinkKey) -> Value[Link]:
    return Fact(link_in, CATALOG, key=key).named(f"link from {key.child.name} to {key.parent.name}")


def link_in(catalog: Catalog, key: LinkKey) -> Link:
    return catalog.link(key)


def vector_in(table: ResidentTable, field: int) -> Vector:
    return table.vector(field)


def subvector_in(table: ResidentTable, subfield: Subfield) -> Vector:
    return table.subvector(subfield)


def row_ids_in(table: ResidentTable) -> Vector:
    return table.row_ids()


def live_flags(table: ResidentTable) -> Flat:
    live = table.live()
    assert live is not None
    return live


def power_above(rows: int) -> int:
    return 1 << rows.bit_length()


def _by_parent(offsets: Array, morsels: Array) -> Array:
    starts = offsets[offsets.searchsorted(morsels[:, 0].astype(offsets.dtype), "right") - 1]
    return _without_overlap(
        starts, offsets[offsets.searchsorted((morsels[:, 1] - 1).astype(offsets.dtype), "right")]
    )


def _by_value(values: Array, morsels: Array) -> Array:
    starts = values.searchsorted(values[morsels[:, 0]])
    return _without_overlap(starts, values.searchsorted(values[morsels[:, 1] - 1], "right"))


def _without_overlap(starts: Array, ends: Array) -> Array:
    """Gives each run of equal values, whole, to the first morsel that touches it."""
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    aligned: Array = np.stack([starts, ends], axis=1)[starts < ends]
    return aligned


def _list_children(parents: Batch, column: Column, children: Value[Children], downstream: Downstream) -> None:
    kernel = parents.kernel
    offsets = kernel.row_numbers(children.attr("offsets"))
    scattered = kernel.assume(children.attr("rows").map(is_present))
    rows = kernel.row_numbers(children.attr("rows")) if scattered else None
    starts, ends, listed = kernel.buffer(), kernel.buffer(), kernel.buffer(0, MAX_ROWS)
    with kernel.count(0, parents.count) as at:
        parent = parents.read(column, at)
        starts[at], ends[at] = offsets[parent], offsets[parent + 1]
    position = kernel.counter(0, 0, MOST_ROWS)
    with kernel.loop() as batches:
        count = kernel.counter(0, 0, MOST_ROWS)
        with kernel.loop() as filling:
            at = position.value
            filling.exit_if((at >= parents.count) | (count.value >= BLOCK))
            start, end = starts[at], ends[at]
            listed[count.value] = rows.consecutive(start, _RUN) if rows else simd.ramp(start, _RUN)
            with kernel.choice(end - start <= _RUN) as (finished, more):
                with finished:
                    count.value, position.value = count.value + (end - start), at + 1
                with more:
                    count.value, starts[at] = count.value + _RUN, start + _RUN
        done = position.value >= parents.count
        kernel.spend(count.value)
        downstream(
            Batch(
                kernel,
                parents.scope,
                count.value,
                parents.flow,
                lambda _, at: listed[at],
                parents.last & done,
            )
        )
        batches.exit_if(done)


def rows_to_plan_for(read: float, table: int) -> float:
    """Reading all of a small table takes less time than writing a kernel that fits a part of it."""
    return table if table <= _SMALL_TABLE and read * _LARGE_PART > table else read
