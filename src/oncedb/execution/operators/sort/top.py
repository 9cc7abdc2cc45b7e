"""Where only the first few rows are wanted, of all or of each partition, most others never reach the sort."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from oncedb import functions
from oncedb.codegen import Bool, Buffer, Bytes, Int, ScalarOnly, SqlValue
from oncedb.codegen.numbers import INT64
from oncedb.columns.vectors import Array
from oncedb.datatypes.types import Form
from oncedb.execution.kernels.batch import Batch, Downstream
from oncedb.execution.kernels.expressions import Row
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.kernels.scope import Scope
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import RUN, Run
from oncedb.execution.runtime.workers import Worker
from oncedb.execution.structures.group_keys import Keys
from oncedb.physical.values import Fact, Value
from oncedb.plan.expressions import SortKey
from oncedb.plan.nodes import Filter, Window
from oncedb.plan.patterns import last_rank

MOST_TOP_ROWS = 100_000
_MOST_HELD = 1 << 22  # ranks, in the heaps of one thread
_ROWS_PER_RANK = 8  # that a thread must see, for more than `MOST_TOP_ROWS` ranks to pay


class KeepTop:
    """Drops a row once its thread has seen `count` that sort before it, judging by the first key alone."""

    label = "top"

    def __init__(self, key: SortKey, count: int, *, is_only_key: bool = False) -> None:
        """With `is_only_key` a row sorts after the earlier ones that it ties with."""
        self._key, self._count = key, count
        self._drops_ties = is_only_key and key.expr.type.form is not Form.TEXT

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs([self._key.expr])

    def _new_heaps(self, worker: Worker, heaps: int = 1) -> Array:
        heap = worker.run.memory.spillable(heaps * self._count, np.int64, TABLES)
        heap[:] = INT64[1]
        return heap

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        kernel = batch.kernel
        heap, size = Buffer(kernel.local(self._new_heaps), 8), kernel.integer(self._count)

        share = min(20 * self._count / max(batch.flow.expected, 1), 1.0)
        downstream(
            batch.narrowed(
                [self._key.expr], lambda row: self._admits(row, heap, size), batch.flow.scaled(share)
            )
        )

    def _admits(self, row: Row, heap: Buffer, size: Int) -> Bool:
        rank, worst = self._rank(row.value(self._key.expr)), heap[0]
        with row.kernel.when(rank < worst, rare=True):
            _replace_greatest(row.kernel, heap, size, rank)
        if self._drops_ties:  # a rank at either end may stand for several values
            return (rank < worst) | (rank.equals(worst) & rank.outside(INT64[0] + 1, INT64[1] - 1))
        return rank <= worst

    def _rank(self, value: SqlValue) -> Int:
        """64 bits that never sort two values the wrong way round, though they may tie them."""
        code = value.code
        if isinstance(value.data, Bytes):
            rank = (value.data.word().swap_bytes() ^ INT64[0]).to_int()
        else:
            rank = value.ordinal().greatest(INT64[0]).least(INT64[1])
        rank = -1 - rank if self._key.descending else rank
        return code.select(value.valid, rank, code.int(INT64[0] if self._key.nulls_first else INT64[1]))


def _replace_greatest(kernel: Kernel, heap: Buffer, size: Int, rank: Int) -> None:
    hole = kernel.counter(0, 0, MOST_TOP_ROWS)
    with kernel.loop() as loop:
        left = 2 * hole.value + 1
        loop.exit_if(left >= size)
        child = left + ((left + 1 < size) & (heap[left + 1] > heap[left])).to_int()
        loop.exit_if(heap[child] <= rank)
        heap[hole.value] = heap[child]
        hole.value = child
    heap[hole.value] = rank


class KeepTopPerPartition(KeepTop):
    """As `KeepTop` within each partition, if the partitions have few enough possible keys for a heap each."""

    def __init__(self, window: Window, count: int) -> None:
        super().__init__(window.order[0], count)
        self._partition = window.partition

    def needs(self, scope: Scope) -> Iterable[Value[Any]]:
        return scope.needs([*self._partition, self._key.expr])

    def emit(self, batch: Batch, downstream: Downstream) -> None:
        kernel = batch.kernel

        def keep(row: Row) -> Bool:
            if row.simd:
                raise ScalarOnly
            keys = Keys(self._partition, row)
            partitions = keys.combinations
            rows = batch.flow.expected
            if not partitions or not kernel.assume(
                Fact(fit_in_heaps, RUN, partitions, count=self._count, rows=rows)
            ):
                return kernel.bool(True)
            heaps = kernel.local(lambda worker: self._new_heaps(worker, worker.results[partitions]))
            size, words = kernel.integer(self._count), keys.of_row(row).words
            number = words[0].within(0, _MOST_HELD) if words else kernel.int(0)
            return self._admits(row, Buffer(heaps + number * size * 8, 8), size)

        downstream(batch.narrowed([*self._partition, self._key.expr], keep, batch.flow))


def ranks_wanted(node: Filter) -> int | None:
    """How many rows of each partition are enough, if `KeepTopPerPartition` can pick them."""
    match node.input, last_rank(node):
        case Window(_, partition, (first, *_), ((_, call),)), int(last) if 0 < last <= MOST_TOP_ROWS:
            is_steady = not any(map(functions.is_volatile, (*partition, first.expr)))
            return last if is_steady and call.name != "dense_rank" and not call.order else None
    return None


def fit_in_heaps(run: Run, partitions: int, count: int, rows: float) -> bool:
    paying = min(rows / run.resources.threads / _ROWS_PER_RANK, run.memory.piece / 8, _MOST_HELD)
    return 0 < partitions * count <= max(paying, MOST_TOP_ROWS)
