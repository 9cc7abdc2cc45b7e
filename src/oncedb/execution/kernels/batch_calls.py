"""Functions that Arrow computes: the kernel writes out arguments, calls Python, and reads the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oncedb import functions
from oncedb.codegen import Int, SqlValue
from oncedb.columns.arrow import from_arrow, to_arrow
from oncedb.columns.datum import from_datums
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reader
from oncedb.execution.kernels.writers import Writer
from oncedb.execution.runtime.workers import Worker
from oncedb.functions import room
from oncedb.loading import loading
from oncedb.plan.expressions import Call, Literal, Parameter

if TYPE_CHECKING:
    from oncedb.execution.kernels.shortcut_calls import Slots

_ROW_COST = 32
SHORTCUT_ROWS = 10_000  # on which Python would spend about as long as a shortcut takes to compile


class CallSite:
    """One use of a batch function. Results last until the first `enqueue` after their `flush`."""

    def __init__(self, kernel: Kernel, call: Call, expected: float, *, is_repeated: bool = False) -> None:
        """`expected` is about how many rows it will see in all. If it `is_repeated`, a row may bring many."""
        self.is_repeated = is_repeated
        self._kernel, self._call, self._expected = kernel, call, expected
        self._slots: Slots | None = None
        kernel.row_cost = _ROW_COST
        self._arguments = Writer(kernel)
        self._result_cell = kernel.new_cells(4)
        self._layout = from_arrow(to_arrow(from_datums([], call.type)), call.type, nullable=True).layout

    @property
    def next_position(self) -> Int:
        """What `enqueue` would return. It has been called."""
        return self._slots.count if self._slots else self._arguments.count

    def enqueue(self, values: Sequence[SqlValue]) -> Int:
        """Adds one row's `varying_arguments`, and returns where its result will be."""
        copies_lists = self.is_repeated and any(value.type.is_nested for value in values)  # for each element
        if self._expected >= SHORTCUT_ROWS or self._kernel.is_in_loop or copies_lists:
            with loading():
                from oncedb.execution.kernels.shortcut_calls import Slots, has_shortcut

            if has_shortcut(self._call):
                slots = Slots(self._kernel, self._call, grows=self.is_repeated)
                if (number := slots.attempt(values, lambda: self._leave_to_python(values))) is not None:
                    self._slots = slots
                    return number
        return self._leave_to_python(values)

    def _leave_to_python(self, values: Sequence[SqlValue]) -> Int:
        self._arguments.reserve(self._kernel.int(1))
        position = self._arguments.count
        self._arguments.write(position, values)
        self._arguments.count = position + 1
        return position

    def flush(self) -> None:
        with self._kernel.when(self._arguments.count > 0):
            self._kernel.request(self._compute, self._arguments.count)
            self._arguments.count = self._kernel.int(0)
        if self._slots:
            self._slots.end_batch()

    def result(self, position: Int) -> SqlValue:
        return self._slots.result(position, self._from_python) if self._slots else self._from_python(position)

    def _from_python(self, position: Int) -> SqlValue:
        value = Reader(self._kernel, self._call.type, self._layout, self._result_cell, None).read(position)
        assert isinstance(value, SqlValue)
        return value

    def _compute(self, worker: Worker, rows: int) -> None:
        call, run = self._call, worker.run
        varying = iter(self._arguments.vectors(run, worker.results, [(worker, 0, rows)]))
        arguments = [
            from_datums([arg.value if isinstance(arg, Literal) else run.parameters[arg.index]], arg.type)
            if isinstance(arg, Literal | Parameter)
            else next(varying)
            for arg in call.args
        ]
        with room.provided_by(run.memory.working):
            worker.held[self] = result = functions.compute_batch(call, arguments, rows)
        assert len(result) == rows and result.layout == self._layout
        for offset, word in enumerate(result.arguments):
            worker.frame[self._result_cell + offset] = word
