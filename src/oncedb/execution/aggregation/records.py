"""A batch of finished groups, and the bindings through which later steps read it."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from oncedb.codegen import Pointer
from oncedb.execution.aggregation.keys import Keys
from oncedb.execution.aggregation.states import States
from oncedb.execution.batch import MOST_ROWS
from oncedb.execution.kernel import Kernel
from oncedb.execution.memory import WORKSPACE
from oncedb.execution.readers import Reading
from oncedb.execution.rows import Row
from oncedb.execution.scope import Applied, Scope
from oncedb.plan.nodes import Aggregate


@dataclass(frozen=True, eq=False)
class Layout:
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

    def open(self, kernel: Kernel, layout: Layout) -> Pointer:
        """Room for a batch of records and two more."""
        size = (MOST_ROWS + 2 if layout.grouped else 2) * layout.size
        records = kernel.local(lambda worker: worker.run.memory.spillable(size, np.uint8, WORKSPACE))
        kernel.memo[self] = records, layout
        return records

    def _record(self, row: Row) -> tuple[Pointer, Layout]:
        records, layout = row.kernel.memo[self]
        return records + row.number(self.position)[0] * layout.size, layout

    def _key(self, number: int, row: Row) -> Reading:
        record, layout = self._record(row)
        return layout.keys.read(row.kernel, number, record)

    def _aggregate(self, number: int, row: Row) -> Reading:
        record, layout = self._record(row)
        return layout.states.result(number, record, never_empty=layout.grouped)
