"""Rows that are too many to sort at once are parted into ranges of their keys, which are sorted in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from oncedb.columns.sizes import picked, spans
from oncedb.columns.vectors import Array, Relation
from oncedb.execution.arrays.pieces import Spool, taken
from oncedb.execution.runtime.memory import ROWS, WORKSPACE
from oncedb.execution.runtime.run import Run

_MOST_RANGES = 256  # a range that is still too large is parted again
_SAMPLES_PER_RANGE = 24

Order = Callable[[Array], Array]  # sorts the numbers of some rows stably by their keys


def key_ranges(
    run: Run, relation: Relation, order: Order, cost: Callable[[Relation], int]
) -> Iterator[Relation]:
    """Two or more parts of two or more rows, such that sorting each one stably sorts them all.

    Rows with equal keys go by their position, so that the parts are even however often a key repeats.
    `cost` is the memory that it takes to sort some rows.
    """
    pieces = list(spans(relation.rows, lambda span: cost(picked(relation, span)), run.memory.piece))
    wanted = min(len(pieces) * 3 // 2 + 1, _MOST_RANGES)
    splitters = _splitters(relation.rows, order, wanted, relation.rows // len(pieces))
    runs, edges = Spool(run, [relation], relation.rows), []
    for piece in pieces:
        before, after = splitters.searchsorted((piece.start, piece.stop))
        rows = np.concatenate((splitters[:before], np.arange(piece.start, piece.stop), splitters[after:]))
        ranked = order(rows)
        own = (ranked >= piece.start) & (ranked < piece.stop)
        cuts = (own.cumsum() - own)[np.isin(ranked, splitters)]
        edges.append(np.concatenate(([piece.start], piece.start + cuts, [piece.stop])))
        runs.append(picked(relation, ranked[own]))
    sorted_runs, table = runs.finish(), np.array(edges).T
    for starts, ends in pairwise(table):
        count, filled = int((ends - starts).sum()), 0
        rows = run.memory.spillable(count, np.int32, WORKSPACE if run.memory.is_piece(8 * count) else ROWS)
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            rows[filled : filled + end - start] = np.arange(start, end, dtype=np.int32)
            filled += end - start
        yield taken(run, sorted_runs, rows, fleeting=True)


def _splitters(rows: int, order: Order, ranges: int, most_samples: int) -> Array:
    """The rows that begin each range but the first, in the order of their positions."""
    size = max(min(ranges * _SAMPLES_PER_RANGE, most_samples), 2)
    strata = np.arange(size + 1) * rows // size
    ranked = order(np.random.default_rng(0).integers(strata[:-1], strata[1:]))
    step = min(max(size // ranges, _SAMPLES_PER_RANGE // 4), size // 2)
    return np.sort(ranked[step::step])
