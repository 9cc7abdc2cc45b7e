"""What the formats that can be written have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import IO, Any, Protocol

from oncedb.columns import sizes
from oncedb.columns.vectors import Relation

PIECE_ROWS = 1 << 16
_PIECE_BYTES = 1 << 22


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
    return (
        piece for batch in batches if batch.rows for piece in sizes.pieces(batch, _PIECE_BYTES, PIECE_ROWS)
    )
