"""The label sets of a query's result. A series' rows mostly lie together, so each is read once for a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oncedb.columns.arrow import from_arrow, numbers_of, to_arrow
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array, Coded, Flat, Relation, Text, Vector, padded
from oncedb.datatypes.types import DOUBLE, TIMESTAMP, VARCHAR
from oncedb.functions.batches import data_of


class Runs(NamedTuple):
    """The rows from `edges[r]` up to `edges[r + 1]` have `texts[positions[r]]`."""

    texts: list[str]  # no two are equal
    positions: Array
    edges: Array


class SeriesRuns(NamedTuple):
    """A result: the samples from `edges[r]` up to `edges[r + 1]` have `labels[r]`."""

    labels: Sequence[str]
    edges: Array
    times: Array
    values: Array

    @property
    def rows(self) -> int:
        return len(self.times)

    @staticmethod
    def of(rows: Relation) -> SeriesRuns:
        texts, positions, edges = runs_of(rows.vectors[0])
        return SeriesRuns([texts[at] for at in positions.tolist()], edges, *map(data_of, rows.vectors[1:]))

    def relation(self) -> Relation:
        """A label set, a timestamp and a value. No two runs have the same labels."""
        entries, codes = from_datums(self.labels or [""], VARCHAR), np.arange(len(self.labels))
        assert isinstance(entries, Text)
        label_sets = Coded(VARCHAR, padded(codes.repeat(np.diff(self.edges)), np.int32), entries)
        vectors = label_sets, Flat(TIMESTAMP, padded(self.times)), Flat(DOUBLE, padded(self.values))
        return Relation(vectors, self.rows)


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
