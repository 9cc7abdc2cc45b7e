"""Git's bytes as Unicode text."""

from __future__ import annotations

import re
from contextlib import suppress

_LOOKS_ESCAPED = re.compile(rb"\\(?=x(?:5c|[89a-f][0-9a-f]))")
_ESCAPE = re.compile(rb"\\x(5c|[89a-f][0-9a-f])")


def escape_name(name: bytes) -> str:
    r"""Bytes that are not UTF-8 become `\xNN`, and a backslash that would read as such becomes `\x5c`."""
    if b"\\" in name:
        name = _LOOKS_ESCAPED.sub(rb"\\x5c", name)
    return name.decode(errors="backslashreplace")


def unescape_name(name: str) -> bytes:
    return _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), name.encode())


def decode(text: bytes, encoding: str | None = None) -> str:
    r"""In the encoding given, if there is such a one and it fits. Else as UTF-8, with `\xNN` for the rest."""
    if encoding:
        with suppress(LookupError, ValueError):
            return text.decode(encoding).encode().decode()  # some codecs let lone surrogates through
    return text.decode(errors="backslashreplace")


def is_binary(content: bytes) -> bool:
    """Git's own test."""
    return content.find(0, 0, 8000) >= 0


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
