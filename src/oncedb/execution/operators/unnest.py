"""The Unnest operator: a row for each element of a row's lists."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns import nested
from oncedb.columns.sizes import pieces, spelled_size
from oncedb.columns.vectors import Array, Flat, Relation, Text, Vector, allocate, padded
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
    parts = [nested.split(vector) if vector.type.kind is Kind.LIST else None for vector in lists]
    lengths = np.maximum.reduce(
        [np.zeros(len(lists[0]), np.int64), *(part.lengths for part in parts if part)]
    )
    count = checked_rows(int(lengths.sum()))
    owners = padded(np.arange(len(lengths), dtype=np.int32).repeat(lengths))
    vectors: list[Vector] = [
        Flat(INTEGER, owners, None, (0, max(first + len(lengths) - 1, 0)), ascending=True)
    ]
    for vector, part in zip(lists, parts, strict=True):
        if part is None:  # a bare NULL
            vectors.append(
                Flat(
                    vector.type, allocate(count, np.int8, zeroed=True), allocate(count, np.uint8, zeroed=True)
                )
            )
        else:
            cells = part.cells if len(part.cells) == count else _evened(part, owners, lengths)
            vectors.append(nested.decode(cells, vector.type.element))
    owners += first
    return Relation(tuple(vectors), count)


def _evened(members: nested.Members, owners: Array, lengths: Array) -> Text:
    """The cells, with NULLs after each list that is shorter than its row's longest."""
    index = np.arange(len(owners)) - nested.offsets_of(lengths)[owners]
    return nested.pick(members.cells, members.offsets[owners] + index, index < members.lengths[owners])
