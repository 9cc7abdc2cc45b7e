"""Decodes the pages of a Parquet column that is not nested, if they are plain or refer to a dictionary."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.codegen import Bool, Buffer, Code, Int, Junction, Pointer, Variable, simd
from oncedb.codegen.procedures import Procedure
from oncedb.columns.vectors import Array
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
_MOST_PAGES, _MOST_BYTES = 4096, 2**30
_ROWS = 0, 2**31 - 1


class Pages(NamedTuple):
    """Row *i* holds `entries[codes[i]]`, or NULL if its code is -1."""

    entries: Array  # a row of bytes each; for text, of the int32 position in `data` of its length and bytes
    codes: Array | None  # None if each row has the next entry
    has_nulls: bool
    data: Array


def decode(stored: bytes, codec: str, width: int, is_optional: bool, rows: int) -> Pages | None:
    """`width` is a value's, or 0 for text. None for any other encoding, and for any damage."""
    headers = np.empty((_MOST_PAGES, 2 * _IDS), np.int64)
    if (count := _headers(stored, len(stored), headers, _MOST_PAGES)) <= 0:
        return None
    headers = headers[:count]
    if (data := _expanded(stored, headers, codec)) is None:
        return None
    most = min(2 * rows, len(data) // (width or 4))
    entries, codes = np.empty((most + 1, width or 4), np.uint8), np.empty(rows + SLACK, np.int32)
    levels, counts = np.empty(rows + SLACK if is_optional else 0, np.int32), np.empty(2, np.int64)
    found = _decode(data, headers, count, width, is_optional, rows, entries, most, codes, levels, counts)
    if found < 0:
        return None
    in_dictionary, nulls = counts.tolist()
    return Pages(entries[:found], codes[:rows] if in_dictionary or nulls else None, nulls > 0, data)


def _expanded(stored: bytes, headers: Array, codec: str) -> Array | None:
    """The bodies of the pages, one after another, and then zeros."""
    pages, view = headers.tolist(), memoryview(stored)
    if (total := sum(header[_SIZE] for header in pages)) > _MOST_BYTES:
        return None
    data, at, parts = np.empty(total + SLACK, np.uint8), 0, []
    for header in pages:
        start, length, size = header[_START], header[_STORED_SIZE], header[_SIZE]
        if (
            header[_CHECKSUM] != _ABSENT
            and zlib.crc32(view[start : start + length]) != header[_CHECKSUM] % 2**32
        ):
            return None
        is_second = header[_KIND] == _DATA_2
        plain = header[_LEVELS_SIZE] if is_second else 0
        if codec == "UNCOMPRESSED" or (is_second and not header[_IS_COMPRESSED]):
            plain = size
        if not 0 <= plain <= min(length, size):
            return None
        if plain:
            data[at : at + plain] = view[start : start + plain]
        if plain < size:
            parts.append((start + plain, length - plain, at + plain, size - plain))
        at += size
    if codec == "SNAPPY":
        if not snappy.expand(stored, parts, data):
            return None
    else:
        try:
            for start, length, at, size in parts:
                data[at : at + size] = memoryview(
                    pa.decompress(view[start : start + length], size, codec)
                ).cast("B")
        except (OSError, pa.ArrowException):
            return None
    data[total:] = 0
    return data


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
    data: Pointer,
    headers: Pointer,
    pages: Int,
    width: Int,
    is_optional: Int,
    rows: Int,
    entries: Pointer,
    most_entries: Int,
    found: Pointer,
    scratch: Pointer,
    counts: Pointer,
) -> Int:
    """Returns the number of entries. `counts` gets how many are the dictionary's, and the number of NULLs."""
    done, width = code.junction(), width.within(0, 2**16)
    cursor, levels = _Cursor(data, done), Buffer(scratch, 4, *_ROWS)
    row, taken, in_dictionary, nulls, given = (code.counter(0, *_ROWS) for _ in range(5))
    with code.count(0, pages) as page:
        header = Buffer(headers.plus(page, 16 * _IDS), 8, _ABSENT, 2**32)
        cursor.at.value, cursor.end.value = cursor.end.value, (end := cursor.end.value + header[_SIZE])
        is_dictionary, is_second = header[_KIND].equals(_DICTIONARY), header[_KIND].equals(_DATA_2)
        cursor.require((is_dictionary & page.equals(0)) | is_second | header[_KIND].equals(_DATA))
        cursor.require(~header[_COUNT].outside(*_ROWS))
        given.value = count = header[_COUNT].within(*_ROWS)
        cursor.require(is_dictionary | (row.value + count <= rows))
        encoding = code.select(is_second, header[_ENCODING_2], header[_ENCODING])
        cursor.require(~is_second | header[_REPEATS_SIZE].equals(0))
        cursor.require(~is_second | (is_optional > 0) | header[_LEVELS_SIZE].equals(0))
        with code.when((is_optional > 0) & ~is_dictionary):
            size = code.counter(header[_LEVELS_SIZE], _ABSENT)
            with code.when(~is_second):
                cursor.require(header[_LEVEL_ENCODING].equals(_RLE))
                size.value = cursor.take(4).load_int(4)
            start = cursor.at.value
            cursor.take(size.value)
            cursor.at.value, cursor.end.value = start, cursor.at.value
            cursor.runs(code.int(1), count, scratch)
            cursor.at.value, cursor.end.value = cursor.end.value, end
            levels.address(count).fill(0, code.int(4 * 16))
            given.value = code.int(0)
            with code.count(0, count, 16) as at:
                given.value += (levels.consecutive(at, 16) > 0).mask().count_ones()
        codes, values = Buffer(found.plus(row.value, 4), 4, -1, _ROWS[1]), given.value
        is_coded = encoding.equals(_PLAIN_DICTIONARY) | encoding.equals(_RLE_DICTIONARY)
        cursor.require(is_coded | encoding.equals(_PLAIN))
        with code.when(values > 0), code.choice(is_coded & ~is_dictionary) as (coded, plain):
            with coded:
                cursor.require((bits := cursor.take(1).load_int(1, 0, 255)) < 32)
                cursor.runs(bits.within(0, 31), values, codes.start)
                codes.address(values).fill(0, code.int(4 * 16))
                with code.count(0, values, 16) as at:
                    cursor.require((codes.consecutive(at, 16) >= in_dictionary.value).mask().equals(0))
            with plain:
                cursor.require((first := taken.value) + values <= most_entries)
                with code.choice(width > 0) as (fixed, text):
                    with fixed:
                        (entries + first * width).copy_from(cursor.take(values * width), values * width)
                    with text, code.count(first, first + values) as entry:
                        Buffer(entries, 4)[entry] = cursor.at.value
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
    return done.finish(taken.value)
