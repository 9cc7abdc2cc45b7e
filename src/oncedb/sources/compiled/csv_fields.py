"""Finds the fields of CSV as RFC 4180 has it, 64 bytes at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from oncedb.codegen import Bool, Buffer, Bytes, Code, Int, Junction, Pointer, Word, simd
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array
from oncedb.sources.compiled import SLACK
from oncedb.sources.compiled.cutting import Cut, cutting

_NO_QUOTE = 0xFF  # which UTF-8 never has
_LINE_FEED, _RETURN, _SPACE, _TAB = b"\n\r \t"
_POSITIONS = -1, 2**31 - 1


def record_end(buffer: bytes, size: int, delimiter: bytes, quote: bytes) -> int | None:
    """Of the last whole record, or 0. None if a quote or a line end is unusual."""
    end = _record_end(buffer, size, ord(delimiter), ord(quote) if quote else _NO_QUOTE)
    return None if end < 0 else end


class Fields:
    """Of whole records of one width."""

    def __init__(self, buffer: bytes, ends: Array, rows: int, width: int, quote: int) -> None:
        self._buffer, self._ends, self.rows, self._width, self._quote = buffer, ends, rows, width, quote

    @staticmethod
    def of(
        buffer: bytes, size: int, delimiter: bytes, quote: bytes, width: int, header: bytes
    ) -> Fields | None:
        """None also if a row has another width, is empty but for delimiters, or repeats the header."""
        ends, mark = np.empty(size + 2 + simd.LANES, np.int32), ord(quote) if quote else _NO_QUOTE
        table, padded = simd.bit_positions(), header + bytes(SLACK)
        rows = _split(buffer, size, ord(delimiter), mark, width, padded, len(header), ends, table)
        return None if rows < 0 else Fields(buffer, ends, rows, width, mark)

    def columns(self, positions: Sequence[int], trims: bool) -> list[tuple[pa.Array, Array]]:
        """The text of each, and which of its values had quotes."""
        cut, padding = Cut(len(positions), self.rows, len(self._buffer)), _SPACE if trims else _NO_QUOTE
        wanted = np.array(positions, np.int64), len(positions)
        _cut(self._buffer, self._ends, self._width, self.rows, *wanted, self._quote, padding, *cut.arrays)
        return [(cut.text(column), cut.flags[column]) for column in range(len(positions))]


@contextmanager
def _marks(
    data: Pointer, size: Int, delimiter: Int, quote: Int, done: Junction, *, is_whole: bool
) -> Iterator[tuple[Int, Word, Word]]:
    """For each 64 bytes their start, and their delimiters and line feeds outside quotes."""
    code = data.code
    in_quotes, had_close, had_return = (code.variable(code.word(0)) for _ in range(3))
    had_border = code.variable(code.word(1))
    with code.count(0, size, simd.LANES) as at:
        lanes, present = (data + at).load_int(1, lanes=simd.LANES), code.low_bits(size - at)
        quotes, delimiters, feeds, returns = (
            lanes.equals(byte).mask() & present
            for byte in (_signed(quote), _signed(delimiter), _LINE_FEED, _RETURN)
        )
        inside = simd.between_pairs(quotes) ^ in_quotes.value
        borders, closes, returns = delimiters | feeds | quotes, quotes & ~inside, returns & ~inside
        wrong = quotes & inside & ~(borders << 1 | had_border.value)
        wrong |= (closes << 1 | had_close.value) & ~(borders | returns)
        wrong |= (returns << 1 | had_return.value) & ~feeds
        with code.when(~(wrong & present).equals(0), rare=True):
            done.arrive(code.int(-1))
        in_quotes.value = code.word(0) - (inside >> 63)
        had_border.value, had_close.value, had_return.value = borders >> 63, closes >> 63, returns >> 63
        yield at, delimiters & ~inside, feeds & ~inside
    if is_whole:
        with code.when(~in_quotes.value.equals(0) | _byte(data + (size - 1)).equals(_RETURN)):
            done.arrive(code.int(-1))


@Procedure
def _record_end(code: Code, data: Pointer, size: Int, delimiter: Int, quote: Int) -> Int:
    done, start, last = code.junction(), code.counter(0), code.variable(code.word(0))
    with _marks(data, size, delimiter, quote, done, is_whole=False) as (at, _, feeds):
        start.value = code.select(feeds.equals(0), start.value, at)
        last.value = code.select(feeds.equals(0), last.value, feeds)
    end = code.counter(0)
    with code.set_bits(last.value) as bit:
        end.value = start.value + bit + 1
    return done.finish(end.value)


@Procedure
def _split(
    code: Code,
    data: Pointer,
    size: Int,
    delimiter: Int,
    quote: Int,
    width: Int,
    header: Pointer,
    header_size: Int,
    found: Pointer,
    table: Pointer,
) -> Int:
    """`found` gets -1 and then the end of each field. Returns the number of rows. `size` is not 0."""
    done, ends = code.junction(), Buffer(found, 4, *_POSITIONS)
    count, rows = code.counter(1), code.counter(0)
    ends[0] = code.int(-1)
    with _marks(data, size, delimiter, quote, done, is_whole=True) as (at, delimiters, feeds):
        count.value = simd.append_rows(code, ends, count.value, delimiters | feeds, at, table)
        rows.value += feeds.count_ones()
    with code.when(~_byte(data + (size - 1)).equals(_LINE_FEED)):
        ends[count.value] = size
        count.value, rows.value = count.value + 1, rows.value + 1
    width = width.within(1, 2**20)
    with code.when(~(rows.value.within(0, 2**31) * width + 1).equals(count.value)):
        done.arrive(code.int(-1))
    with code.count(0, rows.value.within(0, 2**31)) as row:
        start, end = ends[row * width] + 1, ends[(row + 1) * width]
        line = Bytes(data + start, _without_return(data, start, end) - start)
        is_odd = ((end < size) & ~_byte(data + end).equals(_LINE_FEED)) | _starts_with_mark(line)
        with code.when(is_odd, rare=True):
            done.arrive(code.int(-1))
        with code.when(line.length.equals(header_size)), code.when(line.equals(Bytes(header, line.length))):
            done.arrive(code.int(-1))
        place = code.counter(0)
        with code.loop() as loop:
            with code.when(place.value >= line.length, rare=True):
                done.arrive(code.int(-1))
            byte = line[place.value]
            loop.exit_unless(byte.equals(delimiter) | byte.equals(_SPACE) | byte.equals(_TAB))
            place.value += 1
    return done.finish(rows.value)


@Procedure
def _cut(
    code: Code,
    data: Pointer,
    found: Pointer,
    width: Int,
    rows: Int,
    positions: Pointer,
    columns: Int,
    quote: Int,
    padding: Int,
    room: Pointer,
    starts: Pointer,
    offsets: Pointer,
    quoted: Pointer,
) -> Int:
    def span(column: Int) -> Callable[[Int], tuple[Int, Int]]:
        ends = Buffer(found.plus(Buffer(positions, 8, 0, 2**20)[column], 4), 4, *_POSITIONS)
        return lambda row: (ends[(at := row * width.within(1, 2**20))] + 1, ends[at + 1])

    start, end = code.counter(0), code.counter(0)
    with cutting(columns, rows, span, room, starts, offsets, quoted) as (_, start.value, end.value, target):
        first, last = _byte(data + start.value), _byte(data + (end.value - 1).greatest(0))
        with code.when((first <= _SPACE) | (last <= _SPACE) | first.equals(quote), rare=True):
            end.value = _without_return(data, start.value, end.value)
            with code.choice((start.value < end.value) & first.equals(quote)) as (within_quotes, bare):
                with within_quotes:
                    target.flag.store_int(1, code.int(1))
                    start.value, end.value = start.value + 1, end.value - 1
                    with code.loop() as loop:  # up to each doubled quote, or for a gulp
                        gulp = (data + start.value).load_int(1, lanes=32)
                        at = gulp.equals(_signed(quote)).mask().trailing_zeros()
                        loop.exit_if((start.value + at).equals(end.value) & (at < 32))
                        target.copy(Bytes(data + start.value, (at + 1).least(32)))
                        start.value += code.select(at < 32, at + 2, code.int(32))
                with bare:
                    for edge, step, before in ((start, 1, 0), (end, -1, 1)):
                        with code.loop() as loop:
                            loop.exit_if(start.value >= end.value)
                            loop.exit_unless(_byte(data + (edge.value - before)).equals(padding))
                            edge.value += step
        target.copy(Bytes(data + start.value, end.value - start.value))
    return rows


def _byte(place: Pointer) -> Int:
    return place.load_int(1, 0, 255)


def _signed(byte: Int) -> Int:
    return ((byte.within(0, 255) ^ 128) - 128).within(-128, 127)


def _without_return(data: Pointer, start: Int, end: Int) -> Int:
    return end - ((start < end) & _byte(data + (end - 1).greatest(0)).equals(_RETURN)).to_int()


def _starts_with_mark(line: Bytes) -> Bool:
    """Of byte order, as a header may where files were joined."""
    return (line.start.load_word() & 0xFFFFFF).equals(0xBFBBEF)
