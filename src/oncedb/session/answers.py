"""What a statement gives back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeVar, cast

import numpy as np

from oncedb.plan.datum import from_datums
from oncedb.plan.gathering import take, to_text
from oncedb.plan.guarantees import EXACT, Guarantee
from oncedb.plan.types import BIGINT, VARCHAR
from oncedb.plan.vectors import Coded, Relation

T = TypeVar("T")


class AnswerKind(Enum):
    ROWS = auto()
    COUNT = auto()  # one value: how many rows were written
    PLAN = auto()  # one row, whose last value is EXPLAIN's text
    NOTHING = auto()


@dataclass(slots=True)
class Answer:
    names: tuple[str, ...]
    relation: Relation
    kind: AnswerKind = AnswerKind.ROWS
    rows_written: int = 0
    guarantee: Guarantee = EXACT


NOTHING = Answer((), Relation((), 0), AnswerKind.NOTHING)


def detached(outcome: T) -> T:
    """With each answer in it copied, to share no memory with a table whose rows may be taken back."""
    if isinstance(outcome, list):
        return cast(T, list(map(detached, outcome)))
    if not isinstance(outcome, Answer) or outcome.kind is not AnswerKind.ROWS:
        return outcome
    rows = np.arange(outcome.relation.rows)
    copies = (take(vector, rows) for vector in outcome.relation.vectors)
    vectors = tuple(to_text(vector) if isinstance(vector, Coded) else vector for vector in copies)
    return replace(outcome, relation=Relation(vectors, len(rows)))


def count_answer(rows: int) -> Answer:
    return Answer(("Count",), Relation((from_datums([rows], BIGINT),), 1), AnswerKind.COUNT, rows)


def plan_answer(title: str, text: str) -> Answer:
    vectors = from_datums([title], VARCHAR), from_datums([text], VARCHAR)
    return Answer(("explain_key", "explain_value"), Relation(vectors, 1), AnswerKind.PLAN)
