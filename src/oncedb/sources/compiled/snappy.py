"""Expands Snappy. Columns compress to many short pieces, on which Arrow's decoder is several times slower."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oncedb.codegen import Bool, Buffer, Bytes, Pointer

_GULP = 16
_LONGEST = 64  # of a piece that has its length in its first byte


def _meaning(tag: int) -> tuple[int, ...]:
    """Of a piece's first byte: its length; the mask and base of its distance; the least distance at which
    one gulp copies it; and all ones if it is a literal, which has no distance.
    """
    kind, length = tag & 3, (tag >> 2 & 7) + 4 if tag & 3 == 1 else (tag >> 2) + 1
    least = 2**32 if kind == 3 or length > _GULP else length * (kind > 0)
    return length, (0, 0xFF, 0xFFFF, 0)[kind], (tag >> 5 << 8) * (kind == 1), least, -(kind == 0), 0, 0, 0


TAGS = np.array(list(map(_meaning, range(256))), np.int64)


def expand(
    stored: Bytes, target: Bytes, tags: Pointer, steps: Pointer, require: Callable[[Bool], None]
) -> None:
    """Writes only within `target`, and must fill it. `steps` is room for a copy of `stored`, and its slack.

    Which kind of piece comes next is unpredictable, so a short one of any kind takes no branch.
    """
    code, source, end, room, size = stored.code, stored.start, stored.length, target.start, target.length
    read, written, length, distance = (code.counter(0) for _ in range(4))
    with code.loop() as loop:
        require(read.value < 5)
        byte = (source + read.value).load_int(1, 0, 255)
        length.value |= ((byte & 127).word() << read.value * 7).to_int(0, 2**35)
        read.value += 1
        loop.exit_if(byte < 128)
    require(length.value.equals(size))
    with code.count(0, end, 32) as at:  # how far on the next piece would be, if one began at each byte
        lanes = (source + at).load_int(1, lanes=32)
        step = code.select((lanes & 3).equals(0), ((lanes >> 2) & 63) + 2, (lanes & 3) + 1)
        (steps + at).store_int(1, step)
    with code.loop() as loop:
        loop.exit_if((at := read.value) >= end)
        word, filled = (source + at).load_word(), written.value
        tag = (source + at).load_int(1, 0, 255)
        short, mask, base, least, literal = (Buffer(tags + tag * 64, 8, -1, 2**32)[n] for n in range(5))
        back = (source + (at + 1)).load_int(8) & mask.within(0, 0xFFFF) | base
        with code.when(((back - least) | (filled - back) | (size - _GULP - filled)) < 0, rare=True):
            kind, high = tag & 3, tag >> 2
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
                for place in (filled + within for within in range(0, _LONGEST, _GULP)):
                    (room + place).store((room + (place - distance.value)).load_int(1, lanes=_GULP))
                loop.repeat()
            with code.count(filled, written.value) as each:
                (room + each).store_int(1, (room + (each - distance.value)).load_int(1))
            loop.repeat()
        earlier, given = (room + (filled - back)).word(), (source + (at + 1)).word()
        origin = Pointer.at(earlier ^ ((earlier ^ given) & literal.word()))
        (room + filled).store(origin.load_int(1, lanes=_GULP))
        read.value, written.value = at + (steps + at).load_int(1, 0, 255), filled + short
    require(read.value.equals(end) & written.value.equals(size))
