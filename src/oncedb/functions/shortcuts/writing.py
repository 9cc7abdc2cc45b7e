"""Spells a text from left to right."""

from __future__ import annotations

from collections.abc import Iterator

from oncedb.codegen import Bool, Bytes, Int, Pointer, Word
from oncedb.functions.shortcuts.attempts import Attempt

_ZEROS = int.from_bytes(b"0" * 8)
_DIGITS_END = 64  # in the room where a number is spelled, with zeros before it


def _eight_digits(number: Int) -> Word:
    """One in each byte, the first lowest. Each step halves all the groups at once."""
    high = number.quotient(10_000)
    fours = high.word() | (number - high * 10_000).word() << 32
    hundreds = fours * 10486 >> 20 & 0x0000007F0000007F
    twos = hundreds | (fours - hundreds * 100) << 16
    tens = twos * 103 >> 10 & 0x000F000F000F000F
    return tens | (twos - tens * 10) << 8


def _by_eight_digits(number: Int) -> Iterator[Int]:
    """The lowest first. A wide number is divided 32 bits at a time, as a processor can."""
    limbs = [number] if number.bits <= 64 else [number >> at & 2**32 - 1 for at in (96, 64, 32, 0)]
    while True:
        remainder = number.code.int(0)
        for at, limb in enumerate(limbs):
            limbs[at] = (part := (remainder << 32) + limb).quotient(10**8)
            remainder = (part - limbs[at] * 10**8).within(0, 10**8 - 1)
        yield remainder


def digits_of(number: Int, least: Int | int = 1) -> Bytes:
    """Of a number from 0 to 2^128 - 1, with zeros before it to make at `least` so many, up to 64."""
    code = number.code
    room, count = code.stack(_DIGITS_END + 64), code.int(0)
    with code.once():
        room.fill(ord("0"), code.int(_DIGITS_END))
    for done, remainder in zip(range(0, len(str(number.high)), 8), _by_eight_digits(number), strict=False):
        group = _eight_digits(remainder)
        (room + (_DIGITS_END - 8 - done)).store(group | _ZEROS)
        count = code.select(group.equals(0), count, done + 8 - (group.trailing_zeros() >> 3))
    count = count.greatest(least)
    return Bytes(room + (_DIGITS_END - count), count)


def hexadecimal(four: Word, first_letter: str) -> Word:
    """The eight digits of the lowest four bytes."""
    spread = (four | four << 16) & 0x0000FFFF0000FFFF
    spread = (spread | spread << 8) & 0x00FF00FF00FF00FF
    digits = (spread >> 4 | spread << 8) & 0x0F0F0F0F0F0F0F0F
    letters = digits + 0x0606060606060606 >> 4 & 0x0101010101010101
    return digits + 0x3030303030303030 + letters * (ord(first_letter) - ord("9") - 1)


def magnitude(attempt: Attempt, number: Int) -> Int:
    return abs(attempt.require_within(number, 1 - 2**63, 2**63 - 1))


class Output:
    """The room has 64 bytes to spare after the longest text that is written."""

    def __init__(self, start: Pointer) -> None:
        self.code, self._start = start.code, start
        self.size = self.code.counter(0, 0, 2**31 - 1)

    @staticmethod
    def of(attempt: Attempt, longest: Int | int) -> Output:
        """For the attempt's result."""
        return Output(attempt.room(attempt.code.int(0) + longest))

    @property
    def end(self) -> Pointer:
        return self._start + self.size.value

    @property
    def written(self) -> Bytes:
        return Bytes(self._start, self.size.value)

    def word(self, word: Word, count: Int | int) -> None:
        """Its lowest bytes."""
        self.end.store(word)
        self.size.value += count

    def byte(self, byte: Int) -> None:
        self.word(byte.word(), 1)

    def character(self, point: Int) -> None:
        """In UTF-8."""
        code = self.code
        more = sum(((point >= first).to_int() for first in (0x80, 0x800, 0x10000)), code.int(0))
        lead = code.word(0xF0E0C000) >> 8 * more | point.word() >> 6 * more
        self.word(lead, 1)
        with code.count(0, more) as done:
            self.word(point.word() >> 6 * (more - done - 1) & 0x3F | 0x80, 1)

    def literal(self, text: str) -> None:
        data = text.encode()
        for first in range(0, len(data), 8):
            part = data[first : first + 8]
            self.word(self.code.word(int.from_bytes(part, "little")), len(part))

    def mark_if(self, condition: Bool, mark: str) -> None:
        self.word(self.code.word(ord(mark)), condition.to_int())

    def repeat(self, mark: str, count: Int) -> None:
        """`count` is not negative."""
        self.end.fill(ord(mark), count)
        self.size.value += count

    def text(self, text: Bytes) -> None:
        text.copy_to(self.end)
        self.size.value += text.length

    def fixed(self, number: Int, width: int) -> None:
        """A number that is not negative and has at most `width` digits, with zeros before it."""
        number = number.within(0, 10**width - 1)
        if width <= 2:
            tens = number * 103 >> 10
            self.word((tens.word() | (number - tens * 10).word() << 8 | _ZEROS) >> 8 * (2 - width), width)
        elif width <= 8:
            self.word((_eight_digits(number) | _ZEROS) >> 8 * (8 - width), width)
        else:
            self.text(digits_of(number, width))

    def decimal(self, number: Int, places: int, *, least_whole: int = 1, grouped: bool = False) -> None:
        """`number / 10 ** places`, which is not negative. If `grouped`, commas part the thousands."""
        digits = digits_of(number, places + least_whole)
        whole = digits.slice(0, digits.length - places)
        if grouped:
            with self.code.count(0, whole.length) as at:
                self.mark_if((at > 0) & (whole.length - at).remainder(3).equals(0), ",")
                self.byte(whole[at])
        else:
            self.text(whole)
        if places:
            self.literal(".")
            self.text(digits.slice(whole.length, self.code.int(places)))

    def drop_zeros(self) -> None:
        """Those at the end, which follow something else."""
        with self.code.loop() as loop:
            loop.exit_unless(self.written[self.size.value - 1].equals(ord("0")))
            self.size.value -= 1
