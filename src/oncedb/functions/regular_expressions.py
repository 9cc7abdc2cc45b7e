"""Regular expressions, in the syntax of RE2, which is the engine inside Arrow."""

from __future__ import annotations

import re

import pyarrow as pa

from oncedb.errors import InvalidInputError
from oncedb.functions.batches import array_of, by_array, compute
from oncedb.plan.types import VARCHAR

_TESTS = ("VARCHAR, VARCHAR -> BOOLEAN", "VARCHAR, VARCHAR, VARCHAR -> BOOLEAN")
# An opening parenthesis that captures, or anything within which a parenthesis means nothing.
_TOKEN = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(?P<group>\((?:\?P?<\w+>|(?!\?)))"


def _with_options(pattern: str, options: str, allowed: str = "") -> str:
    """c, i: case matters, or not. s: `.` matches a newline; m, n, p: it does not. l: no special characters."""
    flags = {}
    for option in options.replace(" ", ""):
        if option not in "cilmnps" + allowed:
            raise InvalidInputError(f'"{option}" is not an option of this regular expression function')
        if option in "cimnps":
            flags["i" if option in "ci" else "s"] = option in "is"
    if "l" in options:
        pattern = re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", pattern)
    return "".join(f"(?{flag})" for flag, on in flags.items() if on) + pattern


@by_array("regexp_matches", *_TESTS, about="Whether a pattern matches any part of a text.")
def _matches(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return compute().match_substring_regex(texts, _with_options(pattern, options))


@by_array("regexp_full_match", *_TESTS, about="Whether a pattern matches the whole of a text.")
def _full_match(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    _matches(texts[:1], pattern, options)  # in parentheses, a wrong pattern such as `a)(b` would pass
    return compute().match_substring_regex(texts, rf"\A(?:{_with_options(pattern, options)})\z")


def _capturing_only(pattern: str, wanted: int) -> str | None:
    """Arrow extracts named groups, and allows no others. None if there is no such group."""
    seen = 0

    def rename(token: re.Match[str]) -> str:
        nonlocal seen
        if not token["group"]:
            return token[0]
        seen += 1
        return "(?P<wanted>" if seen == wanted else "(?:"

    renamed = re.sub(_TOKEN, rename, pattern, flags=re.DOTALL)
    return f"(?P<wanted>{renamed})" if wanted == 0 else renamed if wanted <= seen else None


@by_array(
    "regexp_extract",
    "VARCHAR, VARCHAR -> VARCHAR",
    "VARCHAR, VARCHAR, INTEGER -> VARCHAR",
    "VARCHAR, VARCHAR, INTEGER, VARCHAR -> VARCHAR",
    about="The first match, or one of its groups; empty if there is none.",
)
def _extract(texts: pa.Array, pattern: str, group: int = 0, options: str = "") -> pa.Array:
    if not 0 <= group <= 9:
        raise InvalidInputError(f"regexp_extract takes a group from 0 to 9, not {group}")
    _matches(texts[:1], pattern, options)
    named = _capturing_only(_with_options(pattern, options), group) or "(?P<wanted>)"
    (found,) = compute().extract_regex(texts, named).flatten()
    empty = array_of([""], VARCHAR).cast(found.type)[0]
    return compute().if_else(texts.is_valid(), compute().coalesce(found, empty), texts)


@by_array(
    "regexp_replace",
    "VARCHAR, VARCHAR, VARCHAR -> VARCHAR",
    "VARCHAR, VARCHAR, VARCHAR, VARCHAR -> VARCHAR",
    about="With the first match replaced, or each with the option g; \\1 stands for a group.",
)
def _replace(texts: pa.Array, pattern: str, replacement: str, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options, "g")
    if "g" in options:
        return compute().replace_substring_regex(texts, pattern, replacement)
    return compute().replace_substring_regex(texts, pattern, replacement, max_replacements=1)
