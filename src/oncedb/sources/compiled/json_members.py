"""Finds the members of JSON records that hold no list or object."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from enum import IntFlag
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oncedb.codegen import Bool, Buffer, Bytes, Code, Int, Junction, Pointer, Variable, simd
from oncedb.codegen.procedures import Procedure
from oncedb.sources.arrays import with_validity
from oncedb.sources.compiled import SLACK
from oncedb.sources.compiled.cutting import Cut, cutting

_GULP = 32
_MOST_NEW_KEYS = 200  # each costs another start
_DECLINED, _NEW_KEY = -1, -2  # the second less its position
_ABSENT, _NULL = 0, 1  # in place of both its start and its end. No value starts so early
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int8)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


class Holds(IntFlag):
    STRINGS = 1
    NUMBERS = 2  # or anything else that is made of their characters
    BOOLEANS = 4
    ESCAPES = 8


class Members(NamedTuple):
    rows: int
    holds: dict[str, Holds]
    cut: Cut  # of the keys, in order; a value's flag says that it is not NULL

    def text(self, key: str) -> pa.Array:
        """Strings without quotes or escapes, and the rest as written."""
        valid = self.cut.flags[position := list(self.holds).index(key)]
        return self.cut.text(position) if valid.all() else with_validity(self.cut.text(position), valid)


def members(buffer: bytes, size: int, known: Iterable[str]) -> Members | None:
    """Other keys follow the known ones, as they appear. None also for JSON that is invalid."""
    spelled = {key: json.dumps(key, ensure_ascii=False).encode() for key in known}
    spans, met = np.empty(size + SLACK, np.int32), set[str]()
    while True:
        names, starts = b"".join(spelled.values()) + bytes(SLACK), np.cumsum([0, *map(len, spelled.values())])
        holds, most = np.zeros(len(spelled), np.int64), size // max(2 * len(spelled), 1)
        if (rows := _split(buffer, size, names, starts, len(spelled), spans, most, holds)) > _NEW_KEY:
            break
        text = buffer[_NEW_KEY - rows : _NEW_KEY - rows + 1024].decode(errors="ignore")
        try:
            key, length = json.JSONDecoder().raw_decode(text)
            key.encode()  # fails on half of a pair
        except ValueError:
            return None
        if key in met or len(met) == _MOST_NEW_KEYS:
            return None
        met.add(key)
        spelled[key] = text[:length].encode()  # if it is known, it has escapes that it does not need
    if rows == _DECLINED:
        return None
    cut = Cut(len(spelled), rows, size)
    if _cut(buffer, spans, len(spelled), rows, holds, _ESCAPES, _HEX, *cut.arrays) == _DECLINED:
        return None
    return Members(rows, dict(zip(spelled, map(Holds, holds.tolist()), strict=True)), cut)


class _Cursor:
    """The zeros after the data stop every step, since JSON has none."""

    def __init__(self, data: Pointer, done: Junction) -> None:
        self.code, self._data, self._done = data.code, data, done
        self.at: Variable[Int] = self.code.counter(0)

    @property
    def here(self) -> Pointer:
        return self._data + self.at.value

    def sees(self, character: str) -> Bool:
        return self.here.load_int(1).equals(ord(character))

    def require(self, condition: Bool) -> None:
        with self.code.when(~condition, rare=True):
            self._done.arrive(self.code.int(_DECLINED))

    def take(self, character: str) -> None:
        self.skip()
        self.require(self.sees(character))
        self.at.value += 1

    def skip(self, also: str = "") -> None:
        """Whitespace, and the characters given."""
        skipped = self.code.word(sum(1 << ord(each) for each in " \t\r\n" + also))
        with self.code.loop() as loop:
            byte = self.here.load_int(1, 0, 255)
            loop.exit_if(byte > max(map(ord, " " + also)))
            loop.exit_if((skipped >> byte & 1).equals(0))
            self.at.value += 1

    def pass_string(self, holds: Variable[Int]) -> None:
        """From after its first quote to its last."""
        with self.code.loop() as loop:
            gulp = self.here.load_int(1, lanes=_GULP)
            stops = (gulp.equals(ord('"')) | gulp.equals(ord("\\")) | (gulp & -32).equals(0)).mask()
            with self.code.when(stops.equals(0)):
                self.at.value += _GULP
                loop.repeat()
            self.at.value += stops.trailing_zeros()
            loop.exit_if(self.sees('"'))
            self.require(self.sees("\\"))
            holds.value |= int(Holds.ESCAPES)
            self.at.value += 2


@Procedure
def _split(
    code: Code,
    data: Pointer,
    size: Int,
    names: Pointer,
    name_starts: Pointer,
    keys: Int,
    found: Pointer,
    most_rows: Int,
    all_held: Pointer,
) -> Int:
    """`found` gets a start and an end for each key of each row. Returns the number of rows."""
    done, rows, key, holds, start = code.junction(), *(code.counter(0) for _ in range(4))
    cursor, starts, held = _Cursor(data, done), Buffer(name_starts, 8, 0, 2**31), Buffer(all_held, 8, 0, 15)
    at, keys = cursor.at, keys.within(0, 2**24)
    with code.loop() as records:
        cursor.skip(",")
        records.exit_if(at.value >= size)
        cursor.require(cursor.sees("{") & (rows.value < most_rows))
        at.value += 1
        spans = found.plus(rows.value.within(0, 2**31) * keys, 8)
        with code.count(0, keys, 4) as each:  # and some of the next row's, for which there is room
            spans.plus(each, 8).store(simd.spread(code.int(_ABSENT), _GULP))
        key.value = code.int(0)
        cursor.skip()
        with code.when(~cursor.sees("}")), code.loop() as members:
            tried = code.counter(0)
            with code.loop() as search:  # from the key after the last, which it nearly always is
                with code.when(tried.value >= keys, rare=True):
                    cursor.require(cursor.sees('"'))
                    done.arrive(_NEW_KEY - at.value)
                key.value = code.select(key.value < keys, key.value, code.int(0))
                first = starts[key.value]
                name = Bytes(names + first, starts[key.value + 1] - first)
                search.exit_if(Bytes(cursor.here, name.length).equals(name))
                key.value, tried.value = key.value + 1, tried.value + 1
            at.value += starts[key.value + 1] - starts[key.value]
            cursor.take(":")
            cursor.skip()
            span = Buffer(spans.plus(key.value, 8), 4)
            cursor.require(span[0].equals(_ABSENT))
            _pass_value(cursor, span, start, holds)
            held[key.value] |= holds.value
            key.value += 1
            cursor.skip()
            members.exit_if(cursor.sees("}"))
            cursor.require(cursor.sees(","))
            at.value += 1
            cursor.skip()
        at.value += 1
        cursor.require(at.value <= size)
        rows.value += 1
    return done.finish(rows.value)


def _pass_value(cursor: _Cursor, span: Buffer, start: Variable[Int], holds: Variable[Int]) -> None:
    """`span` gets its start and its end, and `holds` its kind."""
    code, at = cursor.code, cursor.at
    with code.choice(cursor.sees('"')) as (string, other):
        with string:
            at.value += 1
            start.value, holds.value = at.value, code.int(int(Holds.STRINGS))
            cursor.pass_string(holds)
            span[0], span[1] = start.value, at.value
            at.value += 1
        with other:
            start.value = at.value
            gulp = cursor.here.load_int(1, lanes=_GULP)
            is_numeral = ((gulp > ord(",")) & (gulp <= ord("9"))) | gulp.equals(ord("+"))
            length = (~(is_numeral | (gulp | 32).equals(ord("e"))).mask()).trailing_zeros()
            at.value, holds.value = at.value + length, code.int(int(Holds.NUMBERS))
            span[0], span[1] = start.value, at.value
            with code.when(length.equals(0)):
                word = cursor.here.load_word()
                is_null, is_true, is_false = (
                    (word & (1 << 8 * len(text)) - 1).equals(int.from_bytes(text, "little"))
                    for text in (b"null", b"true", b"false")
                )
                cursor.require(is_null | is_true | is_false)
                at.value += 4 + is_false.to_int()
                span[0], span[1] = (code.select(is_null, code.int(_NULL), each.value) for each in (start, at))
                holds.value = (~is_null).to_int() * int(Holds.BOOLEANS)


@Procedure
def _cut(
    code: Code,
    data: Pointer,
    found: Pointer,
    keys: Int,
    rows: Int,
    held: Pointer,
    escapes: Pointer,
    hex: Pointer,
    room: Pointer,
    starts: Pointer,
    offsets: Pointer,
    valid: Pointer,
) -> Int:
    done = code.junction()
    at = (cursor := _Cursor(data, done)).at

    def span(key: Int) -> Callable[[Int], tuple[Int, Int]]:
        numbers = Buffer(found.plus(key, 8), 4, 0)
        return lambda row: (numbers[(index := row * keys.within(0, 2**24) * 2)], numbers[index + 1])

    def put(byte: Int) -> None:
        (target.room + target.size.value).store_int(1, byte)
        target.size.value += 1

    def code_unit() -> Int:
        cursor.require(cursor.sees("\\") & (cursor.here + 1).load_int(1).equals(ord("u")))
        a, b, c, d = (Buffer(hex, 1, -1, 15)[(cursor.here + n).load_int(1, 0, 255)] for n in range(2, 6))
        cursor.require((a | b | c | d) >= 0)
        at.value += 6
        return (((a * 16 + b) * 16 + c) * 16 + d).within(0, 0xFFFF)

    with cutting(keys, rows, span, room, starts, offsets, valid) as (key, at.value, end, target):
        target.flag.store_int(1, (at.value > _NULL).to_int())
        with code.loop() as loop:
            with code.when((Buffer(held, 8)[key] & int(Holds.ESCAPES)).equals(0)):
                target.copy(Bytes(cursor.here, end - at.value))
                loop.exit()
            loop.exit_if(at.value >= end)
            most = (end - at.value).least(_GULP)
            taken = cursor.here.load_int(1, lanes=_GULP).equals(ord("\\")).mask().trailing_zeros().least(most)
            target.copy(Bytes(cursor.here, taken))
            at.value += taken
            loop.repeat_if(taken.equals(most))
            escaped = Buffer(escapes, 1, 0, 255)[(cursor.here + 1).load_int(1, 0, 255)]
            with code.when(escaped > 0):
                put(escaped)
                at.value += 2
                loop.repeat()
            point = code.counter(code_unit(), 0, 0x10FFFF)
            with code.when((point.value >> 11).equals(0xD800 >> 11)):
                high, low = point.value - 0xD800, code_unit() - 0xDC00
                cursor.require((high < 1024) & ~low.outside(0, 1023))
                point.value = 0x10000 + high * 1024 + low
            value = point.value
            more = sum(((value >= least).to_int() for least in (0x80, 0x800, 0x10000)), code.int(0))
            first = (code.word(0xF0E0C000) >> more * 8) | (value.word() >> more * 6)
            put(first.to_int())
            with code.count(0, more) as each:
                put((value.word() >> (more - each - 1) * 6 & 63 | 128).to_int())
    return done.finish(rows)


def last_outer_comma(buffer: bytes, size: int) -> int:
    """The position after the last comma that is inside no value, or 0."""
    return _last_outer_comma(buffer, size)


@Procedure
def _last_outer_comma(code: Code, data: Pointer, size: Int) -> Int:
    depth, end = code.counter(0, -(2**40)), code.counter(0)
    in_string, escaped = code.variable(code.word(0)), code.counter(-1, -1)
    with code.count(0, size, simd.LANES) as at:
        lanes, present = (data + at).load_int(1, lanes=simd.LANES), code.low_bits(size - at)
        hidden = code.variable(escaped.value.equals(at).to_int().word())
        with code.set_bits(lanes.equals(ord("\\")).mask()) as bit, code.when(~escaped.value.equals(at + bit)):
            escaped.value = at + bit + 1
            hidden.value |= code.word(2) << bit
        inside = simd.between_pairs(lanes.equals(ord('"')).mask() & ~hidden.value) ^ in_string.value
        in_string.value = code.word(0) - (inside >> 63)
        bare = present & ~inside
        opens, closes = ((lanes | 32).equals(ord(mark)).mask() & bare for mark in "{}")
        commas = lanes.equals(ord(",")).mask() & bare
        with code.when(~closes.equals(0) | depth.value.equals(0)), code.set_bits(commas) as bit:
            before = code.low_bits(bit)
            is_outer = (depth.value + (opens & before).count_ones()).equals((closes & before).count_ones())
            end.value = code.select(is_outer, at + bit + 1, end.value)
        depth.value += opens.count_ones() - closes.count_ones()
    return end.value
