"""The structure of a JSON value: describing it, reading a value by one, and listing its parts."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from oncedb.columns.nested_datum import pack
from oncedb.columns.vectors import Vector
from oncedb.datatypes.type_names import parse_type, struct_type
from oncedb.datatypes.types import JSON, NULL, UBIGINT, VARCHAR, SqlType, list_of, struct_of
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions.batches import by_batch, by_row, row_by_row
from oncedb.functions.nested.json_casts import Strictness, read_json
from oncedb.functions.nested.json_text import (
    charged,
    dump,
    has_wildcard,
    inside,
    load,
    parse_path,
    spelled_step,
    type_name,
)
from oncedb.functions.registry import Values
from oncedb.plan.expressions import Call, Expr, Literal

_NUMBERS = ("UBIGINT", "BIGINT", "HUGEINT", "DOUBLE")
_PART = struct_of(
    {
        **{"key": VARCHAR, "value": JSON, "type": VARCHAR, "atom": JSON},
        **{"id": UBIGINT, "parent": UBIGINT, "fullkey": VARCHAR, "path": VARCHAR},
    }.items()
)


@by_row("json_structure", "document -> JSON", can_raise=True, about="The same shape, with types for values.")
def _json_structure(text: str) -> str:
    return dump(_structure([load(text)]))


def _structure(values: Sequence[Any]) -> Any:
    """The one that they share."""
    values = [value for value in values if value is not None]
    names = set(map(type_name, values)) or {"NULL"}
    if names == {"ARRAY"}:
        return [_structure([element for value in values for element in value])]
    if names == {"OBJECT"}:
        members: dict[str, list[Any]] = {}
        for key, member in (pair for value in values for pair in value.items()):
            members.setdefault(key, []).append(member)
        return dict(zip(members, map(_structure, members.values()), strict=True)) or "JSON"
    if len(names) == 1:
        return names.pop()
    return "JSON" if not names.issubset(_NUMBERS) else "DOUBLE" if "DOUBLE" in names else "HUGEINT"


def _described(structure: Any) -> SqlType:
    if isinstance(structure, str):
        return NULL if structure.upper() == "NULL" else parse_type(structure)
    if isinstance(structure, dict):
        return struct_type([(key, _described(member)) for key, member in structure.items()])
    if type(structure) is list and len(structure) == 1:
        return list_of(_described(structure[0]))
    raise BindError(f"{dump(structure):.80} is not a type's name, an object, or an array of one element")


def _bind_transform(call: Call) -> Expr:
    if not isinstance(structure := call.args[1], Literal):
        raise BindError(f"the structure of {call.name} must be a constant")
    type = NULL if structure.value is None else _described(load(str(structure.value)))
    return Literal(None, NULL) if type == NULL else Call(call.name, call.args, type)


@by_batch(
    "json_transform from_json",
    "document, VARCHAR -> ?",
    bind=_bind_transform,
    can_raise=True,
    about="""As the types in a structure such as `'{"a": ["INTEGER"]}'`. What does not fit is NULL.""",
)
@by_batch(
    "json_transform_strict from_json_strict",
    "document, VARCHAR -> ?",
    bind=_bind_transform,
    can_raise=True,
    about="As json_transform, but a missing key or a value that does not fit is an error.",
)
def _transform(call: Call, args: Sequence[Values], rows: int) -> Vector:
    strictness: Strictness = "none" if call.name == "json_transform" else "values"
    return row_by_row(lambda text, _: read_json(text, call.type, strictness))(call, args, rows)


def _members(value: Any, number: int) -> Iterator[tuple[str | int, Any, int]]:
    """Each with its key or index, and its number. Keys and values are numbered in the order of the text."""
    is_object = isinstance(value, dict)
    for key, member in value.items() if is_object else enumerate(value) if type(value) is list else ():
        yield key, member, number + 1 + is_object
        number += is_object + _count(member)


def _count(value: Any) -> int:
    return 1 + (len(value) if isinstance(value, dict) else 0) + sum(map(_count, inside(value)))


def _parts(deep: bool, text: str, path: str) -> bytes:
    if path.startswith("/") or has_wildcard(steps := parse_path(path)):
        raise InvalidInputError("the path of json_each or json_tree cannot be a pointer or have a wildcard")
    value, number = load(text), 0
    for step in steps:
        wanted = step + len(value) if isinstance(step, int) and step < 0 and type(value) is list else step
        if not (found := [rest for key, *rest in _members(value, number) if key == wanted]):
            return b""
        value, number = found[0]

    def rows(
        key: str | None, value: Any, number: int, parent: int | None, full: str, outer: str
    ) -> Iterator[bytes]:
        is_atom, is_root = type(value) not in (dict, list), key is None
        if deep or is_atom or not is_root:
            shown = dump(value)
            atom = shown if is_atom and value is not None else None
            yield pack([key, shown, type_name(value), atom, number, parent, full, outer], _PART)
        for step, member, own in _members(value, number) if deep or is_root else ():
            is_bare = isinstance(step, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]*", step)
            inner = full + (f".{step}" if is_bare else spelled_step(step))
            yield from rows(str(step), member, own, number if deep else None, inner, full)

    start = path if path[:1] in "$" else f"${spelled_step(path)}"
    return pack(charged(rows(None, value, number, None, start, start)), list_of(_PART))


for _name, _deep in (("json_each", False), ("json_tree", True)):  # the rows of the table functions
    by_row(
        f"table.{_name}",
        "document, VARCHAR -> LIST",
        bind=lambda call: Call(call.name, call.args, list_of(_PART)),
        can_raise=True,
    )(functools.partial(_parts, _deep))
