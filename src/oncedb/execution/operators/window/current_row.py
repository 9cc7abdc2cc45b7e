"""The row whose window calls are being computed."""

from __future__ import annotations

from oncedb.codegen import Bool, Int, SqlValue
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.readers import Reading
from oncedb.execution.structures.sorted_rows import SortedRows, Span, run_id, run_span
from oncedb.plan.expressions import Expr


class CurrentRow:
    """Its position and its partition, in generated code."""

    def __init__(self, kernel: Kernel, rows: SortedRows, position: Int) -> None:
        self.kernel, self.rows, self.position = kernel, rows, position
        self.partition = run_id(kernel, rows.partitions, position)
        self.start, self.end = run_span(kernel, rows.partitions, self.partition)

    def peer_id(self, position: Int | None = None) -> Int:
        return run_id(self.kernel, self.rows.peers, self.position if position is None else position)

    def peers(self) -> Span:
        return run_span(self.kernel, self.rows.peers, self.peer_id())

    def value(self, expr: Expr) -> SqlValue:
        return self.rows.value(self.kernel, expr, self.position)

    def read_at(self, expr: Expr, position: Int, exists: Bool) -> Reading:
        """The value at a position that is arbitrary unless it `exists`; NULL then."""
        safe = self.kernel.select(exists, position, self.position).within(0, self.position.high)
        return self.rows.read(self.kernel, expr, safe).only_if(exists)
