"""`hash`, with the very numbers that DuckDB gives, since programs store them and divide rows by them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import to_datums
from oncedb.columns.vectors import Array, Flat, Text
from oncedb.datatypes.moments import DAY, STEPS
from oncedb.datatypes.types import UBIGINT, Form, Kind
from oncedb.functions.batches import by_batch, plain, present, spread
from oncedb.functions.nested.equality import respelled
from oncedb.functions.registry import Values
from oncedb.functions.traits import Traits
from oncedb.plan.expressions import Call

_OF_NULL = np.uint64(0xBF58476D1CE4E5B9)
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_TEXT_SEED, _PER_BYTE = np.uint64(0xE17A1465), np.uint64(0xC6A4A7935BD1E995)
_NARROW_DIGITS, _WIDE_DIGITS = 9, 18  # the most of a DECIMAL in 32 bits, and in 64


@by_batch(
    "hash",
    "ANY... -> UBIGINT",
    strict=False,
    traits=Traits(never_null=True, total=True),
    about="A number for the values, NULLs too. It is not for security.",
)
def _hash(call: Call, args: Sequence[Values], rows: int) -> Values:
    hashes = None
    for arg in args:
        hashes = _with(hashes, spread(arg, rows))
    assert hashes is not None
    return Flat(UBIGINT, hashes)


def _folded(words: Array) -> Array:
    return np.asarray(words ^ words >> np.uint64(32))


def _mixed(words: Array) -> Array:
    return _folded(_folded(_folded(words.astype(np.uint64)) * _MULTIPLIER) * _MULTIPLIER)


def _combined(before: Array | None, hashes: Array) -> Array:
    return hashes if before is None else np.asarray(_folded(before) * _MULTIPLIER ^ hashes)


def _with(before: Array | None, vector: Values) -> Array:
    """A struct counts as its fields, and a list as its elements."""
    if vector.type.kind is Kind.STRUCT:
        for field in nested.fields(vector):
            before = _with(before, plain(field))
        return np.full(len(vector), _OF_NULL) if before is None else before
    if vector.type.kind is not Kind.LIST:
        return _combined(before, np.where(present(vector), _of_scalars(vector), _OF_NULL))
    offsets, elements = nested.elements(vector)
    each, lengths = _with(None, plain(elements)), np.diff(offsets)
    hashes = np.full(len(vector), _OF_NULL) if before is None else before.copy()
    rows = np.arange(len(vector))
    for position in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > position]
        so_far = None if before is None and not position else hashes[rows]
        hashes[rows] = _combined(so_far, each[offsets[rows] + position])
    return hashes


def _of_scalars(vector: Values) -> Array:
    type = vector.type
    if type.kind is Kind.UUID:
        numbers = [int(str(text or 0).replace("-", ""), 16) ^ 1 << 127 for text in to_datums(vector)]
        halves = np.array([divmod(number, 2**64) for number in numbers], np.uint64).reshape(-1, 2)
        return np.asarray(_mixed(halves[:, 0]) ^ _mixed(halves[:, 1]))
    if isinstance(vector, Text):
        return _of_texts(vector)
    data = vector.data
    if type.kind is Kind.INTERVAL:
        even = respelled(vector).data
        months, days = even["low"].astype(np.int32), (even["low"] >> 32).astype(np.int32)
        return np.asarray(_mixed(months) ^ _mixed(days) ^ _mixed(even["high"] % DAY))
    if type.form is Form.FLOAT:
        return _mixed(np.where(np.isnan(data), np.nan, data + 0).astype(data.dtype).view(f"u{data.itemsize}"))
    if data.dtype.names:
        low = data["low"]
        if 0 < type.precision <= _WIDE_DIGITS or type.kind is Kind.UBIGINT:
            return _mixed(low)
        return np.asarray(_mixed(low) ^ _mixed(data["high"]))
    if type.kind in STEPS and type.is_held_as_base:
        data = data // (10**6 if type.kind is Kind.TIMESTAMP_S else 10**3)
    is_narrow = type.precision <= _NARROW_DIGITS if type.precision else type.bounds[1] < 2**32
    return _mixed(data.astype(np.uint32) if is_narrow else data)


def _of_texts(texts: Text) -> Array:
    """Eight bytes of every text at a time."""
    starts, lengths = texts.offsets[:-1].astype(np.int64), np.diff(texts.offsets).astype(np.int64)
    data = np.concatenate([texts.data[: texts.offsets[-1]], np.zeros(8, np.uint8)])
    words: Array = np.ndarray(len(data) - 7, "<u8", data.data, strides=(1,))
    hashes = _TEXT_SEED ^ lengths.astype(np.uint64) * _PER_BYTE
    rows = np.arange(len(texts))
    for at in range(0, lengths.max(initial=0), 8):
        rows = rows[lengths[rows] > at]
        spare = (np.maximum(at + 8 - lengths[rows], 0) * 8).astype(np.uint64)
        hashes[rows] = (hashes[rows] ^ words[starts[rows] + at] << spare >> spare) * _MULTIPLIER
    return _mixed(hashes)
