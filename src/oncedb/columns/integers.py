"""Arrays of integers of any width, including the 128-bit ones that NumPy lacks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from oncedb.columns.vectors import INT128, Array, allocate, integer_dtype
from oncedb.datatypes.types import Form, Kind, SqlType


@cache
def flat_dtype(type: SqlType) -> np.dtype[Any]:
    """The width that holds every value of a type that is not text."""
    if type.form is Form.FLOAT:
        return np.dtype(np.float32 if type.kind is Kind.FLOAT else np.float64)
    return integer_dtype(*type.bounds)


def assign(target: Array, values: Array) -> None:
    """Copies numbers into an array of another width, which must hold them."""
    if target.dtype == values.dtype:
        target[:] = values
    elif target.dtype == INT128:
        target["low"] = values
        target["high"] = values >> (values.itemsize * 8 - 1) if values.dtype.kind == "i" else 0
    else:
        target[:] = values["low"] if values.dtype == INT128 else values


def resized(values: Array, dtype: np.dtype[Any]) -> Array:
    """Contiguous numbers of a width that holds them: `values` itself if it is that already."""
    if values.dtype == dtype and values.flags.c_contiguous:
        return values
    result = np.empty(len(values), dtype)
    assign(result, values)
    return result


def narrowed(values: Array) -> Array:
    """128-bit integers as int64 if they all fit; anything else as it is."""
    if values.dtype != INT128:
        return values
    low = np.ascontiguousarray(values["low"]).view(np.int64)
    return low if np.array_equal(low >> 63, values["high"]) else values


def extremes(values: Array) -> tuple[int, int]:
    """The least and greatest of one or more integers."""
    if values.dtype != INT128:
        return int(values.min()), int(values.max())
    low, high = values["low"], values["high"]
    least, greatest = int(high.min()), int(high.max())
    return least << 64 | int(low[high == least].min()), greatest << 64 | int(low[high == greatest].max())


def is_ascending(values: Array) -> bool:
    """Whether no integer is less than the one before."""
    if values.dtype != INT128:
        return not (values[1:] < values[:-1]).any()
    low, high = values["low"], values["high"]
    return is_ascending(high) and not ((high[1:] == high[:-1]) & (low[1:] < low[:-1])).any()


def zero_nulls(values: Array, valid: Array | None) -> Array:
    """The numbers, with 0 wherever `valid` is 0."""
    if valid is None:
        return values
    if values.dtype.kind in "iu":
        product: Array = values * valid.view(np.bool_)
        return product
    return np.where(valid.view(np.bool_), values, np.zeros(1, values.dtype))


def to_ints(values: Array) -> list[int]:
    if values.dtype == INT128:
        return [high << 64 | low for low, high in values.tolist()]
    ints: list[int] = values.tolist()
    return ints


def from_ints(values: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """A padded array."""
    result = allocate(len(values), dtype)
    if dtype == INT128:
        result["low"] = np.array([value & 2**64 - 1 for value in values], np.uint64)
        result["high"] = [value >> 64 for value in values]
    else:
        result[:] = values
    return result
