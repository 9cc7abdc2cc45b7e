"""MD5 (RFC 1321), SHA-1 and SHA-256 (FIPS 180-4). A 32-bit word is the low half of a `Word`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from oncedb.codegen import Buffer, Bytes, Int, Pointer, Word
from oncedb.functions.shortcuts.attempts import Attempt, shortcut
from oncedb.functions.shortcuts.writing import Output, hexadecimal

_LOW = 2**32 - 1
_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)
_MD5_TURNS = ((7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21))
_MD5_MIXES: tuple[Callable[[Word, Word, Word], Word], ...] = (
    lambda b, c, d: d ^ (b & (c ^ d)),
    lambda b, c, d: c ^ (d & (b ^ c)),
    lambda b, c, d: b ^ (c ^ d),
    lambda b, c, d: c ^ (b | ~d),
)
_MD5_ORDERS = ((0, 1), (1, 5), (5, 3), (0, 7))  # of each round: its first word, and the step to the next
_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, math.isqrt(n) + 1))]
_SHA256_START = [math.isqrt(prime << 64) & _LOW for prime in _PRIMES[:8]]
_SHA256_CONSTANTS = np.array([int(prime ** (1 / 3) % 1 * 2**32) for prime in _PRIMES], np.uint32)

# Takes the state and the words of a block, which have room for 80, and gives what to add to the state.
_Compress = Callable[[Attempt, Sequence[Word], Buffer], Sequence[Word]]


def _turned(word: Word, left: int) -> Word:
    return word << left | (word & _LOW) >> 32 - left


def _digest(attempt: Attempt, text: Bytes, start: Sequence[int], compress: _Compress) -> list[Word]:
    """Its words, each with its first byte lowest. All but MD5 put a word's highest byte first."""
    code, is_md5 = attempt.code, compress is _md5_block
    state, block = [code.variable(code.word(each)) for each in start], code.stack(4 * 80)
    with code.count(0, text.length + 9, 64) as first:
        with code.count(0, code.int(64), 8) as at:
            left = text.length - first - at
            mark = code.select(left.word() < 8, code.word(0x80) << (left * 8 & 63), code.word(0))
            pair = text.word((first + at).least(text.length)) | mark
            (block + at).store(pair if is_md5 else _halves_swapped(pair.swap_bytes()))
        with code.when(text.length - first < 56):
            bits = (text.length * 8).word()
            (block + 56).store(bits if is_md5 else _halves_swapped(bits))
        changes = compress(attempt, [each.value for each in state], _words(block))
        for each, change in zip(state, changes, strict=True):
            each.value = each.value + change & _LOW
    return [each.value if is_md5 else each.value.swap_bytes() >> 32 for each in state]


def _words(start: Pointer) -> Buffer:
    return Buffer(start, 4, 0, _LOW)


def _halves_swapped(word: Word) -> Word:
    return word << 32 | word >> 32


def _md5_block(attempt: Attempt, state: Sequence[Word], words: Buffer) -> Sequence[Word]:
    a, b, c, d = state
    for step in range(64):
        first, stride = _MD5_ORDERS[step // 16]
        total = a + words[(first + stride * step) % 16] + int(abs(math.sin(step + 1)) * 2**32)
        a, b, c, d = (
            d,
            b + _turned(total + _MD5_MIXES[step // 16](b, c, d), _MD5_TURNS[step // 16][step % 4]),
            b,
            c,
        )
    return a, b, c, d


def _sha1_block(attempt: Attempt, state: Sequence[Word], words: Buffer) -> Sequence[Word]:
    a, b, c, d, e = state
    for step in range(80):
        if step >= 16:
            earlier = words[step - 3] ^ words[step - 8] ^ words[step - 14] ^ words[step - 16]
            words[step] = _turned(earlier.word(), 1).to_int()
        mixed = d ^ (b & (c ^ d)) if step < 20 else (b & c) | (d & (b | c)) if 40 <= step < 60 else b ^ c ^ d
        constant = math.isqrt((2, 3, 5, 10)[step // 20] << 60)
        a, b, c, d, e = e + words[step] + constant + mixed + _turned(a, 5), a, _turned(b, 30), c, d
    return a, b, c, d, e


def _turns(word: Word, *rights: int) -> Word:
    """Turned right by each count, and all combined."""
    twice = word & _LOW | word << 32
    result = twice >> rights[0]
    for right in rights[1:]:
        result ^= twice >> right
    return result


def _sha256_block(attempt: Attempt, state: Sequence[Word], words: Buffer) -> Sequence[Word]:
    code, constants = attempt.code, _words(attempt.table(_SHA256_CONSTANTS))
    with code.count(16, code.int(64)) as step:
        far, near = words[step - 15].word(), words[step - 2].word()
        mixed = (_turns(far, 7, 18) ^ far >> 3) + (_turns(near, 17, 19) ^ near >> 10)
        words[step] = (mixed + words[step - 16] + words[step - 7]).to_int()
    working = [code.variable(each) for each in state]
    with code.count(0, code.int(64), 8) as first:
        a, b, c, d, e, f, g, h = (each.value for each in working)
        for step in (first + n for n in range(8)):
            total = h + constants[step] + words[step] + (g ^ (e & (f ^ g))) + _turns(e, 6, 11, 25)
            majority = (a & b) | (c & (a | b))
            a, b, c, d, e, f, g, h = total + majority + _turns(a, 2, 13, 22), a, b, c, d + total, e, f, g
        for each, value in zip(working, (a, b, c, d, e, f, g, h), strict=True):
            each.value = value
    return [each.value for each in working]


_ALGORITHMS: dict[str, tuple[Sequence[int], _Compress]] = {
    "md5": (_START[:4], _md5_block),
    "sha1": (_START, _sha1_block),
    "sha256": (_SHA256_START, _sha256_block),
}


@shortcut("md5 sha1 sha256")
def _spelled(attempt: Attempt, text: Bytes) -> Bytes:
    words = _digest(attempt, text, *_ALGORITHMS[attempt.call.name])
    output = Output.of(attempt, 8 * len(words))
    for word in words:
        output.word(hexadecimal(word, "a"), 8)
    return output.written


@shortcut("md5_number_upper md5_number_lower")
def _half_of_md5(attempt: Attempt, text: Bytes) -> Int:
    words = [word.to_int(0, _LOW) for word in _digest(attempt, text, *_ALGORITHMS["md5"])]
    low, high = words[:2] if attempt.call.name == "md5_number_upper" else words[2:]
    return low + (high << 32)
