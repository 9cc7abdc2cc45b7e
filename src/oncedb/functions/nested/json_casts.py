"""Values to JSON and back, in Python. `shortcuts.json.functions` has the code for most rows."""

from __future__ import annotations

import math
import re
from typing import Any, Literal

from oncedb.columns.datum import from_datums, show, to_datums
from oncedb.columns.nested_datum import entries_of, member_types, pack, unpack
from oncedb.datatypes.types import JSON, Datum, Form, Kind, SqlType
from oncedb.errors import ConversionError, InvalidInputError
from oncedb.functions.nested.json_text import Spelled, dump, is_valid, load, type_name
from oncedb.functions.parsing import parse
from oncedb.functions.registry import Values

# What is an error: nothing; a value that is missing or does not fit; or also a key that is not asked for.
Strictness = Literal["none", "values", "keys"]

# Strings that a cast from VARCHAR would read, but one from JSON does not.
_NO_INTEGER = r"\s*(\+|0\d|-?[\d_]*[._eE]).*"
_NO_FLOAT = r"\s*(\+|0\d).*|.*(_.*|\s)"


def malformed(text: str) -> ConversionError:
    try:
        load(text)
    except InvalidInputError as error:
        return ConversionError(error.message, hint="to_json makes a JSON string of any text.")
    raise AssertionError(text)


def to_json(vector: Values) -> Values:
    texts = [None if datum is None else dump(_as_json(datum, vector.type)) for datum in to_datums(vector)]
    return from_datums(texts, JSON)


def _as_json(datum: Datum, type: SqlType) -> Any:
    if datum is None or type.is_integer or type.form in (Form.BOOL, Form.FLOAT):
        return datum
    if type.is_map and isinstance(datum, bytes):
        return {show(key, type.key): _as_json(value, type.value) for key, value in entries_of(datum, type)}
    if type.is_nested and isinstance(datum, bytes):
        members = list(map(_as_json, unpack(datum, type), member_types(type)))
        if type.kind is Kind.LIST or (members and type.is_unnamed):
            return members
        return dict(zip((name for name, _ in type.members), members, strict=True))
    text = show(datum, type)
    if type.kind is Kind.DECIMAL:
        return float(text) if type.precision <= 15 else Spelled(re.sub(r"^(-?)\.", r"\g<1>0.", text))
    return load(text) if type == JSON else text


def from_json(vector: Values, target: SqlType, *, try_: bool) -> Values:
    texts = [
        None if text is None or (try_ and not is_valid(str(text))) else text for text in to_datums(vector)
    ]
    strictness: Strictness = "none" if try_ else "keys"
    return from_datums([text and read_json(str(text), target, strictness) for text in texts], target)


def read_json(text: str, type: SqlType, strictness: Strictness) -> Datum:
    return _read(load(text, exact=type.includes(Kind.DECIMAL)), type, strictness)


def _read(value: Any, type: SqlType, strictness: Strictness) -> Datum:
    if value is None or type.kind is Kind.NULL:
        return None
    members: list[Any] | None = None
    if type.is_map and isinstance(value, dict):
        keys = [_read(key, type.key, strictness) for key in value]
        if None not in keys and len(set(keys)) == len(keys):
            members = [{"key": key, "value": item} for key, item in value.items()]
    elif type.is_list and value.__class__ is list and type.size in (0, len(value)):
        members = value
    elif type.kind is Kind.STRUCT and (isinstance(value, dict) or strictness == "none"):
        members = _fields(value if isinstance(value, dict) else {}, type, strictness)
    if members is not None:
        return pack(
            [_read(*pair, strictness) for pair in zip(members, member_types(type), strict=False)], type
        )
    datum = None if type.is_nested else _scalar(value, type)
    if datum is None and strictness != "none":
        raise ConversionError(f"cannot cast the JSON value {dump(value):.80} to {type}")
    return datum


def _fields(value: dict[str, Any], type: SqlType, strictness: Strictness) -> list[Any]:
    names = [name for name, _ in type.members]
    if strictness == "keys" and (unknown := [key for key in value if key not in names]):
        raise ConversionError(f'cannot cast the JSON object {dump(value):.80}: {type} has no "{unknown[0]}"')
    if strictness != "none" and (lacking := [name for name in names if name not in value]):
        raise ConversionError(f'cannot cast the JSON object {dump(value):.80}: it has no key "{lacking[0]}"')
    return [value.get(name) for name in names]


def _scalar(value: Any, type: SqlType) -> Datum:
    is_number = type.is_numeric or type.kind is Kind.BOOLEAN
    if isinstance(value, str) and type != JSON:
        refused = _NO_INTEGER if type.is_integer else _NO_FLOAT if type.form is Form.FLOAT else "[01]"
        is_refused = is_number and type.kind is not Kind.DECIMAL and re.fullmatch(refused, value, re.DOTALL)
        return None if is_refused else parse(value, type)
    if not is_number:
        text = repr(value) if isinstance(value, float) and type != JSON else dump(value)
        return parse(text, type) if type.form is Form.TEXT else None
    if type.kind is Kind.FLOAT and isinstance(value, float):
        datum = parse(repr(value), type)
        return None if datum in (math.inf, -math.inf) else datum
    if isinstance(value, Spelled) and type.kind is not Kind.DECIMAL:
        if type.kind is Kind.BOOLEAN:
            return None
        value = float(value.text)
    if not isinstance(value, int | float | Spelled):
        return None
    if type.kind is Kind.BOOLEAN:
        return None if isinstance(value, int) and type_name(value) == "DOUBLE" else bool(value)
    if isinstance(value, float) and type.is_integer and math.isfinite(value):
        value = round(value)
    return parse(value.text if isinstance(value, Spelled) else str(value * 1), type)
