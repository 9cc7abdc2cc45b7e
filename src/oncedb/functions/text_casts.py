"""Casts to and from VARCHAR, and those that go by way of it, on batches."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oncedb.columns.arrow import arrow_type, from_arrow, take, to_arrow
from oncedb.columns.datum import from_datums, show, to_datums
from oncedb.columns.refined import as_base, labels_of
from oncedb.columns.vectors import Flat, Vector
from oncedb.columns.zones import from_utc, spelled_offset, zone_named, zone_number
from oncedb.datatypes.moments import INFINITY
from oncedb.datatypes.types import BOOLEAN, INTEGER, TIMESTAMP, VARCHAR, Datum, Kind, SqlType
from oncedb.errors import UnsupportedError
from oncedb.functions.batches import data_of, matches, numbers, text_scalar
from oncedb.functions.batches import plain as without_codes
from oncedb.functions.parsing import parse
from oncedb.functions.registry import Values
from oncedb.loading import pa, pc

_FEW_ROWS = 16  # for which Python is quicker than calls into Arrow
_DATE = r"[1-9]\d{3}-\d\d-\d\d"
_PLAIN = {
    Kind.DOUBLE: r"-?\d{1,30}(\.\d+)?",
    Kind.DATE: _DATE,
    Kind.TIMESTAMP: _DATE + r"([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?",
    Kind.BOOLEAN: "true|false",
    Kind.UUID: "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}
_SPELLED = Kind.VARCHAR, Kind.BIT, Kind.TIMETZ
_RAW_UUID = {Kind.UUID, Kind.BLOB}


def goes_by_text(source: SqlType, target: SqlType) -> bool:
    kinds = {source.kind, target.kind}
    return not kinds.isdisjoint(_SPELLED) or source.kind is Kind.ENUM or kinds == _RAW_UUID


def convert(value: Datum, source: SqlType, target: SqlType) -> Datum:
    """None if the value is NULL or has no such cast."""
    if value is None:
        return None
    if {source.kind, target.kind} == _RAW_UUID:
        return (
            parse(value.hex(), target)
            if isinstance(value, bytes)
            else bytes.fromhex(str(value).replace("-", ""))
        )
    if isinstance(value, int) and target.kind is Kind.BIT and source.is_integer:
        return f"{value % 2 ** _width(source):0{_width(source)}b}"
    if source.kind is Kind.BIT and target.is_integer:
        number = int(str(value), 2)
        if len(str(value)) > _width(target):
            return None
        return number - 2 ** _width(target) if number > target.bounds[1] else number
    return parse(show(value, source), target)


def _width(integer: SqlType) -> int:
    return (integer.bounds[1] - integer.bounds[0]).bit_length()


def require_cast(source: SqlType, target: SqlType, zone: str) -> None:
    """Where either is, or has within it, a BIT or a TIMETZ."""
    if source.kind is Kind.NULL or (target == VARCHAR and not source.is_nested):
        return
    own, other = (source, target) if source.is_limited else (target, source)
    if own.kind is Kind.BIT and (other == VARCHAR or other.is_integer):
        return
    if own.kind is Kind.TIMETZ and other.kind in (Kind.VARCHAR, Kind.TIME) and not (zone and own is target):
        return
    place = f" in the time zone {zone}" if zone and target.kind is Kind.TIMETZ else ""
    raise UnsupportedError(f"a cast from {source} to {target}{place} is not supported")


def cast_text(vector: Values, target: SqlType) -> Values:
    """NULL where a value has no such cast."""
    source = vector.type
    if source.base == target == VARCHAR:
        return without_codes(as_base(vector))
    if VARCHAR not in (source, target):
        return _one_by_one(vector, target)
    if source.zone:
        clocks, offsets = clocks_and_offsets(vector)
        texts = to_arrow(cast_text(clocks, target))
        return from_arrow(pc.binary_join_element_wise(texts, offsets, text_scalar("")), target)
    if target.kind is Kind.ENUM:
        labels = to_arrow(labels_of(target))
        return replace(from_arrow(pc.index_in(to_arrow(vector), labels), INTEGER), type=target)
    if source.kind is Kind.DOUBLE:
        return from_arrow(_show_doubles(vector), target)
    pattern = _plain_spelling(target if source.kind is Kind.VARCHAR else source)
    if pattern is None or len(vector) < _FEW_ROWS:
        return _one_by_one(vector, target)
    array = to_arrow(vector)
    if source.kind is Kind.VARCHAR:
        plain = matches(array, pattern)
        try:
            quick = pc.if_else(plain, array, pa.nulls(len(array), array.type)).cast(arrow_type(target))
        except pa.ArrowInvalid:  # out of range
            return _one_by_one(vector, target)
    else:
        quick = array.cast(pa.string())
        plain = matches(quick, pattern)
        if source.kind is Kind.TIMESTAMP:
            quick = pc.replace_substring_regex(quick, r"\.?0{1,6}$", "")
    return from_arrow(_mended(quick, plain, vector, target), target)


def clocks_and_offsets(instants: Values) -> tuple[Flat, pa.Array]:
    """In the zone of their type. An offset is text such as `+01`, and empty for infinity."""
    micros = data_of(instants).astype(np.int64)
    clocks = from_utc(micros, zone_number(zone_named(instants.type.zone)))
    offsets, which = np.unique(clocks - micros, return_inverse=True)
    which[abs(micros) == INFINITY[Kind.TIMESTAMP]] = len(offsets)
    spelled = from_datums([*map(spelled_offset, offsets.tolist()), ""], VARCHAR)
    return Flat(TIMESTAMP, clocks, instants.valid), to_arrow(take(spelled, which))


def _one_by_one(vector: Vector, target: SqlType) -> Values:
    return from_datums([convert(value, vector.type, target) for value in to_datums(vector)], target)


def _mended(quick: pa.Array, plain: pa.Array, vector: Values, target: SqlType) -> pa.Array:
    """Arrow's results, with our own wherever `plain` is false."""
    if not plain.false_count:
        return quick
    odd = pc.invert(plain)
    redone = _one_by_one(take(vector, np.flatnonzero(numbers(odd, BOOLEAN))), target)
    return pc.replace_with_mask(quick, odd, to_arrow(redone))


def _show_doubles(vector: Values) -> pa.Array:
    """Arrow has the same shortest digits, but drops ".0" and turns to exponents at other sizes."""
    texts = to_arrow(vector).cast(pa.string())
    plain = matches(texts, r"-?(0|[1-9]\d{0,14}(\.\d+)?|0\.0{0,3}[1-9]\d*)")
    return _mended(pc.replace_substring_regex(texts, r"^-?\d+$", r"\0.0"), plain, vector, VARCHAR)


def _plain_spelling(type: SqlType) -> str | None:
    """A pattern for the texts on which Arrow's casts agree with ours, if they succeed."""
    if type.is_integer:
        return r"-?\d{1,20}"
    if type.kind is Kind.DECIMAL and type.precision > type.scale > 0:
        return rf"-?\d{{1,{type.precision - type.scale}}}(\.\d{{1,{type.scale}}})?"
    return _PLAIN.get(type.kind)
