"""Functions of characters. Most take only ASCII, where each is a byte and a grapheme cluster too."""

from __future__ import annotations

import numpy as np

from oncedb.codegen import Bytes, Int
from oncedb.functions.shortcuts.attempts import Attempt, shortcut
from oncedb.functions.shortcuts.reading import is_alphanumeric
from oncedb.functions.shortcuts.writing import Output

_GULP = 32
_LAST_POINT = 0x10FFFF
_LEAD_MASKS = np.array([0, 0x7F, 0x1F, 0x0F, 0x07], np.uint8)  # by the bytes of a character


@shortcut("lower upper")
def _in_one_case(attempt: Attempt, text: Bytes) -> Bytes:
    attempt.require_ascii(text)
    code = attempt.code
    start = attempt.room(text.length)
    first = ord("A" if attempt.call.name == "lower" else "a")
    with code.count(0, text.length, _GULP) as at:
        lanes = text.gulp(at, _GULP)
        (start + at).store_int(1, code.select(lanes.outside(first, first + 25), lanes, lanes ^ 0x20))
    return Bytes(start, text.length)


@shortcut("reverse")
def _reverse(attempt: Attempt, text: Bytes) -> Bytes:
    attempt.require_ascii(text)
    output = Output.of(attempt, text.length)
    with attempt.code.count(0, text.length) as at:
        output.byte(text[text.length - 1 - at])
    return output.written


@shortcut("nfc_normalize strip_accents decode")
def _unchanged(attempt: Attempt, text: Bytes) -> Bytes:
    attempt.require_ascii(text)
    return attempt.kept(text)


@shortcut("length_grapheme")
def _length(attempt: Attempt, text: Bytes) -> Int:
    attempt.require_ascii(text)
    return text.length


def _between(attempt: Attempt, text: Bytes, first: Int, end: Int) -> Bytes:
    attempt.require_ascii(text)
    first, end = (each.greatest(0).least(text.length) for each in (first, end))
    return attempt.kept(text.slice(first, end - first))


@shortcut("left_grapheme")
def _left(attempt: Attempt, text: Bytes, count: Int) -> Bytes:
    return _between(
        attempt, text, attempt.code.int(0), attempt.code.select(count < 0, text.length + count, count)
    )


@shortcut("right_grapheme")
def _right(attempt: Attempt, text: Bytes, count: Int) -> Bytes:
    return _between(attempt, text, attempt.code.select(count < 0, -count, text.length - count), text.length)


@shortcut("substring_grapheme")
def _substring(attempt: Attempt, text: Bytes, position: Int, length: Int | None = None) -> Bytes:
    first = attempt.code.select(position < 0, position + text.length, position - 1)
    length = attempt.code.int(2**63) if length is None else length
    return _between(attempt, text, first + length.least(0), first + length.greatest(0))


@shortcut("translate")
def _translate(attempt: Attempt, text: Bytes, old: Bytes, new: Bytes) -> Bytes:
    """The text itself may hold any characters: none of their other bytes is ASCII."""
    attempt.require_ascii(old)
    attempt.require_ascii(new)
    attempt.require(old.length <= 64)
    code, output, lanes = attempt.code, Output.of(attempt, text.length), old.gulp(0, 64)
    with code.count(0, text.length) as at:
        byte = (text.start + at).load_int(1)
        place = lanes.equals(byte).mask().trailing_zeros()
        is_old = place < old.length
        replaced = code.select(is_old, new[place.least(new.length)], byte)
        output.word(replaced.word(), (~is_old | (place < new.length)).to_int())
    return output.written


@shortcut("ascii unicode")
def _first_point(attempt: Attempt, text: Bytes) -> Int:
    code = attempt.code
    size = sum(((text[0] >= lead).to_int() for lead in (0xC0, 0xE0, 0xF0)), code.int(1))
    point = code.counter(text[0] & (attempt.table(_LEAD_MASKS) + size).load_int(1, 0, 255), 0, 2**21)
    with code.count(1, size) as at:
        point.value = point.value << 6 | text[at] & 0x3F
    return code.select(text.length > 0, point.value, code.int(-(attempt.call.name == "unicode")))


@shortcut("chr")
def _character(attempt: Attempt, point: Int) -> Bytes:
    attempt.require(point.outside(0xD800, 0xDFFF))
    output = Output.of(attempt, 4)
    output.character(attempt.require_within(point, 0, _LAST_POINT))
    return output.written


@shortcut("regexp_escape")
def _escape(attempt: Attempt, text: Bytes) -> Bytes:
    output = Output.of(attempt, 2 * text.length)
    with attempt.code.count(0, text.length) as at:
        attempt.require((byte := text[at]) > 0)
        output.mark_if(~(is_alphanumeric(byte) | byte.equals(ord("_")) | (byte >= 0x80)), "\\")
        output.byte(byte)
    return output.written
