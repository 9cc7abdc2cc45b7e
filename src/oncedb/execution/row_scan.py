"""The simplest source: the numbers of some rows, all of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.execution.batch import Downstream, Flow
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.scope import Scope
from oncedb.execution.selection import Condition, plan_tests, scan_rows
from oncedb.plan.expressions import Column
from oncedb.plan.vectors import MAX_ROWS, Array

FEW_ROWS = 256  # any fewer run the same code


def whole(count: int) -> Array:
    """The one range `0..count`."""
    return np.array([[0, count]], np.int64)


def flow_of(kernel: Kernel, count: Getter[int]) -> Flow:
    return Flow(kernel.magnitude(lambda run: max(count(run), FEW_ROWS)), MAX_ROWS)


class RowScan:
    def __init__(self, scope: Scope, count: Getter[int], label: str) -> None:
        self.count, self.label, self.row = count, label, scope.carry(count)
        self.present: Column | None = None  # flags without NULLs, if the rows are slots that may be empty

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        flow, tests = flow_of(kernel, self.count), plan_tests(kernel, scope, conditions)
        with kernel.morsels(lambda run: whole(self.count(run))) as span:
            scan_rows(kernel, scope, span, flow, tests, downstream)
