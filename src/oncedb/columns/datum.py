"""Single values as the engine holds them: to Python, to text, and into and out of vectors."""

from __future__ import annotations

import datetime as dt
import itertools
import math
import re
import uuid
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from oncedb.columns.gathering import to_text
from oncedb.columns.integers import flat_dtype, from_ints, to_ints
from oncedb.columns.nested_datum import entries_of, member_types, unpack
from oncedb.columns.vectors import Flat, Text, Vector, allocate, padded
from oncedb.columns.zones import offset_at_instant, spelled_offset, zone_named
from oncedb.datatypes.moments import DAY, DAYS_IN_400_YEARS, EPOCH, EPOCH_UTC, INFINITY, MICROSECOND
from oncedb.datatypes.types import TIMESTAMP, Datum, Form, Kind, SqlType, unpack_interval, unpack_zoned_time

_NEEDS_QUOTES = re.compile(r"""[][(){}'",:=\\]|\A\s|\s\Z|\A(null)?\Z""", re.ASCII | re.IGNORECASE)


def to_python(datum: Datum, type: SqlType) -> object:
    """As DuckDB's `fetchall` gives it: a month is 30 days, and a moment that Python cannot hold is text."""
    if type.is_nested and isinstance(datum, bytes):
        return _nested_to_python(datum, type)
    if not isinstance(datum, int):
        return uuid.UUID(datum) if isinstance(datum, str) and type.kind is Kind.UUID else datum
    kind = type.kind
    if kind is Kind.ENUM:
        return type.labels[datum]
    if kind is Kind.BOOLEAN:
        return bool(datum)
    if kind is Kind.DECIMAL:
        return Decimal(f"{datum}e-{type.scale}")
    if abs(datum) == INFINITY.get(kind):
        limits = dt.date if kind is Kind.DATE else dt.datetime
        return limits.max if datum > 0 else limits.min
    try:
        if kind is Kind.DATE:
            return EPOCH.date() + dt.timedelta(datum)
        if type.base.kind is Kind.TIMESTAMP:
            return EPOCH + (datum // 1000 if kind is Kind.TIMESTAMP_NS else datum) * MICROSECOND
        if kind is Kind.TIMESTAMPTZ:
            return (EPOCH_UTC + datum * MICROSECOND).astimezone(zone_named(type.zone or "UTC"))
        if kind is Kind.TIME:
            return (EPOCH + datum * MICROSECOND).time() if 0 <= datum < DAY else show(datum, type)
        if kind is Kind.TIMETZ:
            micros, offset = unpack_zoned_time(datum)
            zone = dt.timezone(dt.timedelta(seconds=offset))
            return (
                (EPOCH + micros * MICROSECOND).time().replace(tzinfo=zone)
                if micros < DAY
                else show(datum, type)
            )
        if kind is Kind.INTERVAL:
            months, days, micros = unpack_interval(datum)
            return dt.timedelta(days=30 * months + days, microseconds=micros)
    except OverflowError:
        return show(datum, type)
    return datum


def _variant(datum: bytes, type: SqlType) -> tuple[Datum, SqlType]:
    """The member that a UNION's value has."""
    tag, *values = unpack(datum, type)
    return values[int(tag or 0)], type.variants[int(tag or 0)][1]


def _nested_to_python(datum: bytes, type: SqlType) -> object:
    if type.is_union:
        return to_python(*_variant(datum, type))
    if type.is_map:
        pairs = [(to_python(k, type.key), to_python(v, type.value)) for k, v in entries_of(datum, type)]
        if type.key.is_nested:  # which a dict could not have as its key
            return {"key": [key for key, _ in pairs], "value": [value for _, value in pairs]}
        return dict(pairs)
    values = list(map(to_python, unpack(datum, type), member_types(type)))
    if type.kind is Kind.LIST:
        return tuple(values) if type.size else values
    names = (name for name, _ in type.members)
    return tuple(values) if values and type.is_unnamed else dict(zip(names, values, strict=True))


def show(datum: Datum, type: SqlType) -> str:
    """As CAST to VARCHAR spells it. NULL is "NULL"."""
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
    if abs(datum) == INFINITY.get(kind):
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
        case Kind.TIMETZ:
            micros, offset = unpack_zoned_time(datum)
            return (
                _show_time(micros) + "+-"[offset < 0] + re.sub("(:00)+$", "", _show_time(abs(offset) * 10**6))
            )
        case Kind.ENUM:
            return type.labels[datum]
        case Kind.TIMESTAMP_NS:
            seconds, nanos = divmod(datum, 10**9)
            return f"{show(seconds * 10**6, type.base)}.{nanos:09}".rstrip("0").removesuffix(".")
        case Kind.TIMESTAMPTZ:
            offset = offset_at_instant(datum, zone_named(type.zone)) if type.zone else 0
            return show(datum + offset, TIMESTAMP) + spelled_offset(offset)
        case Kind.TIMESTAMP | Kind.TIMESTAMP_S | Kind.TIMESTAMP_MS:
            return f"{_show_date(datum // DAY)} {_show_time(datum % DAY)}"
        case Kind.INTERVAL:
            return _show_interval(*unpack_interval(datum))
    return str(datum)


def _show_nested(datum: bytes, type: SqlType) -> str:
    if type.is_union:
        return show(*_variant(datum, type))
    if type.is_map:
        pairs = (
            "=".join(map(_show_member, pair, (type.key, type.value))) for pair in entries_of(datum, type)
        )
        return f"{{{', '.join(pairs)}}}"
    is_bare = type.named_kind is Kind.LIST and type.element.kind is Kind.JSON
    members = list(map(show if is_bare else _show_member, unpack(datum, type), member_types(type)))
    if type.kind is Kind.LIST:
        return f"[{', '.join(members)}]"
    if members and type.is_unnamed:
        return f"({', '.join(members)}{',' * (len(members) == 1)})"
    fields = (f"{quoted(name)}: {text}" for (name, _), text in zip(type.members, members, strict=True))
    return f"{{{', '.join(fields)}}}"


def _show_member(datum: Datum, type: SqlType) -> str:
    text = show(datum, type)
    return quoted(text) if datum is not None and not type.is_nested and _NEEDS_QUOTES.search(text) else text


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _show_date(days: int) -> str:
    cycles, rest = divmod(days, DAYS_IN_400_YEARS)  # the calendar repeats, and Python's ends at 9999
    date = EPOCH + dt.timedelta(rest)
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
        return [v if v is None else v.decode() for v in values] if text.type.is_text else values
    if vector.type.form is Form.INT:
        values = to_ints(vector.data)
    else:
        values = (vector.data != 0 if vector.type.form is Form.BOOL else vector.data).tolist()
    return [value if ok else None for value, ok in zip(values, present, strict=False)]
