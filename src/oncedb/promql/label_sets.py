"""The label sets of a query's result. A series' rows mostly lie together, so each is read once for a run."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oncedb.columns.arrow import from_arrow, numbers_of, to_arrow
from oncedb.columns.datum import to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array, Coded, Vector
from oncedb.datatypes.types import VARCHAR


class Runs(NamedTuple):
    """The rows from `edges[r]` up to `edges[r + 1]` have `texts[positions[r]]`."""

    texts: list[str]  # no two are equal
    positions: Array
    edges: Array


def runs_of(label_sets: Vector) -> Runs:
    entries: Vector
    if isinstance(label_sets, Coded):
        entries, codes = label_sets.entries, label_sets.codes
    else:
        encoded = to_arrow(label_sets).dictionary_encode()
        entries, codes = from_arrow(encoded.dictionary, VARCHAR), numbers_of(encoded.indices)
    edges = _edges(codes)
    positions = codes[edges[:-1]]
    if len(entries) > len(positions):
        used, positions = np.unique(positions, return_inverse=True)
        entries = take(entries, used)
    spelled, numbers = to_datums(entries), dict[object, int]()
    positions = np.array(
        [numbers.setdefault(spelled[at], len(numbers)) for at in positions.tolist()], np.int64
    )
    if len(numbers) < len(positions):  # entries need not be distinct
        changes = _edges(positions)
        positions, edges = positions[changes[:-1]], edges[changes]
    return Runs(list(map(str, numbers)), positions, edges)


def _edges(values: Array) -> Array:
    """Where each run of equal values starts, and then their number."""
    is_edge = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    return is_edge.nonzero()[0]
