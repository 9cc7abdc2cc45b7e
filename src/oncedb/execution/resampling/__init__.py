"""The Resample and Panes operators.

Samples are found through a `directory`, and fetched a series at a time (`reading`). Range functions then
slide a window along them (`sliding`), or merge panes (`composing`) that several windows share (`chains`).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from oncedb.execution.constants import evaluate
from oncedb.execution.joins.verdicts import Fact
from oncedb.execution.kernel import Getter, constant_getter
from oncedb.execution.pipeline import Stream
from oncedb.execution.resampling.chains import Chain
from oncedb.execution.resampling.composing import compose
from oncedb.execution.resampling.inputs import Samples, given_samples, stored_samples
from oncedb.execution.resampling.sliding import slide
from oncedb.execution.resampling.slots import Task
from oncedb.execution.row_scan import RowScan
from oncedb.execution.run import Late, Run
from oncedb.execution.selection import Condition
from oncedb.functions.promql.panes import panes_needed
from oncedb.plan.expressions import Expr, Literal, Parameter, new_column
from oncedb.plan.nodes import Panes, Resample
from oncedb.plan.traversal import panes_of
from oncedb.plan.types import BOOLEAN, DOUBLE, INTEGER, VARCHAR
from oncedb.plan.vectors import Coded, Flat, Relation, Vector

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

MOST_CHAIN_BYTES = 32 << 20
_CHAINS_SHARE = 0.25  # of memory_limit, for all that are kept
_USUALLY = 0.95


def lower_resample(lowering: Lowering, node: Resample) -> Stream:
    samples, chain = _sources(lowering, node)
    grid, origin = node.grid, _constant(node.grid.origin)
    calls = tuple((call.name, len(call.args)) for _, call in node.calls)
    constants = [_constant(arg) for _, call in node.calls for arg in call.args]

    def relation(run: Run) -> Relation:
        directory, series = samples(run)
        numbers = np.array([constant(run) for constant in constants], np.float64)
        start = origin(run) + grid.start
        task = Task(directory, series, start, grid.step, grid.count, node.width, calls, numbers)
        slots, read = compose(run, task, panes) if (panes := chain(run)) else slide(run, task)
        _count(run, node, read)
        vectors: tuple[Vector, ...] = (
            Coded(VARCHAR, slots.series, series.names),
            Flat(INTEGER, slots.steps, None, (0, grid.count - 1)),
            Flat(BOOLEAN, slots.present, None, (0, 1)),
            *(Flat(DOUBLE, result) for result in slots.results),
        )
        return Relation(vectors, slots.count)

    _describe(lowering, node)
    present = new_column("present", BOOLEAN)
    columns = [node.series, node.step, present, *(column for column, _ in node.calls)]
    stream = lowering.over(Late(relation), columns, "resampled")
    assert isinstance(stream.source, RowScan)
    stream.source.present = present
    stream.require(Condition(present, _USUALLY))
    return stream


def _sources(lowering: Lowering, node: Resample) -> tuple[Samples, Getter[Chain | None]]:
    """A window that shares no panes still keeps some of its own, for its next evaluation."""
    if panes := panes_of(node):
        if panes not in lowering.chains:
            _describe(lowering, panes)
            samples = stored_samples(lowering, panes)
            lowering.chains[panes] = samples, _chain(panes, samples, panes)
        return lowering.chains[panes]
    samples = stored_samples(lowering, node) if node.stored else given_samples(lowering, node)
    if not node.grid.every or not (needed := panes_needed(node)):
        return samples, lambda _: None
    own = _chain(needed[0].panes(needed[1]), samples, node)
    return samples, lambda run: own(run) if run.kept else None


def _chain(panes: Panes, samples: Samples, owner: Panes | Resample) -> Late[Chain]:
    grid, origin = panes.grid, _constant(panes.grid.origin)
    key = panes.stored, panes.parts, grid

    def chain(run: Run) -> Chain:
        (directory, series), opens = samples(run), origin(run) + grid.start
        kept = run.kept.chains if run.kept and grid.every else {}
        chain = kept.pop(key, None)  # it stays out if it is interrupted half-way
        if chain is None or not chain.can_move_to(directory, series, opens):
            free = run.options.memory_limit * _CHAINS_SHARE - (run.kept.size if run.kept else 0)
            chain = Chain(run, panes, series, opens, min(MOST_CHAIN_BYTES, int(free / 4)))
        _count(run, owner, chain.move_to(run, directory, series, opens, opens + grid.step * grid.count))
        kept[key] = chain
        return chain

    return Late(chain)


def _constant(expr: Expr) -> Getter[Any]:
    if not isinstance(expr, Literal | Parameter):
        expr = Literal(evaluate([expr])[0], expr.type)
    return constant_getter(expr)


def _count(run: Run, node: Panes | Resample, samples: int) -> None:
    if run.kept and node.stored:
        run.kept.samples_read += samples
    if run.profile:
        run.tallies[node, "samples read"] += samples


def _describe(lowering: Lowering, node: Panes | Resample) -> None:
    def facts(run: Run | None) -> Iterator[Fact]:
        if run and node.stored:
            yield "samples read", str(run.tallies[node, "samples read"])

    lowering.describe(node, facts)
