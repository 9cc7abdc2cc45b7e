"""Generated code that reads compressed text; see `columns.symbols`."""

from __future__ import annotations

from oncedb.codegen import Bytes, Int, Pointer
from oncedb.codegen.text import MAX_LENGTH
from oncedb.columns.symbols import ESCAPE, LONGEST

_AT_ONCE = 8  # codes in a word
_LENGTHS = 256 * LONGEST  # where they start in `Symbols.table`


def expand(codes: Bytes, table: Pointer, target: Pointer) -> Int:
    """Returns the length. Whatever the codes, it writes at most `LONGEST` bytes for each and one more.

    They go a word at a time. Those from an escape or the string's end on count as `ESCAPE`, which is empty.
    """
    code = codes.code
    read, written = code.counter(0), code.counter(0)
    with code.loop() as loop:
        at, size = read.value, written.value
        left = codes.length - at
        plain = codes.gulp(at, 16).equals(ESCAPE - 256).mask().trailing_zeros().least(left)
        word = (codes.start + at).load_word() | ~code.low_bits(plain * 8)
        for shift in range(0, 8 * _AT_ONCE, 8):
            symbol = ((word >> shift) & 255).to_int(0, 255)
            (target + size).store((table + symbol * LONGEST).load_word())
            size += (table + _LENGTHS + symbol).load_int(1, 0, LONGEST)
        read.value, written.value = at + _AT_ONCE, size
        with code.when(plain < left.least(_AT_ONCE), rare=True):
            (target + size).store_int(1, codes[at + plain + 1])
            read.value, written.value = at + plain + 2, size + 1
        loop.exit_if(read.value >= codes.length)
    return written.value.within(0, MAX_LENGTH)
