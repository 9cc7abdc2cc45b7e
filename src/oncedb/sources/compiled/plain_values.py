"""Reads numbers and ISO dates that are spelled in the plainest way, and lists the values that are not.

Plain values are sorted into *classes*. Those of one class fit the same spellings, so one can stand for all.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.codegen import Bool, Buffer, Bytes, Code, Int, Junction, Pointer, Variable, Word
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array
from oncedb.datatypes.moments import DAY, MINUTE, SECOND
from oncedb.datatypes.types import BIGINT, DOUBLE, Kind, SqlType
from oncedb.functions.dates.gregorian import first_of_month

_INTEGER, _NEGATIVE, _HUGE, _FRACTION, _MAYBE_THOUSANDS, _DATE, _TIMESTAMP, _ZONED = _CLASSES = range(8)
_MOMENTS = {Kind.DATE: _DATE, Kind.TIMESTAMP: _TIMESTAMP, Kind.TIMESTAMPTZ: _ZONED}
_MOST_DIGITS, _MOST_PLACES = 18, 20
_POWERS = np.array([10**n for n in range(_MOST_DIGITS + 1)], np.int64)
_FLOAT_POWERS = np.array([10.0**n for n in range(_MOST_PLACES + 1)])


class Plain(NamedTuple):
    values: Array  # eight bytes each; 0 for an empty text and an odd one
    odd: Array  # the rows that are neither plain nor empty
    examples: list[int]  # a row for each class, or -1

    @property
    def classes(self) -> frozenset[int]:
        return frozenset(each for each, row in enumerate(self.examples) if row >= 0)

    @property
    def has_fractions(self) -> bool:
        return not self.classes.isdisjoint((_FRACTION, _MAYBE_THOUSANDS))


def can_read(type: SqlType) -> bool:
    if type.is_integer or type.kind is Kind.DECIMAL:
        return type.bounds[1] <= BIGINT.bounds[1]
    return type == DOUBLE or type.kind in _MOMENTS


def read_plain(text: pa.Array, type: SqlType) -> Plain:
    """`text` has 32-bit offsets. A value that the type would round, or cannot hold, is odd."""
    rows, (_, offsets, data) = len(text), text.buffers()
    values, odd = np.zeros(rows, np.int64), np.empty(rows, np.int32)
    examples = np.full(len(_CLASSES), -1, np.int64)
    starts = np.frombuffer(offsets, np.int32, rows + 1, 4 * text.offset)
    job = np.frombuffer(data or b"", np.uint8), starts, rows, values, odd, examples
    if type == DOUBLE:
        count = _doubles(*job, _FLOAT_POWERS)
    elif type.kind in _MOMENTS:
        count = _moments(*job, _MOMENTS[type.kind])
    else:
        count = _exact_numbers(*job, _POWERS, type.scale, np.array(type.bounds, np.int64))
    return Plain(values, odd[:count], examples.tolist())


class _Row(NamedTuple):
    text: Bytes  # not empty
    outcome: Junction  # takes a value and its class, which is -1 if the text is odd

    def require(self, condition: Bool) -> None:
        code = condition.code
        with code.when(~condition, rare=True):
            self.outcome.arrive(code.word(0), code.int(-1))

    def give(self, value: Word, kind: Int | int) -> None:
        self.outcome.arrive(value, value.code.int(kind) if isinstance(kind, int) else kind)


@contextmanager
def _rows(
    data: Pointer, starts: Pointer, rows: Int, values: Pointer, odd: Pointer, examples: Pointer
) -> Iterator[tuple[_Row, Variable[Int]]]:
    """Also the number of odd rows. A row that the body gives no value is odd."""
    code, offsets = data.code, Buffer(starts, 4, 0, 2**31 - 1)
    count, seen = code.counter(0), code.variable(code.word(0))
    with code.count(0, rows) as row:
        start = offsets[row]
        text = Bytes(data + start, offsets[row + 1] - start)
        with code.when(text.length > 0):
            yield _Row(text, outcome := code.junction()), count
            value, kind = outcome.finish_all(code.word(0), code.int(-1))
            with code.choice(kind >= 0) as (plain, other):
                with plain:
                    values.plus(row, 8).store(value)
                    with code.when((seen.value >> kind & 1).equals(0), rare=True):
                        seen.value |= code.word(1) << kind
                        Buffer(examples, 8)[kind] = row
                with other:
                    Buffer(odd, 4)[count.value] = row
                    count.value += 1


def _digits(text: Bytes, at: Variable[Int], number: Variable[Word]) -> Int:
    """Appends those from `at` on to a number, which may wrap, and returns how many there were."""
    first = at.value
    with text.code.loop() as loop:
        loop.exit_if(at.value >= text.length)
        digit = text[at.value].word() - ord("0")
        loop.exit_unless(digit < 10)
        number.value = number.value * 10 + digit
        at.value += 1
    return at.value - first


class _Number(NamedTuple):
    size: Int  # its digits, without the sign and the point
    places: Int
    is_negative: Bool
    whole_digits: Int
    kind: Int


def _number(row: _Row) -> _Number:
    """`-?(0|[1-9]\\d*)(\\.\\d+)?` with at most 18 digits after the leading zeros, and not minus zero."""
    text, code = row.text, row.text.code
    is_negative = text[0].equals(ord("-"))
    at, number, places = code.counter(is_negative.to_int()), code.variable(code.word(0)), code.counter(0)
    whole = _digits(text, at, number)
    row.require((whole > 0) & (whole <= _MOST_DIGITS))
    is_zero = text[is_negative.to_int()].equals(ord("0"))
    row.require(~is_zero | whole.equals(1))
    significant = code.counter(code.select(is_zero, code.int(0), whole))
    with code.when(at.value < text.length):
        row.require(text[at.value].equals(ord(".")))
        at.value += 1
        first = at.value
        with code.when(is_zero), code.loop() as loop:
            loop.exit_if(at.value >= text.length)
            loop.exit_unless(text[at.value].equals(ord("0")))
            at.value += 1
        significant.value += _digits(text, at, number)
        places.value = at.value - first
        row.require(at.value.equals(text.length) & ~places.value.outside(1, _MOST_PLACES))
        row.require(significant.value <= _MOST_DIGITS)
    size = number.value.to_int(0, 10**_MOST_DIGITS - 1)
    row.require(~(is_negative & size.equals(0)))
    may_be_thousands = places.value.equals(3) & (whole <= 3) & ~is_zero
    integer = code.select(size >= 2**53, code.int(_HUGE), _INTEGER + is_negative.to_int())
    kind = code.select(places.value > 0, _FRACTION + may_be_thousands.to_int(), integer)
    return _Number(size, places.value.within(0, _MOST_PLACES), is_negative, whole, kind)


@Procedure
def _exact_numbers(
    code: Code,
    data: Pointer,
    starts: Pointer,
    rows: Int,
    values: Pointer,
    odd: Pointer,
    examples: Pointer,
    powers: Pointer,
    scale: Int,
    bounds: Pointer,
) -> Int:
    low, high = bounds.load_int(8), (bounds + 8).load_int(8)
    with _rows(data, starts, rows, values, odd, examples) as (row, count):
        size, places, is_negative, whole, kind = _number(row)
        is_short = (whole + scale <= _MOST_DIGITS) | ((scale <= _MOST_DIGITS) & places.equals(scale))
        row.require((places <= scale) & is_short)
        scaled = (size.word() * powers.plus(scale - places, 8).load_word()).to_int(0, 10**_MOST_DIGITS)
        value = code.select(is_negative, -scaled, scaled)
        row.require((value >= low) & (value <= high))
        row.give(value.word(), kind)
    return count.value


@Procedure
def _doubles(
    code: Code,
    data: Pointer,
    starts: Pointer,
    rows: Int,
    values: Pointer,
    odd: Pointer,
    examples: Pointer,
    powers: Pointer,
) -> Int:
    """Only numbers that would come back from a DOUBLE, digit for digit."""
    with _rows(data, starts, rows, values, odd, examples) as (row, count):
        size, places, is_negative, _, kind = _number(row)
        power, rounded = powers.plus(places, 8).load_float(8), size.to_float()
        value = code.variable(rounded / power)  # rounded only once, if there are at most 15 digits
        with code.when(size >= 10**15):
            # What the quotient misses is found exactly, and added. That is off by under 2^-50 of the last
            # place, and a number of 20 decimals below 10^10 is never so near the middle of two DOUBLEs.
            lost = (size - rounded.to_int(0, 10**_MOST_DIGITS)).to_float()
            value.value += ((-value.value).times_plus(power, rounded) + lost) / power
            missed = (-value.value).times_plus(power, rounded) + lost
            row.require((abs(missed) < 0.499) & (value.value < 9e9))
        row.give(code.select(is_negative, -value.value, value.value).word(), kind)
    return count.value


def _fixed(row: _Row, at: Int | int, pattern: str) -> list[Int]:
    """The number for each run of `9` in the pattern, whose other characters must be there as they are."""
    row.require(row.text.length >= at + len(pattern))
    numbers, fits = list[Int](), row.text.code.bool(True)
    for offset, character in enumerate(pattern):
        byte = row.text[at + offset]
        if character != "9":
            fits &= byte.equals(ord(character))
            continue
        fits &= byte.word() - ord("0") < 10
        before = numbers.pop() * 10 if offset and pattern[offset - 1] == "9" else 0
        numbers.append(before + (byte - ord("0")).within(0, 9))
    row.require(fits)
    return numbers


@Procedure
def _moments(
    code: Code,
    data: Pointer,
    starts: Pointer,
    rows: Int,
    values: Pointer,
    odd: Pointer,
    examples: Pointer,
    wanted: Int,
) -> Int:
    with _rows(data, starts, rows, values, odd, examples) as (row, count):
        text, (year, month, day) = row.text, _fixed(row, 0, "9999-99-99")
        row.require((year >= 1000) & ~month.outside(1, 12) & (day > 0))
        months = year * 12 + month.within(1, 12) - 1
        days = first_of_month(months.within(12_000, 120_000)) + day - 1
        with code.when(day > 28):
            row.require(days < first_of_month(months.within(12_000, 120_000) + 1))
        with code.when(text.length.equals(10) & (wanted < _ZONED)):
            row.give(code.select(wanted.equals(_DATE), days, days * DAY).word(), _DATE)
        hour, minute, second = _fixed(row, 11, "99:99:99")
        is_apart = text[10].equals(ord(" ")) | text[10].equals(ord("T"))
        row.require((wanted > _DATE) & is_apart & (hour < 24) & (minute < 60) & (second < 60))
        at, fraction = code.counter(19), code.variable(code.word(0))
        with code.when(text.length > 20), code.when(text[19].equals(ord("."))):
            at.value = code.int(20)
            places = _digits(text, at, fraction)
            row.require(~places.outside(1, 6))
            with code.count(places, code.int(6)):
                fraction.value *= 10
        micros = days * DAY + (hour * 60 + minute) * MINUTE + second * SECOND
        micros += fraction.value.to_int(0, SECOND)
        rest = text.length - at.value
        with code.when(wanted.equals(_TIMESTAMP)):
            row.require(rest.equals(0))
            row.give(micros.word(), _TIMESTAMP)
        row.require(rest > 0)
        sign = text[at.value]
        with code.when(rest.equals(1) & sign.equals(ord("Z"))):
            row.give(micros.word(), _ZONED)
        for pattern in ("99", "99:99"):
            with code.when(rest.equals(1 + len(pattern)) & (sign.equals(ord("+")) | sign.equals(ord("-")))):
                hours, minutes = [*_fixed(row, at.value + 1, pattern), code.int(0)][:2]
                row.require((hours < 24) & (minutes < 60))
                ahead = (hours * 60 + minutes) * MINUTE
                row.give((micros - code.select(sign.equals(ord("+")), ahead, -ahead)).word(), _ZONED)
    return count.value
