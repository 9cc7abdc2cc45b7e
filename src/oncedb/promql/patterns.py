"""Regular expressions and their replacements as Go writes them, for RE2, which is the engine inside Arrow."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import count

import pyarrow as pa

from oncedb.datatypes.types import VARCHAR
from oncedb.errors import ParseError, UnsupportedError
from oncedb.functions.batches import array_of
from oncedb.loading import pc

# An opening parenthesis that captures, or anything within which a parenthesis means nothing.
_TOKEN = re.compile(
    r"(?P<quoted>\\Q.*?)(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*+\]"
    r"|(?P<group>\((?:\?P?<(?P<name>\w+)>|(?!\?)))",
    re.DOTALL,
)
_MOST_GROUPS = 9  # that a replacement of RE2's can name


@lru_cache(1 << 10)
def anchored(pattern: str) -> str:
    """A pattern as PromQL reads it: it spans the whole value, and its dot matches a line break."""
    try:
        is_found(pattern, "")
    except pa.ArrowInvalid as error:
        raise ParseError(f"invalid PromQL: {error}") from None
    return f"^(?s:{capturing(pattern, ())})$"


def is_found(pattern: str, text: str) -> bool:
    """Raises a ValueError for a wrong pattern."""
    return bool(pc.match_substring_regex(array_of([text], VARCHAR), pattern)[0].as_py())


def capturing(pattern: str, groups: Collection[int]) -> str:
    """With only the groups of these numbers, which count anew from 1. It can be put in parentheses."""
    numbers = count(1)

    def rewritten(token: re.Match[str]) -> str:
        if token["group"]:
            return "(" if next(numbers) in groups else "(?:"
        return rf"{token['quoted']}\E" if token["quoted"] else token[0]

    return _TOKEN.sub(rewritten, pattern)


def replacement_parts(replacement: str, pattern: str) -> Iterator[str | int]:
    """Text, and the number of each group that `$1`, `$name` or `${name}` refers to, if there is one."""
    groups = [token["name"] for token in _TOKEN.finditer(pattern) if token["group"]]
    for dollar, braced, bare, text in re.findall(r"\$(\$)|\$\{(\w+)\}|\$(\w+)|(\$|[^$]+)", replacement):
        if not (name := braced or bare):
            yield dollar or text
        elif re.fullmatch("0|[1-9][0-9]{0,7}", name):
            yield int(name) if int(name) <= len(groups) else ""
        elif name in groups:
            yield from (number for number, each in enumerate(groups, 1) if each == name)


def replace_all(pattern: str, replacement: str, text: str) -> str:
    is_found(pattern, "")
    parts = list(replacement_parts(replacement, pattern))
    if len(groups := sorted({0, *(part for part in parts if isinstance(part, int))})) > _MOST_GROUPS + 1:
        raise UnsupportedError(f"a replacement can use {_MOST_GROUPS} groups at most")
    rewrite = "".join(p.replace("\\", r"\\") if isinstance(p, str) else rf"\{groups.index(p)}" for p in parts)
    replaced = pc.replace_substring_regex(array_of([text], VARCHAR), capturing(pattern, groups), rewrite)
    return str(replaced[0].as_py())
