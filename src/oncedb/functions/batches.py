"""Decorators for functions that run on batches, in `pyarrow.compute` or in Python."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from oncedb.errors import InvalidInputError
from oncedb.functions.registry import F, Implementation, declare
from oncedb.plan.arrow import arrow_type, from_arrow, to_arrow
from oncedb.plan.datum import from_datums, to_datums
from oncedb.plan.expressions import Call
from oncedb.plan.types import BIGINT, Datum, SqlType

Argument = Any  # a pa.Array, or a pa.Scalar that stands for every row


def compute() -> Any:
    """`pyarrow.compute`, which is too slow to import at start-up."""
    import pyarrow.compute

    return pyarrow.compute


def as_array(argument: Argument, rows: int) -> pa.Array:
    return pa.repeat(argument, rows) if isinstance(argument, pa.Scalar) else argument


def datums(argument: Argument, type: SqlType, rows: int) -> list[Datum]:
    if isinstance(argument, pa.Scalar):
        return datums(as_array(argument, 1), type, 1) * rows
    return to_datums(from_arrow(argument, type))


def array_of(values: Sequence[Datum], type: SqlType) -> pa.Array:
    """Unlike `pa.array`, this does not import pandas."""
    return to_arrow(from_datums(values, type))


def by_row(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(*datums)`, which is called in Python for each row that has no NULL."""

    def decorate(function: F) -> F:
        def batch(call: Call, args: Sequence[Argument], rows: int) -> pa.Array:
            columns = [datums(arg, expr.type, rows) for arg, expr in zip(args, call.args, strict=True)]
            inputs = zip(*columns, strict=True) if columns else itertools.repeat((), rows)
            return array_of([None if None in row else function(*row) for row in inputs], call.type)

        declare(names, *signatures, implementation=Implementation(batch=batch, costly=True), **options)
        return function

    return decorate


def by_array(names: str, *signatures: str, **options: Any) -> Callable[[F], F]:
    """Declares `function(array, *datums)`: Arrow's kernels take all but one argument as a constant.

    Where those arguments vary it is called once for each combination of them that has no NULL.
    """

    def decorate(function: F) -> F:
        def apply(call: Call, array: pa.Array, settings: Sequence[Datum]) -> pa.Array:
            type = arrow_type(call.type)
            if None in settings or array.null_count == len(array):
                return pa.nulls(len(array), type)
            try:
                result = function(array, *settings)
                return result if result.type == type else result.cast(type)
            except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
                raise InvalidInputError(f"{call.name}: {error}") from None

        def batch(call: Call, args: Sequence[Argument], rows: int) -> pa.Array:
            array, others = as_array(args[0], rows), list(zip(args[1:], call.args[1:], strict=True))
            if not rows or all(isinstance(arg, pa.Scalar) for arg, _ in others):
                return apply(call, array, [datums(arg, expr.type, 1)[0] for arg, expr in others if rows])
            groups: dict[tuple[Datum, ...], list[int]] = {}
            columns = [datums(arg, expr.type, rows) for arg, expr in others]
            for row, settings in enumerate(zip(*columns, strict=True)):
                groups.setdefault(settings, []).append(row)
            parts = [apply(call, array.take(array_of(own, BIGINT)), key) for key, own in groups.items()]
            order = array_of([row for own in groups.values() for row in own], BIGINT)
            return pa.concat_arrays(parts).take(compute().sort_indices(order))

        declare(names, *signatures, implementation=Implementation(batch=batch, costly=True), **options)
        return function

    return decorate
