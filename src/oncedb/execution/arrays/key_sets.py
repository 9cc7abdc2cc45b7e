"""The distinct keys of a join's finished side, as the other side's filters see them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.datum import to_datums
from oncedb.columns.gathering import take
from oncedb.columns.tables import Restriction
from oncedb.columns.vectors import Array, Packed, Vector, allocate
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import Datum
from oncedb.execution.arrays.numbers import Bounds, exact_bounds

ROW_MASK = 2**32 - 1  # the part of a hash table's slot that holds a row number, plus one

_TELLING_HITS = 5


@dataclass(frozen=True, eq=False)
class Bitmap:
    """Bit `n` stands for `low + n`. Bit `span` exists, and is clear."""

    low: int
    span: int
    words: Array

    @property
    def extent(self) -> tuple[int, int]:
        return self.low, self.span

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.words).sum(dtype=np.int64))

    @cached_property
    def ranks(self) -> Array:
        """For each word, the number of bits set before it."""
        ranks = allocate(len(self.words), np.int32)
        ranks[0] = 0
        np.bitwise_count(self.words[:-1]).cumsum(dtype=np.int32, out=ranks[1:])
        return ranks

    def share_of(self, link: Packed) -> float:
        """About what share of a link's children have their parent here. Many parents may have none."""
        places = np.minimum((link.sample - self.low).view(np.uint64), self.span)
        hits = np.count_nonzero((self.words[places >> 6] >> (places & 63)) & 1)
        even, size = self.count / max(link.limit, 1), max(len(places), 1)
        return float(hits / size) if hits >= _TELLING_HITS else min(even, _TELLING_HITS / size)

    def bounds(self) -> Bounds | None:
        """Wide by up to a word at each end."""
        occupied = self.words != 0
        first, last = int(occupied.argmax()), len(occupied) - 1 - int(occupied[::-1].argmax())
        return self.low + 64 * first, self.low + 64 * last + 63

    def values(self) -> Array:
        occupied = np.flatnonzero(self.words)
        bits = np.flatnonzero(np.unpackbits(self.words[occupied].view(np.uint8), bitorder="little"))
        values: Array = (occupied[bits >> 6] << 6) + (bits & 63) + self.low
        return values


@dataclass(frozen=True, eq=False)
class KeySet:
    """The keys are in a `bitmap`, or else are the rows of `keys` that a hash table's `slots` name."""

    count: int
    bitmap: Bitmap | None = None
    keys: Vector | None = None
    slots: Array | None = None

    matches_null: bool = False
    repeats: bool = False  # some key of the hash table has several rows

    def restriction(self, most_listed: float) -> Restriction | None:
        """For a single key. It lists the values if they are few enough. Its field is to be filled in."""
        if self.matches_null:
            return None
        return self._listed if self.count <= most_listed else self._range

    @cached_property
    def _listed(self) -> Restriction:
        values = self.bitmap.values() if self.bitmap else self._hashed_values()
        if not len(values):
            return Restriction(0, values=values)
        low, high = values[[0, -1]].tolist() if isinstance(values, np.ndarray) else (values[0], values[-1])
        return Restriction(0, low, high, values)

    @cached_property
    def _range(self) -> Restriction | None:
        assert self.bitmap or self.keys is not None
        bounds = self.bitmap.bounds() if self.bitmap else exact_bounds(self.keys)  # type: ignore[arg-type]
        return bounds and Restriction(0, *bounds)

    def _hashed_values(self) -> Sequence[Datum]:
        assert self.keys is not None and self.slots is not None
        rows = (self.slots[self.slots != 0] & ROW_MASK).astype(np.int64) - 1
        return sorted(to_datums(take(self.keys, rows)))  # type: ignore[type-var]


def keys_in(bitmap: Bitmap) -> KeySet:
    return KeySet(bitmap.count, bitmap)
