"""JSON values and paths, read and written as DuckDB does."""

from __future__ import annotations

import functools
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from oncedb.errors import InvalidInputError

_STRING = r'"(?:\\.|[^"\\])*"'
_STEP = (
    rf"(?P<deep>\.(?=\.[^.\[]))?(?:\.(?P<key>{_STRING}|[^.\[\"][^.\[]*)|\.?\[(?P<index>\*|#|#?-\d+|\d+)\])"
)


class Spelled(NamedTuple):
    """A number that no double holds, as it was written."""

    text: str


class Wildcard(Enum):
    MEMBERS = ".*"
    ELEMENTS = "[*]"
    DESCENDANTS = ".."


class Either(NamedTuple):
    """A step of a JSON Pointer, which names a key or an index."""

    text: str


Path = tuple[str | int | Wildcard | Either, ...]


def _number(text: str) -> float | Spelled:
    return number if math.isfinite(number := float(text)) else Spelled(text)


def _first_of_each_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        members.update(reversed(pairs))
    return members


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=Spelled, object_pairs_hook=_first_of_each_key)


def load(text: str) -> Any:
    try:
        try:
            value = _DECODER.decode(text)
        except json.JSONDecodeError:  # a comma may follow the last member
            value = _DECODER.decode(re.sub(rf"({_STRING}|[\[{{,]\s*,)|,(?=\s*[\]}}])", r"\1", text))
        if "\\ud" in text or "\\uD" in text:
            dump(value).encode()  # fails on half of a surrogate pair
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"the text {text[:80]!r} is not JSON: {error}") from None
    return value


def dump(value: Any) -> str:
    match value:
        case dict():
            return "{" + ",".join([f"{dump(key)}:{dump(member)}" for key, member in value.items()]) + "}"
        case Spelled():
            return value.text
        case list():
            return "[" + ",".join([dump(element) for element in value]) + "]"
        case float() if math.isfinite(value):
            if value and not 1e-6 <= abs(value) < 1e21:
                return f"{Decimal(repr(value)).normalize():e}".replace("+", "")
            digits = f"{Decimal(repr(value)):f}"
            return digits if "." in digits else f"{digits}.0"
    text = json.dumps(value, ensure_ascii=False)
    return (
        re.sub(r"\\u(....)|\\.", lambda m: f"\\u{m[1].upper()}" if m[1] else m[0], text)
        if "\\u" in text
        else text
    )


@functools.lru_cache(maxsize=256)
def parse_path(path: str | int) -> Path:
    """A JSONPath such as `$.a[0]`, a JSON Pointer such as `/a/0`, a key, or an index."""
    if isinstance(path, int) or path[:1] not in ("$", "/", ""):
        return (path,)
    if not path.startswith("$"):
        return tuple(Either(part.replace("~1", "/").replace("~0", "~")) for part in path.split("/")[1:])
    steps: list[str | int | Wildcard] = []
    position, pattern = 1, re.compile(_STEP)
    while position < len(path):
        if (match := pattern.match(path, position)) is None:
            raise InvalidInputError(f"the JSON path {path!r} goes wrong at {path[position:]!r}")
        key, index, position = match["key"], match["index"], match.end()
        steps += [Wildcard.DESCENDANTS] * bool(match["deep"] or key == "**")
        if key is None:
            steps.append(
                Wildcard.ELEMENTS if index == "*" else 2**63 if index == "#" else int(index.lstrip("#"))
            )
        elif key.startswith('"'):
            steps.append(re.sub(r'\\(["\\])', r"\1", key[1:-1]))
        elif key != "**":
            steps.append(Wildcard.MEMBERS if key == "*" else key)
    return tuple(steps)


def has_wildcard(path: Path) -> bool:
    return any(isinstance(step, Wildcard) for step in path)


def find(value: Any, path: Path) -> list[Any]:
    """All that the path leads to."""
    found = [value]
    for step in path:
        found = [child for parent in found for child in _children(parent, step)]
    return found


def _children(value: Any, step: str | int | Wildcard | Either) -> Iterator[Any]:
    if isinstance(step, Either):
        step = (
            int(step.text)
            if type(value) is list and re.fullmatch(r"0|[1-9][0-9]{0,18}", step.text)
            else step.text
        )
    if step is Wildcard.DESCENDANTS:
        pending = [value]
        for parent in pending:
            yield parent
            pending += [*_children(parent, Wildcard.MEMBERS), *_children(parent, Wildcard.ELEMENTS)]
    elif isinstance(value, dict):
        yield from value.values() if step is Wildcard.MEMBERS else [value[step]] if step in value else ()
    elif type(value) is list:
        if step is Wildcard.ELEMENTS:
            yield from value
        elif isinstance(step, int) and -len(value) <= step < len(value):
            yield value[step]
