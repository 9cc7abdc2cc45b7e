"""A scan's lists of Python values as vectors, in the layout of `from_arrow`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import PADDING, Array, Lists, Text, Vector, allocate, padded
from oncedb.datatypes.types import BLOB, VARCHAR, Kind, SqlType


def vector_of(values: list[Any], type: SqlType, nullable: bool) -> Vector:
    vector: Vector
    if type.kind is Kind.LIST:
        texts = vector_of(list(itertools.chain.from_iterable(values)), VARCHAR, True)
        vector = Lists(type, _offsets(values), texts)
    elif type == VARCHAR and not (nullable and None in values) and (joined := "".join(values)).isascii():
        vector = Text(type, _offsets(values), padded(np.frombuffer(joined.encode(), np.uint8)))
    elif type == BLOB and None not in values:  # contents are large, so they are padded as they are joined
        data = np.frombuffer(bytearray().join([*values, bytes(PADDING)]), np.uint8)[:-PADDING]
        vector = Text(type, _offsets(values), data)
    else:
        vector = from_datums(values, type)
    if nullable and vector.valid is None:
        return replace(vector, valid=padded(np.ones(len(values), np.uint8)))
    return vector


def repeated(text: str, rows: int) -> Text:
    data = text.encode()
    offsets = padded(np.arange(rows + 1, dtype=np.int64) * len(data))
    return Text(VARCHAR, offsets, padded(np.frombuffer(data * rows, np.uint8)))


def _offsets(values: Sequence[Sized]) -> Array:
    offsets = allocate(len(values) + 1, np.int64, zeroed=True)
    np.fromiter(map(len, values), np.int64, len(values)).cumsum(out=offsets[1:])
    return offsets
