"""The members of one list or struct, in the encoding of `columns.nested`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oncedb.codegen import Bool, Buffer, Bytes, Float, Int, SqlValue, Word
from oncedb.columns.nested import CLOSE, ESCAPE, NULL, OPEN, digit_shifts, word_bits
from oncedb.datatypes.types import Form, Kind, SqlType
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut
from oncedb.functions.shortcuts.writing import Output

MOST_CELLS = 4096
_GULP = 32


def is_null(cell: Bytes) -> Bool:
    return cell.length.equals(1)


def payload(cell: Bytes) -> Bytes:
    """Empty for NULL."""
    return cell.slice(1, (cell.length - 2).greatest(0))


def flat_length(type: SqlType) -> int:
    return 2 + sum(len(digit_shifts(bits)) for bits in word_bits(type))


def first_cell(cells: Bytes, type: SqlType) -> Bytes:
    code = cells.code
    if type.form is not Form.TEXT:
        return cells.slice(0, code.select(cells[0].equals(NULL), code.int(1), code.int(flat_length(type))))
    done, depth = code.junction(), code.counter(0)
    with code.count(0, cells.length, _GULP) as at:
        lanes = cells.gulp(at, _GULP)
        with code.set_bits(((lanes >= CLOSE) & (lanes <= NULL)).mask()) as bit:
            mark = cells[at + bit]
            depth.value += mark.equals(OPEN).to_int() - mark.equals(CLOSE).to_int()
            with code.when(depth.value.equals(0)):
                done.arrive(at + bit + 1)
    return cells.slice(0, done.finish(cells.length))


@contextmanager
def each_cell(cells: Bytes, type: SqlType) -> Iterator[Bytes]:
    at = cells.code.counter(0)
    with cells.code.loop() as loop:
        loop.exit_if(at.value >= cells.length)
        cell = first_cell(cells.slice(at.value), type)
        at.value += cell.length
        yield cell


class Cells:
    """A list whose elements can be reached by position, from 0. It gives up on one of more than `most`."""

    def __init__(self, attempt: Attempt, cells: Bytes, type: SqlType, most: int = MOST_CELLS) -> None:
        self._cells, count = cells, attempt.code.counter(0, 0, most)
        self._offsets = Buffer(attempt.workspace(4 * (most + 1)), 4, 0)
        with each_cell(cells, type.element) as cell:
            attempt.require(count.value < most)
            count.value += 1
            self._offsets[count.value] = self._offsets[count.value - 1] + cell.length
        self.count = count.value

    def __getitem__(self, position: Int) -> Bytes:
        return self.between(position, position + 1)

    def between(self, first: Int, end: Int) -> Bytes:
        return self._cells.slice(self._offsets[first], self._offsets[end] - self._offsets[first])

    def located(self, index: Int) -> tuple[Int, Bool]:
        """The position that SQL's index means, or 0; and whether the list has it."""
        position = index.code.select(index < 0, self.count + index, index - 1)
        found = (position >= 0) & (position < self.count)
        return index.code.select(found, position, index.code.int(0)).within(0, MOST_CELLS), found


def require_unescaped(attempt: Attempt, text: Bytes) -> None:
    with attempt.code.count(0, text.length, _GULP) as at:
        lanes = text.gulp(at, _GULP)
        marks = ((lanes >= CLOSE) & (lanes <= ESCAPE)).mask()
        attempt.require((marks & attempt.code.low_bits(text.length - at)).equals(0))


def _bits(type: SqlType) -> tuple[int, ...]:
    if type.kind in (Kind.NULL, Kind.INTERVAL, Kind.FLOAT):
        raise NoShortcut
    return word_bits(type)


def read_cell(attempt: Attempt, cell: Bytes, type: SqlType) -> SqlValue:
    """A text stays where it is."""
    code, valid = attempt.code, ~is_null(cell)
    if type.form is Form.TEXT:
        if not type.is_nested:
            require_unescaped(attempt, payload(cell))
        return SqlValue(type, payload(cell), valid)
    words, at = list[Word](), 1
    for bits in _bits(type):
        word = code.word(0)
        for _ in digit_shifts(bits):
            word, at = word << 7 | cell[at] & 0x7F, at + 1
        words.append(word)
    if type.form is Form.FLOAT:
        return SqlValue(type, code.select(word.to_int() < 0, word ^ 2**63, ~word).as_float(), valid)
    number = (words[0] - 2 ** (bits - 1)).to_int()
    if len(words) == 2:
        number = (number << 64) + (word.to_int() & 2**64 - 1)
    number = code.select(valid, number, code.int(0)).within(*type.bounds)
    return SqlValue(type, number > 0 if type.form is Form.BOOL else number, valid)


def longest_cell(value: SqlValue) -> Int | int:
    return value.data.length + 2 if isinstance(value.data, Bytes) else flat_length(value.type)


@contextmanager
def writing_cell(output: Output) -> Iterator[None]:
    """The body writes the payload."""
    output.literal(chr(OPEN))
    yield
    output.literal(chr(CLOSE))


def write_null(output: Output) -> None:
    output.literal(chr(NULL))


def write_cell(attempt: Attempt, output: Output, value: SqlValue) -> None:
    if value.valid.constant is False:
        write_null(output)
        return
    with attempt.code.choice(value.valid) as (present, absent):
        with present, writing_cell(output):
            _write_payload(attempt, output, value)
        with absent:
            write_null(output)


def _write_payload(attempt: Attempt, output: Output, value: SqlValue) -> None:
    code, data = attempt.code, value.data
    if isinstance(data, Bytes):
        if not value.type.is_nested:
            require_unescaped(attempt, data)
        output.text(data)
        return
    sizes = _bits(value.type)
    if isinstance(data, Float):
        attempt.require(~data.is_nan())
        word = (data + 0.0).word()
        words = [code.select(word.to_int() < 0, ~word, word | 2**63)]
    else:
        unsigned = (data.to_int() if isinstance(data, Bool) else data) + 2 ** (sum(sizes) - 1)
        words = [(unsigned >> 64).word(), unsigned.word()][-len(sizes) :]
    digits = [
        word >> shift | 0x80 for word, bits in zip(words, sizes, strict=True) for shift in digit_shifts(bits)
    ]
    end = output.end
    for at, digit in enumerate(digits):
        (end + at).store_int(1, digit.to_int())
    output.size.value += len(digits)
