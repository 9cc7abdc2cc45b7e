"""The rows of a recursive query, in arrays that grow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns import integers
from oncedb.columns.gathering import to_text
from oncedb.columns.vectors import Array, Flat, Relation, Text, Vector, allocate
from oncedb.datatypes.types import Form, SqlType
from oncedb.execution.arrays.numbers import checked_rows
from oncedb.execution.runtime.run import Run


class Rows:
    """All the rows so far. Every column has its type's widest layout, so each round runs the same code."""

    def __init__(self, run: Run, types: Sequence[SqlType]) -> None:
        self._run, self._types, self.count = run, types, 0
        self._valid = [allocate(0, np.uint8) for _ in types]
        self._bytes = [allocate(0, np.uint8) for _ in types]
        self._values = [  # or offsets
            allocate(1, np.int64 if type.form is Form.TEXT else integers.flat_dtype(type), zeroed=True)
            for type in types
        ]
        self.table = allocate(0, np.int32)  # the hash set behind UNION

    def append(self, rows: Relation) -> None:
        first, end = self.count, checked_rows(self.count + rows.rows)
        for k, vector in enumerate(rows.vectors):
            self._room(self._valid, k, end)[first:end] = 1 if vector.valid is None else vector.valid
            values = self._room(self._values, k, end + 1)
            if isinstance(vector, Flat):
                integers.assign(values[first:end], vector.data)
            else:
                offsets = (text := to_text(vector)).offsets
                values[first + 1 : end + 1] = offsets[1:] + (values[first] - offsets[0])
                self._room(self._bytes, k, int(values[end]))[values[first] : values[end]] = text.data[
                    offsets[0] : offsets[-1]
                ]
        self.count = end

    def reserve(self, rows: int, sizes: Sequence[int]) -> list[tuple[Array, Array, Array]]:
        """Room for so many rows and bytes in all. Returns each column's values, validity and bytes."""
        return [
            (
                self._room(self._values, k, rows + 1),
                self._room(self._valid, k, rows),
                self._room(self._bytes, k, size),
            )
            for k, size in enumerate(sizes)
        ]

    def _room(self, arrays: list[Array], k: int, size: int) -> Array:
        if size > len(old := arrays[k]):
            arrays[k] = self._run.memory.allocate(2 * size, old.dtype)
            arrays[k][: len(old)] = old
        return arrays[k]

    def since(self, first: int) -> Relation:
        end = self.count
        vectors: list[Vector] = [
            Text(type, values[first : end + 1], data, valid[first:end])
            if type.form is Form.TEXT
            else Flat(type, values[first:end], valid[first:end])
            for type, values, data, valid in zip(
                self._types, self._values, self._bytes, self._valid, strict=True
            )
        ]
        return Relation(tuple(vectors), end - first)
