"""Casts to LIST and STRUCT, from their own kind and from text: member by member."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oncedb.columns import nested
from oncedb.columns.datum import from_datums, to_datums
from oncedb.columns.vectors import Text
from oncedb.datatypes.types import JSON, VARCHAR, Kind, SqlType, list_of, map_of
from oncedb.errors import BindError, InvalidInputError
from oncedb.functions.batches import spread
from oncedb.functions.registry import Values
from oncedb.loading import deferred

if TYPE_CHECKING:
    from oncedb.functions.nested import json_text
else:
    json_text = deferred("oncedb.functions.nested.json_text")

_SPACE = " \t\n\r\f\v"
_CLOSERS = {"[": "]", "{": "}", "(": ")"}
# An escaped quote, a quoted text, or any one character.
_TOKEN = r"""\\['"]|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|."""
_SIMPLE_LIST = r"""\[([^][(){}'"\\]*)\]"""

Tokens = Sequence[str]


def sources(source: SqlType, target: SqlType) -> list[int | None]:
    """For each member of `target`, its position in `source`: by name if both have names."""
    if source.kind is Kind.LIST or source.is_unnamed or target.is_unnamed:
        if len(source.members) != len(target.members):
            raise BindError(f"cannot cast {source} to {target}: they differ in their number of fields")
        return list(range(len(target.members)))
    positions = {name.lower(): position for position, (name, _) in enumerate(source.members)}
    return [positions.get(name.lower()) for name, _ in target.members]


def check_fields(source: SqlType, target: SqlType) -> None:
    if not target.is_nested or source.kind is not target.kind:
        return
    positions = sources(source, target)
    if set(positions) == {None}:
        raise BindError(f"cannot cast {source} to {target}: they have no field in common")
    for position, (_, type) in zip(positions, target.members, strict=True):
        if position is not None:
            check_fields(source.members[position][1], type)


def cast_members(
    vector: Values, target: SqlType, cast: Callable[[Values, SqlType], Values], *, as_shown: bool = False
) -> Text:
    """NULL where a text does not spell a list or struct.

    A cast reads a list of JSON as a JSON array. That has no NULL, which one `as_shown` may have.
    """
    rows, valid = len(vector), vector.valid
    if vector.type.kind is Kind.VARCHAR:
        parsed = [None if text is None else _parse(str(text), target, as_shown) for text in to_datums(vector)]
        valid = np.array([members is not None for members in parsed], np.uint8)
    if target.kind is Kind.LIST:
        if vector.type.kind is Kind.LIST:
            offsets, elements = nested.elements(vector)
        else:
            offsets = nested.offsets_of(np.array([len(members or ()) for members in parsed], np.int64))
            elements = from_datums([text for members in parsed for text in members or ()], VARCHAR)
            if target.is_map:  # whose members are a key and a value in turn
                cells, entry = nested.encode(elements), map_of(VARCHAR, VARCHAR).element
                offsets, elements = offsets // 2, nested.join(entry, np.arange(0, len(cells) + 1, 2), cells)
        return nested.lists(offsets, cast(elements, target.element), valid)
    if vector.type.kind is Kind.STRUCT:
        given, absent = nested.fields(vector), spread(from_datums([None], SqlType(Kind.NULL)), rows)
        fields = [absent if at is None else given[at] for at in sources(vector.type, target)]
    else:
        fields = [
            from_datums([members[at] if members else None for members in parsed], VARCHAR)
            for at in range(len(target.members))
        ]
    return nested.structs(target, list(map(cast, fields, (type for _, type in target.members))), rows, valid)


def _parse(text: str, type: SqlType, as_shown: bool) -> list[str | None] | None:
    """The text of each member."""
    if (is_json := type == list_of(JSON)) and not as_shown:
        return _json_elements(text)
    if type.is_map:
        return _keys_and_values(re.findall(_TOKEN, text.strip(_SPACE), re.DOTALL))
    if type.kind is Kind.LIST and not is_json and (simple := re.fullmatch(_SIMPLE_LIST, text)):
        items = [item.strip(_SPACE) for item in simple[1].split(",")]
        return [] if items == [""] else [None if item.lower() == "null" else item for item in items]
    tokens = re.findall(_TOKEN, text.strip(_SPACE), re.DOTALL)
    brackets = "".join(tokens[:1] + tokens[1:][-1:])
    if brackets not in (("[]",) if type.kind is Kind.LIST else ("{}", "()")) or {"'", '"'} & {*tokens}:
        return None
    inside = _trimmed(tokens[1:-1])
    try:
        if type.kind is Kind.LIST:
            return list(map(_verbatim if is_json else _member, _items(inside, "]"))) if inside else []
        return _by_position(inside, type) if brackets == "()" else _by_name(inside, type)
    except ValueError:
        return None


def _json_elements(text: str) -> list[str | None] | None:
    """A list of JSON is spelled as a JSON array, so its strings keep their quotes."""
    try:
        array = json_text.load(text)
    except InvalidInputError:
        return None
    return list(map(json_text.dump, array)) if type(array) is list else None


def _keys_and_values(tokens: Tokens) -> list[str | None] | None:
    if (*tokens[:1], *tokens[-1:]) != ("{", "}") or {"'", '"'} & {*tokens}:
        return None
    members: list[str | None] = []
    inside, start = _trimmed(tokens[1:-1]), 0
    try:
        while inside and start <= len(inside):
            if (sign := _end_of_item(inside, start, "", "=")) == len(inside):  # a key may have `,` and `}`
                return None
            end = _end_of_item(inside, sign + 1, "}")
            members += _member(_trimmed(inside[start:sign])), _member(_trimmed(inside[sign + 1 : end]))
            start = end + 1
    except ValueError:
        return None
    return None if None in members[::2] or "}" in inside[:1] else members


def _by_position(tokens: Tokens, type: SqlType) -> list[str | None]:
    items = list(_items(tokens, ")"))
    if not items[-1] and (not tokens or len(items) == 2):  # `()` and `(1,)`
        items.pop()
    if len(items) > len(type.members):
        raise ValueError("too many fields")
    given = [_member(item) for item in items]
    return given + [None] * (len(type.members) - len(given))


def _by_name(tokens: Tokens, type: SqlType) -> list[str | None]:
    members: list[str | None] = [None] * len(type.members)
    awaited = {name: position for position, (name, _) in enumerate(type.members)}
    while tokens:
        colon = tokens.index(":")
        name = "".join(map(_unquoted, _trimmed(tokens[:colon])))
        if not name or name not in awaited or _is_null(_trimmed(tokens[:colon])):
            raise ValueError("not the name of a field, or a repeat")
        position, end = awaited.pop(name), _end_of_item(tokens, colon + 1, "}")
        members[position] = _member(_trimmed(tokens[colon + 1 : end]))
        if end == len(tokens) - 1:
            raise ValueError("nothing after a comma")
        tokens = tokens[end + 1 :]
    return members


def _items(tokens: Tokens, closer: str) -> Iterator[Tokens]:
    start = 0
    while start <= len(tokens):
        end = _end_of_item(tokens, start, closer)
        yield _trimmed(tokens[start:end])
        start = end + 1


def _end_of_item(tokens: Tokens, start: int, closer: str, separator: str = ",") -> int:
    """The next separator outside brackets, or the end."""
    awaited: list[str] = []
    for position in range(start, len(tokens)):
        if not awaited and tokens[position] == separator:
            return position
        if not awaited and tokens[position] == closer:
            raise ValueError("text after the closing bracket")
        _follow_brackets(awaited, tokens[position])
    if awaited:
        raise ValueError("an open bracket")
    return len(tokens)


def _follow_brackets(awaited: list[str], token: str) -> None:
    if token in _CLOSERS:
        awaited.append(_CLOSERS[token])
    elif awaited[-1:] == [token]:
        awaited.pop()


def _trimmed(tokens: Tokens) -> Tokens:
    solid = [position for position, token in enumerate(tokens) if token not in _SPACE]
    return tokens[solid[0] : solid[-1] + 1] if solid else []


def _is_null(tokens: Tokens) -> bool:
    return len(tokens) == 4 and "".join(tokens).lower() == "null"


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1] if token[0] in "'\"" else token, flags=re.DOTALL)


def _verbatim(tokens: Tokens) -> str | None:
    return None if (text := "".join(tokens)) == "NULL" else text


def _member(tokens: Tokens) -> str | None:
    """Quotes within brackets are kept, for the cast of that inner value."""
    if _is_null(tokens):
        return None
    pieces, awaited = [], list[str]()
    for token in tokens:
        pieces.append(token if awaited else _unquoted(token))
        _follow_brackets(awaited, token)
    return "".join(pieces)
