"""Vectors in memory, as a table that a plan can scan."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.plan.tables import Field, ResidentTable, Statistics
from oncedb.plan.vectors import Vector


class VectorTable(ResidentTable):
    def __init__(self, names: Sequence[str], vectors: Sequence[Vector]) -> None:
        self.fields = tuple(Field(name, vector.type) for name, vector in zip(names, vectors, strict=True))
        self.rows = len(vectors[0])
        self._vectors = vectors

    def vector(self, field: int) -> Vector:
        return self._vectors[field]

    def statistics(self, field: int) -> Statistics:
        return Statistics(nullable=self._vectors[field].valid is not None)
