"""Reading and making JSON, which is held as VARCHAR. Python's parser reads each document."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oncedb.columns.datum import show
from oncedb.columns.nested_datum import member_types, pack, unpack
from oncedb.columns.vectors import Vector
from oncedb.datatypes.types import BIGINT, BOOLEAN, UBIGINT, VARCHAR, Datum, Form, Kind, SqlType, list_of
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import by_batch, by_row, row_by_row
from oncedb.functions.casts import coerce
from oncedb.functions.nested.json_text import Spelled, dump, find, has_wildcard, load, parse_path
from oncedb.functions.registry import Values
from oncedb.plan.expressions import Call, Expr, Literal, Parameter

_TEXTS = list_of(VARCHAR)
# The functions whose text is JSON, which another JSON value then takes in without quoting it.
_GIVE_JSON = frozenset(("json", "json_extract", "json_value", "json_object", "json_array", "to_json"))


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
        return Call(call.name, (document, path), list_of(result) if many else result)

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
                return pack(map(read, find(load(document), parse_path(path))), call.type)
            return first(load(document), path)

        return row_by_row(one)(call, args, rows)

    takes = ["VARCHAR"] * whole + ["VARCHAR, VARCHAR", "VARCHAR, BIGINT", "VARCHAR, LIST"]
    by_batch(names, *(f"{each} -> {result}" for each in takes), bind=bind, can_raise=True, about=about)(batch)


def _type_name(value: Any) -> str:
    if type(value) is int:
        return "UBIGINT" if 0 <= value < 2**64 else "BIGINT" if -(2**63) <= value < 0 else "DOUBLE"
    names = {dict: "OBJECT", list: "ARRAY", str: "VARCHAR", bool: "BOOLEAN", type(None): "NULL"}
    return names.get(type(value), "DOUBLE")


_reader(
    "json_extract json_extract_path ->",
    VARCHAR,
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
    _type_name,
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


@by_row("json", "VARCHAR -> VARCHAR", can_raise=True, about="The same JSON without spaces.")
def _minify(text: str) -> str:
    return dump(load(text))


@by_row("json_valid", "VARCHAR -> BOOLEAN", about="Whether a text is JSON.")
def _is_valid(text: str) -> bool:
    try:
        load(text)
    except InvalidInputError:
        return False
    return True


def _as_json(datum: Datum, type: SqlType) -> Any:
    if datum is None or type.is_integer or type.form in (Form.BOOL, Form.FLOAT):
        return datum
    if type.is_nested and isinstance(datum, bytes):
        members = list(map(_as_json, unpack(datum, type), member_types(type)))
        if type.kind is Kind.LIST or (members and type.is_unnamed):
            return members
        return dict(zip((name for name, _ in type.members), members, strict=True))
    text = show(datum, type)
    return text if type.kind is not Kind.DECIMAL else float(text) if type.precision <= 15 else Spelled(text)


def _is_json(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.name in _GIVE_JSON and expr.type == VARCHAR


@by_batch(
    "to_json json_quote row_to_json array_to_json",
    "ANY -> VARCHAR",
    bind=lambda call: call.args[0] if _is_json(call.args[0]) else call,
    about="A value as JSON.",
)
def _to_json(call: Call, args: Sequence[Values], rows: int) -> Vector:
    return row_by_row(lambda datum: dump(_as_json(datum, call.args[0].type)))(call, args, rows)


def _bind_container(call: Call) -> Call:
    keys = call.args[::2] if call.name == "json_object" else ()
    if keys and (len(call.args) % 2 or any(key.type != VARCHAR for key in keys)):
        raise BindError("json_object takes pairs of a VARCHAR key and a value")
    return Call(call.name, tuple(resolution.call("to_json", (arg,)) for arg in call.args), call.type)


_CONTAINER = ("-> VARCHAR", "ANY... -> VARCHAR")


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
