"""What one pass over stored integers finds out: all that verifying them needs."""

from __future__ import annotations

from typing import Protocol

from oncedb.columns.tables import ZONE_ROWS, Zones
from oncedb.columns.vectors import Array, Packed
from oncedb.data_classes import dataclass

BLOCK = 1 << 18  # bytes that are hashed together


@dataclass(frozen=True)
class Survey:
    hashes: int  # the sum of the whole blocks' xxh3 hashes, each seeded with its position
    zones: Zones
    ascending: bool

    def extremes(self, start: int = 0, stop: int | None = None) -> tuple[int, int]:
        """Of the zones that one or more values lie in."""
        zones = slice(start // ZONE_ROWS, stop and -(-stop // ZONE_ROWS))
        return int(self.zones.minimum[zones].min()), int(self.zones.maximum[zones].max())


class Surveyor(Protocol):
    """It may decline, where its work would not pay. `blocks` is how many are to be hashed."""

    def values(self, values: Array, blocks: int) -> Survey | None:
        """Of those blocks of signed integers or unsigned bytes. One more value must follow, for the order."""

    def packed(self, numbers: Packed, blocks: int) -> Survey | None:
        """Of all the numbers, as one zone."""
