"""Where each partition's rows are. It is read off the key columns, so nothing stored can disagree with it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns.datum import to_datums
from oncedb.columns.gathering import take, to_text
from oncedb.columns.tables import Partition
from oncedb.columns.vectors import Array, Coded, Flat, Vector
from oncedb.datatypes.types import Datum
from oncedb.loading import pc
from oncedb.storage.dictionaries import as_binary

_CHUNK = 1 << 20


def find_partitions(keys: Sequence[Vector]) -> tuple[list[Partition], list[Array]]:
    """Each partition, in order of appearance, and the first and end of each run of its rows."""
    rows = len(keys[0])
    starts = np.concatenate(
        [np.arange(min(rows, 1)), *(_changes(keys, at) for at in range(0, rows - 1, _CHUNK))]
    )
    runs = np.stack([starts, np.append(starts[1:], rows)[: len(starts)]], axis=1).astype(np.int64)
    numbers: dict[tuple[Datum, ...], list[int]] = {}
    for number, key in enumerate(zip(*(to_datums(take(vector, starts)) for vector in keys), strict=True)):
        numbers.setdefault(key, []).append(number)
    ranges = [runs[each] for each in numbers.values()]
    sizes = (int((each[:, 1] - each[:, 0]).sum()) for each in ranges)
    return list(map(Partition, numbers, sizes)), ranges


def _changes(keys: Sequence[Vector], first: int) -> Array:
    """The rows of a chunk whose key may differ from that of the row before."""
    differs = np.zeros(min(_CHUNK, len(keys[0]) - first - 1), bool)
    for vector in (take(vector, slice(first, first + _CHUNK + 1)) for vector in keys):
        if vector.valid is not None:
            differs |= vector.valid[1:] != vector.valid[:-1]
        if isinstance(vector, Flat | Coded):
            values = vector.data if isinstance(vector, Flat) else vector.codes
            differs |= values[1:] != values[:-1]
        else:
            texts = as_binary(to_text(vector))
            differs |= pc.not_equal(texts[1:], texts[:-1]).fill_null(False).to_numpy(zero_copy_only=False)
    return np.flatnonzero(differs) + first + 1
