"""Grouping rows that arrive in the order of their key: a step, with no table, whose groups go straight on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oncedb.codegen.records import Record
from oncedb.execution.kernels.batch import MOST_ROWS, Batch, Downstream
from oncedb.execution.kernels.kernel import Arena
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.operators.aggregate.records import GroupLayout, Records
from oncedb.execution.operators.aggregate.states import States
from oncedb.execution.structures.group_keys import Keys
from oncedb.physical.values import Value
from oncedb.plan.nodes import Aggregate
from oncedb.plan.traversal import expressions


class GroupAdjacent:
    """Its source keeps each group within one morsel. Record 0 is the group that the last batch left open."""

    label = "group in order"

    def __init__(self, scope: Scope, node: Aggregate, groups_per_row: float) -> None:
        self._keys, self._calls = [expr for _, expr in node.keys], [call for _, call in node.aggregates]
        self._exprs, self._groups_per_row = expressions(node), groups_per_row
        self._records = Records(scope, node, scope)

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs(self._exprs)

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        kernel, record, arena = batch.kernel, Record(), Arena(batch.kernel)
        batch.prepare(self._exprs)
        with kernel.dead_code():
            row = batch.row(kernel.int(0), self._exprs)
            keys = Keys(self._keys, row)
            keys.lay_out(row, record)
            states = States(self._calls, row, record, batch.flow.at_most)
        size = record.size
        records = self._records.open(kernel, GroupLayout(keys, states, size, size, True))
        is_open = kernel.cell(kernel.new_cells())
        started = kernel.counter(is_open.load_int(8, 0, 1), 0, MOST_ROWS + 1)
        (records + started.value * size).fill(0, (batch.count + 1) * size)
        previous = kernel.variable(records + 0)
        with batch.rows(self._exprs) as (_, row):
            values = keys.of_row(row)
            fresh = started.value.equals(0) | ~keys.matches(previous.value, values)
            started.value += fresh.to_int()
            previous.value = current = records + (started.value - 1) * size
            keys.store(current, values, None)
            states.update(current, row, arena)
        left_open = ((started.value > 0) & ~batch.last).to_int()
        finished = (started.value - left_open).within(0, MOST_ROWS + 1)
        flow = batch.flow.scaled(self._groups_per_row)
        downstream(Batch(kernel, batch.scope, finished, flow, lambda _, at: at, batch.last))
        with kernel.when(finished > 0):
            records.copy_from(records + finished * size, kernel.int(size))
        is_open.store_int(8, left_open)
