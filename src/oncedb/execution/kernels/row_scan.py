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

FEW_ROWS = 256  # any fewer run the same code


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
        flow = Flow(kernel.magnitude(self._count, FEW_ROWS), MAX_ROWS)
        tests = plan_tests(kernel, scope, conditions)
        with kernel.morsels(self._count.map(whole)) as span:
            scan_rows(kernel, scope, span, flow, tests, downstream)
