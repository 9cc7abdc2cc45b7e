"""Aggregates with a fixed state over frames: one per partition, per row, or per node of a segment tree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oncedb.codegen import Bool, Int, Pointer, SqlValue
from oncedb.codegen.records import Record
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.run import Late, Run
from oncedb.execution.sweeps import sweep
from oncedb.execution.windows.arrangement import Arrangement, Place, Span, run_span
from oncedb.execution.windows.counted import Counted
from oncedb.execution.windows.frames import frame_spans, only_grows
from oncedb.functions.accumulators import accumulator
from oncedb.plan.expressions import WHOLE_PARTITION, AggregateCall, Frame
from oncedb.plan.vectors import MAX_ROWS, Array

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


def arguments(kernel: Kernel, rows: Arrangement, call: AggregateCall, position: Int) -> list[SqlValue]:
    return [rows.value(kernel, arg, position) for arg in call.args[: 2 if call.name in _TWO_ARGUMENTS else 1]]


class Totals:
    """One aggregate of the counted rows, over any frame. States are built when a frame needs them."""

    def __init__(self, rows: Arrangement, call: AggregateCall, among: Counted) -> None:
        self._rows, self._call, self._among = rows, call, among
        partitions = rows.partitions.map(lambda runs: len(runs.starts) - 1)
        self._per_partition, self._running = (
            sweep("window totals", partitions, partial(self._accumulate, per_row=per_row), rows=rows.rows)
            for per_row in (False, True)
        )
        subtrees = rows.rows.map(lambda count: -(-count // _SUBTREE))
        low = sweep("window tree", subtrees, self._grow_subtree, rows=rows.rows)
        high = sweep(
            "window tree",
            rows.rows.map(lambda count: count // _SUBTREE),
            lambda kernel, index: self._grow(kernel, low, index, _SUBTREE, MAX_ROWS),
            parallel=False,
        )
        self._tree = Late(lambda run: (high if rows.rows(run) >= 2 * _SUBTREE else low)(run))

    def over(self, place: Place, frame: Frame) -> SqlValue:
        kernel = place.kernel
        state = self._state(kernel)
        if frame == WHOLE_PARTITION:
            return state.result(state.at(kernel.pointer(self._per_partition), place.partition))
        spans = frame_spans(place, frame)
        if only_grows(frame):
            return state.result(self._prefix(place, state, spans[0][1]))
        sample = self._rows.value(kernel, self._call.args[0], place.position).data
        if self._call.name == "sum" and isinstance(sample, Int) and sample.bits <= 64:
            return self._difference(place, state, spans)
        return self._from_tree(kernel, state, spans)

    def _state(self, kernel: Kernel) -> State:
        return State(kernel, self._call, arguments(kernel, self._rows, self._call, kernel.int(0)))

    def _add(self, kernel: Kernel, state: State, at: Pointer, position: Int) -> None:
        state.add(
            at, arguments(kernel, self._rows, self._call, position), self._among.includes(kernel, position)
        )

    # Prefixes

    def _accumulate(self, kernel: Kernel, partition: Int, *, per_row: bool) -> Getter[Array]:
        state, runs = self._state(kernel), self._rows.partitions
        array = _states(lambda run: len(runs(run).ids if per_row else runs(run).starts), state.size)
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

    def _prefix(self, place: Place, state: State, end: Int) -> Pointer:
        """The state of the partition's rows before `end`."""
        kernel = place.kernel
        return kernel.select(
            end > place.start, state.at(kernel.pointer(self._running), end - 1), state.fresh()
        )

    def _difference(self, place: Place, state: State, spans: Sequence[Span]) -> SqlValue:
        total = count = place.kernel.int(0)
        for span in spans:
            before, through = (self._prefix(place, state, edge) for edge in span)
            total += state.result(through).ordinal() - state.result(before).ordinal()
            count += state.count(through) - state.count(before)
        return SqlValue(self._call.type, total, count > 0)

    # The tree. `size` rows from `first`, a multiple of that power of two, have node `2 * first + size - 1`.

    def _grow_subtree(self, kernel: Kernel, index: Int) -> Getter[Array]:
        state, first = self._state(kernel), index * _SUBTREE
        tree = _states(lambda run: 2 * self._rows.rows(run), state.size)
        with kernel.count(first, (first + _SUBTREE).least(kernel.integer(self._rows.rows))) as position:
            state.clear(leaf := state.at(kernel.pointer(tree), position * 2))
            self._add(kernel, state, leaf, position)
            self._grow(kernel, tree, position, 1, _SUBTREE)
        kernel.spend(_SUBTREE)
        return tree

    def _grow(self, kernel: Kernel, tree: Late[Array], index: Int, unit: int, largest: int) -> Getter[Array]:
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


def _states(count: Getter[int], size: int) -> Late[Array]:
    def allocate(run: Run) -> Array:
        return run.memory.spillable(count(run) * size, np.uint8)

    return Late(allocate)
