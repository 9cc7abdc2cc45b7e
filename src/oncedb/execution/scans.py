"""Sources that read all of something: a relation, a series, a streamed table."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.codegen import SqlValue
from oncedb.codegen.code import MAX_COUNT
from oncedb.errors import OutOfRangeError
from oncedb.execution.batch import Batch, Downstream, Flow
from oncedb.execution.entries import tabulate
from oncedb.execution.kernel import BLOCK, Kernel, Pieces
from oncedb.execution.partitions.choice import PartitionChoice
from oncedb.execution.pipeline import Stream
from oncedb.execution.restrictions import restrictions_of
from oncedb.execution.row_scan import RowScan, whole
from oncedb.execution.rows import Row
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Applied, Scope, Streamed
from oncedb.execution.selection import Condition, narrow, plan_tests, scan_rows
from oncedb.plan.arrow import from_arrow, to_arrow
from oncedb.plan.datum import from_datums
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Scan, Series
from oncedb.plan.tables import Restriction, StreamedTable
from oncedb.plan.vectors import Relation


def over(relation: Late[Relation], columns: Sequence[Column], label: str = "rows") -> Stream:
    """The rows of a relation, whose vectors are `columns`."""
    scope = Scope(tabulate)
    source = RowScan(scope, lambda run: relation(run).rows, label)
    scope.gather(relation, columns, source.row)
    return Stream(source, scope)


class SeriesScan:
    label = "series"

    def __init__(self, scope: Scope, series: Series) -> None:
        if series.count > MAX_COUNT:
            raise OutOfRangeError(f"a series can have at most {MAX_COUNT:,} values")
        self._series, self.row = series, scope.carry()
        ends = series.start, series.start + series.step * max(series.count - 1, 0)
        self._bounds = bounds = min(ends), max(ends)
        scope.bindings[series.output] = Applied((self.row,), self._value, bounds=Late(lambda _: bounds))

    def _value(self, row: Row) -> SqlValue:
        number = row.number(self.row)[0] * self._series.step + self._series.start
        return SqlValue.of(self._series.output.type, number.within(*self._bounds))

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        count = self._series.count
        flow, tests = Flow(count, count), plan_tests(kernel, scope, conditions)
        kernel.work = count
        with kernel.morsels(lambda _: whole(count)) as (first, end), kernel.count(first, end, BLOCK) as start:
            size = (end - start).least(BLOCK).within(0, BLOCK)
            kernel.spend(size)
            last = start + BLOCK >= end
            downstream(narrow(Batch(kernel, scope, size, flow, lambda _, at: start + at, last), tests))


class PieceScan:
    """A streamed table. Restrictions let it skip pieces; the kernel tests each row all the same."""

    def __init__(
        self, scope: Scope, scan: Scan, table: StreamedTable, choice: PartitionChoice | None
    ) -> None:
        self._table = Late(lambda run: _chosen_part(run, table, choice))
        self.label, self.row = scan.table.name, scope.carry()
        self._fields = {column: slot for column, slot in scan.slots if isinstance(slot, int)}
        self._read, self._lookups = sorted(set(self._fields.values())), table.lookup_fields
        for column, field in self._fields.items():
            empty = to_arrow(from_datums([], column.type))
            layout = from_arrow(empty, column.type, nullable=table.statistics(field).nullable).layout
            scope.bindings[column] = Streamed(self._read.index(field), layout, self.row)
            if column.type.is_ordinal:
                scope.known_bounds[column] = self._bounds(field)

    def _bounds(self, field: int) -> Late[tuple[int, int] | None]:
        return Late(lambda run: self._table(run).statistics(field).bounds)

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        limits = restrictions_of(scope, conditions, self._fields, self._lookups)

        def pieces(run: Run) -> Pieces:
            table = self._table(run)
            found = [(limit.owner, restriction) for limit in limits if (restriction := limit.value(run))]
            if run.profile:
                _credit_skipped_pieces(run, table, self._read, found)
            if any(
                restriction.values is not None and not len(restriction.values) for _, restriction in found
            ):
                return iter(())
            return table.morsels(self._read, [restriction for _, restriction in found])

        kernel.pieces = pieces
        flow = Flow(kernel.magnitude(lambda run: max(self._table(run).rows, BLOCK)), MAX_COUNT)
        tests = plan_tests(kernel, scope, conditions)
        with kernel.morsels(None) as span:
            scan_rows(kernel, scope, span, flow, tests, downstream)


def _chosen_part(run: Run, table: StreamedTable, choice: PartitionChoice | None) -> StreamedTable:
    if choice is None or len(positions := choice.positions(run)) == len(table.partitions()):
        return table
    part = table.only(positions)
    assert isinstance(part, StreamedTable)
    return part


def _credit_skipped_pieces(
    run: Run, table: StreamedTable, fields: Sequence[int], found: Sequence[tuple[object, Restriction]]
) -> None:
    """Credits each join with the pieces that its keys rule out, beyond those that are ruled out already."""

    def skipped(restrictions: Sequence[Restriction]) -> int:
        return sum(piece is None for piece in table.morsels(fields, restrictions))

    applied = [restriction for owner, restriction in found if owner is None]
    if not table.lookup_fields and len(applied) < len(found):
        before = skipped(applied)
        for owner, restriction in found:
            if owner is not None:
                applied.append(restriction)
                run.tallies[owner, "blocks saved"] += (after := skipped(applied)) - before
                before = after
