"""KLL and HLL sketches. The aggregates `kll(x, size)` and `hll(x, size)` give a BLOB, which a function reads.

SQL cannot name any of them; `optimizer/sketches.py` puts them in a plan.
"""

from __future__ import annotations

import bisect
import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from importlib import import_module
from typing import Any, ClassVar, Protocol

import numpy as np

from oncedb.functions.batches import by_row
from oncedb.plan.datum import to_datums
from oncedb.plan.expressions import AggregateCall, Literal
from oncedb.plan.types import Datum, Form, Kind, SqlType
from oncedb.plan.vectors import Flat, Vector

CONFIDENCE = 0.99

_EXACT_BITS = 52  # of an integer in a double
_HEADER = struct.Struct("<qq")  # a part's number, and its length


def _library() -> Any:
    return import_module("datasketches")


class Sketch(Protocol):
    sizes: ClassVar[range]

    def __init__(self, size: int) -> None: ...

    @staticmethod
    def error(size: int) -> float:
        """At `CONFIDENCE`. It falls as the size grows."""

    @staticmethod
    def footprint(size: int) -> int:
        """Bytes."""

    @staticmethod
    def takes(type: SqlType) -> bool: ...

    def add(self, values: Vector) -> None:
        """None of them is NULL."""

    def serialized(self) -> bytes: ...


class Kll:
    """The library's sketch holds doubles and drops NaN. So values are split into ordered parts, each with
    a sketch: NaN after all other floats, and integers by their bits beyond a double's. The rank error of
    the whole is that of a part.
    """

    sizes: ClassVar[range] = range(8, 2**16)

    def __init__(self, size: int) -> None:
        self._size = size
        self._parts: dict[int, Any] = {}

    @staticmethod
    def error(size: int) -> float:
        return float(_library().kll_doubles_sketch.get_normalized_rank_error(size, False))

    @staticmethod
    def footprint(size: int) -> int:
        return 8 * (3 * size + 64)

    @staticmethod
    def takes(type: SqlType) -> bool:
        return type.is_machine_number and type.kind is not Kind.BOOLEAN

    def add(self, values: Vector) -> None:
        assert isinstance(values, Flat)
        if values.type.form is Form.FLOAT:
            parts = np.isnan(values.data)
            numbers = np.where(parts, 0.0, values.data).astype(np.float64, copy=False)
        else:
            parts, rest = np.divmod(values.data.astype(np.int64, copy=False), 1 << _EXACT_BITS)
            numbers = rest.astype(np.float64)
        is_one = parts.min() == parts.max()
        for part in map(int, parts[:1] if is_one else np.unique(parts)):
            if part not in self._parts:
                self._parts[part] = _library().kll_doubles_sketch(self._size)
            self._parts[part].update(numbers if is_one else numbers[parts == part])

    def serialized(self) -> bytes:
        blobs = ((part, self._parts[part].serialize()) for part in sorted(self._parts))
        return b"".join(_HEADER.pack(part, len(blob)) + blob for part, blob in blobs)


class Hll:
    """Its size is the logarithm of its number of registers."""

    sizes: ClassVar[range] = range(7, 22)

    def __init__(self, size: int) -> None:
        self._sketch = _library().hll_sketch(size)

    @staticmethod
    def error(size: int) -> float:
        return max(abs(float(_library().hll_sketch.get_rel_err(up, False, size, 3))) for up in (False, True))

    @staticmethod
    def footprint(size: int) -> int:
        return 1 << size

    @staticmethod
    def takes(type: SqlType) -> bool:
        return type.is_machine_number or type.kind is Kind.VARCHAR

    def add(self, values: Vector) -> None:
        """The library takes one value at a time, and would ignore empty text."""
        update = self._sketch.update
        if isinstance(values, Flat):
            for number in np.unique(values.data).tolist():
                update(number)
        else:
            for text in set(to_datums(values)):
                update(f"'{text!s}")

    def serialized(self) -> bytes:
        return bytes(self._sketch.serialize_compact())


SKETCHES: dict[str, type[Sketch]] = {"kll": Kll, "hll": Hll}


def size_of(call: AggregateCall) -> int:
    size = call.args[1]
    assert isinstance(size, Literal) and isinstance(size.value, int)
    return size.value


def size_for(family: str, error: float) -> int | None:
    """The least that is accurate enough, if any is."""
    sketch = SKETCHES[family]
    at = bisect.bisect_left(sketch.sizes, True, key=lambda size: sketch.error(size) <= error)
    return sketch.sizes[at] if at < len(sketch.sizes) else None


def _kll_parts(blob: bytes) -> Iterator[tuple[int, Any]]:
    position = 0
    while position < len(blob):
        part, length = _HEADER.unpack_from(blob, position)
        position += _HEADER.size + length
        yield part, _library().kll_doubles_sketch.deserialize(blob[position - length : position])


@by_row("kll.count", "BLOB -> BIGINT")
def _count(blob: bytes) -> int:
    """Exact."""
    return sum(sketch.n for _, sketch in _kll_parts(blob))


@by_row("kll.quantile", "BLOB, VARCHAR, DOUBLE, BOOLEAN, BOOLEAN -> ?")
def _quantile(blob: bytes, primitive: str, fraction: float, descending: bool, of_floats: bool) -> Datum:
    """The value at about the position where one of `QUANTILES` looks."""
    count = _count(blob)
    if primitive == "quantile_disc":
        position = max(math.ceil(Fraction(repr(fraction)) * count) - 1, 0)
    else:
        position = (math.floor if primitive == "quantile_below" else math.ceil)((count - 1) * fraction)
    position = count - 1 - position if descending else position
    for part, sketch in _kll_parts(blob):
        if position < sketch.n:
            value = float(sketch.get_quantile((position + 0.5) / sketch.n, True))
            return (math.nan if part else value) if of_floats else (part << _EXACT_BITS) + int(value)
        position -= sketch.n
    return None


@by_row("hll.count", "BLOB -> BIGINT")
def _distinct(blob: bytes) -> int:
    return round(float(_library().hll_sketch.deserialize(blob).get_estimate()))
