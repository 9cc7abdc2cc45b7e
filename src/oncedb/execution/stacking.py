"""Gives the parts of a union one dictionary, so that their strings stay codes when they are joined."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from oncedb.execution.run import Run
from oncedb.plan.gathering import concat_text, to_text
from oncedb.plan.sizes import size_of
from oncedb.plan.vectors import Coded, Flat, Relation, Vector


def with_common_entries(run: Run, parts: Sequence[Relation]) -> list[Relation]:
    by_column = (_stacked(run, vectors) for vectors in zip(*(part.vectors for part in parts), strict=True))
    return [Relation(tuple(vectors), part.rows) for part, *vectors in zip(parts, *by_column, strict=True)]


def _stacked(run: Run, vectors: Sequence[Vector]) -> Sequence[Vector]:
    """The dictionaries end to end, if that at least halves the strings or a workload has kept them."""
    texts = [v.entries if isinstance(v, Coded) else v for v in vectors if not isinstance(v, Flat)]
    distinct = list(dict.fromkeys(texts))
    if len(distinct) < 2:
        return vectors
    if not (entries := run.kept and run.kept.stacked(distinct)):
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
