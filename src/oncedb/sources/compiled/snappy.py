"""Expands Snappy. Columns compress to many short pieces, on which Arrow's decoder is several times slower."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oncedb.codegen import Bool, Buffer, Code, Int, Pointer
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array
from oncedb.sources.compiled import SLACK

_GULP = 16
_LONGEST = 64  # of a piece that has its length in its first byte


def expand(stored: bytes, parts: Sequence[tuple[int, int, int, int]], target: Array) -> bool:
    """A part is a start and a length in each of the two, within them. False if any is damaged.

    Nothing is written outside the parts.
    """
    return not parts or _expand(stored + bytes(SLACK), np.array(parts, np.int64), len(parts), target) == 0


@Procedure
def _expand(code: Code, stored: Pointer, parts: Pointer, count: Int, target: Pointer) -> Int:
    done = code.junction()
    read, written, length, distance = (code.counter(0) for _ in range(4))

    def require(condition: Bool) -> None:
        with code.when(~condition, rare=True):
            done.arrive(code.int(-1))

    with code.count(0, count) as index:
        part = Buffer(parts.plus(index, 32), 8, 0, 2**32)
        source, end, room, size = stored + part[0], part[1], target + part[2], part[3]
        read.value = written.value = length.value = code.int(0)
        with code.loop() as loop:
            require(read.value < 5)
            byte = (source + read.value).load_int(1, 0, 255)
            length.value |= ((byte & 127).word() << read.value * 7).to_int(0, 2**35)
            read.value += 1
            loop.exit_if(byte < 128)
        require(length.value.equals(size))
        with code.loop() as loop:
            loop.exit_if((at := read.value) >= end)
            # Which kind comes next is unpredictable, so a short piece of any kind is copied without a branch.
            word, filled = (source + at).load_word(), written.value
            tag = (source + at).load_int(1, 0, 255)
            kind, high = tag & 3, tag >> 2
            literal, near = -kind.equals(0).to_int(), -kind.equals(1).to_int()  # all ones, or none
            short = high + 1 + (((high & 7) + 3 - high) & near)
            back = ((word >> 8) & 0xFFFF & ~(near.word() & 0xFF00)).to_int(0, 0xFFFF) | (tag >> 5 << 8) & near
            is_odd = kind.equals(3) | (short > _GULP) | (filled + _GULP > size)
            is_odd |= (((back - short) | (filled - back)) & (literal ^ -1)) < 0
            with code.when(is_odd, rare=True):
                extra = code.select(kind.equals(0), (high - 59).greatest(0), kind + kind.equals(3).to_int())
                number = ((word >> 8) & code.low_bits(extra * 8)).to_int(0, 2**32)
                length.value = code.select(kind.equals(0) & (extra > 0), number + 1, short)
                distance.value = code.select(kind.equals(3), number, back)
                read.value, written.value = at + 1 + extra, filled + length.value
                require(written.value <= size)
                with code.when(kind.equals(0)):
                    require(read.value + length.value <= end)
                    (room + filled).copy_from(source + read.value, length.value)
                    read.value += length.value
                    loop.repeat()
                require((distance.value > 0) & (distance.value <= filled))
                with code.when((distance.value >= _GULP) & (filled + _LONGEST <= size)):
                    for step in range(0, _LONGEST, _GULP):
                        earlier = room + (filled + step - distance.value)
                        (room + (filled + step)).store(earlier.load_int(1, lanes=_GULP))
                    loop.repeat()
                with code.count(filled, written.value) as each:
                    (room + each).store_int(1, (room + (each - distance.value)).load_int(1))
                loop.repeat()
            earlier, given = (room + (filled - back)).word(), (source + (at + 1)).word()
            origin = Pointer.at(earlier ^ ((earlier ^ given) & literal.word()))
            (room + filled).store(origin.load_int(1, lanes=_GULP))
            read.value, written.value = at + 1 + kind + ((high + 1) & literal), filled + short
        require(read.value.equals(end) & written.value.equals(size))
    return done.finish(code.int(0))
