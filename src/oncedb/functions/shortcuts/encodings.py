"""Bytes and numbers in other alphabets."""

from __future__ import annotations

import string

import numpy as np

from oncedb.codegen import Buffer, Bytes, Int
from oncedb.functions.shortcuts.attempts import Attempt, shortcut
from oncedb.functions.shortcuts.reading import hexadecimal_digit, is_alphanumeric, is_one_of
from oncedb.functions.shortcuts.writing import Output, hexadecimal

_DIGITS = string.digits + string.ascii_uppercase
_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_BASE64_VALUES = np.array([_BASE64.find(chr(byte)) for byte in range(256)], np.int8)
_MOST_DIGITS = 64


def _in_base(attempt: Attempt, number: Int, base: Int | int, least: Int | int = 1) -> Bytes:
    code = attempt.code
    digits = attempt.constant_text(_DIGITS)
    start = attempt.room(attempt.code.int(_MOST_DIGITS))
    rest, count = code.counter(attempt.require_within(number, 0, 2**63 - 1), 0, 2**63 - 1), code.counter(0)
    with code.loop() as loop:
        count.value += 1
        (start + (_MOST_DIGITS - count.value)).store_int(1, digits[rest.value.remainder(base)])
        rest.value = rest.value.quotient(base)
        loop.exit_if(rest.value.equals(0) & (count.value >= least))
    return Bytes(start + (_MOST_DIGITS - count.value), count.value.within(1, _MOST_DIGITS))


@shortcut("to_base")
def _to_base(attempt: Attempt, number: Int, base: Int, length: Int | None = None) -> Bytes:
    least = 1 if length is None else attempt.require_within(length, 0, _MOST_DIGITS)
    return _in_base(attempt, number, attempt.require_within(base, 2, len(_DIGITS)), least)


@shortcut("hex")
def _hex(attempt: Attempt, value: Bytes | Int) -> Bytes:
    if isinstance(value, Int):
        return _in_base(attempt, value, 16)
    start = attempt.room(2 * value.length)
    with attempt.code.count(0, value.length, 4) as at:
        start.plus(at, 2).store(hexadecimal(value.word(at) & 2**32 - 1, "A"))
    return Bytes(start, 2 * value.length)


@shortcut("bin")
def _bin(attempt: Attempt, value: Bytes | Int) -> Bytes:
    if isinstance(value, Int):
        return _in_base(attempt, value, 2)
    output = Output.of(attempt, 8 * value.length)
    with attempt.code.count(0, value.length) as at:
        output.word(value[at].word() * 0x8040201008040201 >> 7 & 0x0101010101010101 | 0x3030303030303030, 8)
    return output.written


@shortcut("unhex unbin")
def _from_digits(attempt: Attempt, text: Bytes) -> Bytes:
    code, bits = attempt.code, 4 if attempt.call.name == "unhex" else 1
    output, byte = Output.of(attempt, text.length), code.variable(code.word(0))
    with code.count(0, text.length) as at:
        byte.value = byte.value << bits | attempt.require_within(
            hexadecimal_digit(attempt, text[at]), 0, 2**bits - 1
        )
        output.word(byte.value, ((text.length - at - 1) * bits & 7).equals(0).to_int())
    return output.written


@shortcut("to_base64")
def _to_base64(attempt: Attempt, data: Bytes) -> Bytes:
    code = attempt.code
    output = Output.of(attempt, 2 * data.length + 4)
    digits = attempt.constant_text(_BASE64)
    with code.count(0, data.length, 3) as at:
        group = data.word(at).swap_bytes()
        for place in range(4):
            digit = digits[(group >> 58 - 6 * place & 63).to_int(0, 63)]
            output.byte(code.select(at + place <= data.length, digit, code.int(ord("="))))
    return output.written


@shortcut("from_base64")
def _from_base64(attempt: Attempt, text: Bytes) -> Bytes:
    code, output, values = attempt.code, Output.of(attempt, text.length), attempt.table(_BASE64_VALUES)
    attempt.require((text.length & 3).equals(0))
    length, bits = code.counter(text.length), code.variable(code.word(0))
    for _ in range(2):
        length.value -= ((length.value > 0) & text[(length.value - 1).greatest(0)].equals(ord("="))).to_int()
    with code.count(0, length.value) as at:
        bits.value = bits.value << 6 | attempt.require_within((values + text[at]).load_int(1), 0, 63)
        spare = 6 - 2 * (at & 3)
        output.word(bits.value >> spare, (spare < 6).to_int())
    attempt.require((bits.value & code.low_bits(2 * (text.length - length.value))).equals(0))
    return output.written


@shortcut("url_encode")
def _url_encode(attempt: Attempt, text: Bytes) -> Bytes:
    code, output = attempt.code, Output.of(attempt, 3 * text.length)
    with code.count(0, text.length) as at:
        byte = text[at]
        with code.choice(is_alphanumeric(byte) | is_one_of(byte, "-._~")) as (plain, escaped):
            with plain:
                output.byte(byte)
            with escaped:
                output.word(hexadecimal(byte.word(), "A") << 8 | ord("%"), 3)
    return output.written


@shortcut("url_decode")
def _url_decode(attempt: Attempt, text: Bytes) -> Bytes:
    code, output, at = attempt.code, Output.of(attempt, text.length), attempt.code.counter(0)
    with code.loop() as loop:
        loop.exit_if((rest := text.slice(at.value)).length <= 0)
        with code.when(~rest[0].equals(ord("%"))):
            output.byte(rest[0])
            at.value += 1
            loop.repeat()
        attempt.require(rest.length >= 3)
        high, low = (hexadecimal_digit(attempt, rest[place]) for place in (1, 2))
        output.byte(attempt.require_within(high * 16 + low, 0, 0x7F))
        at.value += 3
    return output.written


@shortcut("uuid")
def _uuid(attempt: Attempt) -> Bytes:
    output, random = Output.of(attempt, 36), Buffer(attempt.entropy(), 2, 0, 0xFFFF)
    pairs = [random[at].word() for at in range(8)]
    pairs[3], pairs[4] = pairs[3] & 0xFF0F | 0x40, pairs[4] & 0xFF3F | 0x80  # the version and the variant
    for at, pair in enumerate(pairs):
        output.literal("-" if 2 <= at <= 5 else "")
        output.word(hexadecimal(pair, "a"), 4)
    return output.written
