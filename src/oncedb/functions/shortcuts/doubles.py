"""Exact conversions between DOUBLEs and decimal digits."""

from __future__ import annotations

import functools

import numpy as np

from oncedb.codegen import Bool, Float, Int, Pointer, Word
from oncedb.columns.vectors import Array
from oncedb.functions.shortcuts.attempts import Attempt
from oncedb.functions.shortcuts.writing import Output, digits_of

LONGEST_DOUBLE = len("-1.7976931348623157e+308")
MOST_EXACT_POWER = 22  # of ten, in a DOUBLE

_FURTHEST = 324  # of the powers of ten that are tabulated
_EXACT_POWERS = np.array([float(10**n) for n in range(MOST_EXACT_POWER + 1)])
_FRACTION_BITS = 2**52 - 1


@functools.cache
def leading_bits(*, rounded_up: bool) -> Array:
    """The first 128 bits of each power of ten: the high word, then the low."""
    words = []
    for exponent in range(-_FURTHEST, _FURTHEST + 1):
        power = 10 ** abs(exponent)
        size = power.bit_length()
        bits, rest = divmod(power << 128, 1 << size) if exponent >= 0 else divmod(1 << size + 127, power)
        words += divmod(bits + (rounded_up and rest > 0), 2**64)
    return np.array(words, np.uint64)


def _power(table: Pointer, exponent: Int) -> tuple[Word, Word]:
    entry = table.plus(exponent + _FURTHEST, 16)
    return entry.load_word(), (entry + 8).load_word()


def _product(a: Word, b: Word) -> tuple[Word, Word]:
    """The high half and the low."""
    return a.folded_product(b) ^ (a * b), a * b


def _times(number: Word, power: tuple[Word, Word]) -> tuple[Word, Word]:
    """The first two of the product's three words."""
    high, low = _product(number, power[0])
    middle = low + _product(number, power[1])[0]
    return high + (middle < low).to_int(), middle


def is_signed(value: Float) -> Bool:
    return value.word().to_int() < 0


def nearest_double(attempt: Attempt, digits: Int, exponent: Int) -> Float:
    """To `digits * 10 ** exponent`. See Lemire, "Number parsing at a gigabyte per second" (2021)."""
    code, done = attempt.code, attempt.code.junction()
    with code.when((digits <= 2**53) & (abs(exponent) <= MOST_EXACT_POWER)):  # so rounded only once
        power, exact = attempt.table(_EXACT_POWERS).plus(abs(exponent), 8).load_float(8), digits.to_float()
        done.arrive(code.select(exponent < 0, exact / power, exact * power))
    attempt.require(digits > 0)
    exponent = attempt.require_within(exponent, -_FURTHEST, _FURTHEST)
    unrounded = (digits.word() & ~(digits.word() >> 1)).to_int().to_float()  # has the same first bit
    zeros = (11 - unrounded.parts()[1]).within(1, 63)
    high, middle = _times(
        digits.word() << zeros, _power(attempt.table(leading_bits(rounded_up=False)), exponent)
    )
    first_bit = (high >> 63).to_int(0, 1)
    kept, dropped = high >> (first_bit + 9), high & 511
    may_carry = dropped.equals(511) & ~(middle < -2)
    may_be_halfway = dropped.equals(0) & middle.equals(0) & (kept & 3).equals(1)
    attempt.require(~(may_carry | may_be_halfway))
    biased = attempt.require_within((exponent * 217_706 >> 16) + 1086 + first_bit - zeros, 1, 2045)
    return done.finish((((biased - 1).word() << 52) + ((kept + 1) >> 1)).as_float())


def shortest_digits(value: Float, powers: Pointer) -> tuple[Int, Int]:
    """The fewest that give a finite number but 0 back, perhaps with zeros after them; and their exponent.

    `powers` are the `leading_bits`, rounded up. By Giulietti, "The Schubfach way to render doubles" (2020).
    """
    code, (bits, binary) = value.code, value.parts()
    bits, binary = bits - binary.equals(-1075).to_int() * 2**52, binary.greatest(-1074).within(-1074, 971)
    is_uneven = ((value.word() & _FRACTION_BITS).equals(0) & (binary > -1074)).to_int()  # nearer below
    exponent = (binary * 1_262_611 - is_uneven * 524_031) >> 22
    shift, power = binary + (-exponent * 1_741_647 >> 19) + 1, _power(powers, -exponent)

    def scaled(quarters: Int) -> Int:
        high, middle = _times(quarters.word() << shift, power)
        return (high | (code.word(1) < middle).to_int()).to_int(0, 2**60)

    lower, upper = scaled(bits * 4 - 2 + is_uneven) + (bits & 1), scaled(bits * 4 + 2) - (bits & 1)
    exact = scaled(bits * 4)
    digits = ((exact + 1 + (exact >> 2 & 1)) >> 2).within(0, 10**17)
    for step in (1, 10):  # the one neighbour that gives the number back, if just one does
        below = exact.quotient(4 * step) * step
        fits_below, fits_above = lower <= below * 4, (below + step) * 4 <= upper
        digits = code.select(fits_below ^ fits_above, below + fits_above.to_int() * step, digits)
    return digits, exponent


def write_double(attempt: Attempt, output: Output, value: Float) -> None:
    """Without its sign, as CAST spells it."""
    code = attempt.code
    with code.loop() as spelling:
        with code.when(value.equals(0.0)):
            output.literal("0.0")
            spelling.exit()
        attempt.require_within(value.parts()[1], -1074, 971)
        number, exponent = shortest_digits(value, attempt.table(leading_bits(rounded_up=True)))
        digits = digits_of(number)
        point = digits.length + exponent
        is_scientific = point.outside(-3, 16)
        whole = code.select(is_scientific, code.int(1), point.greatest(0)).within(0, 16)
        output.mark_if(whole.equals(0), "0")
        output.text(digits.slice(0, whole))  # there are 16 digits or more
        before = output.size.value
        output.word(
            code.word(int.from_bytes(b".000", "little")), 1 + (whole - point) * whole.equals(0).to_int()
        )
        output.text(digits.slice(whole, (digits.length - whole).within(0, 32)))
        output.drop_zeros()
        is_whole = output.size.value.equals(before + 1)
        with code.when(~is_scientific):
            output.mark_if(is_whole, "0")
            spelling.exit()
        output.size.value -= is_whole.to_int()
        output.literal("e")
        output.byte(code.select(point > 0, code.int(ord("+")), code.int(ord("-"))))
        output.text(digits_of(abs(point - 1), 2))
        spelling.exit()


def rounded_to(attempt: Attempt, value: Float, places: int) -> Int:
    """The size of `value * 10 ** places`, rounded once, with halves going to the even neighbour."""
    code, power = attempt.code, attempt.code.float(float(10**places))
    scaled = abs(value) * power
    attempt.require(scaled < 2.0**52)
    missed, nearest = abs(value).times_plus(power, -scaled), scaled.apply("roundeven")
    only_seems_half = abs(scaled - nearest).equals(0.5) & ~missed.equals(0.0)
    true = code.select(missed > 0.0, scaled + 0.5, scaled - 0.5)
    return code.select(only_seems_half, true, nearest).to_int(0, 2**52)
