"""The shapes of JSON values, as Arrow types, and the one shape that holds two.

Arrow's reader finds them for most blocks. The rest go through Python's, which these functions also serve.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from oncedb.sources.arrays import array_of, integers_of
from oncedb.sources.text.spellings import doubles_hold

Shape: TypeAlias = "pa.DataType"

NULL, TEXT, FLOAT = pa.null(), pa.string(), pa.float64()
SMALL = pa.int32()  # integers that a DOUBLE holds exactly
_INTEGERS = [SMALL, pa.int64(), pa.decimal128(38, 0)]
MIXED = pa.large_string()  # read as text: strings as they are, and anything else as JSON

_EXACT = 2**53
_MOST_FIELDS = 200  # an object with more keys, over all rows, is a map


class Fraction(str):
    """A number with a point or an exponent, as it was written."""


class Inexact(Exception):
    """Arrow may have rounded a number."""


def merged(a: Shape, b: Shape) -> Shape:
    if a == b or b == NULL:
        return a
    if a == NULL:
        return b
    if a in _INTEGERS and b in _INTEGERS:
        return max(a, b, key=_INTEGERS.index)
    if {a, b} == {SMALL, FLOAT}:
        return FLOAT
    if pa.types.is_list(a) and pa.types.is_list(b):
        return pa.list_(merged(a.value_type, b.value_type))
    if pa.types.is_struct(a) and pa.types.is_struct(b):
        return _struct(merged_fields((field.name, field.type) for field in (*a, *b)))
    return MIXED


def merged_fields(fields: Iterable[tuple[str, Shape]]) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for name, shape in fields:
        shapes[name] = merged(shapes.get(name, NULL), shape)
    return shapes


def shape_of_array(array: pa.Array) -> Shape:
    arrow = array.type
    if array.null_count == len(array):
        return NULL
    if pa.types.is_list(arrow):
        return pa.list_(shape_of_array(array.flatten()))
    if pa.types.is_struct(arrow):
        return _struct(dict(zip(arrow.names, map(shape_of_array, array.flatten()), strict=True)))
    if arrow == pa.int64():
        integers = integers_of(array)
        return SMALL if integers.min() > -_EXACT and integers.max() < _EXACT else arrow
    if arrow == FLOAT and (np.abs(integers_of(array).view(np.float64)) >= _EXACT).any():
        raise Inexact
    return TEXT if pa.types.is_timestamp(arrow) else arrow


def shape_of_values(values: list[Any]) -> Shape:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        return pa.list_(shape_of_values([item for value in values if value for item in value]))
    if kinds == {dict}:
        objects = [value for value in values if value]
        names = dict.fromkeys(name for value in objects for name in value)
        return MIXED if len(names) > _MOST_FIELDS else _struct(fields_of_objects(objects))
    if Fraction in kinds and not doubles_hold(array_of([v for v in values if type(v) is Fraction])):
        return MIXED
    if int in kinds and kinds <= {int, Fraction}:
        size = max(abs(value) for value in values if isinstance(value, int))
        limits = zip((_EXACT, 2**63, 10**38), _INTEGERS, strict=True)
        shape = next((shape for limit, shape in limits if size < limit), MIXED)
        return merged(shape, FLOAT) if Fraction in kinds else shape
    if len(kinds) > 1:
        return MIXED
    return {str: TEXT, bool: pa.bool_(), Fraction: FLOAT}[kinds.pop()] if kinds else NULL


def fields_of_objects(objects: list[dict[str, Any]]) -> dict[str, Shape]:
    names = dict.fromkeys(name for value in objects for name in value)
    return {name: shape_of_values([value.get(name) for value in objects]) for name in names}


def arrow_for(shape: Shape) -> pa.DataType:
    """The type in which values of a shape are read."""
    if pa.types.is_list(shape):
        return pa.list_(arrow_for(shape.value_type))
    if pa.types.is_struct(shape) and shape.num_fields:
        return pa.struct([(field.name, arrow_for(field.type)) for field in shape])
    if shape in (NULL, MIXED) or pa.types.is_struct(shape):
        return TEXT
    return pa.int64() if shape == SMALL else shape


def conformed(value: Any, arrow: pa.DataType) -> Any:
    """As `pa.array` takes it for a type of `arrow_for`. Raises TypeError if it has another shape."""
    if value is None:
        return None
    if arrow == TEXT:
        return str(value) if isinstance(value, str) else _spelled(value)
    if isinstance(value, list) and pa.types.is_list(arrow):
        return [conformed(item, arrow.value_type) for item in value]
    if isinstance(value, dict) and pa.types.is_struct(arrow):
        return {field.name: conformed(value.get(field.name), field.type) for field in arrow}
    if arrow == FLOAT and type(value) in (int, Fraction):
        return float(value)
    if type(value) is (bool if arrow == pa.bool_() else int if arrow in _INTEGERS else None):
        return value
    raise TypeError(_spelled(value))


def _struct(fields: dict[str, Shape]) -> Shape:
    is_map = len(fields) > _MOST_FIELDS or len({name.lower() for name in fields if name}) < len(fields)
    return MIXED if is_map else pa.struct(fields)


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_spelled(key)}:{_spelled(item)}" for key, item in value.items()) + "}"
    return str(value) if isinstance(value, Fraction) else json.dumps(value, ensure_ascii=False)
