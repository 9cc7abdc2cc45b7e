"""Members of lists and structs, for shortcuts. Text that needs escaping is left to Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oncedb.codegen import Bool, Buffer, Bytes, Int, SqlValue
from oncedb.codegen.cells import each_cell, has_marks, is_null, payload, read_flat, write_flat
from oncedb.columns.nested import CLOSE, NULL, OPEN, flat_length
from oncedb.datatypes.types import Form, SqlType
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut
from oncedb.functions.shortcuts.writing import Output

MOST_CELLS = 4096
_MOST_FIELDS = 32  # of a struct that is read or written, with those of its structs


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


def field_names(type: SqlType) -> list[str]:
    """At every depth. Each field gets code of its own, so a type with many has no shortcut."""
    names = [each for name, member in type.members for each in (name, *field_names(member))]
    if len(names) > _MOST_FIELDS:
        raise NoShortcut
    return names


def require_unescaped(attempt: Attempt, text: Bytes) -> None:
    attempt.require(~has_marks(text))


def read_cell(attempt: Attempt, cell: Bytes, type: SqlType) -> SqlValue:
    """A text stays where it is."""
    if type.form is not Form.TEXT:
        return read_flat(cell, type)
    if not type.is_nested:
        require_unescaped(attempt, payload(cell))
    return SqlValue(type, payload(cell), ~is_null(cell))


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
    if not isinstance(text := value.data, Bytes):
        output.size.value += write_flat(value, output.end)
        return
    with attempt.code.choice(value.valid) as (present, absent):
        with present, writing_cell(output):
            if not value.type.is_nested:
                require_unescaped(attempt, text)
            output.text(text)
        with absent:
            write_null(output)
