"""An Aggregate whose calls are all sketches. Its input streams through; only the sketches are kept."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from oncedb.columns.arrow import numbers_of, to_arrow
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array, Coded, Relation, Vector
from oncedb.datatypes.types import BLOB, Datum
from oncedb.execution.runtime.run import Run
from oncedb.functions.sketches import SKETCHES, Sketch, size_of
from oncedb.physical.tasks import Action, Chunks
from oncedb.physical.values import Value
from oncedb.plan.nodes import Aggregate

_PIECE_ROWS = 1 << 18

_Key = tuple[Datum, ...]


def sketches_of(rows: Value[Relation], node: Aggregate) -> Value[Relation]:
    """`rows` has the node's keys, and then each call's argument."""
    chunks = Chunks(rows)
    return Action("sketch", _sketched, chunks, node=node).freeing(chunks)


def _sketched(run: Run, chunks: Iterable[Relation], node: Aggregate) -> Relation:
    calls, width = [call for _, call in node.aggregates], len(node.keys)
    groups: dict[_Key, list[Sketch]] = {} if width else {(): [SKETCHES[c.name](size_of(c)) for c in calls]}
    footprint, charged = sum(SKETCHES[call.name].footprint(size_of(call)) for call in calls), 0
    try:
        for vectors in _pieces(chunks):
            run.check()
            for key, rows in _groups(vectors[:width], len(vectors[0])):
                if key not in groups:
                    run.memory.charge(footprint)
                    charged += footprint
                    groups[key] = [SKETCHES[call.name](size_of(call)) for call in calls]
                for sketch, vector in zip(groups[key], vectors[width:], strict=True):
                    values = take(vector, rows)
                    if values.valid is not None:
                        values = take(values, np.flatnonzero(values.valid))
                    if len(values):
                        sketch.add(values)
        keys = [from_datums([key[at] for key in groups], c.type) for at, (c, _) in enumerate(node.keys)]
        blobs = [from_datums([g[at].serialized() for g in groups.values()], BLOB) for at in range(len(calls))]
    finally:
        run.memory.charge(-charged)
    return run.memory.adopt(Relation((*keys, *blobs), len(groups)))


def _pieces(chunks: Iterable[Relation]) -> Iterator[list[Vector]]:
    for chunk in chunks:
        for first in range(0, chunk.rows, _PIECE_ROWS):
            yield [take(vector, slice(first, first + _PIECE_ROWS)) for vector in chunk.vectors]


def _groups(keys: Sequence[Vector], rows: int) -> Iterable[tuple[_Key, Array | slice]]:
    """Each key with its rows. A key may come more than once."""
    if not keys:
        return [((), slice(0, rows))]
    codes = [_codes(key) for key in keys]
    order = np.lexsort(codes)
    firsts = np.flatnonzero(np.any([np.diff(each[order], prepend=-1) for each in codes], axis=0))
    values = zip(*(to_datums(take(key, order[firsts])) for key in keys), strict=True)
    return zip(values, np.split(order, firsts[1:]), strict=True)


def _codes(key: Vector) -> Array:
    """Numbers from 0 that differ wherever the values do."""
    if isinstance(key, Coded) and key.valid is None:
        return key.codes
    encoded = to_arrow(key).dictionary_encode(null_encoding="encode")
    codes: Array = numbers_of(encoded.indices)
    return codes.astype(np.int16) if len(encoded.dictionary) < 2**15 else codes  # which sort by radix
