"""Which SQL type stands for which Arrow type."""

from __future__ import annotations

import re
from functools import cache

from oncedb.datatypes import types
from oncedb.datatypes.types import Kind, SqlType
from oncedb.errors import UnsupportedError
from oncedb.loading import pa

UNITS = {types.TIMESTAMP_S: "s", types.TIMESTAMP_MS: "ms", types.TIMESTAMP_NS: "ns"}


@cache
def _to_arrow() -> dict[SqlType, pa.DataType]:
    return {
        types.NULL: pa.null(),
        types.BOOLEAN: pa.bool_(),
        types.TINYINT: pa.int8(),
        types.SMALLINT: pa.int16(),
        types.INTEGER: pa.int32(),
        types.BIGINT: pa.int64(),
        types.HUGEINT: pa.decimal128(38, 0),
        types.UTINYINT: pa.uint8(),
        types.USMALLINT: pa.uint16(),
        types.UINTEGER: pa.uint32(),
        types.UBIGINT: pa.uint64(),
        types.FLOAT: pa.float32(),
        types.DOUBLE: pa.float64(),
        types.VARCHAR: pa.string(),
        types.BLOB: pa.binary(),
        types.DATE: pa.date32(),
        types.TIME: pa.time64("us"),
        types.TIMESTAMP: pa.timestamp("us"),
        types.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
        types.INTERVAL: pa.month_day_nano_interval(),
    }


@cache
def _from_arrow() -> dict[int, SqlType]:
    """By Arrow's type id, which ignores units and sizes. Decimals and timestamps are looked at first."""
    return {arrow.id: type for type, arrow in _to_arrow().items()} | {
        pa.float16().id: types.FLOAT,
        pa.large_string().id: types.VARCHAR,
        pa.string_view().id: types.VARCHAR,
        pa.large_binary().id: types.BLOB,
        pa.binary_view().id: types.BLOB,
        pa.binary(1).id: types.BLOB,
        pa.date64().id: types.DATE,
        pa.time32("s").id: types.TIME,
        pa.duration("s").id: types.INTERVAL,
    }


def is_list(arrow: pa.DataType) -> bool:
    """In any of Arrow's layouts. A map is not one."""
    layouts = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
    return isinstance(arrow, layouts) and not pa.types.is_map(arrow)


def sql_type(arrow: pa.DataType) -> SqlType:
    """Raises UnsupportedError, naming the Arrow type, if there is none."""
    if pa.types.is_dictionary(arrow):
        return sql_type(arrow.value_type)
    if isinstance(arrow, pa.UuidType | pa.JsonType):
        return types.UUID if isinstance(arrow, pa.UuidType) else types.JSON
    if pa.types.is_map(arrow):
        return types.map_of(sql_type(arrow.key_type), sql_type(arrow.item_type))
    if pa.types.is_fixed_size_list(arrow) and 0 < arrow.list_size <= types.LONGEST_ARRAY:
        return types.array_of_size(sql_type(arrow.value_type), arrow.list_size)
    if is_list(arrow):
        return types.list_of(sql_type(arrow.value_type))
    if pa.types.is_struct(arrow):
        return types.struct_of((field.name, sql_type(field.type)) for field in arrow)
    if pa.types.is_timestamp(arrow):
        return (
            types.TIMESTAMPTZ if arrow.tz else types.TIMESTAMP_NS if arrow.unit == "ns" else types.TIMESTAMP
        )
    if pa.types.is_decimal(arrow):
        if 0 <= arrow.scale <= arrow.precision <= 38:
            return types.decimal(arrow.precision, arrow.scale)
    elif arrow.id in _from_arrow():
        return _from_arrow()[arrow.id]
    raise UnsupportedError(f"the Arrow type {arrow} is not supported")


@cache
def arrow_type(type: SqlType) -> pa.DataType:
    if type.is_map:  # Arrow has no keys of the null type
        key = types.INTEGER if type.key == types.NULL else type.key
        return pa.map_(arrow_type(key), arrow_type(type.value))
    if type.kind is Kind.LIST:
        return pa.list_(arrow_type(type.element), type.size or -1)
    if type.kind is Kind.STRUCT:
        fields = enumerate(type.members, 1)
        return pa.struct([(name or f"element{at}", arrow_type(member)) for at, (name, member) in fields])
    if type.kind is Kind.ENUM:
        return pa.dictionary(pa.int32(), pa.string(), ordered=True)
    if type.zone:  # Arrow spells UTC+03:00 as +03:00
        return pa.timestamp("us", re.sub(r"^UTC(?=[-+])", "", type.zone))
    if type.kind in (Kind.BIT, Kind.TIMETZ):
        return pa.string() if type.kind is Kind.BIT else pa.time64("us")
    if type in UNITS:
        return pa.timestamp(UNITS[type])
    return pa.decimal128(type.precision, type.scale) if type.kind is Kind.DECIMAL else _to_arrow()[type.base]
