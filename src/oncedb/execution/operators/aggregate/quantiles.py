"""Quantiles of numbers, without sorting rows: they are selected from each group's values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from oncedb.columns.sizes import spans
from oncedb.columns.vectors import Array, Flat, Relation
from oncedb.datatypes.types import BIGINT, SqlType
from oncedb.execution.arrays.numbers import filled
from oncedb.execution.operators.aggregate.side_by_side import LEAST_CHUNK, GroupedValues
from oncedb.execution.runtime.run import Run
from oncedb.execution.runtime.workers import for_each
from oncedb.functions.aggregates import as_written
from oncedb.physical.tasks import Action
from oncedb.physical.values import Value
from oncedb.plan.expressions import AggregateCall, Literal

_SMALL_GROUP = 256  # values; groups of each smaller size are sorted together
_SORTED_WHOLE = 4096


def quantiles(values: GroupedValues, type: SqlType, calls: Sequence[AggregateCall]) -> Value[Relation]:
    """A vector for each call, a quantile or `count`, with a row for each group."""
    return Action("select quantiles", _quantiles, values.starts, values.data, calls=calls, type=type)


def _quantiles(
    run: Run, starts: Array, data: Array, calls: Sequence[AggregateCall], type: SqlType
) -> Relation:
    ranked, count = [call for call in calls if call.name != "count"], len(starts) - 1
    _put_in_place(run, data, starts, lambda sizes: [_ranks(call, sizes) for call in ranked])
    valid = filled(run, count, np.uint8, lambda span: starts[1:][span] > starts[:-1][span])

    def chosen(call: AggregateCall) -> Flat:
        if call.name == "count":
            return Flat(
                BIGINT, filled(run, count, np.int32, lambda span: starts[1:][span] - starts[:-1][span])
            )

        def values(span: slice) -> Array | int:
            firsts = starts[:-1][span]
            places = firsts + _ranks(call, starts[1:][span] - firsts)
            return data.take(places, mode="clip") if len(data) else 0

        return Flat(type, filled(run, count, data.dtype, values), valid)

    return Relation(tuple(map(chosen, calls)), count)


def _ranks(call: AggregateCall, sizes: Array) -> Array:
    """Where the call's value lies among so many, in ascending order."""
    assert isinstance(call.args[1], Literal) and isinstance(call.args[1].value, float)
    fraction, sizes = call.args[1].value, sizes.astype(np.int64)
    if call.name == "quantile_disc":
        exact = as_written(fraction)
        ranks: Array = np.maximum((sizes * exact.numerator - 1) // exact.denominator, 0)
    else:
        ranks = (np.floor if call.name == "quantile_below" else np.ceil)((sizes - 1) * fraction).astype(
            np.int64
        )
    return sizes - 1 - ranks if call.order[0].descending else ranks


def _put_in_place(run: Run, data: Array, starts: Array, wanted: Callable[[Array], list[Array]]) -> None:
    """Afterwards the values at the wanted ranks of each group are those that sorting would put there."""

    def bytes_needed(span: slice) -> int:
        groups: int = span.stop - span.start
        return 64 * groups + 24 * min(int(starts[span.stop] - starts[span.start]), groups * _SMALL_GROUP)

    for span in spans(len(starts) - 1, bytes_needed, run.memory.piece):
        firsts = starts[span]
        sizes = starts[1:][span] - firsts
        large = np.flatnonzero(sizes > _SMALL_GROUP)
        ranks = np.array(wanted(sizes[large])).T
        _select_in_each(
            run,
            [
                data[at : at + size]
                for at, size in zip(firsts[large].tolist(), sizes[large].tolist(), strict=True)
            ],
            ranks,
        )
        classes = np.minimum(sizes, _SMALL_GROUP + 1).astype(np.int16)
        by_size = firsts[classes.argsort(kind="stable")]
        ends = np.bincount(classes, minlength=_SMALL_GROUP + 2).cumsum().tolist()
        for size, (first, end) in enumerate(pairwise(ends[1:-1]), 2):
            if first < end:
                run.check()
                places = by_size[first:end, None] + np.arange(size)
                data[places] = np.sort(data[places])


def _select_in_each(run: Run, groups: list[Array], ranks: Array) -> None:
    for_each(
        run, len(groups), lambda at: _select(groups[at], ranks[at]), sum(map(len, groups)) // LEAST_CHUNK
    )


def _select(values: Array, ranks: Array) -> None:
    """NumPy selects in SIMD, but only one rank at a time."""
    if len(values) <= _SORTED_WHOLE:
        values.sort()
    else:
        middle = int(ranks[np.abs(ranks - len(values) // 2).argmin()])
        values.partition(middle)
        below, above = ranks[ranks < middle], ranks[ranks > middle]
        if len(below):
            _select(values[:middle], below)
        if len(above):
            _select(values[middle + 1 :], above - middle - 1)
