"""Whether a column of text is worth compressing, and with which symbols."""

from __future__ import annotations

import numpy as np

from oncedb.columns.gathering import empty_nulls, take, to_text
from oncedb.columns.symbols import Codec, Symbols
from oncedb.columns.vectors import Compressed, Text
from oncedb.storage.records import ColumnRecord, Encoding, Part

_LEAST_BYTES = 1 << 22
_LEAST_LENGTH, _MOST_LENGTH = 20, 1 << 14  # of the average row. Shorter ones tend to be keys
_WORTHWHILE = 0.6  # the most that may be left of plain text
_WORTH_REDOING = 0.75  # and of text that has come to suit other symbols
_SAMPLE_BYTES = 1 << 16


def is_due(before: ColumnRecord, record: ColumnRecord) -> bool:
    """Each time that its bytes pass a power of two, which spreads the cost over the new rows."""
    if record.encoding is Encoding.CODED or not record.type.is_text:
        return False
    old = before.length(Part.BYTES) if before.encoding is record.encoding else 0
    size = record.length(Part.BYTES)
    if size < _LEAST_BYTES or size.bit_length() == old.bit_length():
        return False
    return record.encoding is Encoding.COMPRESSED or _LEAST_LENGTH <= size / record.rows <= _MOST_LENGTH


def best_symbols(codec: Codec, vector: Text | Compressed) -> Symbols | None:
    """Its own unless others are much better. None if it is better left plain."""
    count = max(_SAMPLE_BYTES * len(vector) // int(vector.offsets[-1]), 2)
    rows = np.random.default_rng(0).choice(len(vector), min(count, len(vector)), replace=False)
    lesson, trial = (empty_nulls(to_text(take(vector, half))) for half in (rows[::2], rows[1::2]))

    def size(symbols: Symbols) -> int:
        return len(codec.compress(symbols, trial)[1])

    learned, plain = codec.learn(lesson), int(trial.offsets[-1])
    best = learned if size(learned) <= _WORTHWHILE * plain else None
    if isinstance(vector, Compressed) and (size(best) if best else plain) >= _WORTH_REDOING * size(
        vector.symbols
    ):
        return vector.symbols
    return best
