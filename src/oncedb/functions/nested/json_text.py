"""JSON values and paths, read and written as DuckDB does."""

from __future__ import annotations

import functools
import itertools
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from oncedb.errors import InvalidInputError
from oncedb.functions import room

DEEPEST = 256  # arrays and objects within each other
_SMALL, _BYTES_PER_VALUE = 1 << 16, 150  # a text whose Python objects are not worth charging; their size
_COPIES = 2  # of a result, on its way into a vector
END = 2**63  # the index `[#]`

T = TypeVar("T")

_STRING = r'"(?:\\.|[^"\\])*+"'
_OPEN_STRING = _STRING + "?"  # so that a search passes an unclosed one only once
_DESCENT = r"(?:\.\*\*|\.\.\*)(?![^.\[])|\.(?=\.[^.*])"
_STEP = rf"(?P<descent>{_DESCENT})|\.(?P<key>{_STRING}|[^.\[\"][^.\[]*)|\.?\[(?P<index>\*|#|#?-\d+|\d+)\]"
_MOST_DIGITS = 640  # of an integer that Python is sure to read


class Spelled(NamedTuple):
    """A number that no double holds, as it was written."""

    text: str


class _MinusZero(int):
    """`-0`, which is 0 in all but the name of its type."""


MINUS_ZERO = _MinusZero()


class Wildcard(Enum):
    MEMBERS = ".*"
    ELEMENTS = "[*]"
    DESCENDANTS = ".."  # and the value itself
    CHILDREN = "*"  # members or elements


class Either(NamedTuple):
    """A step of a JSON Pointer, which names a key or an index."""

    text: str

    def within(self, value: Any) -> str | int:
        is_index = type(value) is list and re.fullmatch(r"0|[1-9][0-9]{0,18}", self.text)
        return int(self.text) if is_index else self.text


Path = tuple[str | int | Wildcard | Either, ...]


def _number(text: str) -> float | Spelled:
    return number if math.isfinite(number := float(text)) else Spelled(text)


def _first_of_each_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        members.update(reversed(pairs))
    return members


def _integer(text: str) -> int | Spelled:
    return MINUS_ZERO if text == "-0" else int(text) if len(text) <= _MOST_DIGITS else Spelled(text)


_Reader = Callable[[str], object]


def _decoder(number: _Reader, constant: _Reader, integer: _Reader = _integer) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_float=number, parse_int=integer, parse_constant=constant, object_pairs_hook=_first_of_each_key
    )


_kept_decoder = functools.cache(_decoder)
# Python lacks a comma after the last member, and most spellings of NaN and infinity.
_LAX = rf"(?i)({_OPEN_STRING}|[\[{{,:]\s*+,)|,(?=\s*[\]}}])|(-?(?:nan|infinity|inf))"


def load(text: str, *, exact: bool = False) -> Any:
    """If `exact`, every number with a point or an exponent is `Spelled`."""
    try:
        if is_too_deep(text):
            raise ValueError(f"it is nested more than {DEEPEST} deep")
        if len(text) > _SMALL:
            room.claim_for_one_row(4 * len(text) + _BYTES_PER_VALUE * sum(map(text.count, "[{,")))
        number: _Reader = Spelled if exact else _number
        try:
            value = _kept_decoder(number, Spelled, _integer if "-0" in text else int).decode(text)
        except ValueError:
            value = _load_lax(text, number)
        if "\\ud" in text or "\\uD" in text:
            dump(value).encode()  # fails on half of a surrogate pair
    except ValueError as error:
        raise InvalidInputError(f"the text {text[:80]!r} is not JSON: {error}") from None
    return value


def _load_lax(text: str, number: _Reader) -> Any:
    constants = deque[str]()

    def strict(found: re.Match[str]) -> str:
        if not found[2]:
            return found[1] or ""
        constants.append(found[2])
        return "NaN"

    return _decoder(number, lambda _: Spelled(constants.popleft())).decode(re.sub(_LAX, strict, text))


def is_too_deep(text: str) -> bool:
    if len(text) <= DEEPEST or text.count("[") + text.count("{") <= DEEPEST:
        return False
    marks = (found[1] for found in re.finditer(rf"{_OPEN_STRING}|([][{{}}])", text) if found[1])
    return DEEPEST + 1 in itertools.accumulate(1 if mark in "[{" else -1 for mark in marks)


def charged(parts: Iterable[T]) -> Iterator[T]:
    """The results from one document. They may lie within each other, and so dwarf it."""
    made, claimed = 0, _SMALL
    for part in parts:
        made += len(part) if isinstance(part, str | bytes) else 0
        if made > claimed:  # in doubling steps, since a small claim is never refused
            room.claim(_COPIES * (2 * made - claimed))
            claimed = 2 * made
        yield part


def is_valid(text: str) -> bool:
    try:
        load(text)
    except InvalidInputError:
        return False
    return True


def type_name(value: Any) -> str:
    if value is MINUS_ZERO:
        return "BIGINT"
    if type(value) is int:
        return "UBIGINT" if 0 <= value < 2**64 else "BIGINT" if -(2**63) <= value < 0 else "DOUBLE"
    names = {dict: "OBJECT", list: "ARRAY", str: "VARCHAR", bool: "BOOLEAN", type(None): "NULL"}
    return names.get(type(value), "DOUBLE")


def dump(value: Any) -> str:
    match value:
        case dict():
            return "{" + ",".join(map("{}:{}".format, map(dump, value), map(dump, value.values()))) + "}"
        case Spelled():
            return value.text
        case list():
            return "[" + ",".join(map(dump, value)) + "]"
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
        if match["descent"]:
            steps += [Wildcard.DESCENDANTS, *[Wildcard.CHILDREN] * (position == len(path))]
        elif key is None:
            steps.append(
                Wildcard.ELEMENTS if index == "*" else END if index == "#" else int(index.lstrip("#"))
            )
        elif key.startswith('"'):
            steps.append(re.sub(r'\\(["\\])', r"\1", key[1:-1]))
        else:
            steps.append(Wildcard.MEMBERS if key == "*" else key)
    return tuple(steps)


def spelled_step(step: str | int) -> str:
    """A key or an index, as it follows `$`."""
    return f"[{step}]" if isinstance(step, int) else '."' + re.sub(r'(["\\])', r"\\\1", step) + '"'


def has_wildcard(path: Path) -> bool:
    return any(isinstance(step, Wildcard) for step in path)


def find(value: Any, path: Path) -> list[Any]:
    """All that the path leads to."""
    found = [value]
    for step in path:
        found = [child for parent in found for child in _children(parent, step)]
    return found


def inside(value: Any) -> list[Any]:
    """An object's values, or an array's elements."""
    return list(value.values()) if isinstance(value, dict) else value if type(value) is list else []


def _children(value: Any, step: str | int | Wildcard | Either) -> Iterator[Any]:
    if isinstance(step, Either):
        step = step.within(value)
    if step is Wildcard.DESCENDANTS:
        pending = [value]
        for parent in pending:
            yield parent
            pending += inside(parent)
    elif step is Wildcard.CHILDREN:
        yield from inside(value)
    elif isinstance(value, dict):
        yield from value.values() if step is Wildcard.MEMBERS else [value[step]] if step in value else ()
    elif type(value) is list:
        if step is Wildcard.ELEMENTS:
            yield from value
        elif isinstance(step, int) and -len(value) <= step < len(value):
            yield value[step]
