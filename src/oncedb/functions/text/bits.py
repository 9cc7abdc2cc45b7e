"""The functions of BIT, which is held as its digits."""

from __future__ import annotations

import re

from oncedb.errors import ConversionError, InvalidInputError, OutOfRangeError
from oncedb.functions.batches import by_row

_LONGEST = 1 << 27


@by_row(
    "bitstring",
    "VARCHAR, INTEGER -> BIT",
    "BIT, INTEGER -> BIT",
    can_raise=True,
    about="The bits, with zeros before them up to a length.",
)
def _padded(bits: str, length: int) -> str:
    if not re.fullmatch("[01]+", bits):
        raise ConversionError(f"cannot cast the text {bits!r} to BIT")
    if not len(bits) <= length <= _LONGEST:
        raise InvalidInputError(f"the length of this bitstring must be from {len(bits)} to {_LONGEST:,}")
    return bits.zfill(length)


def _within(bits: str, at: int) -> int:
    if not 0 <= at < len(bits):
        raise OutOfRangeError(f"there is no bit {at} among {len(bits)}, which count from 0")
    return at


@by_row("get_bit", "BIT, INTEGER -> INTEGER", can_raise=True, about="One bit, counting from 0 at the left.")
def _get(bits: str, at: int) -> int:
    return int(bits[_within(bits, at)])


@by_row("set_bit", "BIT, INTEGER, INTEGER -> BIT", can_raise=True, about="With one bit set to 0 or 1.")
def _set(bits: str, at: int, bit: int) -> str:
    if bit not in (0, 1):
        raise InvalidInputError(f"a bit is 0 or 1, not {bit}")
    return f"{bits[: _within(bits, at)]}{bit}{bits[at + 1 :]}"


@by_row("bit_position", "BIT, BIT -> INTEGER", about="Where the first is in the second, or 0.")
def _position(needle: str, bits: str) -> int:
    return bits.find(needle) + 1
