"""What the formats that can be written have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

from oncedb.plan.arrow import take
from oncedb.plan.vectors import Flat, Relation, Text

PIECE_ROWS = 1 << 16
_PIECE_BYTES = 1 << 25


class Writer(Protocol):
    def write(self, encoded: Any) -> None:
        """Takes what the format's `encode` gave."""

    def flush(self) -> None:
        """Lets go of any rows that it holds back."""

    def close(self) -> None:
        """Ends the format's content. The file stays open."""


class Format(Protocol):
    """A format with its options and columns settled."""

    extension: str

    def encode(self, rows: Relation) -> Any:
        """On any thread."""

    def open(self, file: IO[bytes]) -> Writer: ...


def pieces(batches: Iterable[Relation]) -> Iterator[Relation]:
    """The same rows in pieces that are neither empty nor too large to hold as text."""
    for batch in batches:
        step = max(min(PIECE_ROWS, batch.rows * _PIECE_BYTES // max(size_of(batch), 1)), 1)
        for start in range(0, batch.rows, step):
            stop = min(start + step, batch.rows)
            yield Relation(tuple(take(vector, slice(start, stop)) for vector in batch.vectors), stop - start)


def size_of(rows: Relation) -> int:
    """Roughly, in bytes, with codes spelled out."""
    size = 0
    for vector in rows.vectors:
        if isinstance(vector, Flat):
            size += vector.data.nbytes
        else:
            text = vector if isinstance(vector, Text) else vector.entries
            size += rows.rows * (8 + int(text.offsets[-1] - text.offsets[0]) // max(len(text), 1))
    return size
