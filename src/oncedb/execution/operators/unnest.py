"""The Unnest operator: a row for each element of a row's lists."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import concat, elements_of, take
from oncedb.columns.sizes import pieces, spelled_size
from oncedb.columns.vectors import Array, Flat, Lists, Relation, Vector, allocate, padded
from oncedb.datatypes.types import INTEGER, Kind
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.arrays.pieces import concatenated
from oncedb.execution.kernels.pipeline import Stream
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run
from oncedb.execution.structures.relations import over, vectors_at
from oncedb.physical.tasks import Action
from oncedb.physical.values import Value
from oncedb.plan.expressions import Column, new_column
from oncedb.plan.nodes import Unnest

_EXPANSION = 10  # the temporaries of taking lists apart, against their size


def unnested(rows: Value[Relation], passed: Sequence[Column], node: Unnest) -> Stream:
    """Scans the elements. Each has the number of its input row, through which that row's columns are read.

    `rows` has the `passed` columns, and then the node's lists.
    """
    lists = rows.map(vectors_at, positions=range(len(passed), len(passed) + len(node.lists)))
    columns = [owner := new_column("row", INTEGER), *(column for column, _ in node.lists)]
    stream = over(Action("unnest", _in_pieces, lists), columns, "elements")
    stream.scope.gather(rows, passed, owner)
    return stream


def _in_pieces(run: Run, lists: Relation) -> Relation:
    if run.memory.has_room(_EXPANSION * spelled_size(lists), TABLES):
        return run.memory.adopt(_elements(lists.vectors, 0))
    parts, first = [], 0
    for piece in pieces(lists, run.memory.piece // _EXPANSION):
        with run.memory.working(_EXPANSION * spelled_size(piece)):
            parts.append(concatenated(run, [_elements(piece.vectors, first)]))
        first += piece.rows
    checked_rows(sum(part.rows for part in parts))
    return concatenated(run, parts)


def _elements(lists: tuple[Vector, ...], first: int) -> Relation:
    """The rows are numbered from `first`."""
    parts = [None if vector.type.kind is Kind.NULL else nested.shredded(vector) for vector in lists]
    sizes = (np.diff(part.offsets) for part in parts if isinstance(part, Lists))
    lengths = np.maximum.reduce([np.zeros(len(lists[0]), np.int64), *sizes])
    count = checked_rows(int(lengths.sum()))
    owners = padded(np.arange(len(lengths), dtype=np.int32).repeat(lengths))
    vectors: list[Vector] = [
        Flat(INTEGER, owners, None, (0, max(first + len(lengths) - 1, 0)), ascending=True)
    ]
    for vector, part in zip(lists, parts, strict=True):
        if isinstance(part, Lists):
            elements = elements_of(part)
            vectors.append(elements if len(elements) == count else _evened(part, owners, lengths))
        else:  # a bare NULL
            vectors.append(
                Flat(
                    vector.type, allocate(count, np.int8, zeroed=True), allocate(count, np.uint8, zeroed=True)
                )
            )
    owners += first
    return Relation(tuple(vectors), count)


def _evened(lists: Lists, owners: Array, lengths: Array) -> Vector:
    """The elements, with NULLs after each list that is shorter than its row's longest."""
    index, elements = np.arange(len(owners)) - nested.offsets_of(lengths)[owners], elements_of(lists)
    positions = lists.offsets[owners] - lists.offsets[0] + index
    with_null = concat([elements, from_datums([None], elements.type)])
    return take(with_null, np.where(index < np.diff(lists.offsets)[owners], positions, len(elements)))
