"""Single values: from Python, to Python, to text, and into and out of vectors."""

from __future__ import annotations

import datetime as dt
import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from oncedb.errors import InvalidInputError, UnsupportedError
from oncedb.plan import types
from oncedb.plan.arrow import flat_dtype, to_text
from oncedb.plan.expressions import Literal
from oncedb.plan.integers import from_ints, to_ints
from oncedb.plan.types import Datum, Form, Kind, SqlType, pack_interval, unpack_interval
from oncedb.plan.vectors import Flat, Text, Vector, allocate, padded

_EPOCH = dt.datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_DAY = 86_400_000_000
_DAYS_IN_400_YEARS = 146_097
_INFINITY = {Kind.DATE: 2**31 - 1, Kind.TIMESTAMP: 2**63 - 1, Kind.TIMESTAMPTZ: 2**63 - 1}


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
        case np.bool_() | np.integer() | np.floating() if not isinstance(value, np.timedelta64):
            return literal(float(value) if isinstance(value, np.floating) else value.item())
    raise UnsupportedError(f"a parameter of the Python type {value.__class__.__name__} is not supported")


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


def show(datum: Datum, type: SqlType) -> str:
    """As CAST to VARCHAR spells it, in UTC. NULL is "NULL"."""
    kind = type.kind
    if datum is None:
        return "NULL"
    if isinstance(datum, str):
        return datum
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
        return values if text.type.kind is Kind.BLOB else [v if v is None else v.decode() for v in values]
    if vector.type.form is Form.INT:
        values = to_ints(vector.data)
    else:
        values = (vector.data != 0 if vector.type.form is Form.BOOL else vector.data).tolist()
    return [value if ok else None for value, ok in zip(values, present, strict=False)]
