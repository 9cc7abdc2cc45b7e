"""Reading and making JSON, in Python. `shortcuts.json.functions` has the code for most rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oncedb.columns.nested_datum import pack, unpack
from oncedb.columns.vectors import Vector
from oncedb.datatypes.types import (
    BIGINT,
    BOOLEAN,
    JSON,
    UBIGINT,
    VARCHAR,
    Datum,
    Kind,
    SqlType,
    list_of,
)
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_batch, by_row, row_by_row, spread
from oncedb.functions.casts import coerce
from oncedb.functions.nested import json_casts
from oncedb.functions.nested.json_text import (
    charged,
    dump,
    find,
    has_wildcard,
    is_valid,
    load,
    parse_path,
    spelled_step,
    type_name,
)
from oncedb.functions.registry import Values
from oncedb.plan.expressions import Call, Expr, Literal, Parameter
from oncedb.plan.patterns import is_call

_TEXTS = list_of(VARCHAR)
_MINIFIED = frozenset(("json", "json_extract", "json_object", "json_array", "to_json"))  # what these give


def _reader(
    names: str,
    result: SqlType,
    about: str,
    read: Callable[[Any], Datum],
    *,
    whole: bool = False,
    absent: Datum = None,
) -> None:
    """Declares a function of what a path leads to. A wildcard or a list of paths gives a list of results."""

    def bind(call: Call) -> Expr:
        document, path = call.args if call.args[1:] else (*call.args, Literal("$", VARCHAR))
        if isinstance(path, Parameter):
            raise BindError("the result's type depends on the path")  # the binder then gives its value
        if path.type.kind is Kind.LIST:
            path = coerce(path, list_of(BIGINT) if path.type.element.is_integer else _TEXTS)
        spelled = path.value if isinstance(path, Literal) else None
        many = path.type.kind is Kind.LIST or (isinstance(spelled, str) and has_wildcard(parse_path(spelled)))
        return Call(call.name, _joined(document, path), list_of(result) if many else result)

    def first(value: Any, path: Any) -> Datum:
        if path is None or has_wildcard(steps := parse_path(path)):
            raise InvalidInputError(f"{path!r} must be a constant, and the only path, to have a wildcard")
        return next(map(read, find(value, steps)), absent)

    def batch(call: Call, args: Sequence[Values], rows: int) -> Vector:
        def one(document: str, path: Any) -> Datum:
            if isinstance(path, bytes):
                value = load(document)
                return pack([first(value, each) for each in unpack(path, call.args[1].type)], call.type)
            if call.type != result:
                return pack(charged(map(read, find(load(document), parse_path(path)))), call.type)
            return first(load(document), path)

        return row_by_row(one)(call, args, rows)

    takes = ["document"] * whole + ["document, VARCHAR", "document, BIGINT", "document, LIST"]
    by_batch(names, *(f"{each} -> {result}" for each in takes), bind=bind, can_raise=True, about=about)(batch)


def _joined(document: Expr, path: Expr) -> tuple[Expr, Expr]:
    """`j->'a'->'b'` becomes `j->'$.a.b'`, which reads the document once."""
    if is_call(document, "json_extract"):
        first, second = _plain_steps(document.args[1]), _plain_steps(path)
        if first is not None and second is not None:
            return document.args[0], Literal(f"${first}{second}", VARCHAR)
    return document, path


def _plain_steps(path: Expr) -> str | None:
    """None unless it is a constant, of keys and indexes."""
    if not isinstance(path, Literal) or not isinstance(path.value, str | int):
        return None
    steps = parse_path(path.value)
    plain = [spelled_step(step) for step in steps if isinstance(step, str | int)]
    return "".join(plain) if len(plain) == len(steps) else None


_reader(
    "json_extract json_extract_path ->",
    JSON,
    "The JSON at a path: `$.a[0]`, `/a/0`, a key or an index.",
    dump,
)
_reader(
    "json_extract_string json_extract_path_text ->>",
    VARCHAR,
    "As json_extract, but a string is without its quotes and null is NULL.",
    lambda value: value if value is None or isinstance(value, str) else dump(value),
)
_reader(
    "json_value",
    VARCHAR,
    "As json_extract, but NULL for null, an array or an object.",
    lambda value: None if value is None or type(value) in (list, dict) else dump(value),
)
_reader("json_exists", BOOLEAN, "Whether there is anything at a path.", lambda value: True, absent=False)
_reader(
    "json_type",
    VARCHAR,
    "OBJECT, ARRAY, VARCHAR, UBIGINT, BIGINT, DOUBLE, BOOLEAN or NULL.",
    type_name,
    whole=True,
)
_reader(
    "json_array_length",
    UBIGINT,
    "The length of an array; 0 for anything else.",
    lambda value: len(value) if type(value) is list else 0,
    whole=True,
)
_reader(
    "json_keys",
    _TEXTS,
    "The keys of an object.",
    lambda value: pack(value if isinstance(value, dict) else (), _TEXTS),
    whole=True,
)


@by_row("json", "document -> JSON", can_raise=True, about="The same JSON without spaces.")
def _minify(text: str) -> str:
    return dump(load(text))


by_row("json_valid", "document -> BOOLEAN", about="Whether a text is JSON.")(is_valid)


def _bind_to_json(call: Call) -> Expr:
    if (value := call.args[0]).type != JSON:
        return call
    return value if isinstance(value, Call) and value.name in _MINIFIED else resolution.call("json", [value])


@by_batch(
    "to_json json_quote row_to_json array_to_json",
    "ANY -> JSON",
    bind=_bind_to_json,
    about="A value as JSON.",
)
def _to_json(call: Call, args: Sequence[Values], rows: int) -> Vector:
    return spread(json_casts.to_json(args[0]), rows)


def _bind_container(call: Call) -> Call:
    keys = call.args[::2] if call.name == "json_object" else ()
    if keys and (len(call.args) % 2 or any(key.type.base != VARCHAR for key in keys)):
        raise BindError("json_object takes pairs of a VARCHAR key and a value")
    args = (coerce(arg, VARCHAR) if keys and at % 2 == 0 else arg for at, arg in enumerate(call.args))
    return Call(call.name, tuple(resolution.call("to_json", (arg,)) for arg in args), call.type)


_CONTAINER = ("-> JSON", "ANY... -> JSON")


@by_row("json_array", *_CONTAINER, bind=_bind_container, strict=False, about="A JSON array of the values.")
def _array(*members: str | None) -> str:
    return f"[{','.join(member or 'null' for member in members)}]"


@by_row(
    "json_object",
    *_CONTAINER,
    bind=_bind_container,
    strict=False,
    can_raise=True,
    about="From keys and values.",
)
def _object(*parts: str | None) -> str:
    if None in parts[::2]:
        raise InvalidInputError("the key of a JSON object cannot be NULL")
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return "{" + ",".join(f"{key}:{member or 'null'}" for key, member in pairs) + "}"
