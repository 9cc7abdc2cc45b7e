"""A block of JSON records without lists or objects in them, in which each key holds one kind of value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from oncedb.datatypes.types import BIGINT, DOUBLE
from oncedb.sources.arrays import from_numpy, present, text_buffers
from oncedb.sources.compiled.json_members import Holds, Members, members
from oncedb.sources.compiled.plain_values import read_plain
from oncedb.sources.text import json_shapes as shapes
from oncedb.sources.text.columns import Cells
from oncedb.sources.text.decoding import Block
from oncedb.sources.text.json_shapes import Fraction, Shape

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ROWS_PER_ODD_NUMBER = 16  # Python reads those


class FlatRecords:
    def __init__(self, members: Members) -> None:
        self._members, self.rows = members, members.rows
        self._texts: dict[str, Cells] = {}
        self._numbers: dict[str, tuple[Shape, pa.Array] | None] = {}

    @staticmethod
    def of(block: Block, known: Iterable[str]) -> FlatRecords | None:
        found = members(block.buffer, block.size, known)
        if found is None or any((holds & ~Holds.ESCAPES).bit_count() > 1 for holds in found.holds.values()):
            return None
        return FlatRecords(found)

    def shapes(self, known: Mapping[str, Shape]) -> dict[str, Shape] | None:
        """None if there are too many unusual numbers."""
        found = {}
        for key, holds in self._members.holds.items():
            if holds != Holds.NUMBERS:
                found[key] = shapes.TEXT if Holds.STRINGS in holds else pa.bool_() if holds else shapes.NULL
            elif numbers := self._numbers_of(key, known.get(key) == shapes.FLOAT):
                found[key] = numbers[0]
            else:
                return None
        return found

    def strings(self, key: str) -> Cells:
        if key not in self._texts:
            self._texts[key] = Cells(self._members.text(key), compiles=True)
        return self._texts[key]

    def typed(self, keys: Sequence[str], types: Mapping[str, pa.DataType]) -> list[Cells] | None:
        """None if any key's values are not of its type."""
        found = [self._as(key, types[key]) for key in keys]
        return list(filter(None, found)) if all(found) else None

    def _as(self, key: str, type: pa.DataType) -> Cells | None:
        if not (holds := self._members.holds.get(key)):
            return Cells(pa.nulls(self.rows, type))
        if Holds.STRINGS in holds:
            return self.strings(key) if type == shapes.TEXT else None
        if holds == Holds.BOOLEANS:
            text = self.strings(key).values
            values = from_numpy(np.diff(text_buffers(text)[0]) == len("true"), pa.bool_(), present(text))
            return Cells(values) if type == pa.bool_() else None
        if (numbers := self._numbers_of(key, type == shapes.FLOAT)) is None:
            return None
        shape, values = numbers
        if type == shapes.TEXT:
            return self.strings(key)
        fits = type == shapes.arrow_for(shape) or (shape, type) == (shapes.SMALL, shapes.FLOAT)
        return Cells(values.cast(type)) if fits else None

    def _numbers_of(self, key: str, may_be_floats: bool) -> tuple[Shape, pa.Array] | None:
        if key not in self._numbers:
            text = self.strings(key).values
            self._numbers[key] = (not may_be_floats and _integers(text)) or _floats(text)
        return self._numbers[key]


def _integers(text: pa.Array) -> tuple[Shape, pa.Array] | None:
    if len((plain := read_plain(text, BIGINT)).odd):
        return None
    values = from_numpy(plain.values, pa.int64(), present(text) if text.null_count else None)
    return shapes.shape_of_array(values), values


def _floats(text: pa.Array) -> tuple[Shape, pa.Array] | None:
    plain = read_plain(text, DOUBLE)
    if len(plain.odd) > len(text) // _ROWS_PER_ODD_NUMBER:
        return None
    values, has_fractions = plain.values.view(np.float64), plain.has_fractions
    if len(plain.odd):
        odd = text.take(from_numpy(plain.odd, pa.int32())).to_pylist()
        if not all((found := _NUMBER.fullmatch(each)) and found.lastindex for each in odd):
            return None
        if shapes.shape_of_values(list(map(Fraction, odd))) != shapes.FLOAT:
            return None
        values[plain.odd], has_fractions = list(map(float, odd)), True
    if not has_fractions:
        return _integers(text)
    return shapes.FLOAT, from_numpy(values, shapes.FLOAT, present(text) if text.null_count else None)
