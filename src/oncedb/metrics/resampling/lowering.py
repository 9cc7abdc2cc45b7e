"""Lowering Resample and Panes nodes, which the executor does not know."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oncedb.columns.vectors import Coded, Flat, Relation, Vector
from oncedb.datatypes.types import BOOLEAN, DOUBLE, INTEGER, VARCHAR
from oncedb.execution.constants import evaluate
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.kernels.selection import Condition
from oncedb.execution.lowering.context import Extensions, Lowering
from oncedb.execution.runtime.run import RUN, Run, value_of
from oncedb.execution.structures.relations import over
from oncedb.functions.promql.panes import panes_needed
from oncedb.metrics.directory import Directory
from oncedb.metrics.resampling.cache import cache_of
from oncedb.metrics.resampling.chains import Chain
from oncedb.metrics.resampling.composing import compose
from oncedb.metrics.resampling.inputs import Selected, given_samples, stored_samples
from oncedb.metrics.resampling.sliding import slide
from oncedb.metrics.resampling.slots import Selection, Windows
from oncedb.physical.methods import Measure
from oncedb.physical.tasks import Action, Task, when
from oncedb.physical.values import NOTHING, Constant, Value, tuple_of
from oncedb.plan.expressions import Column, Expr, Literal, Parameter, new_column
from oncedb.plan.nodes import Grid, Panes, Resample
from oncedb.plan.traversal import panes_of

MOST_CHAIN_BYTES = 32 << 20
_CHAINS_SHARE = 0.25  # of memory_limit, for all that are kept
_USUALLY = 0.95


def _lower_resample(lowering: Lowering, node: Resample, needed: frozenset[Column]) -> Stream:
    samples, chain = _sources(lowering, node)
    constants = tuple_of(_constant(arg) for _, call in node.calls for arg in call.args)
    grid = node.grid
    count = grid.count if isinstance(grid, Grid) else grid.instants
    times = tuple_of(map(_constant, (grid.origin, grid.start, grid.step, count, node.width)))
    resampled = Action("resample", _resampled, samples, chain, times, constants, node=node)
    _measure(lowering, node, resampled)
    present = new_column("present", BOOLEAN)
    columns = [node.series, node.step, present, *(column for column, _ in node.calls)]
    stream = over(resampled.item(0), columns, "resampled", present)
    stream.require(Condition(present, _USUALLY))
    return stream


def _lower_panes(lowering: Lowering, node: Panes, needed: frozenset[Column]) -> Stream:
    """The panes themselves are made for the Resamples that read them."""
    return lowering.stream(node.input, needed)


EXTENSIONS: Extensions = {Resample: _lower_resample, Panes: _lower_panes}


def _sources(lowering: Lowering, node: Resample) -> tuple[Selected, Value[tuple[Chain, int] | None]]:
    """A window that shares no panes still keeps some of its own, for its next evaluation."""
    if panes := panes_of(node):
        if (panes, Chain) not in lowering.shared:
            samples = stored_samples(lowering, panes)
            lowering.shared[panes, Chain] = samples, _chain(lowering, panes, samples, panes)
        shared: tuple[Selected, Value[tuple[Chain, int]]] = lowering.shared[panes, Chain]
        return shared
    samples = stored_samples(lowering, node) if node.stored else given_samples(lowering, node)
    if not (needed := panes_needed(node)) or not needed[1].every:
        return samples, NOTHING
    return samples, when(RUN.map(cache_of), _chain(lowering, needed[0].panes(needed[1]), samples, node))


def _chain(
    lowering: Lowering, panes: Panes, samples: Selected, owner: Panes | Resample
) -> Task[tuple[Chain, int]]:
    chain = Action("panes", _moved_chain, samples, _constant(panes.grid.origin), panes=panes)
    _measure(lowering, owner, chain)
    return chain


def _measure(lowering: Lowering, node: Panes | Resample, reading: Task[tuple[Any, int]]) -> None:
    if node.stored:
        lowering.methods[node].append(Measure("samples read", reading.item(1)))


def _constant(expr: Expr | int) -> Value[Any]:
    if isinstance(expr, int):
        return Constant(expr)
    return value_of(expr) if isinstance(expr, Literal | Parameter) else Constant(evaluate([expr])[0])


def _resampled(
    run: Run,
    samples: tuple[Directory, Selection],
    chain: tuple[Chain, int] | None,
    times: Sequence[int],
    constants: Sequence[float],
    node: Resample,
) -> tuple[Relation, int]:
    """With how many samples it read."""
    (directory, series), (origin, start, step, count, width) = samples, times
    calls, numbers = (
        tuple((call.name, len(call.args)) for _, call in node.calls),
        np.array(constants, np.float64),
    )
    windows = Windows(directory, series, origin + start, step, count, width, calls, numbers)
    slots, read = compose(run, windows, chain[0]) if chain else slide(run, windows)
    if node.stored and (cache := cache_of(run)):
        cache.samples_read += read
    vectors: tuple[Vector, ...] = (
        Coded(VARCHAR, slots.series, series.names),
        Flat(INTEGER, slots.steps, None, (0, count - 1)),
        Flat(BOOLEAN, slots.present, None, (0, 1)),
        *(Flat(DOUBLE, result) for result in slots.results),
    )
    return Relation(vectors, slots.count), read


def _moved_chain(
    run: Run, samples: tuple[Directory, Selection], origin: int, panes: Panes
) -> tuple[Chain, int]:
    """With how many samples it read."""
    (directory, series), grid, cache = samples, panes.grid, cache_of(run)
    opens, key = origin + grid.start, (panes.stored, panes.parts, grid)
    kept = cache.chains if cache and grid.every else {}
    chain = kept.pop(key, None)  # it stays out if it is interrupted half-way
    if chain is None or not chain.can_move_to(series, opens):
        free = run.resources.memory_limit * _CHAINS_SHARE - (cache.size if cache else 0)
        chain = Chain(run, panes, series, opens, min(MOST_CHAIN_BYTES, int(free / 4)))
    read = chain.move_to(run, directory, series, opens, opens + grid.step * grid.count)
    kept[key] = chain
    if cache:
        cache.samples_read += read
    return chain, read
