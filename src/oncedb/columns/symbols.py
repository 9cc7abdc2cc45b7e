"""Static symbol tables, which compress each string on its own: the idea of FSST (Boncz, Neumann and Leis).

A byte of compressed text is the code of a symbol of up to 8 bytes, or `ESCAPE` before a byte that stands for
itself. UTF-8 never has that byte, so it is an escape wherever it is found, and it fills up short symbols.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from oncedb.caching import cached_property
from oncedb.columns.vectors import Array, Text
from oncedb.data_classes import dataclass

ESCAPE = 255  # and the number of symbols
LONGEST = 8
TABLE_BYTES = ESCAPE * LONGEST
MOST_ENTRIES = 1 << 24  # of a stored dictionary


class Codec(Protocol):
    """The work that takes generated code. Rows of text come back as padded int64 offsets and bytes."""

    def learn(self, sample: Text) -> Symbols: ...

    def compress(self, symbols: Symbols, text: Text) -> tuple[Array, Array]:
        """`text` need not be padded."""

    def expand(self, symbols: Symbols, stream: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """The strings that some runs of a padded stream stand for."""

    def look_up(self, values: Text, entries: Text, slots: Array | None, first: int) -> tuple[Array, Array]:
        """A hash table of the distinct `entries`, and each value's position among them, or -1.

        `slots` is such a table of the entries before `first`, and may be written to.
        """


@dataclass(frozen=True)
class Symbols:
    """Any `TABLE_BYTES` bytes make a table that is safe to expand with."""

    stored: bytes
    codec: Codec

    @cached_property
    def texts(self) -> list[bytes]:
        """By code. That of `ESCAPE` is empty."""
        words = (self.stored[at : at + LONGEST] for at in range(0, TABLE_BYTES + 1, LONGEST))
        return [word.partition(bytes([ESCAPE]))[0] for word in words]

    @cached_property
    def lengths(self) -> Array:
        return np.array(list(map(len, self.texts)), np.uint8)

    @cached_property
    def table(self) -> Array:
        """For kernels: `LONGEST` bytes for each of the 256 codes, and then the `lengths`."""
        return np.frombuffer(self.stored + bytes(LONGEST) + self.lengths.tobytes(), np.uint8)
