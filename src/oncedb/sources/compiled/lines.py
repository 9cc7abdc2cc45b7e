"""Puts columns side by side as lines of text, and spells their integers, decimals and dates on the way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from oncedb.codegen import Buffer, Bytes, Code, Int, Pointer, Variable
from oncedb.codegen.procedures import Procedure
from oncedb.columns.integers import extremes
from oncedb.columns.vectors import Array, Flat, Vector, address, padded
from oncedb.datatypes.types import Kind
from oncedb.functions.dates.gregorian import civil
from oncedb.sources.arrays import text_buffers
from oncedb.sources.compiled import SLACK
from oncedb.sources.compiled.cutting import copy_bytes

PLAIN_DAYS = -719_162, 2_932_896  # the years 1 to 9999
_TEXT, _NUMBER, _DATE = range(3)
_LONGEST_NUMBER, _MOST_MARKS = 21, 8
_FIELDS = 10  # of a column's description
_QUADS = np.frombuffer(b"".join(b"%04d" % n for n in range(10_000)), np.uint8)


class Cells(NamedTuple):
    """One column of the lines."""

    values: pa.Array | Flat  # text, or a vector that `is_spelled`
    before: bytes = b""  # each value
    null: bytes = b""
    valid: Array | None = None  # of the rows
    quoted: Array | None = None  # which of the values get quotes
    codes: Array | None = None  # each row's value, if they are not in step


def is_spelled(vector: Vector) -> TypeGuard[Flat]:
    """Whether `lines` spells it as CAST does."""
    type = vector.type
    if not isinstance(vector, Flat) or vector.data.dtype.kind != "i" or not len(vector):
        return False
    if type.kind is Kind.DATE:
        return all(PLAIN_DAYS[0] <= day <= PLAIN_DAYS[1] for day in extremes(vector.data))
    is_exact = type.is_integer or (type.kind is Kind.DECIMAL and type.scale < min(type.precision, 18))
    return is_exact and (vector.data.itemsize < 8 or vector.data.min() > -(2**63))


def lines(columns: Sequence[Cells], rows: int, quote: bytes, end: bytes) -> memoryview:
    table, held, size = [], list["Array | None"](), rows * len(end)

    def at(array: Array | None) -> int:
        held.append(array)
        return address(array)

    def literal(text: bytes) -> tuple[int, int]:
        return at(np.frombuffer(text + bytes(SLACK), np.uint8)), len(text)

    for values, before, null, valid, quoted, codes in columns:
        if isinstance(values, Flat):
            kind = _DATE if values.type.kind is Kind.DATE else _NUMBER
            data, detail, room = values.data.astype(np.int64), values.type.scale, _LONGEST_NUMBER * rows
        else:
            offsets, data = text_buffers(values)
            kind, data, detail = _TEXT, padded(data), at(offsets.astype(np.int64))
            room = len(data) if codes is None else int(np.diff(offsets).take(codes).sum())
        size += room + rows * (len(before) + len(null) + 2)
        given = valid, quoted, None if codes is None else codes.astype(np.int32)
        table.append((kind, at(data), detail, *literal(before), *literal(null), *map(at, given)))
    table.append((-1, 0, 0, *literal(end), *[0] * (_FIELDS - 5)))
    text = np.empty(size + SLACK, np.uint8)
    size = _lines(np.array(table, np.int64), len(table), rows, ord(quote), _QUADS, text)
    return text[:size].data


def holding(text: pa.Array, marks: bytes) -> Array:
    """Which values hold any of some bytes."""
    (offsets, data), found = text_buffers(text), np.zeros(len(text), np.bool_)
    for first in range(0, len(marks), _MOST_MARKS):
        some = marks[first : first + _MOST_MARKS].ljust(_MOST_MARKS, marks[:1])
        _holding(padded(data), len(data), offsets.astype(np.int64), some, found)
    return found


@Procedure
def _holding(code: Code, data: Pointer, size: Int, offsets: Pointer, marks: Pointer, found: Pointer) -> Int:
    row, wanted = code.counter(0), [(marks + n).load_int(1) for n in range(_MOST_MARKS)]
    with code.count(0, size, 64) as at:
        lanes, hits = (data + at).load_int(1, lanes=64), code.word(0)
        for mark in wanted:
            hits |= lanes.equals(mark).mask()
        with code.set_bits(hits & code.low_bits(size - at)) as bit:
            with code.loop() as loop:
                loop.exit_if(Buffer(offsets, 8, 0)[row.value + 1] > at + bit)
                row.value += 1
            (found + row.value).store_int(1, code.int(1))
    return size


@Procedure
def _lines(
    code: Code, table: Pointer, count: Int, rows: Int, quote: Int, quads: Pointer, text: Pointer
) -> Int:
    size, index = code.counter(0), code.counter(0)

    def put(source: Pointer, length: Int) -> None:
        copy_bytes(Bytes(source, length), text, size)

    with code.count(0, rows) as row, code.count(0, count) as column, code.loop() as cell:
        numbers = Buffer(table.plus(column, 8 * _FIELDS), 8, -1, 2**62)
        kind, data, detail = numbers[0], numbers.address(1).load_pointer(), numbers[2]
        before, null, valid, quoted, codes = (numbers.address(n).load_pointer() for n in (3, 5, 7, 8, 9))
        put(before, numbers[4].within(0, 2**40))
        cell.exit_if(kind < 0)
        with code.when(numbers[7] > 0), code.when((valid + row).load_int(1).equals(0)):
            put(null, numbers[6].within(0, 2**40))
            cell.exit()
        index.value, marks = row, code.counter(0, 0, 1)
        with code.when(numbers[9] > 0):
            index.value = Buffer(codes, 4, 0)[row]
        with code.when(numbers[8] > 0):
            marks.value = (quoted + index.value).load_int(1, 0, 1)
        (text + size.value).store_int(1, quote)
        size.value += marks.value
        with code.choice(kind.equals(_TEXT)) as (of_text, other):
            with of_text:
                offsets = Buffer(Pointer.at(detail.word()), 8, 0, 2**40)
                put(data + (start := offsets[index.value]), offsets[index.value + 1] - start)
            with other, code.choice(kind.equals(_DATE)) as (date, number):
                with date:
                    _date(Buffer(data, 8, *PLAIN_DAYS)[row], text + size.value, quads)
                    size.value += len("2024-01-31")
                with number:
                    _number(Buffer(data, 8, 1 - 2**63)[row], detail.within(0, 18), text, size, quads)
        (text + size.value).store_int(1, quote)
        size.value += marks.value
        cell.exit()
    return size.value


def _date(days: Int, target: Pointer, quads: Pointer) -> None:
    year, month, day = (Buffer(quads, 4)[each] for each in civil(days))
    target.store_int(4, year)
    for place, digits in ((4, month), (7, day)):
        (target + place).store_int(4, digits >> 16 << 8 | ord("-"))


def _number(value: Int, scale: Int, text: Pointer, size: Variable[Int], quads: Pointer) -> None:
    """All 20 digits are spelled aside, and those that count are copied."""
    code = value.code
    digits, rest, count = code.stack(64), code.variable(abs(value)), code.counter(scale + 1)
    digits.fill(ord("0"), code.int(20))
    place = code.counter(20)
    with code.loop() as loop:
        place.value -= 4
        (digits + place.value).store_int(4, Buffer(quads, 4)[rest.value.remainder(10_000)])
        rest.value = rest.value.quotient(10_000)
        loop.exit_if(rest.value.equals(0))
    zeros = (digits + place.value).load_int(4).word() ^ 0x30303030 | 1 << 24
    count.value = count.value.greatest(20 - place.value - (zeros.trailing_zeros() >> 3))
    (text + size.value).store_int(1, code.int(ord("-")))
    start, whole = text + (size.value + (value < 0).to_int()), count.value - scale
    start.store((digits + (20 - count.value)).load_int(1, lanes=32))
    with code.when(scale > 0):
        (start + whole).store_int(1, code.int(ord(".")))
        (start + (whole + 1)).store((digits + (20 - scale)).load_int(1, lanes=32))
    size.value += (value < 0).to_int() + count.value + (scale > 0).to_int()
