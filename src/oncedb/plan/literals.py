"""A Python value as a typed constant: a parameter, or what a Python function returned."""

from __future__ import annotations

import datetime as dt
import functools
import math
import os
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from oncedb.columns.nested_datum import entries_of, member_types, pack, unpack
from oncedb.datatypes import types
from oncedb.datatypes.moments import DAY, EPOCH, EPOCH_UTC, MICROSECOND
from oncedb.datatypes.types import Datum, Form, Kind, SqlType, pack_interval
from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.plan.expressions import Literal


def literal(value: object) -> Literal:
    """A Python value, typed as DuckDB types a parameter."""
    match value:
        case None:
            return Literal(None, types.NULL)
        case bool():
            return Literal(value, types.BOOLEAN)
        case int():
            for type in (types.INTEGER, types.BIGINT, types.UBIGINT, types.HUGEINT):
                if type.bounds[0] <= value <= type.bounds[1]:
                    return Literal(int(value), type)
            raise InvalidInputError(f"an integer of {value.bit_length()} bits is too large for HUGEINT")
        case float():
            return Literal(float(value), types.DOUBLE)
        case str():
            return _text_literal(value)
        case bytes() | bytearray() | memoryview():
            return Literal(bytes(value), types.BLOB)
        case Decimal():
            return _decimal_literal(value)
        case dt.datetime() if value != value:  # pandas' NaT
            return Literal(None, types.NULL)
        case dt.datetime() if value.utcoffset() is None:
            return Literal((value - EPOCH) // MICROSECOND, types.TIMESTAMP)
        case dt.datetime():
            return Literal((value - EPOCH_UTC) // MICROSECOND, types.TIMESTAMPTZ)
        case dt.date():
            return Literal(value.toordinal() - EPOCH.toordinal(), types.DATE)
        case dt.time():
            micros = (dt.datetime.combine(EPOCH, value, None) - EPOCH) // MICROSECOND
            if value.tzinfo is None:
                return Literal(micros, types.TIME)
            if (offset := value.utcoffset()) is None or abs(offset) >= dt.timedelta(hours=16):
                raise UnsupportedError("a time without a fixed offset of under 16 hours is not supported")
            return Literal(types.pack_zoned_time(micros, int(offset.total_seconds())), types.TIMETZ)
        case dt.timedelta():
            micros = value.seconds * 1_000_000 + value.microseconds
            return Literal(pack_interval(0, value.days, micros), types.INTERVAL)
        case list() | tuple():
            return _list_literal([literal(item) for item in value])
        case np.ndarray() if value.dtype.kind in "biufUO":
            return literal(value.tolist())
        case np.ndarray(ndim=1):
            return literal(list(value))
        case dict() if lists_entries(value):
            return _map_literal(value["key"], value["value"])
        case dict() if value and all(isinstance(key, str) and key for key in value):
            fields = {key: literal(item) for key, item in value.items()}
            type = types.struct_of((name, field.type) for name, field in fields.items())
            return Literal(pack([field.value for field in fields.values()], type), type)
        case dict():
            return _map_literal(value, value.values())
        case np.datetime64() | np.timedelta64():  # before np.integer, of which a timedelta64 is one
            is_fine = np.datetime_data(value.dtype)[0] in ("ns", "ps", "fs", "as")
            builtin = (value.astype(f"{value.dtype.char}8[us]") if is_fine else value).item()
            if not isinstance(builtin, int):  # which NumPy gives where Python has no such value
                return literal(builtin)
        case np.bool_() | np.integer() | np.floating():
            return literal(float(value) if isinstance(value, np.floating) else value.item())
        case os.PathLike():
            return literal(os.fspath(value))
        case UUID():
            return Literal(str(value), types.UUID)
        case _ if value is getattr(sys.modules.get("pandas"), "NA", None):
            return Literal(None, types.NULL)
    raise UnsupportedError(f"a parameter of the Python type {value.__class__.__name__} is not supported")


def lists_entries(value: dict[Any, Any]) -> bool:
    """Whether it is `{"key": [...], "value": [...]}`, which stands for a map with keys of any type."""
    keys, values = value.get("key"), value.get("value")
    return (
        len(value) == 2 and isinstance(keys, list) and isinstance(values, list) and len(keys) == len(values)
    )


def _map_literal(keys: Iterable[object], values: Iterable[object]) -> Literal:
    entries = literal([{"key": key, "value": item} for key, item in zip(keys, values, strict=True)])
    assert isinstance(entries.value, bytes)
    type = types.map_of(*[member for _, member in entries.type.element.members] or [types.NULL] * 2)
    distinct = {key for key, _ in entries_of(entries.value, type)} - {None}
    if len(distinct) < len(unpack(entries.value, type)):
        raise InvalidInputError("the keys of a map must be unique, and not NULL")
    return Literal(entries.value, type)


def _list_literal(items: Sequence[Literal]) -> Literal:
    type = types.list_of(
        functools.reduce(_shared_type, dict.fromkeys(item.type for item in items), types.NULL)
    )
    return Literal(pack([_widened(item.value, item.type, type.element) for item in items], type), type)


def _shared_type(a: SqlType, b: SqlType) -> SqlType:
    """For two Python values in one list."""
    kinds = {a.kind, b.kind}
    if a == b or Kind.NULL in kinds:
        return b if a.kind is Kind.NULL else a
    if len(kinds) == 1 and a.is_nested and [name for name, _ in a.members] == [name for name, _ in b.members]:
        pairs = zip(a.members, b.members, strict=True)
        return SqlType(a.kind, members=tuple((name, _shared_type(x, y)) for (name, x), (_, y) in pairs))
    if a.is_integer and b.is_integer:
        return types.BIGINT if kinds == {Kind.INTEGER, Kind.BIGINT} else types.HUGEINT
    if a.is_numeric and b.is_numeric:
        if Form.FLOAT in (a.form, b.form):
            return types.DOUBLE
        scale = max(a.scale, b.scale)
        digits = scale + max(len(str(type.bounds[1])) - type.scale for type in (a, b))
        return types.decimal(digits, scale) if digits <= 38 else types.DOUBLE
    if kinds == {Kind.DATE, Kind.TIMESTAMP}:
        return types.TIMESTAMP
    raise InvalidInputError(f"a list cannot mix values of types {a} and {b}")


def _widened(datum: Datum, source: SqlType, target: SqlType) -> Datum:
    """To a type that `_shared_type` gave."""
    if source == target:
        return datum
    if isinstance(datum, bytes):
        members = map(_widened, unpack(datum, source), member_types(source), member_types(target))
        return pack(list(members), target)
    if not isinstance(datum, int):
        return datum
    if target.form is Form.FLOAT:
        return datum / int(10**source.scale)
    return datum * (DAY if source.kind is Kind.DATE else int(10 ** (target.scale - source.scale)))


def _text_literal(value: str) -> Literal:
    try:
        return Literal(value.encode().decode(), types.VARCHAR)
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"a text parameter is not valid Unicode: {error}") from None


def _decimal_literal(value: Decimal) -> Literal:
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        return Literal(math.nan if value.is_nan() else float(value), types.FLOAT)
    scale = max(-exponent, 0)
    precision = len(digits) + exponent if exponent >= 0 else max(len(digits), scale + 1)
    if len(digits) <= scale == 38:
        precision = 38
    if precision > 38:
        return Literal(float(value), types.DOUBLE)
    return Literal(int(Decimal((sign, digits, max(exponent, 0)))), types.decimal(precision, scale))
