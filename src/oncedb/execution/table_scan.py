"""Scanning a resident table in whichever way reads least: by blocks, an index, or a link backward."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncedb.codegen import Int, simd
from oncedb.execution.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.bitmaps import BitmapAccess
from oncedb.execution.kernel import BLOCK, Getter, Kernel
from oncedb.execution.memory import TABLES
from oncedb.execution.partitions.choice import PartitionChoice
from oncedb.execution.pipeline import Stream
from oncedb.execution.readers import AnyVector
from oncedb.execution.restrictions import Limitation, index_positions, passing_zones, restrictions_of
from oncedb.execution.row_scan import FEW_ROWS, whole
from oncedb.execution.run import Late, Run
from oncedb.execution.scope import Derived, Gathered, Scope
from oncedb.execution.selection import Condition, narrow, plan_tests, scan_rows, select_rows
from oncedb.plan.expressions import Column, Expr
from oncedb.plan.nodes import Scan
from oncedb.plan.patterns import unwidened
from oncedb.plan.sizes import spans
from oncedb.plan.tables import ZONE_ROWS, Children, LinkKey, ResidentTable, RowNumber, Slot
from oncedb.plan.types import BOOLEAN
from oncedb.plan.vectors import MAX_ROWS, Array, Flat

# What it costs to reach a row, against scanning and testing one.
_ADJACENT_COST = 4.0
_SCATTERED_COST = 40.0
_RUN = 16  # children listed by one instruction


@dataclass(frozen=True)
class _Access:
    """The rows to read in one run: ranges of the table, of `listed`, or of the parents in a bitmap."""

    ranges: Array
    rows: float
    listed: Array | None = None
    driver: Condition | None = None


class TableScan:
    def __init__(
        self, scope: Scope, scan: Scan, table: ResidentTable, choice: PartitionChoice | None
    ) -> None:
        self._choice, self.is_split = choice, scan.split is not None
        self.label, self.ref = scan.alias or scan.table.name, scan.table
        self.row = scope.carry(self.count)
        self._indexed = any(table.index(slot) for _, slot in scan.slots if isinstance(slot, int))
        self.slots: dict[Column, Slot] = {self.row: RowNumber.SLOT, **dict(scan.slots)}
        self.clustering: Slot | None = None  # rows that agree on this ascending slot stay in one morsel
        for column, slot in scan.slots:
            if slot is RowNumber.SLOT:
                scope.bindings[column] = Derived(self.row)
            else:
                scope.bindings[column] = Gathered(
                    self._vector(slot), self.row, True, isinstance(slot, LinkKey)
                )

    def without_deleted(self, scope: Scope, table: ResidentTable) -> list[Condition]:
        """What a row must pass to be one of the table's. It cannot raise, so it precedes all that can."""
        if not table.deleted:
            return []

        def flags(run: Run) -> AnyVector:
            live = self._table(run).live()
            assert live is not None
            return live

        live = scope.define("live", BOOLEAN, Gathered(Late(flags), self.row, True))
        return [Condition(live, 1 - table.deleted / table.rows)]

    def count(self, run: Run) -> int:
        return run.catalog.table(self.ref).rows

    def slot_of(self, scope: Scope, expr: Expr) -> Slot | None:
        column = unwidened(scope.resolve(expr))
        return self.slots.get(column) if isinstance(column, Column) else None

    def may_skip_by_others(self, stream: Stream, slot: Slot, passing: float) -> bool:
        """Whether some run might find an index, or a link other than `slot`, the best way in."""
        keyed = (
            self.slot_of(stream.scope, stream.scope.operands(c.expr)[0]) for c in stream.conditions if c.keys
        )
        others = self._indexed or any(isinstance(other, LinkKey) and other != slot for other in keyed)
        return others and passing * _SCATTERED_COST < 1

    def _table(self, run: Run) -> ResidentTable:
        table = run.catalog.table(self.ref)
        assert isinstance(table, ResidentTable)
        return table

    def _vector(self, slot: int | LinkKey) -> Late[AnyVector]:
        if isinstance(slot, LinkKey):
            return Late(lambda run: run.catalog.link(slot).parents)
        return Late(lambda run: self._table(run).vector(slot))

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        fields = {column: slot for column, slot in self.slots.items() if isinstance(slot, int)}
        limits = restrictions_of(scope, conditions, fields)
        drivers = [
            (condition, slot)
            for condition in conditions
            if condition.keys
            and isinstance(
                slot := self.slot_of(scope, scope.operands(condition.expr)[0]), LinkKey | RowNumber
            )
            and self.clustering in (None, slot)
            and not self.is_split
        ]
        access = Late(lambda run: self._choose(run, conditions, limits, drivers))
        driver = kernel.assume(lambda run: access(run).driver)
        tests = plan_tests(kernel, scope, [condition for condition in conditions if condition is not driver])
        flow = Flow(
            kernel.magnitude(lambda run: max(access(run).rows, FEW_ROWS)),
            kernel.assume(lambda run: 1 << self.count(run).bit_length()),
        )
        kernel.work = flow.expected

        def tested(batch: Batch) -> None:
            if driver:
                kernel.tally(driver.owner, "rows saved", lambda: -batch.count)
            downstream(narrow(batch, tests))

        with kernel.morsels(lambda run: access(run).ranges) as span:
            if driver:
                kernel.row_cost *= _ADJACENT_COST
                self._backward(kernel, scope, driver, dict(drivers)[driver], span, flow, tested)
            elif kernel.assume(lambda run: access(run).listed is not None):
                rows = kernel.row_numbers(lambda run: access(run).listed)

                def listed(batch: Batch) -> None:
                    tested(
                        Batch(
                            kernel,
                            scope,
                            batch.count,
                            flow,
                            lambda c, at: rows[batch.read(c, at)],
                            batch.last,
                        )
                    )

                scan_rows(kernel, scope, span, flow, (), listed)
            else:
                kernel.align = None if self.clustering in (None, RowNumber.SLOT) else self._align
                scan_rows(kernel, scope, span, flow, tests, downstream)

    # Choosing

    def _choose(
        self,
        run: Run,
        conditions: Sequence[Condition],
        limits: Sequence[Limitation],
        drivers: Sequence[tuple[Condition, LinkKey | RowNumber]],
    ) -> _Access:
        table = self._table(run)
        for condition in conditions:
            if condition.keys and condition.keys.excludes_all(run):
                self._credit(run, condition.owner, np.empty(0, np.int32))
                return _Access(whole(0), 0)
        best, credits = self._by_zones(run, table, limits)
        if self._choice and len(wanted := self._choice.positions(run)) < len(table.partitions()):
            ranges = _common_ranges(best.ranges, [table.partition_ranges(position) for position in wanted])
            best = _Access(ranges, int((ranges[:, 1] - ranges[:, 0]).sum()))
        cost, chosen = best.rows, None
        for limit in limits if self.clustering is None and not self.is_split else ():
            if (index := table.index(limit.field)) and (restriction := limit.value(run)):
                positions = index_positions(index, restriction)
                children = Children(index.offsets, index.rows)
                if positions is None:
                    continue
                price = _count(children, positions) * _SCATTERED_COST + len(index.unlisted) * _ADJACENT_COST
                if price < cost:
                    listed = rows_of(run, children, np.asarray(positions, np.int64), index.unlisted)
                    cost, chosen, best = price, limit.owner, _Access(whole(len(listed)), len(listed), listed)
        for condition, slot in drivers:
            assert condition.keys
            if (bitmap := condition.keys.driving_bitmap(run)) is None:
                continue
            link = run.catalog.link(slot) if isinstance(slot, LinkKey) else None
            parents = link.parents.limit if link else table.rows
            share = bitmap.share_of(link.parents) if link else bitmap.count / max(parents, 1)
            each = 1 if link is None else _ADJACENT_COST if link.parents.ascending else _SCATTERED_COST
            if share * table.rows * each >= cost:
                continue
            if link and not link.children and isinstance(slot, LinkKey):
                run.wanted_children.add(slot)
            else:
                cost, chosen = share * table.rows * each, condition.owner
                span = whole(max(min(bitmap.span, parents - bitmap.low), 0))
                best = _Access(span, share * table.rows, driver=condition)
        if run.profile:
            self._record(run, best, chosen, credits, dict(drivers))
        return best

    def _by_zones(
        self, run: Run, table: ResidentTable, limits: Sequence[Limitation]
    ) -> tuple[_Access, list[tuple[object, Array]]]:
        """The blocks that may hold a passing row, and those that were left after each restriction."""
        stages: list[tuple[object, Array]] = []
        for limit in limits if table.rows > ZONE_ROWS else ():
            if (zones := table.zones(limit.field)) and (restriction := limit.value(run)):
                passing = passing_zones(zones, table.vector(limit.field), restriction)
                if passing is not None and not passing.all():
                    stages.append((limit.owner, passing & stages[-1][1] if stages else passing))
        if not stages:
            return _Access(whole(table.rows), table.rows), stages
        edges = np.flatnonzero(np.diff(stages[-1][1], prepend=False, append=False))
        ranges = np.minimum(edges * ZONE_ROWS, table.rows).reshape(-1, 2)
        return _Access(ranges, int((ranges[:, 1] - ranges[:, 0]).sum())), stages

    # What EXPLAIN ANALYZE says

    def _record(
        self,
        run: Run,
        access: _Access,
        owner: object,
        stages: Sequence[tuple[object, Array]],
        slots: dict[Condition, LinkKey | RowNumber],
    ) -> None:
        if access.driver and access.driver.keys and (bitmap := access.driver.keys.driving_bitmap(run)):
            run.notes[self] = "backward"
            slot, rows = slots[access.driver], bitmap.values()
            if isinstance(slot, LinkKey) and (children := run.catalog.link(slot).children):
                rows = rows_of(run, children, rows)
            self._credit(run, owner, rows)
            run.tallies[owner, "rows saved"] += len(rows)  # the kernel subtracts those that it reads
        elif access.listed is not None:
            run.notes[self] = "index"
            self._credit(run, owner, access.listed)
        else:
            sizes = np.diff(np.minimum(np.arange(self._blocks(run) + 1) * ZONE_ROWS, self.count(run)))
            before = np.ones(len(sizes), bool)
            for cause, after in stages:
                run.tallies[cause, "blocks saved"] += int((before & ~after).sum())
                run.tallies[cause, "rows saved"] += int(sizes[before & ~after].sum())
                before = after
            run.tallies[self, "blocks"] += len(sizes)
            run.tallies[self, "blocks skipped"] += int((~before).sum())

    def _credit(self, run: Run, owner: object, rows: Array) -> None:
        """Only `rows` are read, thanks to `owner`."""
        if run.profile:
            skipped = self._blocks(run) - len(np.unique(rows // ZONE_ROWS))
            run.tallies[owner, "rows saved"] += self.count(run) - len(rows)
            run.tallies[owner, "blocks saved"] += skipped
            run.tallies[self, "blocks"] += self._blocks(run)
            run.tallies[self, "blocks skipped"] += skipped

    def _blocks(self, run: Run) -> int:
        return -(-self.count(run) // ZONE_ROWS)

    # Reading

    def _align(self, run: Run, morsels: Array) -> Array:
        """Gives each run of equal values, whole, to the first morsel that touches it."""
        firsts, lasts = morsels[:, 0], morsels[:, 1] - 1
        if isinstance(self.clustering, LinkKey):
            offsets = children_of(self.clustering)(run).offsets
            starts = offsets[offsets.searchsorted(firsts.astype(offsets.dtype), "right") - 1]
            ends = offsets[offsets.searchsorted(lasts.astype(offsets.dtype), "right")]
        else:
            assert isinstance(self.clustering, int)
            vector = self._table(run).vector(self.clustering)
            assert isinstance(vector, Flat)
            values = vector.data
            starts, ends = values.searchsorted(values[firsts]), values.searchsorted(values[lasts], "right")
        starts[1:] = np.maximum(starts[1:], ends[:-1])
        aligned: Array = np.stack([starts, ends], axis=1)[starts < ends]
        return aligned

    def _backward(
        self,
        kernel: Kernel,
        scope: Scope,
        driver: Condition,
        slot: LinkKey | RowNumber,
        span: tuple[Int, Int],
        flow: Flow,
        downstream: Downstream,
    ) -> None:
        assert driver.keys
        bitmap = BitmapAccess(driver.keys.driving_bitmap)
        low = kernel.integer(lambda run: bitmap.get(run).low)

        def members(batch: Batch) -> None:
            def read(column: Column, at: Int) -> Int:
                return (batch.read(column, at) + low).within(0, MAX_ROWS)

            parents = Batch(kernel, scope, batch.count, flow, read, batch.last)
            if isinstance(slot, RowNumber):
                downstream(parents)
            else:
                _list_children(parents, self.row, children_of(slot), downstream)

        first, end = (number.within(0, MAX_ROWS) for number in span)
        select_rows(
            kernel, scope, (first, end), flow, lambda at, mask: mask & bitmap.word(kernel, at), members
        )


def _common_ranges(ranges: Array, parts: Sequence[Array]) -> Array:
    """What lies both in one of `ranges` and in one of the parts, which do not overlap each other."""
    ours, theirs = ranges.ravel(), np.sort(np.concatenate([ranges[:0], *parts]).ravel())
    edges = np.union1d(ours, theirs)
    inside = (ours.searchsorted(edges, "right") & theirs.searchsorted(edges, "right") & 1).astype(bool)
    common: Array = edges[np.diff(inside, prepend=False)].reshape(-1, 2)
    return common


def children_of(link: LinkKey) -> Getter[Children]:
    """For a link that is known to have its backward index."""

    def children(run: Run) -> Children:
        backward = run.catalog.link(link).children
        assert backward
        return backward

    return children


def _list_children(
    parents: Batch, column: Column, children: Getter[Children], downstream: Downstream
) -> None:
    kernel = parents.kernel
    offsets = kernel.row_numbers(lambda run: children(run).offsets)
    scattered = kernel.assume(lambda run: children(run).rows is not None)
    rows = kernel.row_numbers(lambda run: children(run).rows) if scattered else None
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
