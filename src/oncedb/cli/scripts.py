"""SQL as it is typed or piped: enough of its tokens to colour it, and to tell where a statement ends."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterable, Iterator

from oncedb.errors import InvalidInputError
from oncedb.sources.formats import marked_encoding

_TOKEN = re.compile(
    r"""(?P<space>\s+)
    | (?P<comment>--[^\n]*|/\*.*?\*/)
    | (?P<string>[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+'|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$)
    | (?P<quoted>"(?:[^"]|"")*+"|`[^`]*`)
    | (?P<unclosed>(?:[eE]?'|["`]|/\*|\$(?:[^\W\d]\w*)?\$).*)
    | (?P<number>\d[\d_]*\.?\d*(?:[eE][-+]?\d+)?)
    | (?P<word>\w[\w$]*)
    | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)


def tokens(text: str) -> Iterator[tuple[str, str]]:
    """Pairs of a kind, which is one of `_TOKEN`'s groups, and text. Together they are all of the text."""
    return ((match.lastgroup or "", match[0]) for match in _TOKEN.finditer(text))


def is_command(text: str) -> bool:
    """Whether it is for the shell itself, as `.help` is."""
    return text.lstrip().startswith(".")


def is_complete(text: str) -> bool:
    """Whether it can run as it is: a command, statements that end in a semicolon, or nothing."""
    last = ";"
    for kind, token in tokens(text):
        if kind not in ("space", "comment"):
            last = token
    return last == ";" or is_command(text)


def entries(lines: Iterable[str]) -> Iterator[str]:
    """Joins lines into commands and whole statements, each given as soon as its last line has come."""
    pending: list[str] = []
    for line in lines:
        pending.append(line)
        if (len(pending) == 1 or ";" in line or "*/" in line) and is_complete(text := "".join(pending)):
            yield text
            pending.clear()
    if pending:
        yield "".join(pending)


def piped_lines() -> Iterator[str]:
    """Standard input, in UTF-8 or as its byte-order mark says."""
    with open(sys.stdin.fileno(), "rb", closefd=False) as source:
        try:
            yield from io.TextIOWrapper(source, marked_encoding(source.peek(4)) or "utf-8")
        except UnicodeError as error:
            raise InvalidInputError(f"standard input is not text in UTF-8: {error}") from None
