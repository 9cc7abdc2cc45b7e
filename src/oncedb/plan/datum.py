"""Single values: from Python, to Python, to text, and into and out of vectors."""

from __future__ import annotations

import datetime as dt
import functools
import itertools
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.plan import types
from oncedb.plan.arrow import flat_dtype, to_text
from oncedb.plan.expressions import Literal
from oncedb.plan.integers import from_ints, to_ints
from oncedb.plan.nested_datum import member_types, pack, unpack
from oncedb.plan.types import Datum, Form, Kind, SqlType, pack_interval, unpack_interval
from oncedb.plan.vectors import Flat, Text, Vector, allocate, padded

_EPOCH = dt.datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_DAY = 86_400_000_000
_DAYS_IN_400_YEARS = 146_097
_INFINITY = {Kind.DATE: 2**31 - 1, Kind.TIMESTAMP: 2**63 - 1, Kind.TIMESTAMPTZ: 2**63 - 1}
_NEEDS_QUOTES = re.compile(r"""[][(){}'",:=\\]|\A\s|\s\Z|\A(null)?\Z""", re.ASCII | re.IGNORECASE)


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
            return Literal((value - _EPOCH) // _MICROSECOND, types.TIMESTAMP)
        case dt.datetime():
            return Literal((value - _EPOCH_UTC) // _MICROSECOND, types.TIMESTAMPTZ)
        case dt.date():
            return Literal(value.toordinal() - _EPOCH.toordinal(), types.DATE)
        case dt.time() if value.tzinfo is None:
            return Literal((dt.datetime.combine(_EPOCH, value) - _EPOCH) // _MICROSECOND, types.TIME)
        case dt.time():
            raise UnsupportedError("TIME WITH TIME ZONE is not supported")
        case dt.timedelta():
            micros = value.seconds * 1_000_000 + value.microseconds
            return Literal(pack_interval(0, value.days, micros), types.INTERVAL)
        case list() | tuple():
            return _list_literal([literal(item) for item in value])
        case np.ndarray() if value.dtype.kind in "biufUO":
            return literal(value.tolist())
        case dict() if all(isinstance(key, str) and key for key in value):
            fields = {key: literal(item) for key, item in value.items()}
            type = types.struct_of((name, field.type) for name, field in fields.items())
            return Literal(pack([field.value for field in fields.values()], type), type)
        case np.bool_() | np.integer() | np.floating() if not isinstance(value, np.timedelta64):
            return literal(float(value) if isinstance(value, np.floating) else value.item())
    raise UnsupportedError(f"a parameter of the Python type {value.__class__.__name__} is not supported")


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
    return datum * (_DAY if source.kind is Kind.DATE else int(10 ** (target.scale - source.scale)))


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


def to_python(datum: Datum, type: SqlType) -> object:
    """As DuckDB's `fetchall` gives it: a month is 30 days, and a moment that Python cannot hold is text."""
    if type.is_nested and isinstance(datum, bytes):
        return _nested_to_python(datum, type)
    if not isinstance(datum, int):
        return datum
    kind = type.kind
    if kind is Kind.BOOLEAN:
        return bool(datum)
    if kind is Kind.DECIMAL:
        return Decimal(f"{datum}e-{type.scale}")
    if abs(datum) == _INFINITY.get(kind):
        limits = dt.date if kind is Kind.DATE else dt.datetime
        return limits.max if datum > 0 else limits.min
    try:
        if kind is Kind.DATE:
            return _EPOCH.date() + dt.timedelta(datum)
        if kind is Kind.TIMESTAMP:
            return _EPOCH + datum * _MICROSECOND
        if kind is Kind.TIMESTAMPTZ:
            return _EPOCH_UTC + datum * _MICROSECOND
        if kind is Kind.TIME:
            return (_EPOCH + datum * _MICROSECOND).time() if 0 <= datum < _DAY else show(datum, type)
        if kind is Kind.INTERVAL:
            months, days, micros = unpack_interval(datum)
            return dt.timedelta(days=30 * months + days, microseconds=micros)
    except OverflowError:
        return show(datum, type)
    return datum


def _nested_to_python(datum: bytes, type: SqlType) -> object:
    values = list(map(to_python, unpack(datum, type), member_types(type)))
    if type.kind is Kind.LIST:
        return values
    names = (name for name, _ in type.members)
    return tuple(values) if values and type.is_unnamed else dict(zip(names, values, strict=True))


def show(datum: Datum, type: SqlType) -> str:
    """As CAST to VARCHAR spells it, in UTC. NULL is "NULL"."""
    kind = type.kind
    if datum is None:
        return "NULL"
    if isinstance(datum, str):
        return datum
    if isinstance(datum, bytes) and type.is_nested:
        return _show_nested(datum, type)
    if isinstance(datum, bytes):
        return "".join(chr(b) if 32 <= b < 127 and b not in b"\\'\"" else f"\\x{b:02X}" for b in datum)
    if isinstance(datum, float) or type.form is Form.FLOAT:
        if math.isnan(datum):
            return "-nan" if math.copysign(1, datum) < 0 else "nan"
        return repr(float(str(np.float32(datum)) if kind is Kind.FLOAT else datum))
    if abs(datum) == _INFINITY.get(kind):
        return "infinity" if datum > 0 else "-infinity"
    match kind:
        case Kind.BOOLEAN:
            return "true" if datum else "false"
        case Kind.DECIMAL if type.scale:
            whole, fraction = divmod(abs(datum), 10**type.scale)
            return (
                f"{'-' * (datum < 0)}{whole if type.precision > type.scale else ''}.{fraction:0{type.scale}}"
            )
        case Kind.DATE:
            return _show_date(datum)
        case Kind.TIME:
            return _show_time(datum)
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            zone = "+00" if kind is Kind.TIMESTAMPTZ else ""
            return f"{_show_date(datum // _DAY)} {_show_time(datum % _DAY)}{zone}"
        case Kind.INTERVAL:
            return _show_interval(*unpack_interval(datum))
    return str(datum)


def _show_nested(datum: bytes, type: SqlType) -> str:
    members = list(map(_show_member, unpack(datum, type), member_types(type)))
    if type.kind is Kind.LIST:
        return f"[{', '.join(members)}]"
    if members and type.is_unnamed:
        return f"({', '.join(members)}{',' * (len(members) == 1)})"
    fields = (f"{_quoted(name)}: {text}" for (name, _), text in zip(type.members, members, strict=True))
    return f"{{{', '.join(fields)}}}"


def _show_member(datum: Datum, type: SqlType) -> str:
    text = show(datum, type)
    return _quoted(text) if datum is not None and not type.is_nested and _NEEDS_QUOTES.search(text) else text


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _show_date(days: int) -> str:
    cycles, rest = divmod(days, _DAYS_IN_400_YEARS)  # the calendar repeats, and Python's ends at 9999
    date = _EPOCH + dt.timedelta(rest)
    year = date.year + 400 * cycles
    return f"{year:04}-{date:%m-%d}" if year > 0 else f"{1 - year:04}-{date:%m-%d} (BC)"


def _show_time(micros: int) -> str:
    seconds, fraction = divmod(abs(micros), 1_000_000)
    text = f"{'-' * (micros < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:06}".rstrip("0") if fraction else text


def _show_interval(months: int, days: int, micros: int) -> str:
    years = int(months / 12)
    counts = {"year": years, "month": months - 12 * years, "day": days}
    parts = [f"{count} {unit}{'s' * (abs(count) != 1)}" for unit, count in counts.items() if count]
    return " ".join([*parts, _show_time(micros)] if micros or not parts else parts)


def from_datums(values: Sequence[Datum], type: SqlType) -> Flat | Text:
    """A vector in the layout of `from_arrow`."""
    valid = padded(np.array([value is not None for value in values], np.uint8)) if None in values else None
    filled: list[Any]
    if type.form is Form.TEXT:
        filled = [value.encode() if isinstance(value, str) else value or b"" for value in values]
        offsets = allocate(len(values) + 1, np.int64, zeroed=True)
        offsets[1:] = list(itertools.accumulate(map(len, filled)))
        return Text(type, offsets, padded(np.frombuffer(b"".join(filled), np.uint8)), valid)
    filled = [0 if value is None else value for value in values]
    if type.form is Form.FLOAT:
        return Flat(type, padded(np.array(filled, flat_dtype(type))), valid)
    return Flat(type, from_ints(filled, flat_dtype(type)), valid)


def to_datums(vector: Vector) -> list[Datum]:
    values: list[Any]
    present = itertools.repeat(1) if vector.valid is None else vector.valid.tolist()
    if not isinstance(vector, Flat):
        text = to_text(vector)
        data = text.data[text.offsets[0] : text.offsets[-1]].tobytes()
        spans = itertools.pairwise((text.offsets - text.offsets[0]).tolist())
        values = [data[start:end] if ok else None for (start, end), ok in zip(spans, present, strict=False)]
        return [v if v is None else v.decode() for v in values] if text.type.kind is Kind.VARCHAR else values
    if vector.type.form is Form.INT:
        values = to_ints(vector.data)
    else:
        values = (vector.data != 0 if vector.type.form is Form.BOOL else vector.data).tolist()
    return [value if ok else None for value, ok in zip(values, present, strict=False)]
