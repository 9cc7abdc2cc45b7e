"""Vectors as text: as CAST to VARCHAR spells them, and as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oncedb.columns import nested
from oncedb.columns.arrow import arrow_type, take, to_arrow
from oncedb.columns.datum import show, to_datums
from oncedb.columns.refined import as_base
from oncedb.columns.vectors import Array, Coded, Flat, Vector
from oncedb.datatypes.moments import DAY, INFINITY
from oncedb.datatypes.types import JSON, VARCHAR, Datum, Form, Kind
from oncedb.functions.dates.formats import format_moments
from oncedb.functions.text_casts import cast_text
from oncedb.sources.arrays import array_of, flags_of, from_numpy, mask_of, present, scalar, text_buffers
from oncedb.sources.compiled.lines import PLAIN_DAYS, holding

Formats = Mapping[Kind, str]  # strftime's, for the kinds of moment that are not to be ISO

_JSON_NON_NUMBERS = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def shown(vector: Vector, formats: Formats) -> pa.Array:
    """Arrow spells the usual values, and `show` the rest."""
    if vector.type.kind is not Kind.TIMESTAMP_NS or Kind.TIMESTAMP in formats:
        vector = as_base(vector)
    type, kind = vector.type, vector.type.kind
    if kind is Kind.VARCHAR:
        return to_arrow(vector)
    if kind in formats:
        return _formatted(vector, formats[kind])
    if type.zone and isinstance(vector, Flat):
        return to_arrow(cast_text(vector, VARCHAR))
    if not isinstance(vector, Flat) or kind in (Kind.INTERVAL, Kind.NULL):
        return array_of([None if value is None else show(value, type) for value in to_datums(vector)])
    if type.form is Form.FLOAT:
        text, unusual = _floats(vector)
    elif type.base.kind in (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        text, unusual = _moments(vector)
    else:
        text = to_arrow(vector).cast(pa.string())
        if not type.scale:
            return text
        unusual = flags_of(pc.match_substring(text, "E")) | (type.scale == type.precision)
    return _respelled(text, vector, unusual, lambda value: show(value, type))


def as_json(vector: Vector, formats: Formats) -> pa.Array:
    """With `null` for NULL."""
    type = vector.type
    if type.is_map:
        offsets, entries = nested.elements(vector)
        keys, values = nested.fields(entries)
        pairs = joined('"', json_escaped(shown(keys, formats)), '":', as_json(values, formats))
        lists = pa.LargeListArray.from_arrays(from_numpy(offsets, pa.int64()), pairs)
        text = joined("{", pc.binary_join(lists, scalar(",")), "}")
    elif type.kind is Kind.LIST:
        offsets, elements = nested.elements(vector)
        lists = pa.LargeListArray.from_arrays(from_numpy(offsets, pa.int64()), as_json(elements, formats))
        text = joined("[", pc.binary_join(lists, scalar(",")), "]")
    elif type.kind is Kind.STRUCT:
        text = json_objects(arrow_type(type).names, nested.fields(vector), len(vector), formats)
    elif type == JSON:
        text = _minified(to_arrow(vector))
    elif type.form is Form.FLOAT:
        assert isinstance(vector, Flat)
        unusual = ~np.isfinite(vector.data)
        text = _respelled(shown(vector, {}), vector, unusual, lambda x: _JSON_NON_NUMBERS[show(x, type)])
    elif type.is_numeric or type.kind is Kind.BOOLEAN:
        text = shown(vector, {})
        if type.kind is Kind.DECIMAL and type.scale == type.precision:
            text = pc.replace_substring(text, ".", "0.")
    else:
        text = joined('"', json_escaped(shown(vector, formats)), '"')
    if vector.valid is not None:
        text = pc.if_else(mask_of(vector.valid != 0), text, scalar(None))
    return pc.coalesce(text, scalar("null")) if text.null_count else text


def json_objects(names: Sequence[str], vectors: Sequence[Vector], rows: int, formats: Formats) -> pa.Array:
    parts: list[pa.Array | str] = []
    for name, vector in zip(names, vectors, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", as_json(vector, formats)]
    return joined(*parts, "}") if parts else pa.repeat(scalar("{}"), rows)


def joined(*parts: pa.Array | str, between: str = "") -> pa.Array:
    """Row by row. A NULL makes its row NULL."""
    return pc.binary_join_element_wise(*(scalar(p) if isinstance(p, str) else p for p in (*parts, between)))


def distinct_or_all(vector: Vector) -> tuple[Vector, Array | None]:
    """The values that are to be spelled, and each row's among them unless they are the rows."""
    if isinstance(vector, Coded) and len(vector.entries) <= len(vector):
        return replace(vector.entries, type=vector.type, valid=None), vector.codes
    return vector, None


def json_escaped(text: pa.Array) -> pa.Array:
    data = text_buffers(text)[1]
    if data.min(initial=32) >= 32 and not holding(text, b'"\\').any():
        return text
    special = data[(data < 32) | (data == ord('"')) | (data == ord("\\"))]
    for character in sorted(map(chr, np.unique(special).tolist()), reverse=True):  # the backslash first
        text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return text


def _minified(texts: pa.Array) -> pa.Array:
    """Without spaces between their tokens, so that each fits on a line."""
    if not holding(texts, b" \t\r\n").any():
        return texts
    return pc.replace_substring_regex(texts, r'("(?:[^"\\]|\\.)*"|[^"\s]+)|\s+', r"\1")


def _floats(vector: Flat) -> tuple[pa.Array, Array]:
    text = to_arrow(vector).cast(pa.string())
    with np.errstate(invalid="ignore"):
        size = np.abs(vector.data)
        text = pc.if_else(mask_of(np.floor(size) == size), joined(text, ".0"), text)
        return text, ~(((size >= 1.001e-4) & (size < 9.99e9)) | (size == 0))


def _moments(vector: Flat) -> tuple[pa.Array, Array]:
    kind, values = vector.type.kind, vector.data.astype(np.int64)
    days = values if kind is Kind.DATE else values // DAY
    low, high = (0, 0) if kind is Kind.TIME else PLAIN_DAYS
    unusual = abs(values) == INFINITY[kind] if kind is Kind.TIMESTAMP_NS else (days < low) | (days > high)
    values = values * ~unusual
    valid = None if vector.valid is None else vector.valid != 0
    if kind is Kind.DATE:
        return from_numpy(values.astype(np.int32), pa.date32(), valid).cast(pa.string()), unusual
    arrow = (
        pa.time64("us") if kind is Kind.TIME else pa.timestamp("ns" if kind is Kind.TIMESTAMP_NS else "us")
    )
    text = pc.ascii_rtrim(pc.ascii_rtrim(from_numpy(values, arrow, valid).cast(pa.string()), "0"), ".")
    return joined(text, "+00") if kind is Kind.TIMESTAMPTZ else text, unusual


def _formatted(vector: Vector, format: str) -> pa.Array:
    assert isinstance(vector, Flat)
    return format_moments(vector, format)


def _respelled(text: pa.Array, vector: Vector, rows: Array, spell: Callable[[Datum], str]) -> pa.Array:
    if not (rows := rows & present(text)).any():
        return text
    values = to_datums(take(vector, np.flatnonzero(rows)))
    return pc.replace_with_mask(text, mask_of(rows), array_of(list(map(spell, values))))
