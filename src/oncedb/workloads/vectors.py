"""Instant vectors, out of answers and into them. Label sets are as `labels.encode` spells them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import decode, encode
from oncedb.plan.datum import from_datums, to_datums
from oncedb.plan.gathering import take
from oncedb.plan.types import DOUBLE, TIMESTAMP, VARCHAR
from oncedb.plan.vectors import Array, Coded, Relation, Vector
from oncedb.promql.schema import label_name
from oncedb.session.answers import Answer
from oncedb.session.promql import with_label_columns


@dataclass(frozen=True)
class InstantVector:
    labels: Sequence[str]
    values: Sequence[float]

    def answer(self, time: int, extra: Mapping[str, Vector] | None = None) -> Answer:
        """In the shape of a PromQL result, with any further columns."""
        vectors = (
            from_datums(self.labels, VARCHAR),
            from_datums([time] * len(self.labels), TIMESTAMP),
            from_datums(self.values, DOUBLE),
            *(extra or {}).values(),
        )
        answer = with_label_columns((), Relation(vectors, len(self.labels)))
        return Answer((*answer.names, *(extra or ())), answer.relation)

    def having(self, known: Mapping[str, str]) -> InstantVector:
        kept = [at for at, labels in enumerate(self.labels) if has_labels(decode(labels), known)]
        return self._rows(kept)

    def ordered(self) -> InstantVector:
        return self._rows(sorted(range(len(self.labels)), key=self.labels.__getitem__))

    def _rows(self, rows: Sequence[int]) -> InstantVector:
        return InstantVector([self.labels[at] for at in rows], [self.values[at] for at in rows])


def has_labels(labels: Mapping[str, str], known: Mapping[str, str]) -> bool:
    return all(labels.get(name, "") == value for name, value in known.items())


def instant_vectors(answer: Answer, times: Sequence[int]) -> list[InstantVector]:
    """The rows of a PromQL result at each of the times."""
    *label_columns, instants, values = answer.relation.vectors
    labels = _label_sets(dict(zip(answer.names, label_columns, strict=False)), answer.relation.rows)
    micros = data_of(instants).astype(np.int64)
    order = np.argsort(micros, kind="stable")
    starts, ends = (np.searchsorted(micros[order], times, side).tolist() for side in ("left", "right"))
    labels, numbers = labels[order], data_of(values)[order]
    return [
        InstantVector(labels[a:b].tolist(), numbers[a:b].tolist()) for a, b in zip(starts, ends, strict=True)
    ]


def _label_sets(columns: Mapping[str, Vector], rows: int) -> Array:
    """One for each row, spelled once for each run of rows that have the same."""
    begins = np.arange(rows) == 0
    for column in columns.values():
        assert isinstance(column, Coded)
        for part in (column.codes, column.valid):
            if part is not None:
                begins[1:] |= part[1:] != part[:-1]
    firsts = np.flatnonzero(begins)
    values = {label_name(name): to_datums(take(column, firsts)) for name, column in columns.items()}
    texts = [
        encode({name: str(each[at] or "") for name, each in values.items()}) for at in range(len(firsts))
    ]
    label_sets: Array = np.array(texts, object)[np.cumsum(begins) - 1]
    return label_sets
