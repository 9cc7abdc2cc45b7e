"""Vectors in memory, as a table that a plan can scan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns.tables import Catalog, Field, Link, LinkKey, ResidentTable, Statistics, Table, TableRef
from oncedb.columns.vectors import Array, Flat, Vector, padded
from oncedb.datatypes.types import BOOLEAN


class VectorTable(ResidentTable):
    def __init__(self, names: Sequence[str], vectors: Sequence[Vector], among: Array | None = None) -> None:
        """With `among`, it has only the rows whose flag is set."""
        self.fields = tuple(Field(name, vector.type) for name, vector in zip(names, vectors, strict=True))
        self.rows = len(vectors[0])
        self.deleted = 0 if among is None else self.rows - int(np.count_nonzero(among))
        self._vectors = vectors
        self._live = Flat(BOOLEAN, padded(among, np.int8)) if among is not None and self.deleted else None

    def vector(self, field: int) -> Vector:
        return self._vectors[field]

    def live(self) -> Flat | None:
        return self._live

    def statistics(self, field: int) -> Statistics:
        return Statistics(nullable=self._vectors[field].valid is not None)


class Beside:
    """A catalog with some more tables, which have no links."""

    def __init__(self, catalog: Catalog, tables: dict[TableRef, Table]) -> None:
        self.tables = tables
        self._catalog = catalog

    def table(self, ref: TableRef) -> Table:
        return self.tables.get(ref) or self._catalog.table(ref)

    def links(self, child: TableRef) -> Sequence[LinkKey]:
        return self._catalog.links(child)

    def link(self, key: LinkKey) -> Link:
        return self._catalog.link(key)

    def why_no_link(self, key: LinkKey) -> str:
        return self._catalog.why_no_link(key)


def row_numbers(vector: Vector) -> Array:
    assert isinstance(vector, Flat)
    return vector.data.astype(np.int64)


def live_flags(table: ResidentTable) -> Array | None:
    """Whether each row is still there. None if all are."""
    return None if (live := table.live()) is None else live.data.view(np.bool_)
