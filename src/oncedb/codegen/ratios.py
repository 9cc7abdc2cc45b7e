"""The float nearest to a ratio of integers, of any width."""

from __future__ import annotations

from oncedb.codegen.numbers import Float, Int

_DIGITS = {32: 24, 64: 53}  # binary ones, of a float of so many bits
_PART_BITS = 62
_SLACK = 1 << 10  # more than a quotient of 56 bits is off by, when it is guessed from rough floats


def nearest_ratio(dividend: Int, divisor: Int | int, bits: int = 64) -> Float:
    """Rounded once. The divisor is positive wherever the result matters."""
    code, limit = dividend.code, 1 << _DIGITS[bits]
    divisor = divisor if isinstance(divisor, Int) else code.int(divisor)
    if (known := divisor.constant) == 1:
        return dividend.to_float(bits)
    # Of two floats that are exact, the processor's quotient is the nearest.
    inexact = dividend.outside(-limit, limit)
    if known is None:
        inexact |= divisor > limit
    elif known // (known & -known) > limit:
        inexact = ~dividend.equals(0)

    def quick() -> Float:
        below = code.float(known, bits) if known else divisor.within(0, limit).to_float(bits)
        return dividend.within(-limit, limit).to_float(bits) / below

    if inexact.constant is False:
        return quick()
    done = code.junction()
    with code.when(inexact, rare=True):
        size = _corrected_guess(abs(dividend), divisor.greatest(1), bits)
        done.arrive(code.select(dividend < 0, -size, size))
    return done.finish(quick())


def _corrected_guess(dividend: Int, divisor: Int, bits: int) -> Float:
    """Guesses the quotient's first 56 bits, and mends them by the remainder. Wide division is slower."""
    code = dividend.code
    guess = _roughly(dividend.greatest(1)) / _roughly(divisor)
    digits, exponent = guess.parts()
    digits, exponent = digits * 8 - _SLACK, exponent - 3
    # Scaled so that their quotient has those 56 bits.
    above = dividend.shifted((-exponent).greatest(0), max(dividend.high, divisor.high << 57))
    below = divisor.shifted(exponent.greatest(0), max(divisor.high, dividend.high >> 54))
    rest = (above - digits * below).within(0, 2 * _SLACK * below.high)
    missing = (_roughly(rest) / _roughly(below) + 0.5).to_int(0, 2 * _SLACK)
    excess = rest - missing * below
    # A last bit says on which side the quotient lies, which settles a seeming tie.
    marked = (digits + missing) * 2 + (excess > 0).to_int() - (excess < 0).to_int()
    unit = ((exponent - 1 + 1023).word() << 52).as_float()  # 2 ** (exponent - 1)
    size = (marked.to_float(bits).resize(64) * unit).resize(bits)
    return code.select(dividend.equals(0), code.float(0.0, bits), size)


def _roughly(number: Int) -> Float:
    """Within a few units of the last place. The number is not negative."""
    if number.constant is not None:
        return number.code.float(float(number.constant))
    if number.high < 2**63:
        return number.to_float()
    low = number.word() & (1 << _PART_BITS) - 1
    return _roughly(number >> _PART_BITS) * 2.0**_PART_BITS + low.to_int().to_float()
