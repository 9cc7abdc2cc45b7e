"""Regular expressions and GLOB, with code for the one pattern."""

from __future__ import annotations

import re
from collections.abc import Sequence

from oncedb.codegen import Bool, Bytes, Int, SqlValue
from oncedb.datatypes.types import VARCHAR
from oncedb.functions.shortcuts.attempts import LONGEST_TEXT, Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import write_cell
from oncedb.functions.shortcuts.pattern_search import Search
from oncedb.functions.shortcuts.pattern_syntax import Assertion, Chain, Pattern
from oncedb.functions.shortcuts.writing import Output
from oncedb.functions.text.like import MAX_SEARCHES, match_pieces

_LAST_GROUP = 7  # that all of the batch functions can name
# The bytes of a text past which RE2's automaton repays the call: to learn only if it matches, and where.
_LONGEST_TESTED, _LONGEST_SEARCHED = 128, 512


def _options(attempt: Attempt, position: int) -> str:
    return attempt.known_text(position) if attempt.call.args[position:] else ""


def _pattern(attempt: Attempt, options: str, allowed: str = "i") -> Pattern:
    if options.strip(allowed):
        raise NoShortcut
    return Pattern(attempt.known_text(1), ignores_case="i" in options)


def _search(attempt: Attempt, pattern: Pattern, text: Bytes, wanted: Sequence[int] = ()) -> Search:
    attempt.require(text.length <= _LONGEST_SEARCHED)
    return Search(attempt, pattern, text, wanted)


def _group_number(attempt: Attempt) -> int:
    number = attempt.known(2) if attempt.call.args[2:] else 0
    if not isinstance(number, int) or not 0 <= number <= _LAST_GROUP:
        raise NoShortcut
    return number


@shortcut("regexp_matches regexp_full_match")
def _test(attempt: Attempt, text: Bytes, *constants: Bytes) -> Bool:
    pattern = _pattern(attempt, _options(attempt, 2))
    if attempt.call.name == "regexp_full_match":
        pattern.tree = Chain((Assertion("start"), pattern.tree, Assertion("end")))
    attempt.require(text.length <= _LONGEST_TESTED)
    return Search(attempt, pattern, text).find(attempt.code.int(0))


@shortcut("regexp_extract")
def _extract(attempt: Attempt, text: Bytes, *constants: Bytes | Int) -> Bytes:
    code, number = attempt.code, _group_number(attempt)
    search = _search(attempt, _pattern(attempt, _options(attempt, 3)), text, [number])
    found = search.find(code.int(0))
    return attempt.kept(code.select(found, search.group(number), text.slice(0, code.int(0))))


@shortcut("regexp_extract_all")
def _extract_all(attempt: Attempt, text: Bytes, *constants: Bytes | Int) -> Bytes:
    number, output = _group_number(attempt), Output.of(attempt, 3 * text.length)
    search = _search(attempt, _pattern(attempt, _options(attempt, 3)), text, [number])
    with search.matches():
        attempt.require((group := search.group(number)).length > 0)
        write_cell(attempt, output, SqlValue.of(VARCHAR, group))
    return output.written


@shortcut("string_split_regex")
def _split(attempt: Attempt, text: Bytes, *constants: Bytes) -> Bytes:
    if (pattern := _pattern(attempt, _options(attempt, 2))).has_assertions:
        raise NoShortcut
    search, output = _search(attempt, pattern, text), Output.of(attempt, 2 * text.length + 2)
    with search.matches() as before:
        write_cell(attempt, output, SqlValue.of(VARCHAR, before))
    write_cell(attempt, output, SqlValue.of(VARCHAR, search.rest))
    return output.written


@shortcut("regexp_replace")
def _replace(attempt: Attempt, text: Bytes, *constants: Bytes) -> Bytes:
    options, pieces = _options(attempt, 3), re.split(rf"\\([0-{_LAST_GROUP}])", attempt.known_text(2))
    literals, numbers = pieces[::2], [*map(int, pieces[1::2])]
    if any("\\" in literal for literal in literals):
        raise NoShortcut
    search = _search(attempt, _pattern(attempt, options, "gi"), text, numbers)
    added = len("".join(literals).encode()) * (text.length if "g" in options else 1)
    longest = text.length * max(len(numbers), 1) + added
    output = Output.of(attempt, attempt.require_within(longest, 0, LONGEST_TEXT))
    with search.matches(only_first="g" not in options) as before:
        output.text(before)
        for position, piece in enumerate(pieces):
            output.text(search.group(int(piece)) if position % 2 else attempt.constant_text(piece))
    output.text(search.rest)
    return output.written


@shortcut("glob")
def _glob(attempt: Attempt, text: Bytes, pattern: Bytes) -> Bool:
    """Of plain pieces between `*`."""
    pieces = (known := attempt.known_text(1)).split("*")
    if len(pieces) > MAX_SEARCHES or any(mark in known for mark in "?[\\"):
        raise NoShortcut
    return match_pieces(
        attempt.code, text, pattern, [*map(bool, pieces)], [*map(attempt.constant_text, pieces)]
    )
