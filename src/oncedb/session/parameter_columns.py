"""Turns many sets of parameters into columns. A column has one type, so sets are grouped by their types."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from oncedb.plan import types
from oncedb.plan.arrow import take
from oncedb.plan.datum import from_datums, literal
from oncedb.plan.types import Datum, Kind, SqlType
from oncedb.plan.vectors import Array, Vector
from oncedb.session.parameters import Parameters, parameter_values

# The Python values that are the engine's own, and need not be looked at one by one.
_PLAIN = {bool: types.BOOLEAN, int: types.INTEGER, float: types.DOUBLE, str: types.VARCHAR, bytes: types.BLOB}


def parameter_groups(
    placeholders: Sequence[int | str], sets: Sequence[Parameters], only_stored: Collection[int]
) -> Iterator[tuple[Array, list[Vector]]]:
    """For each mix of types: the positions of its sets, and their values as a vector for each placeholder.

    A parameter that is `only_stored` may be given a wider type than its own, to make fewer groups.
    """
    columns = [
        _by_type(values, index in only_stored) for index, values in enumerate(_transposed(placeholders, sets))
    ]
    mix = np.zeros(len(sets), np.int64)
    for choices, vectors in columns:
        if len(vectors) > 1:
            mix = np.unique(mix * len(vectors) + choices, return_inverse=True)[1]
    for number in range(int(mix.max()) + 1):
        rows = np.flatnonzero(mix == number)
        yield rows, [take(vectors[choices[rows[0]]], rows) for choices, vectors in columns]


def _transposed(placeholders: Sequence[int | str], sets: Sequence[Any]) -> list[Sequence[Any]]:
    parameter_values(placeholders, sets[0])  # if the others have the same shape, this has checked them too
    if set(map(type, sets)) <= {list, tuple} and len(set(map(len, sets))) == 1:
        given = list(zip(*sets, strict=True))
        return [given[int(position)] for position in placeholders]
    return list(zip(*(parameter_values(placeholders, each) for each in sets), strict=True))


def _by_type(values: Sequence[Any], may_widen: bool) -> tuple[Array, list[Vector]]:
    """A vector for each type among the values, NULL where they have another; and which holds each value."""
    if plain := _plain_type(values, may_widen):
        with suppress(UnicodeError):  # which `literal` words better
            return np.zeros(len(values), np.int64), [from_datums(values, plain)]
    datums: dict[SqlType, list[Datum]] = {}
    numbers: dict[SqlType, int] = {}
    choices = np.zeros(len(values), np.int64)
    for row, given in enumerate(map(literal, values)):
        if given.value is None and may_widen:
            continue
        type = _widened(given.type) if may_widen else given.type
        if type not in numbers:
            numbers[type], datums[type] = len(numbers), [None] * len(values)
        choices[row], datums[type][row] = numbers[type], given.value
    datums = datums or {types.NULL: [None] * len(values)}
    return choices, [from_datums(column, type) for type, column in datums.items()]


def _plain_type(values: Sequence[Any], may_widen: bool) -> SqlType | None:
    classes = set(map(type, values))
    if may_widen:
        classes.discard(type(None))
    plain = _PLAIN.get(classes.pop()) if len(classes) == 1 else None
    if plain is not types.INTEGER:
        return plain
    wanted = types.BIGINT if may_widen else types.INTEGER
    present = list(filter(None, values)) or [0]
    return wanted if wanted.bounds[0] <= min(present) and max(present) <= wanted.bounds[1] else None


def _widened(type: SqlType) -> SqlType:
    if type.kind is Kind.DECIMAL and type.scale < type.precision <= 18:
        return types.decimal(18, type.scale)
    return types.BIGINT if type == types.INTEGER else type
