"""A batch of finished groups, and the bindings through which later steps read it."""

from __future__ import annotations

import functools

import numpy as np

from oncedb.codegen import Pointer
from oncedb.data_classes import dataclass
from oncedb.execution.kernels.batch import MOST_ROWS
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reading
from oncedb.execution.kernels.scope import Applied, Scope
from oncedb.execution.operators.aggregate.states import States
from oncedb.execution.runtime.memory import WORKSPACE
from oncedb.execution.structures.group_keys import Keys
from oncedb.plan.nodes import Aggregate


@dataclass(frozen=True, eq=False)
class GroupLayout:
    keys: Keys
    states: States
    table_size: int  # of a record in a table; an array's records have no keys
    size: int
    grouped: bool


class Records:
    def __init__(self, scope: Scope, node: Aggregate, before: Scope) -> None:
        self.position = scope.carry()
        for number, (column, expr) in enumerate(node.keys):
            read = functools.partial(self._key, number)
            scope.bindings[column] = Applied(
                (self.position,), read, 0, closed=False, bounds=before.bounds(expr)
            )
        for number, (column, _) in enumerate(node.aggregates):
            scope.bindings[column] = Applied(
                (self.position,), functools.partial(self._aggregate, number), 0, closed=False
            )

    def open(self, kernel: Kernel, layout: GroupLayout) -> Pointer:
        """Room for a batch of records and two more."""
        size = (MOST_ROWS + 2 if layout.grouped else 2) * layout.size
        records = kernel.local(lambda worker: worker.run.memory.spillable(size, np.uint8, WORKSPACE))
        kernel.memo[self] = records, layout
        return records

    def _record(self, row: Row) -> tuple[Pointer, GroupLayout]:
        records, layout = row.kernel.memo[self]
        return records.plus(row.number(self.position)[0], layout.size), layout

    def _key(self, number: int, row: Row) -> Reading:
        record, layout = self._record(row)
        return layout.keys.read(row.kernel, number, record)

    def _aggregate(self, number: int, row: Row) -> Reading:
        record, layout = self._record(row)
        return layout.states.result(number, record, never_empty=layout.grouped)
