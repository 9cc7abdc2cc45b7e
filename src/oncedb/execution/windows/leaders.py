"""Where only the first few rows of each partition are wanted, most of the others never reach the sort."""

from __future__ import annotations

from oncedb import functions
from oncedb.codegen import Bool, Buffer, ScalarOnly
from oncedb.execution.aggregation.keys import Keys
from oncedb.execution.batch import Batch, Downstream
from oncedb.execution.rows import Row
from oncedb.execution.sorting import MOST_TOP_ROWS, KeepTop
from oncedb.plan.nodes import Filter, Window
from oncedb.plan.patterns import last_rank

_MOST_HELD = MOST_TOP_ROWS  # ranks, in the heaps of one thread


def ranks_wanted(node: Filter) -> int | None:
    """How many rows of each partition are enough, if `KeepLeaders` can pick them."""
    match node.input, last_rank(node):
        case Window(_, partition, (first, *_), ((_, call),)), int(last) if 0 < last <= _MOST_HELD:
            is_steady = not any(map(functions.is_volatile, (*partition, first.expr)))
            return last if is_steady and call.name != "dense_rank" and not call.order else None
    return None


class KeepLeaders(KeepTop):
    """As `KeepTop` within each partition, if the partitions have few enough possible keys for a heap each."""

    def __init__(self, window: Window, count: int) -> None:
        super().__init__(window.order[0], count)
        self._partition = window.partition

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        kernel = batch.kernel

        def keep(row: Row) -> Bool:
            if row.simd:
                raise ScalarOnly
            keys = Keys(self._partition, row)
            if not kernel.assume(lambda run: 0 < (keys.combinations(run) or 0) * self._count <= _MOST_HELD):
                return kernel.bool(True)
            heaps = kernel.local(lambda worker: self._new_heaps(worker, keys.combinations(worker.run) or 0))
            size, words = kernel.integer(lambda _: self._count), keys.of_row(row).words
            number = words[0].within(0, _MOST_HELD) if words else kernel.int(0)
            return self._admits(row, Buffer(heaps + number * size * 8, 8), size)

        downstream(batch.narrowed([*self._partition, self._key.expr], keep, batch.flow))
