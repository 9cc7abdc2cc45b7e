"""Aggregates with a fixed state over frames: one per partition, per row, or per node of a segment tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oncedb.caching import cached_property
from oncedb.codegen import Bool, Int, Pointer, SqlValue
from oncedb.codegen.numbers import INT64
from oncedb.codegen.records import Record
from oncedb.columns.vectors import MAX_ROWS, Array, Layout
from oncedb.datatypes.types import Form
from oncedb.execution.kernels.kernel import Kernel
from oncedb.execution.operators.window.counted import Counted
from oncedb.execution.operators.window.current_row import CurrentRow
from oncedb.execution.operators.window.frames import frame_spans, only_grows
from oncedb.execution.runtime.run import RUN
from oncedb.execution.structures.parallel_for import new_array, parallel_for
from oncedb.execution.structures.sorted_rows import SortedRows, Span, run_span
from oncedb.functions.accumulators import accumulator
from oncedb.physical.tasks import either
from oncedb.physical.values import Constant, Fact, Value, exceeds, plus
from oncedb.plan.expressions import WHOLE_PARTITION, AggregateCall, Frame

_SUBTREE = 1 << 12  # rows whose nodes one thread fills
_TWO_ARGUMENTS = ("arg_min", "arg_max", "comoment")


class State:
    """A count of rows and an accumulator. Kernels that read the same vectors agree on its layout."""

    def __init__(self, kernel: Kernel, call: AggregateCall, samples: Sequence[SqlValue]) -> None:
        record = Record()
        self._kernel, self._type, self._count = kernel, call.type, record.integer(0, MAX_ROWS)
        first, *others = (sample.data for sample in samples)
        self._inner = None if call.name == "count" else accumulator(record, call, first, MAX_ROWS, *others)
        self.size = record.size

    def at(self, states: Pointer, index: Int) -> Pointer:
        return states + index * self.size

    def count(self, state: Pointer) -> Int:
        return self._count.load_int(state)

    def fresh(self) -> Pointer:
        self.clear(state := self._kernel.stack(self.size))
        return state

    def clear(self, state: Pointer) -> None:
        state.fill(0, self._kernel.int(self.size))

    def copy(self, state: Pointer, source: Pointer) -> None:
        state.copy_from(source, self._kernel.int(self.size))

    def add(self, state: Pointer, values: Sequence[SqlValue], counts: Bool) -> None:
        """Strings lie in the window's own vectors, so they need no copy."""
        count, value = self.count(state), replace(values[0], valid=counts)
        if self._inner:
            self._inner.add(state, value, count.equals(0), lambda text: text, *values[1:])
        self._count.store(state, count + counts.to_int())

    def merge(self, state: Pointer, later: Pointer) -> None:
        count, more = self.count(state), self.count(later)
        if self._inner:
            self._inner.merge(state, later, count.equals(0), more.equals(0))
        self._count.store(state, count + more)

    def result(self, state: Pointer) -> SqlValue:
        if not self._inner:
            return SqlValue.of(self._type, self.count(state))
        value = SqlValue(self._type, self._inner.result(state), self.count(state) > 0)
        return replace(value, data=value.or_zero())


def arguments(kernel: Kernel, rows: SortedRows, call: AggregateCall, position: Int) -> list[SqlValue]:
    return [rows.value(kernel, arg, position) for arg in call.args[: 2 if call.name in _TWO_ARGUMENTS else 1]]


class Totals:
    """One aggregate of the counted rows, over any frame. States are built when a frame needs them."""

    def __init__(self, rows: SortedRows, call: AggregateCall, among: Counted) -> None:
        self._rows, self._call, self._among = rows, call, among
        self._needs = *rows.needs, among.mask

    def states_for(self, frame: Frame) -> Value[Any]:
        if frame == WHOLE_PARTITION:
            return self._per_partition
        if only_grows(frame):
            return self._running
        return either(self._subtracts, self._running, self._tree)

    def over(self, place: CurrentRow, frame: Frame) -> SqlValue:
        kernel = place.kernel
        state = self._state(kernel)
        if frame == WHOLE_PARTITION:
            return state.result(state.at(kernel.pointer(self._per_partition), place.partition))
        spans = frame_spans(place, frame)
        if only_grows(frame):
            return state.result(self._prefix(place, state, spans[0][1]))
        if kernel.assume(self._subtracts):
            return self._difference(place, state, spans)
        return self._from_tree(kernel, state, spans)

    @cached_property
    def _subtracts(self) -> Value[bool]:
        """Whether a frame's total is the difference of two prefixes' totals."""
        values = self._call.args[0]
        if self._call.name != "sum" or values.type.form is not Form.INT:
            return Constant(False)
        return self._rows.vector(values).attr("layout").map(fits_a_word)

    @cached_property
    def _per_partition(self) -> Value[Array]:
        return self._totals(per_row=False)

    @cached_property
    def _running(self) -> Value[Array]:
        return self._totals(per_row=True)

    def _totals(self, *, per_row: bool) -> Value[Array]:
        partitions = self._rows.partitions.attr("starts").map(len).map(plus, amount=-1)
        body = partial(self._accumulate, per_row=per_row)
        return parallel_for("window totals", partitions, body, self._needs, rows=self._rows.rows)

    @cached_property
    def _tree(self) -> Value[Array]:
        rows = self._rows.rows
        low = parallel_for(
            "window tree", rows.map(subtrees_begun), self._grow_subtree, self._needs, rows=rows
        )

        def above(kernel: Kernel, index: Int) -> Value[Array]:
            return self._grow(kernel, low, index, _SUBTREE, MAX_ROWS)

        high = parallel_for("window tree", rows.map(subtrees_filled), above, [low], parallel=False)
        return either(rows.map(subtrees_filled).map(exceeds, limit=1), high, low)

    def _state(self, kernel: Kernel) -> State:
        return State(kernel, self._call, arguments(kernel, self._rows, self._call, kernel.int(0)))

    def _add(self, kernel: Kernel, state: State, at: Pointer, position: Int) -> None:
        state.add(
            at, arguments(kernel, self._rows, self._call, position), self._among.includes(kernel, position)
        )

    # Prefixes

    def _accumulate(self, kernel: Kernel, partition: Int, *, per_row: bool) -> Value[Array]:
        state, runs = self._state(kernel), self._rows.partitions
        array = _states(runs.attr("ids" if per_row else "starts").map(len), state.size)
        states, total = kernel.pointer(array), state.fresh()
        first, end = run_span(kernel, runs, partition)
        with kernel.count(first, end) as position:
            self._add(kernel, state, total, position)
            if per_row:
                state.copy(state.at(states, position), total)
        if not per_row:
            state.copy(state.at(states, partition), total)
        kernel.spend(end - first)
        return array

    def _prefix(self, place: CurrentRow, state: State, end: Int) -> Pointer:
        """The state of the partition's rows before `end`."""
        kernel = place.kernel
        return kernel.select(
            end > place.start, state.at(kernel.pointer(self._running), end - 1), state.fresh()
        )

    def _difference(self, place: CurrentRow, state: State, spans: Sequence[Span]) -> SqlValue:
        total = count = place.kernel.int(0)
        for span in spans:
            before, through = (self._prefix(place, state, edge) for edge in span)
            total += state.result(through).ordinal() - state.result(before).ordinal()
            count += state.count(through) - state.count(before)
        return SqlValue(self._call.type, total, count > 0)

    # The tree. `size` rows from `first`, a multiple of that power of two, have node `2 * first + size - 1`.

    def _grow_subtree(self, kernel: Kernel, index: Int) -> Value[Array]:
        state, first = self._state(kernel), index * _SUBTREE
        tree = _states(self._rows.rows, 2 * state.size)
        with kernel.count(first, (first + _SUBTREE).least(kernel.integer(self._rows.rows))) as position:
            state.clear(leaf := state.at(kernel.pointer(tree), position * 2))
            self._add(kernel, state, leaf, position)
            self._grow(kernel, tree, position, 1, _SUBTREE)
        kernel.spend(_SUBTREE)
        return tree

    def _grow(self, kernel: Kernel, tree: Value[Array], index: Int, unit: int, largest: int) -> Value[Array]:
        """Fills the nodes that end where the `index`th of `unit` rows does."""
        state, nodes = self._state(kernel), kernel.pointer(tree)
        end, half = (index + 1) * unit, kernel.counter(unit)
        with kernel.loop() as rising:
            size = half.value * 2
            rising.exit_if((size > largest) | ((end & size - 1) > 0))
            node = end * 2 - size - 1
            state.copy(state.at(nodes, node), state.at(nodes, node - half.value))
            state.merge(state.at(nodes, node), state.at(nodes, node + half.value))
            half.value = size
        return tree

    def _from_tree(self, kernel: Kernel, state: State, spans: Sequence[Span]) -> SqlValue:
        nodes, total = kernel.pointer(self._tree), state.fresh()
        for first, end in spans:
            cursor = kernel.counter(first)
            with kernel.loop() as walk:
                walk.exit_if((at := cursor.value) >= end)
                fitting = ((end - at).to_float().word() >> 52).to_int(1023, 1055) - 1023  # its logarithm
                size = (kernel.word(1) << fitting.least(at.word().trailing_zeros())).to_int(1, MAX_ROWS)
                state.merge(total, state.at(nodes, at * 2 + size - 1))
                cursor.value = at + size
        return state.result(total)


def _states(count: Value[int], size: int) -> Value[Array]:
    return Fact(new_array, RUN, count, dtype=np.uint8, each=size)


def fits_a_word(layout: Layout) -> bool:
    return INT64[0] <= layout.low and layout.high <= INT64[1]


def subtrees_begun(rows: int) -> int:
    return -(-rows // _SUBTREE)


def subtrees_filled(rows: int) -> int:
    return rows // _SUBTREE
