"""Turns many sets of parameters into columns. A column has one type, so sets are grouped by their types."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from oncedb.columns.arrow import take
from oncedb.columns.datum import from_datums
from oncedb.columns.vectors import Array, Vector
from oncedb.datatypes import types
from oncedb.datatypes.types import Datum, Kind, SqlType
from oncedb.plan.literals import literal
from oncedb.session.parameters import Parameters, parameter_values

# The classes whose values are the engine's own.
_PLAIN = {bool: types.BOOLEAN, float: types.DOUBLE, str: types.VARCHAR, bytes: types.BLOB}
_EPOCH = dt.datetime(1970, 1, 1)
_FIRST_DAY = _EPOCH.date()
_MICROSECOND = dt.timedelta(microseconds=1)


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
    choices = np.zeros(len(values), np.int64)
    if (vector := _plain_vector(values, may_widen)) is not None:
        return choices, [vector]
    found: dict[SqlType, tuple[int, list[Datum]]] = {}
    last = None
    for row, given in enumerate(map(literal, values)):
        if given.value is None and may_widen:
            continue
        if given.type is not last:
            last = given.type
            type = _widened(last) if may_widen else last
            if (place := found.get(type)) is None:
                place = found[type] = len(found), [None] * len(values)
            number, datums = place
        choices[row], datums[row] = number, given.value
    found = found or {types.NULL: (0, [None] * len(values))}
    return choices, [from_datums(datums, type) for type, (_, datums) in found.items()]


def _plain_vector(values: Sequence[Any], may_widen: bool) -> Vector | None:
    """The quick way, for values of one common class. None leaves them, and any error, to `literal`."""
    classes = set(map(type, values))
    if may_widen:
        classes.discard(type(None))
    only = classes.pop() if len(classes) == 1 else None
    with suppress(UnicodeError, TypeError):  # TypeError: a datetime has a time zone
        if only in _PLAIN:
            return from_datums(values, _PLAIN[only])
        if only is dt.date:
            return from_datums([v and (v - _FIRST_DAY).days for v in values], types.DATE)
        if only is dt.datetime:
            return from_datums([v and (v - _EPOCH) // _MICROSECOND for v in values], types.TIMESTAMP)
        if only is int:
            integer = types.BIGINT if may_widen else types.INTEGER
            present = list(filter(None, values)) or [0]
            if integer.bounds[0] <= min(present) and max(present) <= integer.bounds[1]:
                return from_datums(values, integer)
    return None


def _widened(type: SqlType) -> SqlType:
    if type.kind is Kind.DECIMAL and type.scale < type.precision <= 18:
        return types.decimal(18, type.scale)
    return types.BIGINT if type == types.INTEGER else type
