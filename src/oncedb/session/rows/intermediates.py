"""Rows that a statement holds between its queries. Past a part of `memory_limit` they lie in spill files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from oncedb.columns.gathering import take, to_text
from oncedb.columns.vectors import Array, Coded, Relation, Vector
from oncedb.engine.runner import Runner
from oncedb.execution import concatenated, taken
from oncedb.session.answers import Answer, AnswerKind

T = TypeVar("T")

_PARTS = 8  # a change holds several sets of rows at once, beside the result of its query


def rows_at(runner: Runner, vectors: Sequence[Vector], rows: Array) -> Sequence[Vector]:
    if not vectors:
        return ()
    return taken(runner.new_run(parts=_PARTS), Relation(tuple(vectors), len(vectors[0])), rows).vectors


def end_to_end(runner: Runner, parts: Sequence[Relation]) -> Relation:
    return parts[0] if len(parts) == 1 else concatenated(runner.new_run(parts=_PARTS), parts)


def detached(runner: Runner, outcome: T) -> T:
    """With each answer in it copied, to share no memory with a table whose rows may be taken back."""
    if isinstance(outcome, list):
        return cast(T, [detached(runner, each) for each in outcome])
    if not isinstance(outcome, Answer) or outcome.kind is not AnswerKind.ROWS:
        return outcome
    rows = outcome.relation.rows
    copies = rows_at(runner, outcome.relation.vectors, np.arange(rows, dtype=np.int32))
    return replace(outcome, relation=Relation(tuple(map(_with_own_entries, copies)), rows))


def _with_own_entries(vector: Vector) -> Vector:
    if not isinstance(vector, Coded):
        return vector
    if len(vector) <= len(vector.entries):
        return to_text(vector)
    return replace(vector, entries=to_text(take(vector.entries, np.arange(len(vector.entries)))))
