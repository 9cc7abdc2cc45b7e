"""Plans and results in forms that can go to another process."""

from __future__ import annotations

import io
import pickle
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from oncedb.columns.arrow import concat, to_text
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Flat, Relation, Text, Vector, padded
from oncedb.plan.expressions import Column, new_column


class _Writer(pickle.Pickler):
    def persistent_id(self, value: object) -> object:
        return (value.id, value.label, value.type) if isinstance(value, Column) else None

    def reducer_override(self, value: object) -> Any:
        """Leaves out what a plan has cached: hashes of text hold in this process only."""
        kind = type(value)
        if kind.__module__.startswith("oncedb.plan.") and is_dataclass(kind):
            return kind, tuple(getattr(value, field.name) for field in fields(kind) if field.init)
        return NotImplemented


class _Reader(pickle.Unpickler):
    """Columns get new ids, since those of another process may be in use in this one."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._columns: dict[int, Column] = {}

    def persistent_load(self, column: Any) -> Column:
        id, label, type = column
        if id not in self._columns:
            self._columns[id] = new_column(label, type)
        return self._columns[id]


def dumps(value: object) -> bytes:
    _Writer(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    return _Reader(data).load()


def packed(relations: list[Relation]) -> Relation:
    """As one relation that refers to nothing but its own rows: no dictionary, and no bytes of others."""
    filled = [relation for relation in relations if relation.rows] or relations[:1]
    columns = zip(*(relation.vectors for relation in filled), strict=True)
    return Relation(tuple(_alone(concat(parts)) for parts in columns), sum(each.rows for each in filled))


def _alone(vector: Vector) -> Flat | Text:
    if isinstance(vector, Flat):
        return replace(vector)  # without its cached addresses
    text = to_text(vector)
    first, end = text.offsets[[0, -1]]
    return Text(text.type, text.offsets - first, text.data[first:end], text.valid)


def unpacked(relation: Relation) -> Relation:
    """With the padding that kernels rely on, which does not travel."""

    def restored(vector: Vector) -> Vector:
        arrays: dict[str, Any] = {
            name: padded(held) for name, held in vars(vector).items() if isinstance(held, np.ndarray)
        }
        return replace(vector, **arrays) if len(vector) else from_datums([], vector.type)

    return Relation(tuple(map(restored, relation.vectors)), relation.rows)
