"""Regular expressions, in the syntax of RE2, which is the engine inside Arrow."""

from __future__ import annotations

import itertools
import re

import numpy as np

from oncedb.columns import nested
from oncedb.columns.arrow import from_arrow, take, to_arrow, to_text
from oncedb.columns.nested_datum import pack
from oncedb.datatypes.types import BIGINT, INTEGER, VARCHAR, list_of
from oncedb.errors import BindError, InvalidInputError, UnsupportedError
from oncedb.functions import resolution
from oncedb.functions.batches import (
    array_of,
    by_array,
    by_row,
    numbers,
    only_where,
    plain,
    text_scalar,
)
from oncedb.functions.casts import coerce
from oncedb.functions.nested.lists import steps_within
from oncedb.functions.nested.structs import constant_names, pack_struct, unless_null
from oncedb.functions.registry import Bind, rewritten
from oncedb.functions.text.batches import bind_split, split_into_characters
from oncedb.functions.text.collations import collating
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call, Column, Expr, Literal, predicate

_TESTS = ("VARCHAR, VARCHAR -> BOOLEAN", "VARCHAR, VARCHAR, VARCHAR -> BOOLEAN")
# An opening parenthesis that captures, or anything within which a parenthesis means nothing.
_TOKEN = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(?P<group>\((?:\?P?<\w+>|(?!\?)))"
_ASSERTION = r"(?<!\[)\^|\$|\\[AbBz]"
_GLOB_TOKEN = r"\[(?P<not>!?+)(?P<set>.[^\]]*)\]|\\.|."
_SIMPLE = r"(?P<start>\^?)(?P<body>(?:[A-Za-z0-9 #,/:;=@-]|\.\*)+)(?P<end>\$?)"
_TEXTS = list_of(VARCHAR)


def _with_options(pattern: str, options: str, allowed: str = "") -> str:
    """c, i: case matters, or not. s: `.` matches a newline; m, n, p: it does not. l: a plain text."""
    flags = {}
    for option in options.replace(" ", ""):
        if option not in "cilmnps" + allowed:
            raise InvalidInputError(f'"{option}" is not an option of this regular expression function')
        if option in "cimnps":
            flags["i" if option in "ci" else "s"] = option in "is"
    if "l" in options:
        pattern = re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", pattern)
    return "".join(f"(?{flag})" for flag, on in flags.items() if on) + pattern


def _checking(options_at: int, allowed: str = "") -> Bind:
    """Reports a wrong literal pattern or option at once, whether or not any row comes to it."""

    def bind(call: Call) -> Expr:
        pattern, options = call.args[1], (*call.args[options_at:], Literal("", VARCHAR))[0]
        if options.columns or (isinstance(options, Literal) and options.value is None):
            raise BindError(f"the options of {call.name} must be a constant that is not NULL")
        if isinstance(pattern, Literal) and isinstance(options, Literal):
            try:
                _checked(_with_options(str(pattern.value or ""), str(options.value), allowed))
            except pa.ArrowInvalid as error:
                raise InvalidInputError(f"{call.name}: {error}") from None
        return call

    return bind


def _bind_matches(call: Call) -> Expr:
    """LIKE runs as generated code, and can stand for the simplest patterns; but a dot matches no newline."""
    text, pattern, *options = call.args
    _checking(2)(call)
    simple = (
        re.fullmatch(_SIMPLE, str(pattern.value)) if isinstance(pattern, Literal) and pattern.value else None
    )
    if options or not simple or not isinstance(text, Column):
        return call
    pieces = simple["body"].split(".*")
    like = "%".join([""] * (not simple["start"]) + pieces + [""] * (not simple["end"]))
    with collating(None):  # which LIKE heeds, and a regular expression does not
        test = resolution.call("like", (text, Literal(like, VARCHAR)))
        one_line = predicate("not", resolution.call("like", (text, Literal("%\n%", VARCHAR))))
    return test if len(pieces) == 1 else predicate("and", test, predicate("or", one_line, call))


@by_array(
    "regexp_matches", *_TESTS, bind=_bind_matches, about="Whether a pattern matches any part of a text."
)
def _matches(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return pc.match_substring_regex(texts, _with_options(pattern, options))


@by_array(
    "regexp_full_match", *_TESTS, bind=_checking(2), about="Whether a pattern matches the whole of a text."
)
def _full_match(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    return pc.match_substring_regex(texts, rf"\A(?:{_checked(_with_options(pattern, options))})\z")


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
    bind=_checking(3, "k"),
    about="The first match, one of its groups, or a struct of them under a list of names; empty if none.",
)
def _extract(texts: pa.Array, pattern: str, group: int = 0, options: str = "") -> pa.Array:
    if not 0 <= group <= 9:
        raise InvalidInputError(f"regexp_extract takes a group from 0 to 9, not {group}")
    pattern = _checked(_with_options(pattern, options, "k"))
    (found,) = pc.extract_regex(texts, _capturing_only(pattern, group) or r"(?P<wanted>\b\B)").flatten()
    return pc.coalesce(found, texts if "k" in options else text_scalar(""))


@rewritten("regexp_extract", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR")
def _extract_with_options(call: Call) -> Expr:
    return resolution.call(call.name, (*call.args[:2], Literal(0, INTEGER), call.args[2]))


@rewritten("regexp_extract", "VARCHAR, VARCHAR, LIST -> STRUCT", "VARCHAR, VARCHAR, LIST, VARCHAR -> STRUCT")
def _extract_by_name(call: Call) -> Expr:
    text, pattern, given, *options = call.args
    names = constant_names(given)
    if not isinstance(pattern, Literal) or not names:
        raise BindError("regexp_extract needs a constant pattern and a constant list of names")
    if _capturing_only(str(pattern.value), len(names)) is None:
        raise BindError(f"the pattern has fewer groups than the {len(names)} names")
    groups = [Literal(group + 1, INTEGER) for group in range(len(names))]
    fields = [resolution.call(call.name, (text, pattern, group, *options)) for group in groups]
    return unless_null(text, pack_struct(names, fields))


def _matches_nothing(pattern: str) -> bool:
    """Whether it matches the empty text."""
    return bool(pc.match_substring_regex(text_scalar(""), pattern).as_py())


def _checked(pattern: str) -> str:
    """Raises if it is wrong. Within parentheses, a wrong one such as `a)(b` would pass."""
    _matches_nothing(pattern)
    return pattern


def _group(pattern: str, number: int) -> str:
    """The part of a pattern that is one of its groups."""
    rest, depth = str(_capturing_only(pattern, number)).partition("(?P<wanted>")[2], 1
    for token in re.finditer(rf"{_TOKEN}|[()]", rest, re.DOTALL):
        if not (depth := depth + token[0].startswith("(") - (token[0] == ")")):
            return rest[: token.start()]
    return rest


@by_array(
    "regexp_extract_all",
    "VARCHAR, VARCHAR -> VARCHAR[]",
    "VARCHAR, VARCHAR, INTEGER -> VARCHAR[]",
    "VARCHAR, VARCHAR, INTEGER, VARCHAR -> VARCHAR[]",
    bind=_checking(3),
    about="Every match, or one group of each.",
)
def _extract_all(texts: pa.Array, pattern: str, group: int = 0, options: str = "") -> pa.Array:
    """Arrow has no such kernel. So each match is replaced by itself and its group between marks."""
    pattern = _checked(_with_options(pattern, options))
    if group < 0:
        return array_of([b""] * len(texts), _TEXTS)
    if (single := _capturing_only(pattern, group)) is None:
        if pc.match_substring_regex(texts, pattern).true_count:
            raise InvalidInputError(f"the pattern has no group {group}")
        return array_of([b""] * len(texts), _TEXTS)
    unused = (chr(point) for point in itertools.count(0xF0000))
    mark = next(mark for mark in unused if not pc.match_substring(texts, mark).true_count)
    marked = pc.replace_substring_regex(texts, single, rf"{mark}\0{mark}\1{mark}")
    pieces = pc.split_pattern(marked, mark)
    may_be_empty, inner = _matches_nothing(pattern), _group(pattern, group)
    # Arrow gives '' for a group that took no part, too. It must be that, if the group cannot be empty.
    empty_group = "" if _matches_nothing(inner) or re.search(_ASSERTION, inner) else None
    if not may_be_empty:
        lengths = numbers(pieces.value_lengths(), BIGINT)
        found = take(from_arrow(pieces.flatten(), VARCHAR), np.flatnonzero(steps_within(lengths) % 3 == 2))
        if empty_group is None:
            found = only_where(plain(found), np.diff(to_text(found).offsets) > 0)
        return to_arrow(nested.lists(nested.offsets_of(lengths // 3), found))
    if re.search(_ASSERTION, pattern):
        raise UnsupportedError("regexp_extract_all with an anchored pattern that matches '' is not supported")
    return _with_every_empty_match(pieces, empty_group)


@rewritten("regexp_extract_all", "VARCHAR, VARCHAR, LIST -> LIST", "VARCHAR, VARCHAR, LIST, VARCHAR -> LIST")
def _extract_all_by_name(call: Call) -> Expr:
    text, pattern, _, *options = call.args
    type = _extract_by_name(Call("regexp_extract", call.args, call.type)).type
    groups = (Literal(group + 1, INTEGER) for group in range(len(type.members)))
    lists = [resolution.call(call.name, (text, pattern, group, *options)) for group in groups]
    return unless_null(text, coerce(resolution.call("list_zip", lists), list_of(type)))


def _with_every_empty_match(pieces: pa.Array, empty_group: str | None) -> pa.Array:
    """A replacement passes over an empty match that touches the match before; extraction does not."""
    lists = []
    for parts in pieces.to_pylist():
        found = []
        for at in range(1, len(parts or ()), 3):
            found.append(parts[at + 1] or empty_group)
            if parts[at] and (parts[at + 2] or at + 3 == len(parts)):
                found.append(empty_group)
        lists.append(pack(found, _TEXTS))
    return array_of(lists, _TEXTS)


@by_array(
    "string_split_regex str_split_regex regexp_split_to_array",
    "VARCHAR, VARCHAR -> VARCHAR[]",
    "VARCHAR, VARCHAR, VARCHAR -> VARCHAR[]",
    bind=bind_split,
    about="The pieces between the matches of a pattern.",
)
def _split(texts: pa.Array, pattern: str, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options)
    if not _matches_nothing(pattern) and not re.search(_ASSERTION, pattern):
        return pc.split_pattern_regex(texts, pattern)
    if not pattern:
        return split_into_characters(texts)
    whole = str(_capturing_only(pattern, 0))
    return array_of([pack(_pieces(text or "", whole), _TEXTS) for text in texts.to_pylist()], _TEXTS)


def _pieces(text: str, pattern: str) -> list[str]:
    """Each search sees one character before what is left. An empty match just there splits off the next."""
    pieces, at = [], 0
    while at < len(text):
        seen = text[max(at - 1, 0) :]
        span = pc.extract_regex_span(text_scalar(seen), "(?s:.)" * bool(at) + pattern).as_py()
        if span is None:
            break
        start, end = (
            max(at - 1, 0) + len(seen.encode()[:n].decode()) for n in itertools.accumulate(span["wanted"])
        )
        if end == at and (start := (end := at + 1)) == len(text):
            break
        pieces.append(text[at:start])
        at = end
    return [*pieces, text[at:]]


@by_row("regexp_escape", "VARCHAR -> VARCHAR", about="A pattern that matches just this text.")
def _escape(text: str) -> str:
    return re.sub(r"[^\w\x80-\U0010ffff]", r"\\\g<0>", text).replace("\\\0", r"\x00")


@by_array(
    "glob ~~~",
    _TESTS[0],
    about="`text GLOB pattern`, where * is any characters, ? one, and [a-z] one of a set.",
)
def _glob(texts: pa.Array, pattern: str) -> pa.Array:
    def spelled(character: str) -> str:
        return rf"\x{{{ord(character):x}}}"

    def translate(token: re.Match[str]) -> str:
        if token["set"] is None:
            return {"*": ".*", "?": ".", "[": r"\b\B", "\\": r"\b\B"}.get(token[0]) or spelled(token[0][-1])
        ends = [(low, high or low) for low, high in re.findall(r"(.)(?:-(.))?", token["set"], re.DOTALL)]
        members = "".join(f"{spelled(low)}-{spelled(high)}" for low, high in ends if low <= high)
        return f"[{'^' * bool(token['not'])}{members}]" if members else "." if token["not"] else r"\b\B"

    translated = re.sub(_GLOB_TOKEN, translate, pattern, flags=re.DOTALL)
    return pc.match_substring_regex(texts, rf"(?s)\A{translated}\z")


@by_array(
    "regexp_replace",
    "VARCHAR, VARCHAR, VARCHAR -> VARCHAR",
    "VARCHAR, VARCHAR, VARCHAR, VARCHAR -> VARCHAR",
    bind=_checking(3, "g"),
    about="With the first match replaced, or each with the option g; \\1 stands for a group.",
)
def _replace(texts: pa.Array, pattern: str, replacement: str, options: str = "") -> pa.Array:
    pattern = _with_options(pattern, options, "g")
    if "g" not in options:
        # Arrow's own limit on replacements matches the pattern again, without the text around it.
        shifted = re.sub(
            r"\\(.)", lambda m: rf"\{int(m[1]) + 2}" if m[1] in "01234567" else m[0], replacement
        )
        if (re.search(_ASSERTION, pattern) or _matches_nothing(pattern)) and not re.search(
            r"\\[89]", replacement
        ):
            pattern, replacement = rf"\A((?s:.*?))({_checked(pattern)})", rf"\1{shifted}"
        else:
            return pc.replace_substring_regex(texts, pattern, replacement, max_replacements=1)
    return pc.replace_substring_regex(texts, pattern, replacement)
