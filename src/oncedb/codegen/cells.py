"""The members of one list or struct, in the encoding of `columns.nested`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Bool, Float, Int, Word
from oncedb.codegen.sqlvalue import SqlValue
from oncedb.codegen.text import Bytes
from oncedb.columns.nested import CLOSE, ESCAPE, NULL, OPEN, SHIFT, digit_shifts, flat_length, word_bits
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import Form, Kind, SqlType

_GULP = 32
_HIGH_BITS = 0x8080808080808080
# Spreading 7-bit digits over bytes: at each step the bits under a mask stay, and the others move up.
_STEPS = (0x000000000FFFFFFF, 4), (0x00003FFF00003FFF, 2), (0x007F007F007F007F, 1)


def is_null(cell: Bytes) -> Bool:
    return cell.length.equals(1)


def payload(cell: Bytes) -> Bytes:
    """Empty for NULL."""
    return cell.slice(1, (cell.length - 2).greatest(0))


def first_cell(cells: Bytes, type: SqlType) -> Bytes:
    code = cells.code
    if type.form is not Form.TEXT:
        return cells.slice(0, code.select(cells[0].equals(NULL), code.int(1), code.int(flat_length(type))))
    done, depth = code.junction(), code.counter(0)
    with code.count(0, cells.length, _GULP) as at:
        lanes = cells.gulp(at, _GULP)
        with code.set_bits(((lanes >= CLOSE) & (lanes <= NULL)).mask()) as bit:
            mark = cells[at + bit]
            depth.value += mark.equals(OPEN).to_int() - mark.equals(CLOSE).to_int()
            with code.when(depth.value.equals(0)):
                done.arrive(at + bit + 1)
    return cells.slice(0, done.finish(cells.length))


@contextmanager
def each_cell(cells: Bytes, type: SqlType) -> Iterator[Bytes]:
    at = cells.code.counter(0)
    with cells.code.loop() as loop:
        loop.exit_if(at.value >= cells.length)
        cell = first_cell(cells.slice(at.value), type)
        at.value += cell.length
        yield cell


def read(cell: Bytes, type: SqlType) -> SqlValue:
    if type.form is not Form.TEXT:
        return read_flat(cell, type)
    text = payload(cell)
    return SqlValue(type, text if type.is_nested else unescaped(text), ~is_null(cell))


# Text


def has_marks(text: Bytes) -> Bool:
    """Whether a text has bytes to be escaped, or a payload has escapes."""
    code, done = text.code, text.code.junction()
    with code.count(0, text.length, _GULP) as at:
        lanes = text.gulp(at, _GULP)
        marks = ((lanes >= CLOSE) & (lanes <= ESCAPE)).mask() & code.low_bits(text.length - at)
        with code.when(~marks.equals(0), rare=True):
            done.arrive(code.bool(True))
    return done.finish(code.bool(False))


def escaped(text: Bytes, target: Pointer) -> Int:
    """Returns the length, which is at most twice the text's."""
    code, size = text.code, text.code.counter(0)
    with code.count(0, text.length) as at:
        is_mark = (text[at] <= ESCAPE).to_int()
        (target + size.value).store_int(1, code.int(ESCAPE))
        (target + (size.value + is_mark)).store_int(1, text[at] + is_mark * SHIFT)
        size.value += 1 + is_mark
    return size.value


def unescaped(text: Bytes) -> Bytes:
    """It stays where it is, or lies in scratch memory."""
    code, done = text.code, text.code.junction()
    with code.when(has_marks(text), rare=True):
        target, size, shift = code.scratch(text.length), code.counter(0), code.counter(0, 0, SHIFT)
        with code.count(0, text.length) as at:
            (target + size.value).store_int(1, text[at] - shift.value)
            is_escape = text[at].equals(ESCAPE).to_int()
            size.value, shift.value = size.value + 1 - is_escape, is_escape * SHIFT
        done.arrive(Bytes(target, size.value.within(0, text.length.high)))
    return done.finish(text)


# Values of a fixed width


def read_flat(cell: Bytes, type: SqlType) -> SqlValue:
    code, valid, at, words = cell.code, ~is_null(cell), cell.start + 1, list[Word]()
    if type.kind is Kind.NULL:
        return SqlValue.null(code, type)
    for bits in word_bits(type):
        words.append(_load_digits(at, digits := len(digit_shifts(bits))))
        at += digits
    sign = 1 << bits - 1
    if type.form is Form.FLOAT:
        word = code.select((words[0] & sign).equals(0), ~words[0], words[0] ^ sign)
        return SqlValue(type, word.as_float(bits), valid)
    number = (words[0] - sign).to_int()
    if type.kind is Kind.INTERVAL:
        micros = ((number - _days_written(words[2])).word() * DAY + words[1]).to_int()
        number = (micros << 64) + (words[2].to_int() & 2**64 - 1)
    elif len(words) == 2:
        number = (number << 64) + (words[1].to_int() & 2**64 - 1)
    number = code.select(valid, number, code.int(0)).within(*type.bounds)
    return SqlValue(type, number > 0 if type.form is Form.BOOL else number, valid)


def write_flat(value: SqlValue, target: Pointer) -> Int:
    """Its cell, NULL or not, and up to eight bytes more. Returns the cell's length."""
    code, at = value.code, target + 1
    for word, bits in zip(_words(value), word_bits(value.type), strict=True):
        _store_digits(at, word, digits := len(digit_shifts(bits)))
        at += digits
    at.store_int(1, code.int(CLOSE))
    target.store_int(1, code.select(value.valid, code.int(OPEN), code.int(NULL)))
    return code.select(value.valid, code.int(flat_length(value.type)), code.int(1))


def as_member(number: Float) -> Float:
    """A list or struct has one zero and one NaN, so that equal values have equal bytes."""
    return number.code.select(number.is_nan(), number.code.float(math.nan, number.bits), number + 0.0)


def _words(value: SqlValue) -> list[Word]:
    code, data, sizes = value.code, value.data, word_bits(value.type)
    sign = 1 << sum(sizes) - 1
    if isinstance(data, Float):
        word = as_member(data).own_bits()
        return [code.select((word & sign).equals(0), word | sign, ~word & 2 * sign - 1)]
    assert not isinstance(data, Bytes)
    number = data.to_int() if isinstance(data, Bool) else data
    if value.type.kind is Kind.INTERVAL:
        micros = (number >> 64).within(-(2**63), 2**63 - 1)
        return [
            (micros // DAY + _days_written(number.word())).word() ^ 2**63,
            (micros % DAY).word(),
            number.word(),
        ]
    if len(sizes) == 2:
        return [(number >> 64).word() ^ 2**63, number.word()]
    return [number.word() + sign & 2 * sign - 1]


def _days_written(months_and_days: Word) -> Int:
    return ((months_and_days << 32).to_int() >> 32) * 30 + (months_and_days.to_int() >> 32)


def _store_digits(at: Pointer, word: Word, digits: int) -> None:
    if digits > 8:
        _store_digits(at, word >> 56, digits - 8)
        at, word, digits = at + (digits - 8), word & 2**56 - 1, 8
    for stays, shift in _STEPS:
        word = word & stays | (word & ~stays) << shift
    at.store((word | _HIGH_BITS).swap_bytes() >> 64 - 8 * digits)


def _load_digits(at: Pointer, digits: int) -> Word:
    if digits > 8:
        return _load_digits(at, digits - 8) << 56 | _load_digits(at + (digits - 8), 8)
    word = at.load_word().swap_bytes() >> 64 - 8 * digits & ~_HIGH_BITS
    for stays, shift in reversed(_STEPS):
        word = word & stays | (word & ~stays) >> shift
    return word
