"""Functions that run on batches: in NumPy, in `pyarrow.compute`, or at worst in Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oncedb.columns.arrow import from_arrow, to_arrow
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.gathering import concat, concat_flat, concat_text, empty_nulls, take, to_text
from oncedb.columns.integers import flat_dtype, resized, zero_nulls
from oncedb.columns.vectors import Array, Flat, Vector, padded
from oncedb.datatypes.types import VARCHAR, Datum, SqlType
from oncedb.errors import InvalidInputError
from oncedb.functions.registry import F, Implementation, OnBatch, Values, declare
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call


def array_of(values: Sequence[Datum], type: SqlType) -> pa.Array:
    """Unlike `pa.array`, this does not import pandas."""
    return to_arrow(from_datums(values, type))


def text_scalar(text: str) -> pa.Scalar:
    return array_of([text], VARCHAR)[0]


def numbers(array: pa.Array, type: SqlType) -> Array:
    """With 0 for NULL."""
    return data_of(from_arrow(array, type))


def data_of(vector: Vector) -> Array:
    assert isinstance(vector, Flat)
    return vector.data


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    """Whether each text fits the whole of one of our own patterns."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def plain(vector: Vector) -> Values:
    """At its type's full width, without codes, and with nothing under a NULL."""
    if not isinstance(vector, Flat):
        return empty_nulls(to_text(vector))
    data = zero_nulls(resized(vector.data, flat_dtype(vector.type)), vector.valid)
    return Flat(vector.type, data, vector.valid)


def spread(vector: Values, rows: int) -> Values:
    """A constant, repeated; anything else as it is."""
    return vector if len(vector) == rows else plain(take(vector, np.zeros(rows, np.int32)))


def present(*vectors: Vector) -> Array:
    """For each row, whether none of the vectors is NULL there. Constants are spread."""
    result = np.ones(max(map(len, vectors)), np.bool_)
    for vector in vectors:
        if vector.valid is not None:
            result &= vector.valid != 0
    return result


def only_where(vector: Values, condition: Array) -> Values:
    """NULL wherever the condition does not hold."""
    return replace(vector, valid=(present(vector) & condition).view(np.uint8))


def run_batch(on_batch: OnBatch, call: Call, args: Sequence[Vector], rows: int) -> Values:
    """The result is padded, and has the nullable layout of `from_arrow`."""
    result = plain(on_batch(call, [plain(arg) for arg in args], rows) if rows else from_datums([], call.type))
    result = replace(result, type=call.type, valid=present(result).view(np.uint8))
    return concat_flat([result], flat_dtype(call.type)) if isinstance(result, Flat) else concat_text([result])


def _declaring(
    adapt: Callable[[Any], OnBatch], names: str, signatures: Sequence[str], options: Any
) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        implementation = Implementation(on_batch=adapt(function), costly=True)
        declare(names, *signatures, implementation=implementation, **options)
        return function

    return decorate


def by_batch(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(call, vectors, rows)`, which deals with NULLs and constants itself."""
    return _declaring(lambda function: function, names, signatures, options)


def by_vector(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(call, *vectors)`, all of one length. Unless not `strict`, NULL in gives NULL out."""

    def adapt(function: Callable[..., Vector]) -> OnBatch:
        def batch(call: Call, args: Sequence[Values], rows: int) -> Values:
            result = plain(function(call, *(spread(arg, rows) for arg in args)))
            return only_where(result, present(*args)) if options.get("strict", True) else result

        return batch

    return _declaring(adapt, names, signatures, options)


def row_by_row(function: Callable[..., Datum], *, strict: bool = True) -> OnBatch:
    def batch(call: Call, args: Sequence[Values], rows: int) -> Values:
        columns = [to_datums(arg) * (rows // len(arg)) for arg in args]
        inputs = zip(*columns, strict=True) if columns else itertools.repeat((), rows)
        return from_datums([None if strict and None in row else function(*row) for row in inputs], call.type)

    return batch


def by_row(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(*datums)`, which Python calls for each row; if `strict`, each that has no NULL."""
    strict = options.get("strict", True)
    return _declaring(lambda function: row_by_row(function, strict=strict), names, signatures, options)


def by_settings(apply: Callable[[Call, Values, Sequence[Any]], Vector]) -> OnBatch:
    """For code that takes all but the first argument as constants. It runs once for each combination."""

    def one(call: Call, vector: Values, settings: Sequence[Datum]) -> Values:
        if None in settings or (vector.valid is not None and not vector.valid.any()):
            return spread(from_datums([None], call.type), len(vector))
        return only_where(plain(apply(call, vector, settings)), present(vector))

    def batch(call: Call, args: Sequence[Values], rows: int) -> Vector:
        first, *others = args
        if all(len(arg) == 1 for arg in others):
            return spread(one(call, first, [to_datums(arg)[0] for arg in others]), rows)
        groups: dict[tuple[Datum, ...], list[int]] = {}
        for row, settings in enumerate(zip(*(to_datums(spread(arg, rows)) for arg in others), strict=True)):
            groups.setdefault(settings, []).append(row)
        first = spread(first, rows)
        parts = [one(call, plain(take(first, padded(np.array(own)))), key) for key, own in groups.items()]
        return take(concat(parts), np.concatenate(list(groups.values())).argsort())

    return batch


def by_array(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(array, *datums)` on Arrow arrays, whose kernels take the rest as constants."""

    def adapt(function: Callable[..., pa.Array]) -> OnBatch:
        def apply(call: Call, vector: Values, settings: Sequence[Datum]) -> Values:
            try:
                return from_arrow(function(to_arrow(vector), *settings), call.type)
            except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
                raise InvalidInputError(f"{call.name}: {error}") from None

        return by_settings(apply)

    return _declaring(adapt, names, signatures, options)


def by_first_vector(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(call, vector, *datums)`: as `by_array`, without going through Arrow."""

    def adapt(function: Callable[..., Vector]) -> OnBatch:
        return by_settings(lambda call, vector, settings: function(call, vector, *settings))

    return _declaring(adapt, names, signatures, options)
