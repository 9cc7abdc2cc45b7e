"""KLL and HLL sketches. The aggregates `kll(x, size)` and `hll(x, size)` give a BLOB, which a function reads.

SQL cannot name any of them; `optimizer/sketches.py` puts them in a plan.
"""

from __future__ import annotations

import bisect
import math
import random
from fractions import Fraction
from typing import ClassVar, Protocol, TypeGuard

import numpy as np
import xxhash

from oncedb.columns.datum import to_datums
from oncedb.columns.vectors import Array, Flat, Vector
from oncedb.datatypes.types import Datum, Form, Kind, SqlType
from oncedb.functions.batches import by_row
from oncedb.plan.expressions import AggregateCall, Call, Expr, Literal

CONFIDENCE = 0.99

_CHANCE = random.Random()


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
    """Karnin, Lang and Liberty's sketch. A value at level h stands for 2 ** h of the input.

    A level that outgrows its capacity is sorted, and every other value moves up: the odd or the even ones,
    by chance. The top two levels hold `size` values, and each below them two thirds of the one above.
    """

    sizes: ClassVar[range] = range(8, 2**18)

    def __init__(self, size: int) -> None:
        self._size = size
        self._levels: list[Array] = []

    @staticmethod
    def error(size: int) -> float:
        """By Hoeffding's inequality. Halving level h moves a rank by at most 2 ** h, either way alike, and
        over n values the squares of those moves add up to at most (2 * n / size) ** 2.
        """
        return math.sqrt(8 * math.log(2 / (1 - CONFIDENCE))) / size

    @staticmethod
    def footprint(size: int) -> int:
        return 8 * (4 * size + 64)

    @staticmethod
    def takes(type: SqlType) -> bool:
        return type.is_machine_number and type.kind is not Kind.BOOLEAN

    def add(self, values: Vector) -> None:
        assert isinstance(values, Flat)
        rising, level = values.data.astype(np.float64 if values.type.form is Form.FLOAT else np.int64), 0
        while len(rising) or level < len(self._levels):
            if level == len(self._levels):
                self._levels.append(rising[:0].copy())
            held, rising = np.concatenate((self._levels[level], rising)), rising[:0]
            if len(held) > math.ceil(self._size * (2 / 3) ** max(len(self._levels) - level - 2, 0)):
                held.sort()  # NaN comes last, as in SQL
                odd = len(held) % 2
                held, rising = held[:odd].copy(), held[odd + _CHANCE.getrandbits(1) :: 2]
            self._levels[level] = held
            level += 1

    def serialized(self) -> bytes:
        """The values in order, and then for each how many of the input it and those before it stand for."""
        if not self._levels:
            return b""
        values = np.concatenate(self._levels)
        weights = np.repeat(1 << np.arange(len(self._levels)), list(map(len, self._levels)))
        order = np.argsort(values)
        return values[order].tobytes() + weights[order].cumsum().tobytes()


class Hll:
    """HyperLogLog. Its size is the logarithm of its number of registers.

    While there are few hashes it also keeps those, since one collision would then be a large error.
    """

    sizes: ClassVar[range] = range(7, 22)

    def __init__(self, size: int) -> None:
        self._size = size
        self._registers = np.zeros(1 << size, np.uint8)
        self._few: Array | None = np.zeros(0, np.uint64)

    @staticmethod
    def error(size: int) -> float:
        """The standard error is 1.04 over that root, and 99 % of estimates lie within 2.8 times as much."""
        return 2.8 * 1.04 / math.sqrt(1 << size)

    @staticmethod
    def footprint(size: int) -> int:
        return 3 << size - 1

    @staticmethod
    def takes(type: SqlType) -> bool:
        return type.is_machine_number or type.kind is Kind.VARCHAR

    def add(self, values: Vector) -> None:
        hashes = _hashes(values)
        if self._few is not None:
            few = np.union1d(self._few, hashes)
            self._few = few if len(few) <= len(self._registers) // 16 else None
        rest = hashes >> self._size | 1 << 64 - self._size
        first_ones = np.bitwise_count(rest ^ (rest - 1))  # where the lowest set bit is, from 1
        np.maximum.at(self._registers, hashes % len(self._registers), first_ones)

    def serialized(self) -> bytes:
        """Only the estimate is ever read."""
        return (self._estimate() if self._few is None else len(self._few)).to_bytes(8)

    def _estimate(self) -> int:
        """Ertl's estimator, in which a series stands in for the registers that are still empty."""
        counts, registers = np.bincount(self._registers).tolist(), len(self._registers)
        empty = counts[0] / registers
        series = empty + sum(empty ** (2**k) * 2 ** (k - 1) for k in range(1, 32))
        total = registers * series + sum(count / 2**rank for rank, count in enumerate(counts) if rank)
        return round(float(registers**2 / (2 * math.log(2) * total)))


def _hashes(values: Vector) -> Array:
    """Equal values have equal hashes, 0.0 and -0.0 too."""
    if not isinstance(values, Flat):
        texts = set(to_datums(values))
        return np.fromiter((xxhash.xxh3_64_intdigest(str(text).encode()) for text in texts), np.uint64)
    if values.type.form is Form.FLOAT:
        numbers = np.where(np.isnan(values.data), math.nan, values.data + 0.0).astype(np.float64)
    else:
        numbers = values.data.astype(np.int64)
    mixed: Array = numbers.view(np.uint64)
    for shift, factor in ((32, 0x9E3779B97F4A7C15), (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> shift) * factor + 1
    mixed ^= mixed >> 31
    return mixed


SKETCHES: dict[str, type[Sketch]] = {"kll": Kll, "hll": Hll}


def is_sketch(call: AggregateCall) -> bool:
    return call.name in SKETCHES


def is_estimate(expr: Expr) -> TypeGuard[Call]:
    """Whether it reads an approximate value from a sketch, its first argument."""
    return isinstance(expr, Call) and expr.name in ("kll.quantile", "hll.count")


def size_of(call: AggregateCall) -> int:
    size = call.args[1]
    assert isinstance(size, Literal) and isinstance(size.value, int)
    return size.value


def size_for(family: str, error: float) -> int | None:
    """The least that is accurate enough, if any is."""
    sketch = SKETCHES[family]
    at = bisect.bisect_left(sketch.sizes, True, key=lambda size: sketch.error(size) <= error)
    return sketch.sizes[at] if at < len(sketch.sizes) else None


@by_row("kll.count", "BLOB -> BIGINT")
def _count(blob: bytes) -> int:
    """Exact."""
    return int(np.frombuffer(blob, np.int64)[-1]) if blob else 0


@by_row("kll.quantile", "BLOB, VARCHAR, DOUBLE, BOOLEAN, BOOLEAN -> ?")
def _quantile(blob: bytes, primitive: str, fraction: float, descending: bool, of_floats: bool) -> Datum:
    """The value at about the position where one of `QUANTILES` looks."""
    if not (count := _count(blob)):
        return None
    if primitive == "quantile_disc":
        position = max(math.ceil(Fraction(repr(fraction)) * count) - 1, 0)
    else:
        position = (math.floor if primitive == "quantile_below" else math.ceil)((count - 1) * fraction)
    position = count - 1 - position if descending else position
    values, ranks = np.frombuffer(blob, np.int64).reshape(2, -1)
    at = ranks.searchsorted(position, "right")
    return float(values.view(np.float64)[at]) if of_floats else int(values[at])


@by_row("hll.count", "BLOB -> BIGINT")
def _distinct(blob: bytes) -> int:
    return int.from_bytes(blob)
