"""Values laid out for people to read. format and printf get code for the one template."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from oncedb.codegen import Bool, Bytes, Float, Int
from oncedb.codegen.sqlvalue import Data
from oncedb.datatypes.types import Datum
from oncedb.errors import Error
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.doubles import MOST_EXACT_POWER, is_signed, rounded_to, write_double
from oncedb.functions.shortcuts.scalars import write_boolean
from oncedb.functions.shortcuts.writing import Output, magnitude
from oncedb.functions.text.formats import (
    BAR_WIDTH,
    BRACES,
    PERCENT,
    SIZES,
    WIDEST_BAR,
    format_braces,
    format_percents,
    percent_flags,
)
from oncedb.functions.text.strings import characters_in

# Literal text, or a value with its layout in Python's format language.
_Piece = str | tuple[Data, str]

_LAYOUT = (
    r"(?:(?P<fill>[ -~])?(?P<align>[<>^]))?(?P<sign>[-+ ]?)(?P<zeros>0?)(?P<width>[0-9]{0,3})"
    r"(?P<grouped>,?)(?:\.(?P<places>[0-9]{1,2}))?(?P<letter>[dfs]?)"
)
_SAMPLES: dict[type, Datum] = {Bool: True, Int: 1, Float: 1.0, Bytes: "a"}
_LONGEST_TEMPLATE = 500
_LONGEST_NUMBER = 64


def _checked_template(attempt: Attempt, function: Callable[..., str], values: Sequence[Data]) -> str:
    """One that has no mistake, and suits the types of the values."""
    if len(template := attempt.known_text(0)) > _LONGEST_TEMPLATE:
        raise NoShortcut
    try:
        function(template, *(_SAMPLES[type(value)] for value in values))
    except Error:
        raise NoShortcut from None
    return template


def _pieces(template: str, pattern: str, fill: Callable[[re.Match[str]], _Piece]) -> Iterator[_Piece]:
    end = 0
    for match in re.finditer(pattern, template, re.DOTALL):
        yield template[end : match.start()]
        yield match[0][0] if match[0] in ("{{", "}}", "%%") else fill(match)
        end = match.end()
    yield template[end:]


@shortcut("format")
def _format(attempt: Attempt, _: Bytes, *values: Data) -> Bytes:
    template, positions = _checked_template(attempt, format_braces, values), itertools.count()

    def fill(match: re.Match[str]) -> _Piece:
        if "{" in (layout := match[2] or ""):
            raise NoShortcut
        return values[int(match[1]) if match[1] else next(positions)], layout

    return _joined(attempt, list(_pieces(template, BRACES, fill)))


@shortcut("printf")
def _printf(attempt: Attempt, _: Bytes, *values: Data) -> Bytes:
    template, positions = _checked_template(attempt, format_percents, values), itertools.count()

    def fill(match: re.Match[str]) -> _Piece:
        position, flags, width, precision, letter = match.groups()
        value = values[int(position) - 1 if position else next(positions)]
        if "*" in match[0] or (precision is not None and not isinstance(value, Float)):
            raise NoShortcut
        align, sign, grouping = percent_flags(flags, is_text=isinstance(value, Bytes))
        places = "" if precision is None else f".{precision or 0}"
        return value, f"{align}{sign}{'0' * (not align)}{width}{grouping}{places}{letter.replace('i', 'd')}"

    return _joined(attempt, list(_pieces(template, PERCENT, fill)))


def _parsed(value: Data, layout: str) -> re.Match[str]:
    if not (match := re.fullmatch(_LAYOUT, layout)) or (
        match["zeros"] and (match["align"] or match["grouped"])
    ):
        raise NoShortcut
    if isinstance(value, Float) and match["letter"] == "f":
        is_known = int(match["places"] or 0) <= MOST_EXACT_POWER
    elif isinstance(value, Int):
        is_known = not match["places"]
    else:
        is_known = not (match["places"] or match["grouped"] or match["letter"] == "d")
    if not is_known:
        raise NoShortcut
    return match


def _joined(attempt: Attempt, pieces: Sequence[_Piece]) -> Bytes:
    longest = attempt.code.int(0)
    for piece in pieces:
        if isinstance(piece, str):
            longest += len(piece.encode())
        else:
            longest += piece[0].length if isinstance(piece[0], Bytes) else _LONGEST_NUMBER
            longest += int(_parsed(*piece)["width"] or 0)
    output = Output.of(attempt, longest)
    for piece in pieces:
        if isinstance(piece, str):
            output.literal(piece)
        else:
            _write_padded(attempt, output, piece[0], _parsed(*piece))
    return output.written


def _write_padded(attempt: Attempt, output: Output, value: Data, layout: re.Match[str]) -> None:
    code, first = attempt.code, output.size.value
    if not (width := int(layout["width"] or 0)):
        _write_sign(output, value, layout["sign"])
        _write_size(attempt, output, value, layout)
        return
    aside = Output(code.stack(_LONGEST_NUMBER + 64))
    _write_sign(output if layout["zeros"] else aside, value, layout["sign"])
    if not isinstance(value, Bytes):
        _write_size(attempt, aside, value, layout)
    text = value if isinstance(value, Bytes) else aside.written
    missing = (width - characters_in(text) - (output.size.value - first)).greatest(0).within(0, width)
    align = layout["align"] or (">" if isinstance(value, Int | Float) else "<")
    before = {"<": code.int(0), "^": missing >> 1, ">": missing}[align]
    fill = layout["zeros"] or layout["fill"] or " "
    output.repeat(fill, before)
    output.text(text)
    output.repeat(fill, missing - before)


def _write_sign(output: Output, value: Data, positive: str) -> None:
    if isinstance(value, Int | Float):
        is_negative = value < 0 if isinstance(value, Int) else is_signed(value)
        output.mark_if(is_negative, "-")
        if positive in ("+", " "):
            output.mark_if(~is_negative, positive)


def _write_size(attempt: Attempt, output: Output, value: Data, layout: re.Match[str]) -> None:
    if isinstance(value, Bytes):
        output.text(value)
    elif isinstance(value, Bool):
        write_boolean(output, value)
    elif isinstance(value, Int):
        output.decimal(magnitude(attempt, value), 0, grouped=bool(layout["grouped"]))
    elif layout["letter"]:
        places = int(layout["places"] or 6)
        output.decimal(rounded_to(attempt, value, places), places, grouped=bool(layout["grouped"]))
    else:
        write_double(attempt, output, value)


@shortcut("format_bytes formatreadabledecimalsize")
def _size(attempt: Attempt, count: Int) -> Bytes:
    code, output, size = attempt.code, Output.of(attempt, _LONGEST_NUMBER), magnitude(attempt, count)
    base, units = SIZES[attempt.call.name]
    output.mark_if(count < 0, "-")
    unit = code.junction()
    for power, name in reversed([*enumerate(units.split(), 1)]):
        with code.when(size >= base**power):
            tenths = size.quotient(base ** (power - 1)).within(0, 2**59) * 10 // base
            unit.arrive(tenths, attempt.constant_text(f" {name}"))
    tenths, suffix = unit.finish_all(
        size, attempt.constant_text(" bytes").slice(0, 6 - size.equals(1).to_int())
    )
    with code.choice(size >= base) as (large, small):
        with large:
            output.decimal(tenths, 1)
        with small:
            output.decimal(tenths.within(0, base), 0)
    output.text(suffix)
    return output.written


@shortcut("bar")
def _bar(attempt: Attempt, value: Float, least: Float, greatest: Float, given: Float | None = None) -> Bytes:
    code = attempt.code
    width = code.float(float(BAR_WIDTH)) if given is None else given
    length = code.select(value >= greatest, width, width * (value - least) / (greatest - least))
    length = code.select(value > least, length, code.float(0.0))
    attempt.require((width >= 1.0) & (width <= WIDEST_BAR) & (length >= 0.0) & (length <= WIDEST_BAR))
    eighths, columns = (length * 8.0).to_int(0, 8 * WIDEST_BAR), width.to_int(1, WIDEST_BAR)
    output = Output.of(attempt, 3 * (columns + 1))
    with code.count(0, eighths, 8) as done:
        # The narrower blocks follow it.
        output.character(ord("█") + 8 - (eighths - done).least(8).within(1, 8))
    output.repeat(" ", (columns - ((eighths + 7) >> 3)).greatest(0))
    return output.written
