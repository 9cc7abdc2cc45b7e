"""What a statement gives back."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from enum import Enum, auto

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Relation
from oncedb.datatypes.types import BIGINT, VARCHAR
from oncedb.plan.guarantees import EXACT, Guarantee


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
    threads: int = 1  # that may convert its rows
    memory_limit: int = sys.maxsize  # which writing them out must heed
    has_more: bool = False  # it is only the start of a relation, for showing


NOTHING = Answer((), Relation((), 0), AnswerKind.NOTHING)


def count_answer(rows: int) -> Answer:
    return Answer(("Count",), Relation((from_datums([rows], BIGINT),), 1), AnswerKind.COUNT, rows)


def plan_answer(title: str, text: str) -> Answer:
    vectors = from_datums([title], VARCHAR), from_datums([text], VARCHAR)
    return Answer(("explain_key", "explain_value"), Relation(vectors, 1), AnswerKind.PLAN)
