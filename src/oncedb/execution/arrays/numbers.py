"""Arrays of integers, worked on a span at a time so that NumPy's temporaries stay small."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from oncedb.columns.vectors import INT128, MAX_ROWS, Array, Flat, Packed, Vector
from oncedb.datatypes.types import INTEGER
from oncedb.errors import OutOfRangeError
from oncedb.execution.arrays.pieces import in_spans
from oncedb.execution.runtime.run import Run

Bounds = tuple[int, int]

_BOUNDED_AT_ONCE = 1 << 18  # rows
_BYTES_PER_FLAG = 12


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
    before, _ = _set_before(run, rows, flags)
    counts = run.memory.spillable(rows + 1, np.int32)
    counts[0] = 0

    def count(span: slice) -> None:
        within = np.cumsum(flags(span), dtype=np.int32, out=counts[span.start + 1 : span.stop + 1])
        within += before[span.start]

    in_spans(run, rows, _BYTES_PER_FLAG, count)
    return counts


def positions_of(run: Run, rows: int, flags: Callable[[slice], Array]) -> Array:
    """Where flags are set."""
    before, total = _set_before(run, rows, flags)
    positions = run.memory.spillable(total, np.int32)

    def find(span: slice) -> None:
        found = np.flatnonzero(flags(span))
        np.add(found, span.start, out=positions[before[span.start] :][: len(found)], casting="unsafe")

    in_spans(run, rows, _BYTES_PER_FLAG, find)
    return positions


def _set_before(run: Run, rows: int, flags: Callable[[slice], Array]) -> tuple[dict[int, int], int]:
    """By each span's start, and in all."""
    before, total = {}, 0
    for start, count in in_spans(
        run, rows, _BYTES_PER_FLAG, lambda at: (at.start, np.count_nonzero(flags(at)))
    ):
        before[start], total = total, total + int(count)
    return before, total


def filled(run: Run, rows: int, dtype: DTypeLike, values: Callable[[slice], Array | int]) -> Array:
    """An array of `values` for each span of its rows."""
    array = run.memory.spillable(rows, dtype)
    in_spans(run, rows, 48, lambda span: array.__setitem__(span, values(span)))
    return array


def numbers_vector(numbers: Array, limit: int) -> Flat:
    return Flat(INTEGER, numbers, None, (0, max(limit - 1, 0)))


def checked_rows(rows: int) -> int:
    if rows > MAX_ROWS:
        raise OutOfRangeError(f"an intermediate result has more than {MAX_ROWS:,} rows")
    return rows
