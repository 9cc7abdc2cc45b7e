"""The Unnest operator: a row for each element of a row's lists."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oncedb.execution.memory import TABLES
from oncedb.execution.pipeline import Stream
from oncedb.execution.run import Late, Run
from oncedb.execution.spilling.pieces import concatenated
from oncedb.execution.writers import checked_rows
from oncedb.plan import nested
from oncedb.plan.expressions import Column, new_column
from oncedb.plan.nodes import Unnest
from oncedb.plan.sizes import pieces, spelled_size
from oncedb.plan.types import INTEGER, Kind
from oncedb.plan.vectors import Array, Flat, Relation, Text, Vector, allocate, padded

if TYPE_CHECKING:
    from oncedb.execution.lowering import Lowering

_EXPANSION = 10  # the temporaries of taking lists apart, against their size


def lower_unnest(lowering: Lowering, node: Unnest, needed: frozenset[Column]) -> Stream:
    """Scans the elements. Each has the number of its input row, through which that row's columns are read."""
    passed = sorted(needed & node.input.columns)
    rows = lowering.relation(node.input, [*passed, *(expr for _, expr in node.lists)])
    elements = Late(lambda run: _in_pieces(run, Relation(rows(run).vectors[len(passed) :], rows(run).rows)))
    stream = lowering.over(
        elements, [owner := new_column("row", INTEGER), *(c for c, _ in node.lists)], "elements"
    )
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
