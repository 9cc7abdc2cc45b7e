"""Decodes the pages of a Parquet column that is not nested, if they are plain or refer to a dictionary."""

from __future__ import annotations

import zlib
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.codegen import Bool, Buffer, Bytes, Code, Int, Junction, Pointer, Variable, simd
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array, allocate
from oncedb.sources.compiled import SLACK, snappy

CODECS = "UNCOMPRESSED", "SNAPPY", "ZSTD"  # of others Arrow does not tell whether they filled the page

# A header's numbers lie in a row by their Thrift ids: its own, and then those of the struct within it.
_IDS = 10
_KIND, _SIZE, _STORED_SIZE, _CHECKSUM = 1, 2, 3, 4
_COUNT, _ENCODING, _LEVEL_ENCODING = _IDS + 1, _IDS + 2, _IDS + 3  # of the first version
_ENCODING_2, _LEVELS_SIZE, _REPEATS_SIZE, _IS_COMPRESSED = _IDS + 4, _IDS + 5, _IDS + 6, _IDS + 7
_START = 0  # of the page's body. No field has this id
_ABSENT = -(2**40)
_DATA, _DICTIONARY, _DATA_2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8
_MOST_PAGES, _MOST_BYTES, _MOST_ROWS = 4096, 2**30, 2**27
_ROWS = 0, 2**31 - 1


class Pages(NamedTuple):
    """Row *i* holds `entries[codes[i]]`, or NULL if its code is -1."""

    # Padded bytes. For text each is the int32 position in `data` of its bytes, after their length.
    entries: Array
    entry_count: int
    bounds: tuple[int, int]  # of them, taken as integers if they have four bytes or eight
    codes: Array | None  # None if each row has the next entry
    has_nulls: bool
    data: Array


class Stored(NamedTuple):
    """A chunk as the footer describes it."""

    size: int
    expanded_size: int
    codec: str
    rows: int


def decode(stored: bytes, chunk: Stored, width: int, is_optional: bool) -> Pages | None:
    """`stored` has its slack. `width` is a value's, or 0 for text. None if unusual or damaged."""
    size, room, codec, rows = chunk
    headers = np.empty((_MOST_PAGES, 2 * _IDS), np.int64)
    if (
        not 0 < room <= _MOST_BYTES
        or rows > _MOST_ROWS
        or (pages := _headers(stored, size, headers, _MOST_PAGES)) <= 0
    ):
        return None
    data, headers = np.empty(room + SLACK, np.uint8), headers[:pages]
    if not _are_intact(stored, headers) or (
        codec == "ZSTD" and not _expand_with_arrow(stored, headers, data)
    ):
        return None
    most = min(2 * rows, room // (width or 4))
    entries, codes = allocate(most * (width or 4), np.uint8), np.empty(rows + SLACK, np.int32)
    scratch, found = np.empty(max(size, 4 * rows) + SLACK, np.uint8), np.empty(4, np.int64)
    job = stored, headers, pages, CODECS.index(codec), snappy.TAGS, data, room, width, is_optional, rows
    if (count := _decode(*job, entries, most, codes, scratch, found)) < 0:
        return None
    in_dictionary, nulls, least, greatest = found.tolist()
    used = codes[:rows] if in_dictionary or nulls else None
    return Pages(entries[: count * (width or 4)], count, (least, greatest), used, nulls > 0, data)


def _are_intact(stored: bytes, headers: Array) -> bool:
    return all(
        checksum == _ABSENT or zlib.crc32(memoryview(stored)[start : start + size]) == checksum % 2**32
        for start, _, _, size, checksum in headers[:, : _CHECKSUM + 1].tolist()
    )


def _expand_with_arrow(stored: bytes, headers: Array, data: Array) -> bool:
    """What is compressed of each page, to its place."""
    end = 0
    for header in headers.tolist():
        start, end, is_second = header[_START], end + header[_SIZE], header[_KIND] == _DATA_2
        plain = (header[_LEVELS_SIZE] if header[_IS_COMPRESSED] else header[_SIZE]) if is_second else 0
        if end > len(data) - SLACK or plain < 0:
            return False
        if (size := header[_SIZE] - plain) > 0:
            try:
                part = pa.decompress(
                    memoryview(stored)[start + plain : start + header[_STORED_SIZE]], size, "zstd"
                )
            except (OSError, pa.ArrowException):
                return False
            data[end - size : end] = np.frombuffer(part, np.uint8)
    return True


class _Cursor:
    def __init__(self, data: Pointer, done: Junction) -> None:
        self.code, self._data, self._done = data.code, data, done
        self.at: Variable[Int] = self.code.counter(0)
        self.end: Variable[Int] = self.code.counter(0)

    def require(self, condition: Bool) -> None:
        with self.code.when(~condition, rare=True):
            self._done.arrive(self.code.int(-1))

    def take(self, size: Int | int) -> Pointer:
        start = self.at.value
        self.require((start + size <= self.end.value) & (start + size >= start))
        self.at.value = start + size
        return self._data + start

    def varint(self) -> Int:
        """Only its low 32 bits."""
        value, shift = self.code.variable(self.code.word(0)), self.code.counter(0)
        with self.code.loop() as loop:
            byte = self.take(1).load_int(1, 0, 255)
            value.value |= (byte & 127).word() << shift.value.least(63)
            shift.value += 7
            loop.exit_if(byte < 128)
        return (value.value & 2**32 - 1).to_int(0, 2**32 - 1)

    def runs(self, bits: Int, count: Int, target: Pointer) -> None:
        """Parquet's mixture of repeated and bit-packed numbers. It may write 16 more than `count`."""
        code, numbers = self.code, Buffer(target, 4)
        done, starts = code.counter(0), simd.ramp(code.int(0), 8).within(0, 7) * bits
        with code.loop() as loop:
            loop.exit_if((first := done.value) >= count)
            header = self.varint()
            self.require((length := header >> 1) > 0)
            with code.choice((header & 1).equals(1)) as (packed, repeated):
                with packed:
                    wanted = (length * 8).least(count - first).within(*_ROWS)
                    source = self.take((wanted * bits + 7) >> 3)
                    with code.count(0, (wanted + 7) >> 3) as group:
                        numbers[first + group * 8] = simd.unpack_eight(source + group * bits, starts, bits)
                    done.value = first + wanted
                with repeated:
                    value = self.take(size := (bits + 7) >> 3).load_word() & code.low_bits(size * 8)
                    self.require(value < code.word(1) << bits)
                    lanes, wanted = simd.spread(value.to_int(*_ROWS), 16), length.least(count - first)
                    with code.count(first, first + wanted, 16) as row:
                        numbers[row] = lanes
                    done.value = first + wanted


@Procedure
def _headers(code: Code, data: Pointer, size: Int, found: Pointer, most: Int) -> Int:
    """They are in Thrift's compact protocol. Returns their number."""
    done, count, depth = code.junction(), code.counter(0), code.counter(0)
    cursor, ids = _Cursor(data, done), Buffer(code.stack(8 * 4), 8, 0, 2**32)
    cursor.end.value = size
    with code.loop() as pages:
        pages.exit_if(cursor.at.value >= size)
        cursor.require(count.value < most)
        header = Buffer(found.plus(count.value, 16 * _IDS), 8)
        with code.count(0, code.int(2 * _IDS)) as each:
            header[each] = code.int(_ABSENT)
        depth.value, ids[0] = code.int(0), code.int(0)
        with code.loop() as fields:
            byte, level = cursor.take(1).load_int(1, 0, 255), depth.value
            with code.when(byte.equals(0)):
                fields.exit_if(level.equals(0))
                depth.value = level - 1
                fields.repeat()
            cursor.require(byte >= 16)
            ids[level], kind = (id := ids[level] + (byte >> 4)), byte & 15
            value = code.variable(2 - kind, Int(code, "", _ABSENT, 2**32))  # as for true and false
            with code.when(kind.equals(12)):
                cursor.require(level < 3)
                depth.value, ids[level + 1] = level + 1, code.int(0)
                fields.repeat()
            with code.when(kind.outside(1, 2)):
                cursor.require(~kind.outside(4, 6) | kind.equals(8))
                number = cursor.varint()
                value.value = (number >> 1) ^ -(number & 1)
                cursor.take(code.select(kind.equals(8), number, code.int(0)))
            with code.when((level < 2) & (id < _IDS)):
                header[level * _IDS + id] = value.value
        header[_START] = cursor.at.value
        cursor.require(header[_SIZE] >= 0)
        cursor.take(header[_STORED_SIZE].within(_ABSENT, 2**32))
        count.value += 1
    return done.finish(count.value)


@Procedure
def _decode(
    code: Code,
    stored: Pointer,
    headers: Pointer,
    pages: Int,
    codec: Int,
    tags: Pointer,
    data: Pointer,
    room: Int,
    width: Int,
    is_optional: Int,
    rows: Int,
    entries: Pointer,
    most_entries: Int,
    found: Pointer,
    scratch: Pointer,
    counts: Pointer,
) -> Int:
    """Returns the number of entries. `counts` gets the dictionary's, the NULLs, and the entries' bounds."""
    done, width = code.junction(), width.within(0, 2**16)
    cursor, levels = _Cursor(data, done), Buffer(scratch, 4, *_ROWS)
    row, taken, in_dictionary, nulls, given = (code.counter(0, *_ROWS) for _ in range(5))
    with code.count(0, pages) as page:
        header = Buffer(headers.plus(page, 16 * _IDS), 8, _ABSENT, 2**32)
        cursor.at.value, cursor.end.value = cursor.end.value, (end := cursor.end.value + header[_SIZE])
        is_dictionary, is_second = header[_KIND].equals(_DICTIONARY), header[_KIND].equals(_DATA_2)
        cursor.require((is_dictionary & page.equals(0)) | is_second | header[_KIND].equals(_DATA))
        cursor.require(end <= room)
        _expand(cursor, header, is_second, stored, data, codec, tags, scratch)
        cursor.require(~header[_COUNT].outside(*_ROWS))
        given.value = count = header[_COUNT].within(*_ROWS)
        cursor.require(is_dictionary | (row.value + count <= rows))
        encoding = code.select(is_second, header[_ENCODING_2], header[_ENCODING])
        cursor.require(~is_second | header[_REPEATS_SIZE].equals(0))
        cursor.require(~is_second | (is_optional > 0) | header[_LEVELS_SIZE].equals(0))
        with code.when((is_optional > 0) & ~is_dictionary):
            _read_levels(cursor, header, is_second, count, end, scratch)
            levels.address(count).fill(0, code.int(4 * 16))
            given.value = code.int(0)
            with code.count(0, count, 16) as at:
                given.value += (levels.consecutive(at, 16) > 0).mask().count_ones()
        codes, values = Buffer(found.plus(row.value, 4), 4, -1, _ROWS[1]), given.value
        is_coded = encoding.equals(_PLAIN_DICTIONARY) | encoding.equals(_RLE_DICTIONARY)
        cursor.require(is_coded | encoding.equals(_PLAIN))
        with code.when(values > 0), code.choice(is_coded & ~is_dictionary) as (coded, plain):
            with coded:
                _read_codes(cursor, values, codes, in_dictionary)
            with plain:
                cursor.require((first := taken.value) + values <= most_entries)
                with code.choice(width > 0) as (fixed, text):
                    with fixed:
                        (entries + first * width).copy_from(cursor.take(values * width), values * width)
                    with text, code.count(first, first + values) as entry:
                        Buffer(entries, 4)[entry] = cursor.at.value + 4
                        cursor.take(cursor.take(4).load_int(4))
                with code.when(~is_dictionary), code.count(0, values, 16) as at:
                    codes[at] = simd.ramp(first + at, 16)
                taken.value = first + values
        with code.choice(is_dictionary) as (dictionary, of_rows):
            with dictionary:
                in_dictionary.value = values
            with of_rows:
                with code.when(values < count), code.count(0, count) as back:  # which makes room for NULLs
                    level = levels[count - 1 - back].within(0, 1)
                    given.value -= level
                    codes[count - 1 - back] = codes[given.value] | (level - 1)
                row.value, nulls.value = row.value + count, nulls.value + count - values
    cursor.require(row.value.equals(rows))
    Buffer(counts, 8)[0], Buffer(counts, 8)[1] = in_dictionary.value, nulls.value
    for each in (4, 8):
        with code.when(width.equals(each) & (taken.value > 0)):
            Buffer(counts, 8)[2], Buffer(counts, 8)[3] = _bounds(Buffer(entries, each), taken.value)
    return done.finish(taken.value)


def _expand(
    cursor: _Cursor,
    header: Buffer,
    is_second: Bool,
    stored: Pointer,
    data: Pointer,
    codec: Int,
    tags: Pointer,
    scratch: Pointer,
) -> None:
    """Puts a page's body at the cursor, but for what Arrow has put there already."""
    code = cursor.code
    size = header[_SIZE].within(*_ROWS)
    body = Bytes(stored + header[_START], header[_STORED_SIZE].within(*_ROWS))
    is_bare = codec.equals(CODECS.index("UNCOMPRESSED")) | (is_second & header[_IS_COMPRESSED].equals(0))
    bare = code.select(is_bare, size, code.select(is_second, header[_LEVELS_SIZE], code.int(0)))
    cursor.require((bare >= 0) & (bare <= size.least(body.length)))
    (target := Bytes(data + cursor.at.value, size)).start.copy_from(body.start, bare)
    with code.when(codec.equals(CODECS.index("SNAPPY")) & (bare < size)):
        snappy.expand(body.slice(bare), target.slice(bare), tags, scratch, cursor.require)


def _read_levels(
    cursor: _Cursor, header: Buffer, is_second: Bool, count: Int, end: Int, scratch: Pointer
) -> None:
    """`scratch` gets 1 for each row that has a value, and 0 for a NULL. The page goes on until `end`."""
    code = cursor.code
    levels_size = code.counter(header[_LEVELS_SIZE], _ABSENT)
    with code.when(~is_second):
        cursor.require(header[_LEVEL_ENCODING].equals(_RLE))
        levels_size.value = cursor.take(4).load_int(4)
    start = cursor.at.value
    cursor.take(levels_size.value)
    cursor.at.value, cursor.end.value = start, cursor.at.value
    cursor.runs(code.int(1), count, scratch)
    cursor.at.value, cursor.end.value = cursor.end.value, end


def _read_codes(cursor: _Cursor, values: Int, codes: Buffer, in_dictionary: Variable[Int]) -> None:
    """So many positions in the dictionary, each of which must be within it."""
    code = cursor.code
    cursor.require((bits := cursor.take(1).load_int(1, 0, 255)) < 32)
    cursor.runs(bits.within(0, 31), values, codes.start)
    codes.address(values).fill(0, code.int(4 * 16))
    with code.count(0, values, 16) as at:
        cursor.require((codes.consecutive(at, 16) >= in_dictionary.value).mask().equals(0))


def _bounds(numbers: Buffer, count: Int) -> tuple[Int, Int]:
    """Of at least one. It overwrites a few after them."""
    code, lanes = count.code, 32 // numbers.width
    numbers[count] = first = simd.spread(numbers[0], lanes)
    least, greatest = code.variable(first), code.variable(first)
    with code.count(0, count, lanes) as at:
        these = numbers.consecutive(at, lanes)
        least.value, greatest.value = least.value.least(these), greatest.value.greatest(these)
    low, high = (Buffer(each.address, numbers.width) for each in (least, greatest))
    lowest = reduce(Int.least, (low[n] for n in range(lanes)))
    return lowest, reduce(Int.greatest, (high[n] for n in range(lanes)))
