"""The simplest source: the numbers of some rows, all of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oncedb.columns.vectors import MAX_ROWS, Array
from oncedb.execution.kernels.batch import Downstream, Flow
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.pipeline import Source
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.kernels.selection import Condition, plan_tests, scan_rows
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column

# Any fewer rows run the same code. In a loop their number keeps changing, and the code should not.
FEW_ROWS, FEW_ROWS_IN_LOOP = 256, 1 << 14


def expected_rows(kernel: Kernel, count: Value[int]) -> float:
    kernel.is_in_loop = bool(count.variables)
    return kernel.magnitude(count, FEW_ROWS_IN_LOOP if kernel.is_in_loop else FEW_ROWS)


def whole(count: int) -> Array:
    """The one range `0..count`."""
    return np.array([[0, count]], np.int64)


class RowScan(Source):
    def __init__(self, scope: Scope, count: Value[int], label: str, present: Column | None = None) -> None:
        """Where the rows are slots that may be empty, `present` is their flags, which have no NULLs."""
        self._count, self.label, self.row, self.present = count, label, scope.carry(count), present

    @property
    def count(self) -> Value[int]:
        return self._count

    def needs(self) -> Iterable[Value[Any]]:
        return (self._count,)

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        flow = Flow(expected_rows(kernel, self._count), MAX_ROWS)
        tests = plan_tests(kernel, scope, conditions)
        with kernel.morsels(self._count.map(whole)) as span:
            scan_rows(kernel, scope, span, flow, tests, downstream)
