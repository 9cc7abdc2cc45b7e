"""The shapes of JSON values, as Arrow types, and the one shape that holds two.

Arrow's reader finds them for most blocks. The rest go through Python's, which these functions also serve.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns.arrow import arrow_type, sql_type
from oncedb.datatypes.types import Kind, SqlType, list_of, struct_of
from oncedb.errors import ConversionError
from oncedb.functions.nested.json_text import DEEPEST, is_too_deep
from oncedb.sources.arrays import array_of, integers_of, present
from oncedb.sources.text.spellings import Spelling, doubles_hold, fitting

Shape: TypeAlias = "pa.DataType"

NULL, TEXT, FLOAT = pa.null(), pa.string(), pa.float64()
SMALL = pa.int32()  # integers that a DOUBLE holds exactly
_INTEGERS = [SMALL, pa.int64(), pa.decimal128(38, 0)]
MIXED = pa.large_string()  # read as text: strings as they are, and anything else as JSON
AS_JSON = pa.large_string()  # not as a shape, but as a type in which values are read
# The shapes of nested strings that are all spelled so. Each holds the values of those before it.
_DATED = [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")]
_MOMENTS = [*_DATED, pa.time64("us")]

_EXACT = 2**53
_MOST_FIELDS = 200  # an object with more keys, over all rows, is a map


class Written(str):
    """A value as it was written."""


class Fraction(Written):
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
    if a in _DATED and b in _DATED:
        return max(a, b, key=_DATED.index)
    if {a, b} <= {TEXT, *_MOMENTS}:
        return TEXT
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
    if len(kinds) > 1 or Written in kinds:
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
    if shape in (NULL, MIXED, *_MOMENTS) or pa.types.is_struct(shape):
        return TEXT
    return pa.int64() if shape == SMALL else shape


def type_for(shape: Shape) -> SqlType:
    if pa.types.is_list(shape):
        return list_of(type_for(shape.value_type))
    if pa.types.is_struct(shape) and shape.num_fields:
        return struct_of((field.name, type_for(field.type)) for field in shape)
    return sql_type(shape if shape in _MOMENTS else arrow_for(shape))


def with_json(arrow: pa.DataType, type: SqlType) -> pa.DataType:
    """With `AS_JSON` wherever `type` has JSON."""
    if type.kind is Kind.LIST and pa.types.is_list(arrow):
        return pa.list_(with_json(arrow.value_type, type.element))
    if type.kind is Kind.STRUCT and pa.types.is_struct(arrow):
        wanted = dict(type.members)
        return pa.struct(
            [(f.name, with_json(f.type, wanted[f.name]) if f.name in wanted else f.type) for f in arrow]
        )
    return AS_JSON if type.kind is Kind.JSON else arrow


def nests_strings(shape: Shape) -> bool:
    members = (shape.field(at).type for at in range(shape.num_fields))
    return any(member == TEXT or nests_strings(member) for member in members)


def with_moments(shape: Shape, array: pa.Array, spellings: Sequence[Spelling]) -> Shape:
    """With dates and times for the strings that are such. `array` is of the type of `arrow_for`."""
    if pa.types.is_list(shape):
        return pa.list_(with_moments(shape.value_type, array.flatten(), spellings))
    if pa.types.is_struct(shape) and shape.num_fields:
        pairs = zip(shape, array.flatten(), strict=True)
        return pa.struct([(field.name, with_moments(field.type, child, spellings)) for field, child in pairs])
    fits = fitting(array, spellings) if shape == TEXT else set()
    return next((arrow_type(spelling.type) for spelling in spellings if spelling in fits), shape)


def as_typed(array: pa.Array, type: SqlType, spellings: Sequence[Spelling]) -> pa.Array:
    """With dates and times for the strings that `type` has as such. Raises TypeError if one is neither."""
    if type.kind is Kind.LIST and pa.types.is_list(array.type):
        values = as_typed(array.values, type.element, spellings)
        return pa.Array.from_buffers(
            pa.list_(values.type), len(array), array.buffers()[:2], -1, array.offset, [values]
        )
    if type.kind is Kind.STRUCT and pa.types.is_struct(array.type):
        wanted, pairs = dict(type.members), zip(array.type.names, array.flatten(), strict=True)
        children = [
            as_typed(child, wanted[name], spellings) if name in wanted else child for name, child in pairs
        ]
        return pa.StructArray.from_arrays(children, array.type.names, mask=array.is_null())
    if array.type != TEXT or arrow_type(type) not in _MOMENTS:
        return array
    values = pa.nulls(len(array), arrow_type(type))
    for spelling in [*(each for each in spellings if each.type == type), Spelling(type)]:
        if (values := pc.coalesce(values, spelling.read(array))).null_count == array.null_count:
            return values
    raise TypeError(array[int((present(array) & ~present(values)).argmax())])


def conformed(value: Any, arrow: pa.DataType) -> Any:
    """As `pa.array` takes it for a type of `arrow_for`. Raises TypeError if it has another shape."""
    if value is None:
        return None
    if arrow == AS_JSON:
        if is_too_deep(text := _spelled(value)):
            raise ConversionError(f"a JSON value in the file is nested more than {DEEPEST} deep")
        return text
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
    return str(value) if isinstance(value, Written) else json.dumps(value, ensure_ascii=False)
