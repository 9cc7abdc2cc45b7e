"""Groups in a table per thread: an array where the keys have few combinations, else a hash table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from oncedb.codegen import Bool, Buffer, Int, Pointer
from oncedb.codegen.code import MAX_COUNT
from oncedb.codegen.records import Record
from oncedb.columns.vectors import MAX_ROWS, Array, address
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Downstream, Flow
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import BLOCK, Arena, Kernel
from oncedb.execution.kernels.pipeline import Finish, Source
from oncedb.execution.kernels.prefetching import is_worth_prefetching
from oncedb.execution.kernels.row_scan import expected_rows, whole
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.selection import Condition, narrow, plan_tests
from oncedb.execution.operators.aggregate.hashing import GrowingTable
from oncedb.execution.operators.aggregate.merging import Stretches, stretches_for
from oncedb.execution.operators.aggregate.records import GroupLayout, Records
from oncedb.execution.operators.aggregate.states import States
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.results import Results
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.runtime.workers import Worker
from oncedb.execution.structures.group_keys import Keys, KeyValues
from oncedb.physical.values import Fact, Value, exceeds, folded
from oncedb.plan.nodes import Aggregate
from oncedb.plan.traversal import expressions

_SMALL_ARRAY = 4096
_SLOTS_PER_ROW = 4  # an array may have this many slots for each row expected
_FAR_BYTES = 1 << 23  # of an array. Prefetching from a smaller one costs more than it saves
_CACHED_BYTES = 1 << 20


@dataclass(frozen=True)
class Groups:
    """What the threads left. A group may be in several tables."""

    layout: GroupLayout
    hashed: bool
    tables: Array  # a row each: its address, and a hash table's size in bits or 0 for a run
    slots: int  # of an array; of hash tables, their stretches
    at_most: int  # groups
    workers: Sequence[Worker]  # they hold the tables and the strings
    spilled: int = 0  # how many tables were


class Group:
    label = "aggregate"

    def __init__(self, node: Aggregate, groups: float, depth: int) -> None:
        """`groups` is an estimate. Tables that feed one another differ in `depth`, and so in their order."""

        self._keys, self._calls = [expr for _, expr in node.keys], [call for _, call in node.aggregates]
        self._exprs, self._groups, self._seed = expressions(node), groups, 0x9E3779B97F4A7C15 * (depth + 1)

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs(self._exprs)

    def emit(self, batch: Batch) -> Finish[Groups]:
        kernel, record, arena = batch.kernel, Record(), Arena(batch.kernel)
        batch.prepare(self._exprs)
        with kernel.dead_code():
            row = batch.row(kernel.int(0), self._exprs)
            keys = Keys(self._keys, row)
        most = max(_SMALL_ARRAY, _SLOTS_PER_ROW * batch.flow.expected)
        room = 16 * (len(self._calls) + 2) * 4

        slots = keys.combinations
        hashed = not (slots and kernel.assume(Fact(fit_in_array, RUN, slots, most=most, room=room)))
        with kernel.dead_code():
            row = batch.row(kernel.int(0), self._exprs)
            record.reserve(8 * hashed)
            if hashed:
                keys.lay_out(row, record)
            states = States(self._calls, row, record, batch.flow.at_most, mark_groups=not hashed)
            size = record.size
            if not hashed:
                keys.lay_out(row, record)
        layout = GroupLayout(keys, states, size, record.size, bool(self._keys))
        return (self._into_hash_table if hashed else self._into_array)(batch, layout, arena)

    def _into_array(self, batch: Batch, layout: GroupLayout, arena: Arena) -> Finish[Groups]:
        kernel, keys, size = batch.kernel, layout.keys, layout.table_size
        slots = keys.combinations
        assert slots
        table, held = kernel.local_array(slots, np.uint8, TABLES, each=size, zeroed=True)
        if not self._keys:  # on the stack, the one record ends up in registers
            lasting, table = table, kernel.stack(size)
            with kernel.once():
                _copy(table, lasting, size)
            kernel.epilogues.append(lambda: _copy(lasting, table, size))
        most = MAX_COUNT if kernel.assume(folded(exceeds, slots, limit=MAX_ROWS)) else MAX_ROWS
        index_of = self._indexes(batch, keys, most)
        if (
            is_worth_prefetching(batch)
            and kernel.magnitude(slots, _FAR_BYTES / size / 2) * size >= _FAR_BYTES
        ):
            with batch.rows(self._keys) as (position, row):
                table.plus(index_of(position, row), size).prefetch()
        with batch.rows(self._exprs) as (position, row):
            index = index_of(position, row)
            layout.states.update(table.plus(index, size), row, arena)

        def groups_of(results: Results, workers: Sequence[Worker] = ()) -> Groups:
            tables = np.array([(address(worker.held[held]), 0) for worker in workers], np.int64)
            return Groups(layout, False, tables, results[slots], results[slots], workers)

        kernel.forecasts[self] = groups_of
        return lambda outcome: groups_of(outcome.results, outcome.workers)

    def _indexes(self, batch: Batch, keys: Keys, most: int) -> Callable[[Int, Row], Int]:
        """Each row's slot. Unless that is one load away it is found in a loop of its own, because a store
        whose address comes late holds up the loads of the next rows."""
        kernel, siblings = batch.kernel, batch.siblings
        if len(self._keys) <= 1 and all(map(batch.scope.is_at_hand, self._keys)):
            return lambda _, row: keys.of_row(row).words[0] if self._keys else kernel.int(0)
        inherited = [key for key in self._keys if siblings and siblings.agree_on(key)]
        own, parts = [key for key in self._keys if key not in inherited], kernel.buffer(0, most)
        if siblings and inherited:
            with siblings.parents.rows(inherited) as (position, row):
                parts[position] = keys.of_row(row, without=own).words[0]

        def inherited_part(position: Int) -> Int:
            return parts[siblings.parent_of[position]] if siblings and inherited else kernel.int(0)

        if not own:
            return lambda position, _: inherited_part(position)
        indexes = kernel.buffer(0, most)
        with batch.rows(own) as (position, row):
            indexes[position] = keys.of_row(row, without=inherited).words[0] + inherited_part(position)
        return lambda position, _: indexes[position]

    def _into_hash_table(self, batch: Batch, layout: GroupLayout, arena: Arena) -> Finish[Groups]:
        kernel, keys, groups = batch.kernel, layout.keys, min(self._groups, batch.flow.expected)
        table = GrowingTable(kernel, layout.table_size, groups, batch.flow.expected)
        table.make_room(batch.count)
        slots, seed, hashes = table.slots(), table.seed(self._seed), None
        if groups * layout.table_size > _CACHED_BYTES:
            hashes = kernel.buffer(-(2**63), 2**63 - 1)
            with batch.rows(self._keys) as (position, row):
                hashes[position] = (hashed := keys.of_row(row).hash(seed) | 1).to_int()
                slots.record(slots.home(hashed)).prefetch()
        with batch.rows(self._exprs) as (position, row):
            values = keys.of_row(row)
            hashed = hashes[position].word() if hashes else values.hash(seed) | 1

            def start(record: Pointer) -> None:
                record.store(hashed)
                keys.store(record, values, arena)
                table.count_new_group(slots, record, hashed)

            layout.states.update(slots.find(keys, hashed, values, start), row, arena)

        def finish(outcome: Outcome) -> Groups:
            workers = outcome.workers
            sources = np.concatenate([*map(table.sources, workers)])
            records = sum(map(table.records, workers))
            spilled = sum(map(table.spilled, workers))
            return Groups(layout, True, sources, stretches_for(records), records, workers, spilled)

        kernel.forecasts[self] = lambda _: Groups(layout, True, np.empty((0, 2)), 0, int(groups), ())
        return finish


def fit_in_array(run: Run, slots: int, most: float, room: int) -> bool:
    return slots == 1 or slots <= min(most, run.resources.memory_limit / run.resources.threads / room)


def _copy(target: Pointer, source: Pointer, size: int) -> None:
    target.copy_from(source, target.code.int(size))


class GroupScan(Source):
    """Each group once, merged from all tables."""

    label = "groups"

    def __init__(self, scope: Scope, node: Aggregate, groups: Value[Groups], before: Scope) -> None:
        self._groups, self._records = groups, Records(scope, node, before)
        self.row = self._records.position

    def needs(self) -> Iterable[Value[Any]]:
        return (self._groups,)

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        groups = self._groups
        layout, hashed = kernel.assume(groups.attr("layout")), kernel.assume(groups.attr("hashed"))
        expected = expected_rows(kernel, groups.attr("at_most"))
        are_many = kernel.assume(groups.attr("at_most").map(exceeds, limit=MAX_ROWS))
        flow = Flow(expected, MAX_COUNT if are_many else MAX_ROWS)
        tests = plan_tests(kernel, scope, conditions)
        kernel.work, kernel.row_cost = expected, 4
        tables = Buffer(kernel.pointer(groups.attr("tables")), 8)
        count, merged = kernel.integer(groups.attr("tables").map(len)), self._records.open(kernel, layout)
        stretches = (
            Stretches(kernel, layout, tables, count, kernel.integer(groups.attr("slots"))) if hashed else None
        )
        with kernel.morsels(groups.attr("slots").map(whole)) as (first, end):
            slot = kernel.counter(first)
            with kernel.loop() as batches:
                found = kernel.counter(0, 0, MOST_ROWS)
                with kernel.loop() as filling:
                    at = slot.value
                    filling.exit_if((at >= end) | (found.value >= BLOCK))
                    target, is_over = merged.plus(found.value, layout.size), kernel.bool(True)
                    if stretches:
                        present, is_over = stretches.gather(at, target)
                    else:
                        present = _gather_indexed(layout, tables, count, at, target)
                    found.value, slot.value = found.value + present.to_int(), at + is_over.to_int()
                done = slot.value >= end
                kernel.spend(BLOCK)
                downstream(narrow(Batch(kernel, scope, found.value, flow, lambda _, at: at, done), tests))
                batches.exit_if(done)


def _gather_indexed(layout: GroupLayout, tables: Buffer, count: Int, slot: Int, target: Pointer) -> Bool:
    code, states, size = slot.code, layout.states, layout.table_size

    def record(table: Int | int) -> Pointer:
        return tables.address(2 * table).load_pointer().plus(slot, size)

    _copy(target, record(0), size)
    with code.count(1, count) as table:
        states.merge(target, record(table))
    if not layout.grouped:
        return code.bool(True)
    layout.keys.store(target, KeyValues([slot], []), None)
    return states.has_rows(target)
