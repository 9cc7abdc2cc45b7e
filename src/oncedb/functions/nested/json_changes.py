"""Functions that compare, merge or change JSON values. Python reads each document."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oncedb.errors import InvalidInputError
from oncedb.functions.batches import by_row
from oncedb.functions.nested.json_text import (
    DEEPEST,
    END,
    MINUS_ZERO,
    Either,
    Path,
    dump,
    has_wildcard,
    inside,
    load,
    parse_path,
)

_ABSENT = object()


def _covers(value: Any, part: Any) -> bool:
    value, part = (0 if each is MINUS_ZERO else each for each in (value, part))
    if type(value) is not type(part):
        return False
    if isinstance(part, dict):
        return all(key in value and _covers(value[key], member) for key, member in part.items())
    if type(part) is list:
        return all(any(_covers(own, element) for own in value) for element in part)
    return bool(value == part)


@by_row(
    "json_contains", "JSON, JSON -> BOOLEAN", can_raise=True, about="Whether the second is within the first."
)
def _contains(text: str, wanted: str) -> bool:
    values, part = [load(text)], load(wanted)
    for value in values:
        values += inside(value)
    return any(_covers(value, part) for value in values)


def _patched(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    old = value if isinstance(value, dict) else {}
    kept = {key: member for key, member in old.items() if key not in patch}
    return kept | {key: _patched(old.get(key), member) for key, member in patch.items() if member is not None}


def _merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict) or not isinstance(value, dict):
        return value if patch is None else patch
    kept = {key: member for key, member in value.items() if patch.get(key) is None}
    return kept | {
        key: _merged(value.get(key), member) for key, member in patch.items() if member is not None
    }


def _patched_document(value: Any, patch: Any) -> Any:
    return _patched(value, patch) if isinstance(value, dict) else patch


def _combining(name: str, combine: Callable[[Any, Any], Any], about: str) -> None:
    def both(text: str | None, patch: str | None) -> str | None:
        return patch if text is None or patch is None else dump(combine(load(text), load(patch)))

    @by_row(name, "JSON, JSON... -> JSON", strict=False, can_raise=True, about=about)
    def combined(*texts: str | None) -> str | None:
        result = functools.reduce(both, texts)
        return result and dump(load(result))


_combining("json_merge_patch", _patched_document, "The first, patched by each of the rest as in RFC 7396.")
_combining("json_deep_merge", _merged, "As json_merge_patch, but a null keeps the old value.")


def _rebuilt(value: Any, members: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """With each object's members changed."""
    if isinstance(value, dict):
        return {key: _rebuilt(member, members) for key, member in members(value).items()}
    return [_rebuilt(element, members) for element in value] if type(value) is list else value


@by_row("json_strip_nulls", "JSON -> JSON", can_raise=True, about="Without the keys whose values are null.")
def _strip_nulls(text: str) -> str:
    return dump(_rebuilt(load(text), lambda members: {k: v for k, v in members.items() if v is not None}))


@by_row("json_normalize", "JSON -> VARCHAR", can_raise=True, about="With the keys of each object sorted.")
def _normalize(text: str) -> str:
    return dump(_rebuilt(load(text), lambda members: dict(sorted(members.items()))))


@by_row("json_pretty", "JSON -> VARCHAR", can_raise=True, about="With a line for each member.")
def _pretty(text: str) -> str:
    def lines(value: Any, start: str) -> str:
        if not (members := inside(value)):
            return dump(value)
        is_object, inner = isinstance(value, dict), start + "    "
        keys = [f"{dump(key)}: " for key in value] if is_object else [""] * len(value)
        body = ",".join(
            [inner + key + lines(member, inner) for key, member in zip(keys, members, strict=True)]
        )
        return f"{{{body}{start}}}" if is_object else f"[{body}{start}]"

    return lines(load(text), "\n")


def _changed(value: Any, path: Path, change: Callable[[Any], Any]) -> Any:
    """`change` takes and gives what the path leads to, or `_ABSENT`. Missing parents are made."""
    if not path:
        return change(value)
    step = path[0]
    if isinstance(step, Either):
        step = END if type(value) is list and step.text == "-" else step.within(value)
    parent: Any = value if value is not _ABSENT else [] if isinstance(step, int) else {}
    if type(parent) is list and isinstance(step, int):
        step = len(parent) if step == END else step + len(parent) if step < 0 else step
        if not 0 <= step <= len(parent):
            return value
        new = _changed(parent[step] if step < len(parent) else _ABSENT, path[1:], change)
        parent[step : step + 1] = [] if new is _ABSENT else [new]
    elif isinstance(parent, dict) and isinstance(step, str):
        parent[step] = _changed(parent.get(step, _ABSENT), path[1:], change)
        if parent[step] is _ABSENT:
            del parent[step]
    return parent if parent or value is not _ABSENT else _ABSENT


def _editing(name: str, choose: Callable[[Any, Any], Any], about: str, value: str = ", JSON") -> None:
    @by_row(name, f"JSON, VARCHAR{value} -> JSON", can_raise=True, about=about)
    def edit(text: str, path: str, new: str = "null") -> str | None:
        if has_wildcard(steps := parse_path(path)):
            raise InvalidInputError(f"the path of {name} cannot have a wildcard")
        if len(steps) > DEEPEST:
            raise InvalidInputError(f"the path of {name} is nested more than {DEEPEST} deep")
        result = _changed(load(text), steps, lambda old: choose(old, load(new)))
        return None if result is _ABSENT else dump(result)


_editing("json_set", lambda old, new: new, "With a value at a path.")
_editing("json_insert", lambda old, new: new if old is _ABSENT else old, "As json_set, if nothing is there.")
_editing(
    "json_replace", lambda old, new: old if old is _ABSENT else new, "As json_set, if something is there."
)
_editing("json_remove", lambda old, new: _ABSENT, "Without what is at a path.", value="")
