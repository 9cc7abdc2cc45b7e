"""Small rounds of a recursion in one call of a kernel, which reads the rows that it has appended itself.

That serves for UNION ALL, if the step is one pipeline from the previous round. Each row then has the same
offspring whatever round it is in, and they come in the same order.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Float, Int, ScalarOnly
from oncedb.codegen.code import MAX_COUNT
from oncedb.columns.integers import flat_dtype
from oncedb.columns.vectors import MAX_ROWS, Flat, Layout, Text, address
from oncedb.datatypes.types import Form, SqlType
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.kernels.batch import Batch, Downstream, Flow
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import BLOCK, Kernel
from oncedb.execution.kernels.pipeline import Finish, FusedPipeline, Source, Stream
from oncedb.execution.kernels.readers import Reader, Reading
from oncedb.execution.kernels.row_scan import FEW_ROWS, whole
from oncedb.execution.kernels.scope import Applied, Carried, Scope
from oncedb.execution.kernels.selection import Condition, narrow, plan_tests
from oncedb.execution.operators.recursion.rows import Rows
from oncedb.execution.runtime.morsels import Outcome
from oncedb.execution.runtime.workers import Worker
from oncedb.physical.tasks import LoopVariable
from oncedb.physical.values import Constant, Value
from oncedb.plan.expressions import Column

FEW_PENDING = 1 << 14  # rows. More make a round, which all threads share

# The kernel's cells. Each column's follow: a vector's arguments, but its room for bytes for its length.
_TAKEN, _COUNT, _ROOM, _COLUMNS = range(4)
_BYTE_ROOM, _VALUES, _VALID, _BYTES, _CELLS = range(5)


class Pending(NamedTuple):
    rows: Rows
    first: int  # of those that the step has yet to see


class Worklist(Source):
    """Both the source and the sink of its pipeline."""

    label = "worklist"

    def __init__(self, step: Stream, slots: Mapping[Column, int], outputs: Sequence[Column]) -> None:
        """`slots` are the columns of the previous round, which is the step's source."""
        self.row, self.pending, self.outputs = step.source.row, LoopVariable[Pending]("pending rows"), outputs
        (scope := Scope(step.scope.tabulate)).include(step.scope)
        scope.bindings[self.row] = Carried()
        for column, position in slots.items():
            scope.bindings[column] = Applied((self.row,), partial(self._read, position), 0, closed=False)
        stream = Stream(self, scope, step.conditions, step.steps)
        # The first pending row after it.
        self.taken: Value[int] = FusedPipeline(stream, _Append(self), parallel=False)

    def needs(self) -> Iterable[Value[Any]]:
        return (self.pending,)

    def emit(
        self, kernel: Kernel, scope: Scope, conditions: Sequence[Condition], downstream: Downstream
    ) -> None:
        first = kernel.memo[self] = kernel.new_cells(_COLUMNS + _CELLS * len(self.outputs))
        kernel.signature.setups.append(partial(self._start, first))
        tests, taken = plan_tests(kernel, scope, conditions), kernel.cell(first + _TAKEN)
        with kernel.morsels(Constant(whole(1))), kernel.loop() as loop:
            start = taken.load_int(8, 0, MAX_ROWS)
            waiting = kernel.cell(first + _COUNT).load_int(8, 0, MAX_ROWS) - start
            loop.exit_if(waiting.outside(1, FEW_PENDING))
            taken.store_int(8, start + (count := waiting.least(BLOCK).within(0, BLOCK)))
            for position, column in enumerate(self.outputs):
                cell = first + _COLUMNS + _CELLS * position
                kernel.memo[self, position] = Reader(kernel, column.type, _layout(column.type), cell, None)
            kernel.spend(count + 1)

            def read(_: Column, position: Int) -> Int:
                return (start + position).within(0, MAX_ROWS)

            kernel.is_in_loop = True
            batch = Batch(kernel, scope, count, Flow(FEW_ROWS, MAX_COUNT), read, kernel.bool(True))
            downstream(narrow(batch, tests))

    def _read(self, position: int, row: Row) -> Reading:
        if row.simd:
            raise ScalarOnly
        reader: Reader = row.kernel.memo[self, position]
        return reader.read(row.number(self.row)[0])

    def _start(self, first: int, worker: Worker) -> None:
        rows, worker.frame[first + _TAKEN] = worker.results[self.pending]
        worker.frame[first + _COUNT] = rows.count
        self.make_room(first, None, worker, rows.count)

    def make_room(self, first: int, position: int | None, worker: Worker, size: int) -> None:
        """For so many rows, or bytes of one column. Old arrays are held, as a batch is reading them."""
        sizes = [size * (at == position) for at in range(len(self.outputs))]
        columns = worker.results[self.pending].rows.reserve(
            checked_rows(size) if position is None else 0, sizes
        )
        worker.held.setdefault(self, []).append(columns)
        worker.frame[first + _ROOM] = min(min(len(values) - 1, len(valid)) for values, valid, _ in columns)
        for at, arrays in enumerate(columns):
            for cell, word in enumerate(
                (len(arrays[2]), *map(address, arrays)), first + _COLUMNS + _CELLS * at
            ):
                worker.frame[cell] = word


class _Append:
    label = "worklist"

    def __init__(self, worklist: Worklist) -> None:
        self._worklist, self._outputs = worklist, worklist.outputs

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs(self._outputs)

    def emit(self, batch: Batch) -> Finish[int]:
        kernel, worklist = batch.kernel, self._worklist
        first = kernel.memo[worklist]
        count = kernel.cell(first + _COUNT).load_int(8, 0, MAX_ROWS)
        with kernel.when(count + batch.count > kernel.cell(first + _ROOM).load_int(8), rare=True):
            kernel.request(partial(worklist.make_room, first, None), count + batch.count)
        with batch.rows(self._outputs) as (position, row):
            for at, column in enumerate(self._outputs):
                value, cell, number = row.value(column), first + _COLUMNS + _CELLS * at, count + position
                data, width = value.or_zero(), _layout(column.type).width
                values = Buffer(kernel.cell(cell + _VALUES).load_pointer(), width)
                if isinstance(data, Bytes):
                    end = (start := values[number].within(0, MAX_COUNT)) + data.length
                    with kernel.when(end > kernel.cell(cell + _BYTE_ROOM).load_int(8), rare=True):
                        kernel.request(partial(worklist.make_room, first, at), end)
                    data.copy_to(kernel.cell(cell + _BYTES).load_pointer() + start)
                    values[number + 1] = end
                elif isinstance(data, Float):
                    values.address(number).store(data.resize(8 * width))
                else:
                    values[number] = data.to_int() if isinstance(data, Bool) else data
                Buffer(kernel.cell(cell + _VALID).load_pointer(), 1)[number] = value.valid.to_int()
        kernel.cell(first + _COUNT).store_int(8, count + batch.count)

        def finish(outcome: Outcome) -> int:
            frame = outcome.workers[0].frame
            outcome.results[worklist.pending].rows.count = frame[first + _COUNT]
            return int(frame[first + _TAKEN])

        return finish


def _layout(type: SqlType) -> Layout:
    """That of `Rows`."""
    if type.form is Form.TEXT:
        return Layout(Text, 8, True)
    return Flat(type, np.zeros(0, flat_dtype(type)), np.zeros(0, np.uint8)).layout
