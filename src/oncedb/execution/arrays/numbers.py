"""Arrays of integers, worked on a span at a time so that NumPy's temporaries stay small."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from oncedb.columns.vectors import INT128, MAX_ROWS, Array, Flat, Packed, Vector
from oncedb.datatypes.types import INTEGER
from oncedb.errors import OutOfRangeError
from oncedb.execution.arrays.pieces import even_spans
from oncedb.execution.runtime.run import Run

Bounds = tuple[int, int]

_BOUNDED_AT_ONCE = 1 << 18  # rows


def exact_bounds(vector: Vector | Packed, *, trusted: bool = False) -> Bounds | None:
    """None if the values pass 64 bits, or are not ordinal."""
    if isinstance(vector, Packed):
        return 0, max(vector.limit - 1, 0)
    if not isinstance(vector, Flat) or not vector.type.is_ordinal:
        return None
    if trusted and vector.bounds and vector.data.dtype != INT128:
        return vector.bounds
    found: list[int] = []
    for first in range(0, len(vector), _BOUNDED_AT_ONCE):
        span = slice(first, first + _BOUNDED_AT_ONCE)
        data = vector.data[span] if vector.valid is None else vector.data[span][vector.valid[span].view(bool)]
        if data.dtype == INT128:
            low = data["low"].view("i8")
            if (data["high"] != low >> 63).any():
                return None
            data = low
        found += (int(data.min()), int(data.max())) if len(data) else ()
    return (min(found), max(found)) if found else (0, 0)


def running_count(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array:
    """How many flags are set before each position, and before the end."""
    counts = run.memory.spillable(rows + 1, np.int32)
    counts[0] = 0
    for span in even_spans(run, rows, 8):
        within = counts[span.start + 1 : span.stop + 1]
        np.cumsum(flags(span), dtype=np.int32, out=within)
        within += counts[span.start]
    return counts


def positions_of(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array:
    """Where flags are set."""
    spans, done = list(even_spans(run, rows, 12)), 0
    positions = run.memory.spillable(sum(int(np.count_nonzero(flags(span))) for span in spans), np.int32)
    for span in spans:
        found = np.flatnonzero(flags(span))
        np.add(found, span.start, out=positions[done : done + len(found)], casting="unsafe")
        done += len(found)
    return positions


def filled(run: Run, rows: int, dtype: DTypeLike, values: Callable[[slice], Array | int]) -> Array:
    """An array of `values` for each span of its rows."""
    array = run.memory.spillable(rows, dtype)
    for span in even_spans(run, rows, 48):
        array[span] = values(span)
    return array


def numbers_vector(numbers: Array, limit: int) -> Flat:
    return Flat(INTEGER, numbers, None, (0, max(limit - 1, 0)))


def checked_rows(rows: int) -> int:
    if rows > MAX_ROWS:
        raise OutOfRangeError(f"an intermediate result has more than {MAX_ROWS:,} rows")
    return rows
