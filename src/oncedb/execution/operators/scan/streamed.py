"""Scanning a streamed table. Restrictions let it skip pieces; the kernel tests each row all the same."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.arrow import piece_layout
from oncedb.columns.tables import Restriction, StreamedTable, Subfield, Table
from oncedb.columns.vectors import Layout, Relation
from oncedb.data_classes import dataclass
from oncedb.execution.arrays.key_sets import KeySet
from oncedb.execution.arrays.numbers import Bounds
from oncedb.execution.kernels.batch import Downstream, Flow
from oncedb.execution.kernels.kernel import BLOCK, Kernel
from oncedb.execution.kernels.pipeline import Source, Stream
from oncedb.execution.kernels.scope import Scope, Streamed
from oncedb.execution.kernels.selection import Condition, plan_tests, scan_rows
from oncedb.execution.operators.scan.restrictions import FieldFilter, field_filters
from oncedb.execution.runtime.run import table_named
from oncedb.physical.values import NOTHING, Fact, Value, tuple_of
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Scan


@dataclass(frozen=True, eq=False)
class PieceRequest:
    """What one run asks of the table. Each iteration over it starts afresh."""

    table: StreamedTable
    fields: Sequence[int]
    restrictions: Sequence[tuple[object, Restriction]]  # each with the join that it comes from, if any

    def __iter__(self) -> Iterator[Callable[[], Relation] | None]:
        restrictions = [restriction for _, restriction in self.restrictions]
        if any(each.values is not None and not len(each.values) for each in restrictions):
            return iter(())
        return self.table.morsels(self.fields, restrictions)


@dataclass(eq=False)
class PieceScan(Source):
    label: str
    row: Column
    table: Value[StreamedTable]
    fields: Mapping[Column, int]
    lookups: Sequence[int]
    request: Value[PieceRequest] = field(init=False)  # once it has its conditions

    def for_conditions(self, scope: Scope, conditions: Sequence[Condition]) -> PieceScan:
        filters, scan = field_filters(scope, conditions, self.fields, self.lookups), replace(self)
        operands, read = tuple_of(each.operand for each in filters), sorted(set(self.fields.values()))
        scan.request = Fact(piece_request, self.table, operands, fields=read, filters=filters)
        return scan

    def needs(self) -> Iterable[Value[Any]]:
        return (self.request,)

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        kernel.signature.pieces = self.request
        flow = Flow(kernel.magnitude(self.table.attr("rows"), BLOCK), MAX_COUNT)
        tests = plan_tests(kernel, scope, conditions)
        with kernel.morsels(None) as span:
            scan_rows(kernel, scope, span, flow, tests, downstream)


def scan_pieces(
    scope: Scope, scan: Scan, table: StreamedTable, partitions: Value[Sequence[int]] | None
) -> Stream:
    fields, row = {column: slot for column, slot in scan.slots if isinstance(slot, int)}, scope.carry()
    whole = table_named(scan.table)
    if subfields := {column: slot for column, slot in scan.slots if isinstance(slot, Subfield)}:
        whole = whole.map(with_subfields, subfields=tuple(subfields.values()))
        fields.update({column: field for field, column in enumerate(subfields, len(table.fields))})
    part = Fact(part_of, whole, partitions or NOTHING).named(scan.table.name)
    read = sorted(set(fields.values()))
    for column, slot in fields.items():
        layout = whole.map(field_layout, field=slot).named(f"layout of {column.label}")
        scope.bindings[column] = Streamed(read.index(slot), layout, row)
        if column.type.is_ordinal:
            scope.known_bounds[column] = part.map(bounds_in, field=slot)
    return Stream(PieceScan(scan.table.name, row, part, fields, table.lookup_fields), scope)


def with_subfields(table: StreamedTable, subfields: Sequence[Subfield]) -> StreamedTable:
    return table.with_subfields(subfields)


def part_of(table: Table, partitions: Sequence[int] | None) -> StreamedTable:
    is_whole = partitions is None or len(partitions) == len(table.partitions())
    part = table if is_whole else table.only(partitions or ())
    assert isinstance(part, StreamedTable)
    return part


def field_layout(table: Table, field: int) -> Layout:
    return piece_layout(table.fields[field].type, table.statistics(field).nullable)


def bounds_in(table: StreamedTable, field: int) -> Bounds | None:
    return table.statistics(field).bounds


def piece_request(
    table: StreamedTable,
    operands: Sequence[Restriction | KeySet],
    fields: Sequence[int],
    filters: Sequence[FieldFilter],
) -> PieceRequest:
    found = (
        (each.origin, each.restriction(operand)) for each, operand in zip(filters, operands, strict=True)
    )
    return PieceRequest(
        table, fields, [(origin, restriction) for origin, restriction in found if restriction]
    )
