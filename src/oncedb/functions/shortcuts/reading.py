"""Reads digits and marks from left to right, and gives up on a text that does not have them."""

from __future__ import annotations

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Int, Variable, Word
from oncedb.datatypes.moments import HOUR, MINUTE, SECOND
from oncedb.functions.dates.gregorian import first_of_month
from oncedb.functions.shortcuts.attempts import Attempt

MOST_DIGITS = 18
_HEXADECIMAL = np.array(["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)], np.int8)
_POWERS = np.array([10**n for n in range(MOST_DIGITS + 1)], np.int64)


def power_of_ten(attempt: Attempt, exponent: Int) -> Int:
    powers = Buffer(attempt.table(_POWERS), 8, 1, 10**MOST_DIGITS)
    return powers[attempt.require_within(exponent, 0, MOST_DIGITS)]


def is_one_of(byte: Int, marks: str) -> Bool:
    found = byte.code.bool(False)
    for mark in marks:
        found |= byte.equals(ord(mark))
    return found


def is_alphanumeric(byte: Int) -> Bool:
    return (byte.word() - ord("0") < 10) | ((byte.word() | 0x20) - ord("a") < 26)


def hexadecimal_digit(attempt: Attempt, byte: Int) -> Int:
    return attempt.require_within((attempt.table(_HEXADECIMAL) + byte).load_int(1), 0, 15)


def date_of(attempt: Attempt, year: Int, month: Int, day: Int) -> Int:
    """Gives up if there is no such day."""
    months = year * 12 + attempt.require_within(month, 1, 12) - 1
    days = first_of_month(months) + attempt.require_within(day, 1, 31) - 1
    with attempt.code.when(day > 28):
        attempt.require(days < first_of_month(months + 1))
    return days


def time_of(attempt: Attempt, hour: Int, minute: Int, second: Int) -> Int:
    attempt.require((hour < 24) & (minute < 60) & (second < 60))
    return hour * HOUR + minute * MINUTE + second * SECOND


class Cursor:
    """A position in a text, which never passes its end."""

    def __init__(self, attempt: Attempt, text: Bytes) -> None:
        self._attempt, self._code, self._text = attempt, attempt.code, text
        self._at = attempt.code.counter(0)

    @property
    def rest(self) -> Bytes:
        return self._text.slice(self._at.value)

    @property
    def position(self) -> Int:
        return self._at.value

    def peek(self) -> Int:
        """The next byte, which must be there."""
        self._attempt.require(self.rest.length > 0)
        return self.rest[0]

    def advance(self, count: Int | int) -> None:
        self._attempt.require(self.rest.length >= count)
        self._at.value += count

    def finish(self) -> None:
        self._attempt.require(self.rest.length.equals(0))

    def skip(self, marks: str) -> Bool:
        """Passes the next character if it is one of these."""
        found = is_one_of(self.rest[0], marks) & (self.rest.length > 0)
        self._at.value += found.to_int()
        return found

    def expect(self, literal: bytes) -> None:
        rest, fits = self.rest, self._code.bool(True)
        self.advance(len(literal))
        for offset, byte in enumerate(literal):
            fits &= rest[offset].equals(byte)
        self._attempt.require(fits)

    def fixed(self, pattern: str) -> list[Int]:
        """The number for each run of `9` in the pattern, whose other characters must be there as they are."""
        rest, fits, numbers = self.rest, self._code.bool(True), list[Int]()
        self.advance(len(pattern))
        for offset, character in enumerate(pattern):
            if character != "9":
                fits &= rest[offset].equals(ord(character))
                continue
            digit = rest[offset].word() - ord("0")
            fits &= digit < 10
            before = numbers.pop() * 10 if offset and pattern[offset - 1] == "9" else 0
            numbers.append(before + digit.to_int(0, 9))
        self._attempt.require(fits)
        return numbers

    def append_digits(self, number: Variable[Word], most: int | None = None) -> Int:
        """Returns how many there were. The number may pass 2^63, but does not wrap."""
        first = self._at.value
        end = self._text.length if most is None else self._text.length.least(first + most)
        with self._code.loop() as loop:
            loop.exit_if(self._at.value >= end)
            digit = self._text[self._at.value].word() - ord("0")
            loop.exit_unless(digit < 10)
            if most is None:
                self._attempt.require(number.value < 10**MOST_DIGITS)
            number.value = number.value * 10 + digit
            self._at.value += 1
        return self._at.value - first

    def number(self, most: int, *, is_fraction: bool = False) -> Int:
        """One or more digits. A fraction is filled up with zeros."""
        digits = self._code.variable(self._code.word(0))
        count = self.append_digits(digits, most)
        self._attempt.require(count > 0)
        scale = power_of_ten(self._attempt, most - count) if is_fraction else 1
        return (digits.value * scale).to_int(0, 10**most - 1)

    def offset(self) -> Int:
        """`+HH`, `+HHMM` or `+HH:MM`, which ends the text: how far that zone is ahead of UTC."""
        code, is_behind = self._code, self.rest[0].equals(ord("-"))
        self._attempt.require(self.skip("+-"))
        ahead = code.counter(self.fixed("99")[0] * HOUR)
        with code.when(self.rest.length > 0):
            self.skip(":")
            ahead.value += self.fixed("99")[0] * MINUTE
        self.finish()
        return code.select(is_behind, -ahead.value, ahead.value)
