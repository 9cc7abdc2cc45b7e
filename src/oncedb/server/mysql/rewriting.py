"""Spells out what only the server knows, such as `@@version` and `DATABASE()`, before the engine sees it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from oncedb.errors import UnsupportedError
from oncedb.server.mysql.variables import Value, Variables
from oncedb.sql.mysql.words import HEX, STRING, Sentence, Word, quoted_name, quoted_text

FUNCTIONS = (
    "CONNECTION_ID",
    "CURRENT_USER",
    "DATABASE",
    "SCHEMA",
    "SESSION_USER",
    "SYSTEM_USER",
    "USER",
    "VERSION",
)

_CLUES = re.compile(rf"(?i)@|[\udc80-\udcff]|_binary|_utf8|dual|{'|'.join(FUNCTIONS)}")
_NOT_TEXT = re.compile("[\udc80-\udcff]")  # bytes that could not be decoded
_LIMITS = "LIMIT", "FETCH"
_ENDS_OF_ITEM = "", ",", "FROM", "LIMIT", "UNION", "WHERE"


class _Edit(NamedTuple):
    words: int  # how many it replaces
    text: str
    is_value: bool = False


def rewritten(
    sentence: Sentence, variables: Variables, facts: Callable[[], Mapping[str, Value]], codec: str
) -> str:
    """`facts` gives the value of each of `FUNCTIONS`."""
    if not _CLUES.search(sentence.text):
        return sentence.text
    parts, done = list[str](), 0
    for start, end, text in _Rewriter(sentence, variables, facts(), codec).edits():
        parts += sentence.text[done:start], f" {text} "
        done = end
    return "".join((*parts, sentence.text[done:]))


def has_limit(sentence: Sentence) -> bool:
    """Whether a query has one of its own, outside all parentheses."""
    depths = accumulate((key == "(") - (key == ")") for key in sentence.keys)
    return any(not depth and key in _LIMITS for depth, key in zip(depths, sentence.keys, strict=True))


class _Rewriter:
    def __init__(
        self, sentence: Sentence, variables: Variables, facts: Mapping[str, Value], codec: str
    ) -> None:
        self._text, self._words, self._keys = sentence.text, sentence.words, (*sentence.keys, *[""] * 5)
        self._variables, self._facts, self._codec = variables, facts, codec

    def edits(self) -> Iterator[tuple[int, int, str]]:
        """A value that is a whole column of the result keeps its name."""
        keys, at, depth, is_listing = self._keys, 0, 0, False
        while at < len(self._words):
            depth += (keys[at] in ("(", "[", "{")) - (keys[at] in (")", "]", "}"))
            if not depth and keys[at] in ("SELECT", "FROM", "ORDER BY", "GROUP BY", "LIMIT"):
                is_listing = keys[at] == "SELECT"
            if (edit := self._edit(at)) is None:
                at += 1
                continue
            start, end, text = self._words[at].start, self._words[at + edit.words - 1].end, edit.text
            is_item = keys[at - 1] in ("SELECT", "DISTINCT", ",") and keys[at + edit.words] in _ENDS_OF_ITEM
            if edit.is_value and is_listing and not depth and is_item:
                text += f" AS {quoted_name(self._text[start:end])}"
            yield start, end, text
            at += edit.words

    def _edit(self, at: int) -> _Edit | None:
        word, before = self._words[at], self._keys[at - 1]
        match self._keys[at : at + 5]:
            case "@", "@", "SESSION" | "GLOBAL" | "LOCAL", ".", name if name:
                return _value(5, self._variables[self._words[at + 4].value])
            case "@", "@", name, *_ if name:
                return _value(3, self._variables[self._words[at + 2].value])
            case "@", *_:
                raise UnsupportedError("user variables are not supported")
            case name, "(", ")", *_ if name in FUNCTIONS and before != ".":
                return _value(3, self._facts[name])
            case "CURRENT_USER", *_ if before not in (".", "AS"):
                return _value(1, self._facts["CURRENT_USER"])
            case "_BINARY", kind, *_ if kind in (STRING, HEX):
                return _Edit(2, self._blob(self._words[at + 1]))
            case "_UTF8" | "_UTF8MB3" | "_UTF8MB4", kind, *_ if kind == STRING:
                return _Edit(1, "")
            case kind, *_ if kind == STRING and _NOT_TEXT.search(word.value):
                return _Edit(1, self._blob(word))
            case "FROM", "DUAL", *_:
                return _Edit(2, "")
        return None

    def _blob(self, word: Word) -> str:
        digits = word.value if word.key == HEX else word.value.encode(self._codec, "surrogateescape").hex()
        return f"x'{digits}'"


def _value(words: int, value: Value) -> _Edit:
    text = "NULL" if value is None else quoted_text(value) if isinstance(value, str) else str(value)
    return _Edit(words, text, is_value=True)
