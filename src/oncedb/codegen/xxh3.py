"""The 64-bit xxh3 hash in generated code, for whole kilobytes, so that a loop can do more with each."""

from __future__ import annotations

from oncedb.codegen import simd
from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Bool, Word

ROUND = 1024  # bytes

# The constants are those of the xxHash specification.
_SECRET = bytes.fromhex(
    "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07dccff7221"
    "b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
    "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac8334d3ebc3c581a0fffa1363eb"
    "170ddd51b7f0da49d316552629d4689e2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
)
_PRIMES_32 = 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D
_PRIMES_64 = (
    0x9E3779B185EBCA87,
    0xC2B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
)
_AVALANCHE = 0x165667919E3779F9
_FIRST_STATE = _PRIMES_32[2], *_PRIMES_64[:4], _PRIMES_32[1], _PRIMES_64[4], _PRIMES_32[0]
_STRIPE, _LANES = 64, 8
_SCRAMBLING_KEY, _MERGING_KEY = 128, 11  # where in the secret they start

# For `Hash`: the secret, and then the accumulators as they start.
TABLE = _SECRET + b"".join(word.to_bytes(8, "little") for word in _FIRST_STATE)


class Hash:
    def __init__(self, table: Pointer, seed: Word) -> None:
        """`table` points to `TABLE`."""
        code = self._code = seed.code
        self._like, self._secret = seed.with_lanes(_LANES), code.stack(len(_SECRET))
        with code.count(0, code.int(len(_SECRET)), 16) as at:
            (self._secret + at).store((table + at).load_word() + seed)
            (self._secret + at + 8).store((table + at + 8).load_word() - seed)
        self._state = code.variable((table + len(_SECRET)).load(self._like))

    def add(self, data: Pointer, is_last: Bool, ahead: int) -> None:
        """Takes in `ROUND` bytes, and prefetches those that lie `ahead` of them."""
        code, state, like = self._code, self._state, self._like
        last_stripe = code.select(is_last, code.int(ROUND - _STRIPE), code.int(ROUND))
        with code.count(0, code.int(ROUND), _STRIPE) as at:
            (data + at + ahead).prefetch()
            words = (data + at).load(like)
            keyed = words ^ (self._secret + ((at >> 3) + at.equals(last_stripe).to_int())).load(like)
            state.value += simd.swap_neighbours(words) + (keyed & 2**32 - 1) * (keyed >> 32)
        with code.when(~is_last):
            mixed = state.value
            state.value = (mixed ^ (mixed >> 47) ^ (self._secret + _SCRAMBLING_KEY).load(like)) * _PRIMES_32[
                0
            ]

    def finish(self, length: int) -> Word:
        code = self._code
        (words := code.stack(_STRIPE)).store(
            self._state.value ^ (self._secret + _MERGING_KEY).load(self._like)
        )
        total = code.variable(code.word(length * _PRIMES_64[0]))
        with code.count(0, code.int(_STRIPE), 16) as at:
            total.value += (words + at).load_word().folded_product((words + at + 8).load_word())
        hashed = total.value
        hashed = (hashed ^ (hashed >> 37)) * _AVALANCHE
        return hashed ^ (hashed >> 32)
