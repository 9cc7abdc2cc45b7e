"""Instant vectors, out of answers and into them. Label sets are as `labels.encode` spells them."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.gathering import take
from oncedb.columns.vectors import Array, Coded, Relation, Vector
from oncedb.data_classes import dataclass
from oncedb.datatypes.types import DOUBLE, TIMESTAMP, VARCHAR
from oncedb.functions.batches import data_of
from oncedb.functions.promql.labels import decode
from oncedb.session.answers import Answer
from oncedb.session.promql import with_label_columns

_FEW_ROWS = 64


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

    def having(self, known: Mapping[str, str], but: Container[str]) -> InstantVector:
        kept = [
            at for at, each in enumerate(self.labels) if has_labels(decode(each), known) and each not in but
        ]
        return self._rows(kept)

    def ordered(self) -> InstantVector:
        return self._rows(sorted(range(len(self.labels)), key=self.labels.__getitem__))

    def _rows(self, rows: Sequence[int]) -> InstantVector:
        return InstantVector([self.labels[at] for at in rows], [self.values[at] for at in rows])


def has_labels(labels: Mapping[str, str], known: Mapping[str, str]) -> bool:
    return all(labels.get(name, "") == value for name, value in known.items())


def spread(answer: Answer) -> Answer:
    """With a column for each label, in place of the label sets."""
    columns = with_label_columns((), answer.relation)
    return replace(answer, names=columns.names, relation=columns.relation)


def instant_vectors(answer: Answer, times: Sequence[int]) -> list[InstantVector]:
    """The rows of a PromQL result at each of the times."""
    label_sets, instants, values = answer.relation.vectors
    micros = data_of(instants).astype(np.int64)
    order = np.argsort(micros, kind="stable")
    starts, ends = (np.searchsorted(micros[order], times, side).tolist() for side in ("left", "right"))
    labels, numbers = _texts(label_sets)[order], data_of(values)[order]
    return [
        InstantVector(labels[a:b].tolist(), numbers[a:b].tolist()) for a, b in zip(starts, ends, strict=True)
    ]


def _texts(label_sets: Vector) -> Array:
    """One for each row. Those that are codes are spelled once."""
    if not isinstance(label_sets, Coded) or len(label_sets) <= _FEW_ROWS:
        return np.array(to_datums(label_sets), object)
    used, positions = np.unique(label_sets.codes, return_inverse=True)
    texts: Array = np.array(to_datums(take(label_sets.entries, used)), object)[positions]
    return texts
