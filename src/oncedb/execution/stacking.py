"""Gives the parts of a union one dictionary, so that their strings stay codes when they are joined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.execution.run import Run
from oncedb.plan.gathering import concat_text
from oncedb.plan.sizes import size_of
from oncedb.plan.vectors import Coded, Relation, Text, Vector


def with_common_entries(run: Run, parts: Sequence[Relation]) -> list[Relation]:
    by_column = (_stacked(run, vectors) for vectors in zip(*(part.vectors for part in parts), strict=True))
    return [Relation(tuple(vectors), part.rows) for part, *vectors in zip(parts, *by_column, strict=True)]


def _stacked(run: Run, vectors: Sequence[Vector]) -> Sequence[Vector]:
    """The dictionaries end to end, unless they have over half as many entries as there are rows."""
    texts = [v.entries if isinstance(v, Coded) else v for v in vectors if isinstance(v, Coded | Text)]
    distinct = list(dict.fromkeys(texts))
    if len(distinct) < 2 or 2 * sum(map(len, distinct)) > sum(map(len, vectors)):
        return vectors
    if not run.memory.is_piece(sum(map(size_of, distinct))):
        return vectors
    firsts = dict(zip(distinct, np.cumsum([0, *map(len, distinct)]).tolist(), strict=False))
    entries, coded = concat_text(distinct), list[Vector]()
    for vector, text in zip(vectors, texts, strict=True):
        codes = run.memory.spillable(len(vector), np.int32)
        own = vector.codes if isinstance(vector, Coded) else np.arange(len(vector))
        np.add(own, firsts[text], out=codes, dtype=np.int32, casting="unsafe")
        coded.append(Coded(vector.type, codes, entries, vector.valid, distinct=False))
    return coded
