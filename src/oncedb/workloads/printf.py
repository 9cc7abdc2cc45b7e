"""Go's `printf`, for the values that a template can have. As in Go, a mistake shows in the text."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from oncedb.metrics.go_literals import shortest

_INDEX = r"(?:\[[^]]*\])?"
_FIELD = re.compile(rf"%([-+ #0]*)({_INDEX}\*|[0-9]*)(?:\.({_INDEX}\*|[0-9]*))?({_INDEX})(.?)", re.DOTALL)
_TYPES = {float: "float64", str: "string", int: "int", bool: "bool"}
_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True))
_WIDEST = 10**6


def shown(value: object) -> str:
    """As `%v`."""
    return _formatted(value, "v", "", 0, None)


def printf(format: str, *args: Any) -> str:
    position, is_reordered = 0, False

    def field(found: re.Match[str]) -> str:
        nonlocal position, is_reordered
        flags, width_text, precision_text, index, verb = found.groups()
        is_reordered, is_good, complaints = "[" in found[0][:-1] or is_reordered, True, ""

        def go_to(index: str) -> None:
            nonlocal position, is_good
            if re.fullmatch(r"\[[0-9]{1,6}\]", index) and 0 < int(index[1:-1]) <= len(args):
                position = int(index[1:-1]) - 1
            elif index:
                is_good = False

        def number(text: str, what: str) -> int | None:
            nonlocal position, complaints
            given = int(text[:8] or 0) if not text.endswith("*") else None
            if given is None:
                go_to(text[:-1])
                given, position = (args[position], position + 1) if position < len(args) else (None, position)
            if type(given) is int and abs(given) <= _WIDEST:
                return given
            complaints += f"%!(BAD{what})"
            return None

        width = number(width_text, "WIDTH") or 0
        precision = None if precision_text is None else number(precision_text, "PREC")
        go_to(index)
        if verb in ("", "%"):
            return complaints + (verb or "%!(NOVERB)")
        if not is_good or position >= len(args):
            return f"{complaints}%!{verb}({'MISSING' if is_good else 'BADINDEX'})"
        position, flags = position + 1, flags.replace("+", "") if verb == "v" else flags
        precision = None if precision is None or precision < 0 else precision
        return complaints + _formatted(
            args[position - 1], verb, flags + "-" * (width < 0), abs(width), precision
        )

    text = _FIELD.sub(field, format)
    if is_reordered or position >= len(args):
        return text
    return f"{text}%!(EXTRA {', '.join(f'{_type(each)}={shown(each)}' for each in args[position:])})"


def _type(value: object) -> str:
    return _TYPES.get(type(value), "map[string]string")


def _formatted(value: Any, verb: str, flags: str, width: int, precision: int | None) -> str:
    if verb == "T":
        return _formatted(_type(value), "s", flags, width, precision)
    if isinstance(value, Mapping):
        pairs = (
            [_formatted(each, verb, flags, width, precision) for each in pair]
            for pair in sorted(value.items())
        )
        return f"map[{' '.join(map(':'.join, pairs))}]"
    sign, text, fill = "", None, "0" if "0" in flags else " "
    if isinstance(value, bool):
        text = str(value).lower() if verb in "vt" else None
    elif isinstance(value, str):
        text = _text(value, "q" if verb == "v" and "#" in flags else verb, flags, precision)
    elif isinstance(value, int) and verb == "c":
        text = chr(value)
    else:
        text = (_float if isinstance(value, float) else _integer)(abs(value), verb, flags, precision)
        is_negative = math.copysign(1, value) < 0 and not math.isnan(value)
        has_plus = "+" in flags or (math.isinf(value) and " " not in flags)
        sign = "-" if is_negative else "+" if has_plus else " " * (" " in flags)
        if not math.isfinite(value) or (isinstance(value, int) and precision is not None):
            fill = " "
    if text is None:
        return f"%!{verb}({_type(value)}={_formatted(value, 'v', flags, width, precision)})"
    if "-" in flags:
        return (sign + text).ljust(width)
    return sign + text.rjust(width - len(sign), "0") if fill == "0" else (sign + text).rjust(width)


def _text(value: str, verb: str, flags: str, precision: int | None) -> str | None:
    if verb in "xX":
        digits = value.encode()[:precision].hex(" ").replace(" ", " " * (" " in flags))
        return digits.upper() if verb == "X" else digits
    if verb == "q":
        return '"' + "".join(_escaped(each, only_ascii="+" in flags) for each in value[:precision]) + '"'
    return value[:precision] if verb in "vs" else None


def _escaped(character: str, *, only_ascii: bool) -> str:
    if character in _ESCAPES:
        return f"\\{_ESCAPES[character]}"
    if character.isprintable() and (character.isascii() or not only_ascii):
        return character
    point = ord(character)
    return f"\\x{point:02x}" if point < 128 else f"\\u{point:04x}" if point < 1 << 16 else f"\\U{point:08x}"


def _integer(value: Any, verb: str, flags: str, precision: int | None) -> str | None:
    if verb not in "vdboxX":
        return None
    prefix = {"b": "0b", "o": "0", "x": "0x", "X": "0X"}.get(verb, "") * ("#" in flags)
    return prefix + f"{value:{verb.replace('v', 'd')}}".zfill(precision or 0)


def _float(value: Any, verb: str, flags: str, precision: int | None) -> str | None:
    if verb not in "veEfFgG":
        return None
    if not math.isfinite(value):
        return shortest(value).lstrip("+")
    if verb in "vgG" and precision is None:
        return shortest(value).upper() if verb == "G" else shortest(value)
    alternate = "#" * ("#" in flags and verb != "v")
    return f"{value:{alternate}.{6 if precision is None else precision}{verb.replace('v', 'g')}}"
