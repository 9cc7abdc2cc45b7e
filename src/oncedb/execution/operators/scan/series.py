"""The rows of `range` and `generate_series`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from oncedb.codegen import SqlValue
from oncedb.codegen.code import MAX_COUNT
from oncedb.errors import OutOfRangeError
from oncedb.execution.kernels.batch import Batch, Downstream, Flow
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import BLOCK, Kernel
from oncedb.execution.kernels.pipeline import Source
from oncedb.execution.kernels.row_scan import whole
from oncedb.execution.kernels.scope import Applied, Scope
from oncedb.execution.kernels.selection import Condition, narrow, plan_tests
from oncedb.physical.values import Constant, Value
from oncedb.plan.nodes import Series


class SeriesScan(Source):
    label = "series"

    def __init__(self, scope: Scope, series: Series) -> None:
        if series.count > MAX_COUNT:
            raise OutOfRangeError(f"a series can have at most {MAX_COUNT:,} values")
        self._series, self.row = series, scope.carry()
        ends = series.start, series.start + series.step * max(series.count - 1, 0)
        self._bounds = bounds = min(ends), max(ends)
        scope.bindings[series.output] = Applied((self.row,), self._value, bounds=Constant(bounds))

    def _value(self, row: Row) -> SqlValue:
        number = row.number(self.row)[0] * self._series.step + self._series.start
        return SqlValue.of(self._series.output.type, number.within(*self._bounds))

    def needs(self) -> Iterable[Value[Any]]:
        return ()

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        count = self._series.count
        flow, tests = Flow(count, count), plan_tests(kernel, scope, conditions)
        kernel.work = count
        with kernel.morsels(Constant(whole(count))) as (first, end), kernel.count(first, end, BLOCK) as start:
            size = (end - start).least(BLOCK).within(0, BLOCK)
            kernel.spend(size)
            last = start + BLOCK >= end
            downstream(narrow(Batch(kernel, scope, size, flow, lambda _, at: start + at, last), tests))
