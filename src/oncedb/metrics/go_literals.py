"""Strings and floats as Go spells them."""

from __future__ import annotations

import math
import re
from decimal import Decimal

_ESCAPE = re.compile(
    r"\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[abfnrtv\\])|(\\?.)", re.S
)


def unquoted(literal: str) -> str:
    """Raises a ValueError for a wrong escape, and for bytes that are not UTF-8."""
    quote, inside = literal[0], literal[1:-1]
    if quote == "`":
        return inside
    if "\n" in inside:
        raise ValueError("a quoted string is not closed on its line")

    def bytes_of(piece: re.Match[str]) -> bytes:
        if piece[1] is None:
            character = piece[0].encode().decode("unicode_escape")
            return character.encode("utf-8" if piece[0][1] in "uU" else "latin-1")
        if len(piece[1]) > 1 and piece[1][1] != quote:
            raise ValueError(f"unknown escape sequence {piece[1]}; write \\{piece[1]}, or use backticks")
        return piece[1][-1].encode()

    return b"".join(map(bytes_of, _ESCAPE.finditer(inside))).decode() if "\\" in inside else inside


def shortest(value: float) -> str:
    """As `%g`."""
    if not math.isfinite(value):
        return {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}[str(value)]
    digits = Decimal(repr(value)).normalize()
    if -4 <= digits.adjusted() < 6:
        return f"{digits:f}"
    return f"{value:.{len(digits.as_tuple().digits) - 1}e}"
