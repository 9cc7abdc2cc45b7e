"""The Resample operator.

Its input is materialised, series by series in time order (`timelines`). A kernel then slides a window along
each series, and fills a slot for each instant of the grid that the series' samples can reach.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from oncedb.codegen import Buffer, Float, Int
from oncedb.execution.constants import evaluate
from oncedb.execution.kernel import Getter, Kernel
from oncedb.execution.pipeline import Stream
from oncedb.execution.resampling.timelines import Timelines, timelines
from oncedb.execution.run import Late, Run
from oncedb.execution.selection import Condition
from oncedb.execution.sweeps import sweep
from oncedb.execution.writers import checked_rows
from oncedb.functions.promql.ranges import RANGE_FUNCTIONS, Samples
from oncedb.plan.expressions import Expr, Literal, new_column
from oncedb.plan.nodes import Resample
from oncedb.plan.types import BOOLEAN, DOUBLE, INTEGER, VARCHAR
from oncedb.plan.vectors import Array, Coded, Flat, Relation, Vector, padded

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

_FAR = 2**60  # microseconds; no sample or window is further from 1970
_USUALLY = 0.95


@dataclass(frozen=True)
class _Slots:
    """Series *s* has the slots from `starts[s]` up to `starts[s + 1]`, the first for `first_steps[s]`."""

    starts: Array
    first_steps: Array
    series: Array
    steps: Array
    present: Array
    results: tuple[Array, ...]


def lower_resample(lowering: Lowering, node: Resample) -> Stream:
    lines = timelines(lowering.relation(node.input, node.sample))
    slots = Late(lambda run: _slots(run, node, lines(run)))

    def relation(run: Run) -> Relation:
        names, filled = lines(run).names, slots(run)
        vectors: tuple[Vector, ...] = (
            Coded(VARCHAR, filled.series, names),
            Flat(INTEGER, filled.steps, None, (0, node.grid.count - 1)),
            Flat(BOOLEAN, filled.present, None, (0, 1)),
            *(Flat(DOUBLE, result) for result in filled.results),
        )
        return Relation(vectors, len(filled.steps))

    def body(kernel: Kernel, series: Int) -> Getter[Relation]:
        _slide(kernel, node, lines, slots, series)
        return relation

    rows = sweep(
        "range functions",
        lambda run: len(lines(run).names),
        body,
        rows=lambda run: len(lines(run).times) + len(slots(run).steps),
    )
    present = new_column("present", BOOLEAN)
    stream = lowering.over(rows, [node.series, node.step, present, *(c for c, _ in node.calls)], "resampled")
    stream.require(Condition(present, _USUALLY))
    return stream


def _slots(run: Run, node: Resample, lines: Timelines) -> _Slots:
    grid, allocate = node.grid, run.memory.allocate
    earliest, latest = lines.times[lines.starts[:-1]], lines.times[lines.starts[1:] - 1]
    first, end = (
        np.clip(-((grid.start - time) // grid.step), 0, grid.count)
        for time in (earliest, latest + node.width)
    )
    starts = np.append(0, np.cumsum(end - first))
    count = checked_rows(int(starts[-1]))
    return _Slots(
        padded(starts, np.int32),
        padded(first, np.int32),
        allocate(count, np.int32),
        allocate(count, np.int32),
        allocate(count, np.int8, zeroed=True),
        tuple(allocate(count, np.float64) for _ in node.calls),
    )


def _slide(kernel: Kernel, node: Resample, lines: Late[Timelines], slots: Late[_Slots], series: Int) -> None:
    start, step, width = (
        kernel.integer(lambda _, value=value: value, -_FAR, _FAR)  # type: ignore[misc]
        for value in (node.grid.start, node.grid.step, node.width)
    )
    times = Buffer(kernel.pointer(lambda run: lines(run).times), 8, -_FAR, _FAR)
    values = kernel.pointer(lambda run: lines(run).values)
    sample_starts = kernel.row_numbers(lambda run: lines(run).starts)
    slot_starts = kernel.row_numbers(lambda run: slots(run).starts)
    last_end, first_slot = sample_starts[series + 1], slot_starts[series]
    first_step = kernel.row_numbers(lambda run: slots(run).first_steps)[series]
    first, end = kernel.counter(sample_starts[series]), kernel.counter(sample_starts[series])
    with kernel.count(first_slot, slot_starts[series + 1]) as slot, kernel.loop() as this_slot:
        number = (first_step + slot - first_slot).within(0, 2**31 - 1)
        kernel.row_numbers(lambda run: slots(run).series)[slot] = series
        kernel.row_numbers(lambda run: slots(run).steps)[slot] = number
        closes = (start.word() + step.word() * number).to_int(-_FAR, _FAR)
        for position, edge in ((first, closes - width), (end, closes)):
            with kernel.loop() as passing:
                passing.exit_if(position.value >= last_end)
                passing.exit_if(times[position.value] > edge)
                position.value = position.value + 1
        this_slot.exit_if(first.value >= end.value)
        kernel.spend(end.value - first.value)
        samples = Samples(
            kernel,
            times,
            values,
            first.value,
            end.value,
            closes - width,
            closes,
            this_slot.exit_if,
            lambda: kernel.local(lambda w: w.run.memory.allocate(lines(w.run).longest, np.float64)),
        )
        for at, (_, call) in enumerate(node.calls):
            result = RANGE_FUNCTIONS[call.name](samples, *(_constant(kernel, arg) for arg in call.args))
            results = kernel.pointer(lambda run, at=at: slots(run).results[at])  # type: ignore[misc]
            (results + slot * 8).store(result)
        Buffer(kernel.pointer(lambda run: slots(run).present), 1)[slot] = kernel.int(1)
        this_slot.exit()


def _constant(kernel: Kernel, expr: Expr) -> Float:
    value = kernel.constant(expr if isinstance(expr, Literal) else Literal(evaluate([expr])[0], DOUBLE)).data
    assert isinstance(value, Float)
    return value
