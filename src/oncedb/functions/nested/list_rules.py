"""What makes a list a map or an array, checked wherever one is made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import from_datums
from oncedb.columns.gathering import take
from oncedb.columns.nested import Members
from oncedb.columns.vectors import Array, Text
from oncedb.datatypes.types import VARCHAR, Kind, SqlType, list_of
from oncedb.errors import ConversionError, InvalidInputError
from oncedb.functions.batches import only_where, plain, present
from oncedb.functions.nested.equality import key_vector, respelled, row_keys
from oncedb.functions.registry import Values


def checked(lists: Values, type: SqlType, *, try_: bool = False) -> Values:
    """As values of `type`. With `try_`, one that breaks a rule becomes NULL."""
    lists = replace(lists, type=type)
    if not (type.is_map or type.size):
        return lists
    members, fits = nested.split(lists), np.ones(len(lists), np.bool_)
    if type.size:
        fits = (members.lengths == type.size) | ~present(lists)
        if not (try_ or fits.all()):
            raise ConversionError(f"cannot cast a list of length {members.lengths[~fits][0]} to {type}")
    else:
        keys = nested.fields(nested.decode(members.cells, type.element))[0]
        fits[members.owners[~present(keys)]] = False
        if not (try_ or fits.all()):
            raise InvalidInputError("the key of a map cannot be NULL")
        # Sorting leaves each among those of its row.
        numbers = np.sort(key_numbers(members.offsets, respelled(keys)))
        fits[members.owners[1:][numbers[1:] == numbers[:-1]]] = False
        if not (try_ or fits.all()):
            raise InvalidInputError("the keys of a map must be unique")
    return lists if fits.all() else plain(only_where(lists, fits))


def check_maps(vector: Values) -> None:
    """At every depth."""
    type = vector.type
    if type.is_map:
        checked(vector, type)
    if any(member.includes(Kind.MAP) for _, member in type.members):
        for members in nested.fields(vector) if type.kind is Kind.STRUCT else nested.elements(vector)[1:]:
            check_maps(members)


def key_numbers(offsets: Array, keys: Values) -> Array:
    """Equal for equal keys of one row, and ordered by row and then by key."""
    return row_keys(Members(offsets, nested.encode(key_vector(keys))))[0]


def maps_of(type: SqlType, offsets: Array, keys: Values, values: Values, valid: Array | None = None) -> Text:
    """Row *i* has the entries from `offsets[i]` up to `offsets[i + 1]`. They are not checked."""
    entries = nested.structs(type.element, (keys, values), len(keys))
    return nested.join(type, offsets, nested.encode(entries), valid)


def fields_as_map(structs: Values, type: SqlType, cast: Callable[[Values, SqlType], Values]) -> Text:
    rows, count = len(structs), len(structs.type.members)
    names = cast(from_datums([name for name, _ in structs.type.members], VARCHAR), type.key)
    fields = [cast(field, type.value) for field in nested.fields(structs)]
    offsets, values = nested.elements(nested.structs(list_of(type.value), fields, rows))
    return maps_of(type, offsets, plain(take(names, np.tile(np.arange(count), rows))), values, structs.valid)
