"""Sorting: keys become integers, which NumPy sorts in SIMD."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeGuard

import numpy as np

from oncedb.codegen.numbers import INT64
from oncedb.columns.arrow import numbers_of, to_text
from oncedb.columns.arrow_functions import call_arrow
from oncedb.columns.integers import narrowed
from oncedb.columns.sizes import picked, size_of
from oncedb.columns.vectors import INT128, Array, Coded, Flat, Relation, Strings, Text, Vector
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import INTEGER, Form, Kind
from oncedb.execution.arrays.key_ranges import key_ranges
from oncedb.execution.arrays.pieces import Spool, even_spans, taken
from oncedb.execution.runtime.memory import TABLES
from oncedb.execution.runtime.run import Run
from oncedb.loading import pa

VectorKey = tuple[int, bool, bool]  # a vector's position, descending, NULLs first

_FEW_ROWS = 256
_LEAST_RANGE = 32  # rows; so few are sorted at once or not at all
_BYTES_PER_RANK = 80  # of the hash table and the sort by which Arrow ranks strings


def sort_order(run: Run, relation: Relation, keys: Sequence[VectorKey]) -> Array:
    """A stable permutation of the rows."""
    rows, memory = relation.rows, run.memory
    order = memory.spillable(rows, np.int32)
    if rows > 1 and keys and _may_sort_at_once(run, rows, working := _working_size(relation, keys)):
        with memory.working(working):
            order[:] = run.interruptibly(lambda: _order(run, relation, keys), rows)
        return order
    for span in even_spans(run, rows, 4):
        order[span] = np.arange(span.start, span.stop, dtype=np.int32)
    if rows <= 1 or not keys:
        return order
    numbered = Relation((Flat(INTEGER, order), *(relation.vectors[at] for at, *_ in keys)), rows)
    (numbers,) = _sorted_by_range(run, numbered, _in_turn(keys, 1), 1, rows).vectors
    assert isinstance(numbers, Flat)
    return numbers.data


def sorted_rows(
    run: Run, relation: Relation, keys: Sequence[VectorKey], columns: int, limit: int | None
) -> Relation:
    """The first `columns` vectors of the first `limit` rows, in order."""
    shown, count = Relation(relation.vectors[:columns], relation.rows), len(range(relation.rows)[:limit])
    if not count:
        return picked(shown, slice(0, 0))
    if keys and not _may_sort_at_once(run, relation.rows, _sorting_size(relation, keys, count)):
        return _sorted_by_range(run, relation, keys, columns, count)
    return taken(run, shown, sort_order(run, relation, keys)[:limit])


def _may_sort_at_once(run: Run, rows: int, size: int) -> bool:
    return rows <= _LEAST_RANGE or run.memory.is_piece(size) or run.memory.has_room(size, TABLES)


def _working_size(relation: Relation, keys: Sequence[VectorKey]) -> int:
    """About the most that `_order` holds."""
    size = 8 * relation.rows * (len(keys) + 4)
    for vector in (relation.vectors[at] for at, *_ in keys):
        if not isinstance(vector, Flat):
            ranked = vector.entries if _is_ranked_by_entry(vector) else vector
            size += 4 * size_of(ranked, spelled=True) + _BYTES_PER_RANK * len(ranked)
    return size


def _sorting_size(relation: Relation, keys: Sequence[VectorKey], count: int) -> int:
    """The same, with `count` of the rows as they come out."""
    moved = sum(map(size_of, relation.vectors)) * count // relation.rows
    return _working_size(relation, keys) + 2 * moved


def _in_turn(keys: Sequence[VectorKey], first: int) -> list[VectorKey]:
    """For a relation that has the keys' vectors one after another, from position `first`."""
    return [(at, descending, nulls_first) for at, (_, descending, nulls_first) in enumerate(keys, first)]


def _sorted_by_range(
    run: Run, relation: Relation, keys: Sequence[VectorKey], columns: int, count: int
) -> Relation:
    key_vectors = Relation(tuple(relation.vectors[at] for at, *_ in keys), relation.rows)

    def order(rows: Array) -> Array:
        chosen, own_keys = taken(run, key_vectors, rows, fleeting=True), _in_turn(keys, 0)
        with run.memory.working(_working_size(chosen, own_keys)):
            ranked: Array = rows[_order(run, chosen, own_keys)]
        return ranked

    result = Spool(run, [Relation(relation.vectors[:columns], relation.rows)], count)
    for part in key_ranges(run, relation, order, lambda rows: _sorting_size(rows, keys, rows.rows)):
        run.spilled_ranges += 1
        wanted = min(count - result.filled, part.rows)
        if _may_sort_at_once(run, part.rows, size := _sorting_size(part, keys, wanted)):
            with run.memory.working(size):
                shown = Relation(part.vectors[:columns], part.rows)
                result.append(picked(shown, _order(run, part, keys)[:wanted]))
        else:
            result.append(_sorted_by_range(run, part, keys, columns, wanted))
        if result.filled == count:
            break
    return result.finish()


def _order(run: Run, relation: Relation, keys: Sequence[VectorKey]) -> Array:
    digits = [digit for at, *how in keys for digit in _digits(relation.vectors[at], *how)]
    if relation.rows <= _FEW_ROWS:
        return np.lexsort(digits[::-1])
    if _are_in_order([digit[:_FEW_ROWS] for digit in digits]) and _are_in_order(digits):
        return np.arange(relation.rows, dtype=np.int32)
    row_bits = (relation.rows - 1).bit_length()
    order = None
    for word in _words(digits, 64 - row_bits):
        run.check()
        word = word if order is None else word[order]
        word <<= np.uint64(row_bits)
        word |= np.arange(relation.rows, dtype=np.uint64)
        word.sort()
        word &= np.uint64((1 << row_bits) - 1)
        order = word.view(np.int64) if order is None else order[word.view(np.int64)]
    return np.arange(relation.rows) if order is None else order


def _are_in_order(digits: Sequence[Array]) -> bool:
    falls: Array | bool = False
    for digit in reversed(digits):
        falls = (digit[1:] < digit[:-1]) | ((digit[1:] == digit[:-1]) & falls)
    return not np.any(falls)


def _words(digits: Sequence[Array], room: int) -> Iterator[Array]:
    """The digits, without their unused bits, cut into words of `room` bits; the least significant first."""
    word, used = None, 0
    for digit in reversed(digits):
        least = digit.min()
        bits = (int(digit.max()) - int(least)).bit_length()
        rest = np.subtract(digit, least, dtype=np.uint64, casting="unsafe") if bits else digit
        while bits:
            taken = min(bits, room - used)
            part = rest if taken == bits else rest & np.uint64((1 << taken) - 1)
            word = part if word is None else word | (part << np.uint64(used))
            bits, used = bits - taken, used + taken
            rest = rest >> np.uint64(taken) if bits else rest
            if used == room:
                yield word
                word, used = None, 0
    if word is not None:
        yield word


def _digits(vector: Vector, descending: bool, nulls_first: bool) -> Iterator[Array]:
    """Integer arrays that sort as the values do, the most significant first."""
    valid = None if vector.valid is None or vector.valid.all() else vector.valid
    if valid is not None:
        yield valid if nulls_first else valid ^ 1
    for digit in _flat_digits(vector) if isinstance(vector, Flat) else (_text_ranks(vector),):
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
    data = narrowed(data)
    return (data["high"], data["low"]) if data.dtype == INT128 else (data,)


def _is_ranked_by_entry(vector: Vector) -> TypeGuard[Coded]:
    return isinstance(vector, Coded) and 0 < len(vector.entries) <= len(vector)


def _text_ranks(vector: Strings | Coded) -> Array:
    if _is_ranked_by_entry(vector):
        ranks: Array = _text_ranks(vector.entries)[vector.codes]
        return ranks
    text = to_text(vector)
    if len(text) <= _FEW_ROWS:  # not worth loading Arrow's functions for
        strings = [text.data.data[start:end].tobytes() for start, end in pairwise(text.offsets.tolist())]
        rank_of = {string: rank for rank, string in enumerate(sorted(set(strings)))}
        return np.array([rank_of[string] for string in strings], np.uint64)
    encoded = dictionary_encoded(text)
    ranks = numbers_of(call_arrow("rank", encoded.dictionary))[numbers_of(encoded.indices)]
    return ranks


def dictionary_encoded(text: Text) -> pa.DictionaryArray:
    return call_arrow("dictionary_encode", as_binary(text))


def as_binary(text: Text) -> pa.Array:
    """The bytes of each row, NULL or not."""
    type = pa.binary() if text.offsets.itemsize == 4 else pa.large_binary()
    return pa.Array.from_buffers(type, len(text), [None, pa.py_buffer(text.offsets), pa.py_buffer(text.data)])
