"""Making dictionaries, so that strings stay codes: for computed text, and for the parts of a union."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from oncedb.columns.arrow import from_arrow, numbers_of
from oncedb.columns.gathering import concat_text, to_text
from oncedb.columns.sizes import size_of
from oncedb.columns.vectors import Coded, Flat, Relation, Text, Vector, integer_dtype, padded
from oncedb.datatypes.types import BLOB
from oncedb.execution.arrays.digits import dictionary_encoded
from oncedb.execution.runtime.run import Run


def with_common_entries(run: Run, parts: Sequence[Relation]) -> list[Relation]:
    by_column = (_stacked(run, vectors) for vectors in zip(*(part.vectors for part in parts), strict=True))
    return [Relation(tuple(vectors), part.rows) for part, *vectors in zip(parts, *by_column, strict=True)]


def _stacked(run: Run, vectors: Sequence[Vector]) -> Sequence[Vector]:
    """The dictionaries end to end, if that at least halves the strings or they are in the run's cache."""
    texts = [v.entries if isinstance(v, Coded) else v for v in vectors if not isinstance(v, Flat)]
    distinct = list(dict.fromkeys(texts))
    if len(distinct) < 2:
        return vectors
    if not (entries := run.cache and run.cache.stacked(distinct)):
        if 2 * sum(map(len, distinct)) > sum(map(len, vectors)):
            return vectors
        if not run.memory.is_piece(sum(map(size_of, distinct))):
            return vectors
        entries = concat_text(list(map(to_text, distinct)))
    firsts = dict(zip(distinct, accumulate(map(len, distinct), initial=0), strict=False))
    coded = list[Vector]()
    for vector, text in zip(vectors, texts, strict=True):
        codes = run.memory.spillable(len(vector), np.int32)
        own = vector.codes if isinstance(vector, Coded) else np.arange(len(vector))
        np.add(own, firsts[text], out=codes, dtype=np.int32, casting="unsafe")
        coded.append(Coded(vector.type, codes, entries, vector.valid, distinct=False))
    return coded


def dictionary_coded(text: Text) -> Coded:
    """So that equal results have equal codes, and can be grouped and compared as numbers."""
    encoded = dictionary_encoded(text)
    entries = from_arrow(encoded.dictionary, BLOB)
    assert isinstance(entries, Text)
    codes = padded(numbers_of(encoded.indices), integer_dtype(0, len(entries)))
    return Coded(text.type, codes, replace(entries, type=text.type), text.valid)
