"""Lists and structs to text, and from text that is spelled plainly."""

from __future__ import annotations

import re

from oncedb.codegen import Bool, Bytes, Int, SqlValue
from oncedb.codegen.cells import each_cell, first_cell
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.datum import quoted
from oncedb.datatypes.types import JSON, VARCHAR, Form, Kind, SqlType
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut
from oncedb.functions.shortcuts.cells import field_names, read_cell, write_cell, write_null, writing_cell
from oncedb.functions.shortcuts.reading import Cursor, is_one_of
from oncedb.functions.shortcuts.scalars import longest_spelling, read_boolean, read_scalar, write_scalar
from oncedb.functions.shortcuts.writing import Output

_NULL = int.from_bytes(b"null", "little")


def _is_null_word(text: Bytes) -> Bool:
    """Whether it starts with NULL, in any case."""
    return (text.word() & 0xFFFFFFFF | 0x20202020).equals(_NULL)


def write_shown(attempt: Attempt, output: Output, value: Data, type: SqlType) -> None:
    """As CAST to VARCHAR spells it."""
    if not isinstance(value, Bytes):
        write_scalar(attempt, output, value, type)
    elif type.is_text:
        output.text(value)
    elif type.kind is Kind.LIST and type.element != JSON:
        output.literal("[")
        first = output.size.value
        with each_cell(value, type.element) as cell:
            with attempt.code.when(output.size.value > first):
                output.literal(", ")
            _show_member(attempt, output, cell, type.element)
        output.literal("]")
    elif type.kind is Kind.STRUCT and type.members:
        output.literal("(" if type.is_unnamed else "{")
        for position, (name, field) in enumerate(type.members):
            output.literal(", " * (position > 0) + ("" if type.is_unnamed else f"{quoted(name)}: "))
            _show_member(attempt, output, cell := first_cell(value, field), field)
            value = value.slice(cell.length)
        output.literal("," * (len(type.members) == 1) + ")" if type.is_unnamed else "}")
    else:
        raise NoShortcut


def _show_member(attempt: Attempt, output: Output, cell: Bytes, type: SqlType) -> None:
    code, member = attempt.code, read_cell(attempt, cell, type)
    with code.choice(member.valid) as (present, absent):
        with present:
            if type.is_nested or type.is_numeric or type.form is Form.BOOL:
                write_shown(attempt, output, member.data, type)
            elif isinstance(member.data, Bytes) and type.is_text:
                _quote_if_needed(output, member.data)
            else:
                spelling = Output(code.stack(longest_spelling(type) + 128))
                write_scalar(attempt, spelling, member.data, type)
                _quote_if_needed(output, spelling.written)
        with absent:
            output.literal("NULL")


def _quote_if_needed(output: Output, text: Bytes) -> None:
    code, spaces = output.code, " \t\n\r\f\v"
    needed = code.variable(
        text.length.equals(0)
        | (text.length.equals(4) & _is_null_word(text))
        | is_one_of(text[0], spaces)
        | is_one_of(text[(text.length - 1).greatest(0)], spaces)
    )
    with code.count(0, text.length, 32) as at:
        marks = is_one_of(text.gulp(at), "[](){}'\",:=\\").mask() & code.low_bits(text.length - at)
        needed.value |= ~marks.equals(0)
    with code.choice(needed.value) as (with_quotes, bare):
        with with_quotes:
            output.literal("'")
            with code.count(0, text.length) as at:
                output.mark_if(is_one_of(text[at], "'\\"), "\\")
                output.byte(text[at])
            output.literal("'")
        with bare:
            output.text(text)


class NestedReader:
    """Writes the cells that a text spells. It gives up on an escape, and on fields that are out of order."""

    def __init__(self, attempt: Attempt, output: Output, text: Bytes) -> None:
        self._attempt, self._code, self._output = attempt, attempt.code, output
        self._cursor = Cursor(attempt, text)

    def read(self, type: SqlType) -> None:
        if any(name.lower() == "null" or not re.fullmatch(r"[\w ]*", name) for name in field_names(type)):
            raise NoShortcut
        self._members(type)
        self._cursor.finish()

    def _spaces(self) -> None:
        with self._code.loop() as loop:
            loop.exit_unless((self._cursor.rest.length > 0) & self._cursor.rest[0].equals(ord(" ")))
            self._cursor.advance(1)

    def _mark(self, mark: str) -> None:
        self._spaces()
        self._cursor.expect(mark.encode())

    def _members(self, type: SqlType) -> None:
        code, cursor = self._code, self._cursor
        if type.kind is Kind.LIST and not type.size and type.element != JSON:
            self._mark("[")
            with code.when(~cursor.peek().equals(ord("]"))), code.loop() as elements:
                self._member(type.element)
                self._spaces()
                elements.exit_unless(cursor.peek().equals(ord(",")))
                cursor.advance(1)
            self._mark("]")
        elif type.kind is Kind.STRUCT and type.members and not type.is_unnamed:
            for position, (name, field) in enumerate(type.members):
                self._mark("," if position else "{")
                self._spaces()
                self._attempt.require(self._text(":").equals(self._attempt.constant_text(name)))
                self._mark(":")
                self._member(field)
            self._mark("}")
        else:
            raise NoShortcut

    def _member(self, type: SqlType) -> None:
        attempt, cursor = self._attempt, self._cursor
        self._spaces()
        rest = cursor.rest
        with self._code.choice(_is_null_word(rest) & is_one_of(rest[4], ",]} ")) as (null, other):
            with null:
                cursor.advance(4)
                write_null(self._output)
            with other:
                if type.is_nested:
                    with writing_cell(self._output):
                        self._members(type)
                else:
                    value: Data = (text := self._text(",]}"))
                    if type != VARCHAR:
                        is_boolean = type.form is Form.BOOL
                        value = (
                            read_boolean(attempt, text) if is_boolean else read_scalar(attempt, text, type)
                        )
                    write_cell(attempt, self._output, SqlValue.of(type, value))

    def _text(self, ends: str) -> Bytes:
        """What stands in quotes, or else before one of `ends` and any spaces."""
        attempt, code, cursor, done = self._attempt, self._code, self._cursor, self._code.junction()
        with code.when(is_one_of(quote := cursor.peek(), "'\"")):
            cursor.advance(1)
            inner = self._until("\\", quote)
            attempt.require(cursor.peek().equals(quote))
            cursor.advance(1)
            done.arrive(inner)
        bare = self._until(f"[](){{}}'\"\\\t\n\r\f\v{ends}", code.int(ord(",")))
        attempt.require((bare.length > 0) & is_one_of(cursor.peek(), ends))
        length = code.counter(bare.length)
        with code.loop() as trimming:  # the first is no space
            trimming.exit_unless(bare[length.value - 1].equals(ord(" ")))
            length.value -= 1
        return done.finish(bare.slice(0, length.value))

    def _until(self, marks: str, other: Int) -> Bytes:
        """Passes the text before the first of the marks or the `other` one, which must be there."""
        code, rest, done = self._code, self._cursor.rest, self._code.junction()
        with code.count(0, rest.length, 32) as at:
            lanes = rest.gulp(at)
            found = (is_one_of(lanes, marks) | lanes.equals(other.within(0, 127))).mask()
            with code.when(~found.equals(0)):
                done.arrive(at + found.trailing_zeros())
        self._cursor.advance(length := done.finish(rest.length))
        return rest.slice(0, length)
