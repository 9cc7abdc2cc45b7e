"""Strings in generated code. At least 64 readable bytes follow every one, so they are read in gulps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oncedb.codegen.memory import Pointer
from oncedb.codegen.numbers import Bool, Int, Word
from oncedb.data_classes import dataclass

if TYPE_CHECKING:
    from oncedb.codegen.code import Code

MAX_LENGTH = 2**31 - 1
_GULP = 32


@dataclass(eq=False)
class Bytes:
    start: Pointer
    length: Int

    @property
    def code(self) -> Code:
        return self.start.code

    def __getitem__(self, index: Int | int) -> Int:
        return (self.start + index).load_int(1, 0, 255)

    def slice(self, first: Int | int, length: Int | None = None) -> Bytes:
        """Both are in bytes and lie within the string; without a length, the rest of it."""
        length = self.length - first if length is None else length
        return Bytes(self.start + first, length.within(0, MAX_LENGTH))

    def gulp(self, index: Int | int, lanes: int = _GULP) -> Int:
        """`lanes` signed bytes from `index` on, whether or not the string ends before."""
        return (self.start + index).load_int(1, lanes=lanes)

    def _first_difference(self, other: Bytes, length: Int) -> Int:
        """An index at or past `length` if the first `length` bytes agree."""
        code = self.code
        if length.high <= _GULP:
            return (~self.gulp(0).equals(other.gulp(0))).mask().trailing_zeros()
        index = code.counter(0)
        with code.loop() as loop:
            at = index.value
            same = (~self.gulp(at).equals(other.gulp(at))).mask().trailing_zeros().least(_GULP)
            index.value = at + same
            loop.exit_if((same < _GULP) | (at + same >= length))
        return index.value

    def equals(self, other: Bytes) -> Bool:
        shorter = self.length.least(other.length)
        return self.length.equals(other.length) & (self._first_difference(other, shorter) >= shorter)

    def starts_with(self, prefix: Bytes) -> Bool:
        shorter = self.length.least(prefix.length)
        return self._first_difference(prefix, shorter).least(shorter) >= prefix.length

    def ends_with(self, suffix: Bytes) -> Bool:
        return self.slice((self.length - suffix.length).greatest(0)).starts_with(suffix)

    def compare(self, other: Bytes) -> Int:
        """Negative, zero or positive, in the order of the bytes."""
        shorter = self.length.least(other.length)
        at = self._first_difference(other, shorter)
        return self.code.select(at < shorter, self[at] - other[at], self.length - other.length)

    def find(self, needle: Bytes) -> Int:
        """The index of the first occurrence, or -1.

        Tests the needle's first, middle and last byte at 64 positions at once, and the rest only there.
        """
        code, done = self.code, self.code.junction()
        with code.when(needle.length.equals(0)):
            done.arrive(code.int(0))
        probes = (code.int(0), needle.length >> 1, needle.length - 1)
        wanted = [(needle.start + probe).load_int(1) for probe in probes]
        starts = self.length - needle.length + 1
        with code.count(0, starts, 64) as first:
            here = self.slice(first)
            a, b, c = (here.gulp(probe, 64).equals(byte) for probe, byte in zip(probes, wanted, strict=True))
            with code.set_bits((a & b & c).mask() & code.low_bits(starts - first)) as offset:
                candidate = Bytes(here.start + offset, needle.length)
                with code.when(candidate._first_difference(needle, needle.length) >= needle.length):
                    done.arrive((first + offset).within(0, MAX_LENGTH))
        return done.finish(code.int(-1))

    def word(self, index: Int | int = 0) -> Word:
        """Eight bytes from `index` on, with zeros for those past the end."""
        return (self.start + index).load_word() & self.code.low_bits((self.length - index) * 8)

    def hash(self, seed: Word) -> Word:
        state = self.code.variable(seed + self.length)
        with self.code.count(0, self.length, 8) as index:
            state.value = state.value.mix(self.word(index))
        return state.value

    def copy_to(self, target: Pointer) -> Bytes:
        """May overwrite the 32 bytes at `target` even if the string is shorter."""
        with self.code.choice(self.length <= _GULP) as (short, long):
            with short:
                target.store(self.gulp(0))
            with long:
                target.copy_from(self.start, self.length)
        return Bytes(target, self.length)
