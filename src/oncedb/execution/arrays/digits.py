"""Sort keys as *digits*: arrays of integers that sort as the values do, the most significant first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeGuard

import numpy as np

from oncedb.codegen.numbers import INT64
from oncedb.columns.arrow import numbers_of, to_text
from oncedb.columns.arrow_functions import call_arrow
from oncedb.columns.vectors import INT128, Array, Coded, Entries, Flat, Text, Vector
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import Form, Kind
from oncedb.loading import pa

VectorKey = tuple[int, bool, bool]  # a vector's position, descending, NULLs first

FEW_ROWS = 256
_SHORT_WORDS = 3  # texts no longer than so many are sorted faster by those than by comparing
_LEADING_BYTES = np.array([2**64 - (1 << 64 - 8 * count) for count in range(9)], np.uint64)


def digits_of(
    vector: Vector, descending: bool, nulls_first: bool, words: int | None = None
) -> Iterator[Array]:
    """Long text is ranked among its own rows. With `words` it is cut into so many, and a length.

    Those compare between any pieces of one vector, but the length counts only if no text has more words.
    """
    valid = vector.valid
    if valid is not None:
        yield valid if nulls_first else valid ^ 1
    if isinstance(vector, Flat):
        digits = iter(_flat_digits(vector))
    elif words is not None:
        digits = _text_words(to_text(vector), words)
    elif is_ranked_by_entry(vector) or len(vector) <= FEW_ROWS:
        digits = iter((text_ranks(vector),))
    else:
        words = -(-int(np.diff((text := to_text(vector)).offsets).max()) // 8)
        digits = _text_words(text, words) if words <= _SHORT_WORDS else iter((text_ranks(text),))
    for digit in digits:
        digit = digit if valid is None else digit * valid.view(bool)
        yield ~digit if descending else digit


def _flat_digits(vector: Flat) -> Sequence[Array]:
    data = vector.data
    if vector.type.form is Form.FLOAT:
        bits = np.where(np.isnan(data), np.nan, data.astype(np.float64) + 0.0).view(np.int64)
        return (bits ^ ((bits >> 63) & INT64[1]),)
    if vector.type.kind is Kind.INTERVAL:
        low, high = (
            (data["low"].view(np.int64), data["high"])
            if data.dtype == INT128
            else (data.astype(np.int64), data >> 63)
        )
        days, micros = np.divmod(high.astype(np.int64), DAY)
        return low.astype(np.int32).astype(np.int64) * 30 + (low >> 32) + days, micros
    if data.dtype != INT128:
        return (data,)
    low = data["low"].view(np.int64)  # signed, so that the upper digit of all small numbers is 0
    upper = data["high"] - (low >> 63)
    is_wrapped = upper < data["high"]
    return is_wrapped.view(np.uint8), upper, low


def _text_words(text: Text, words: int) -> Iterator[Array]:
    starts, lengths = text.offsets[:-1], np.diff(text.offsets)
    padded = np.lib.stride_tricks.as_strided(text.data, (len(text.data) + 8,))
    word_at = np.ndarray(len(text.data) + 1, ">u8", padded, strides=(1,))
    for first in range(0, 8 * words, 8):
        yield word_at[starts + np.minimum(lengths, first)] & _LEADING_BYTES.take(lengths - first, mode="clip")
    yield lengths


def is_ranked_by_entry(vector: Vector) -> TypeGuard[Coded]:
    return isinstance(vector, Coded) and 0 < len(vector.entries) <= len(vector)


def text_ranks(vector: Entries | Coded) -> Array:
    if is_ranked_by_entry(vector):
        ranks: Array = text_ranks(vector.entries)[vector.codes]
        return ranks
    text = to_text(vector)
    if len(text) <= FEW_ROWS:  # not worth loading Arrow's functions for
        strings = [text.data.data[start:end].tobytes() for start, end in pairwise(text.offsets.tolist())]
        rank_of = {string: rank for rank, string in enumerate(sorted(set(strings)))}
        return np.array([rank_of[string] for string in strings], np.uint64)
    encoded = dictionary_encoded(text)
    ranks = numbers_of(call_arrow("rank", encoded.dictionary))[numbers_of(encoded.indices)]
    return ranks


def dictionary_encoded(text: Text) -> pa.DictionaryArray:
    return call_arrow("dictionary_encode", _raw_bytes(text))


def _raw_bytes(text: Text) -> pa.Array:
    """The bytes of each row, NULL or not."""
    type = pa.binary() if text.offsets.itemsize == 4 else pa.large_binary()
    return pa.Array.from_buffers(type, len(text), [None, pa.py_buffer(text.offsets), pa.py_buffer(text.data)])
