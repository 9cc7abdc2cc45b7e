"""Vectors of the types that refine another, such as UUID and ENUM, as that other. See `SqlType.base`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.vectors import Array, Coded, Flat, Text, Vector, padded
from oncedb.datatypes.moments import INFINITY
from oncedb.datatypes.types import VARCHAR, Kind, SqlType

_DASHES = 8, 12, 16, 20  # how many of a UUID's digits come before each


def as_base(vector: Vector) -> Vector:
    """Nanoseconds are cut to microseconds."""
    type = vector.type
    if type.is_held_as_base:
        return vector if type.base is type else replace(vector, type=type.base)
    assert isinstance(vector, Flat)
    if type.kind is Kind.ENUM:
        codes = vector.data if vector.valid is None else vector.data * (vector.valid != 0)
        return Coded(VARCHAR, codes, labels_of(type), vector.valid, distinct=True)
    return Flat(type.base, coarser(vector.data, 1000), vector.valid)


def coarser(moments: Array, factor: int) -> Array:
    """In a unit so many times as long."""
    moments = moments.astype(np.int64, copy=False)
    return np.where(np.abs(moments) == INFINITY[Kind.TIMESTAMP], moments, moments // factor)


def labels_of(type: SqlType) -> Text:
    labels = [label.encode() for label in type.labels]
    offsets = np.cumsum([0, *map(len, labels)])
    return Text(VARCHAR, padded(offsets), padded(np.frombuffer(b"".join(labels), np.uint8)))


def spelled_uuids(raw: Array, type: SqlType, valid: Array | None = None) -> Text:
    """From 16 bytes for each."""
    digits = np.frombuffer(raw.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.insert(digits, _DASHES, ord("-"), axis=1)
    return Text(type, np.arange(len(texts) + 1) * 36, texts.ravel(), valid)


def raw_uuids(uuids: Text) -> Array:
    """16 bytes for each, which are zeros for NULL."""
    present = np.ones(len(uuids), np.bool_) if uuids.valid is None else uuids.valid != 0
    spelled = uuids.data[uuids.offsets[:-1][present, None] + np.arange(36)].tobytes()
    raw = np.zeros((len(uuids), 16), np.uint8)
    raw[present] = np.frombuffer(bytes.fromhex(spelled.replace(b"-", b"").decode()), np.uint8).reshape(-1, 16)
    return raw
