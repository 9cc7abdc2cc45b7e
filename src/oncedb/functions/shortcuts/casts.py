"""Casts to and from text, and those of a list's elements."""

from __future__ import annotations

from oncedb.codegen import Bytes, Int, SqlValue, merge
from oncedb.codegen.cells import each_cell
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.nested import flat_length
from oncedb.datatypes.types import JSON, VARCHAR, Form, Kind, SqlType
from oncedb.functions import casts
from oncedb.functions.shortcuts import json_casts, json_writing
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import Cells, read_cell, write_cell, write_null, writing_cell
from oncedb.functions.shortcuts.scalars import label, longest_spelling, read_scalar, write_scalar
from oncedb.functions.shortcuts.writing import Output
from oncedb.plan.expressions import Call, Literal


@shortcut("cast try_cast")
def _cast(attempt: Attempt, value: Data) -> Data | SqlValue:
    source, target = attempt.call.args[0].type, attempt.call.type
    if target == JSON:
        if isinstance(value, Bytes) and source == VARCHAR:
            return json_casts.checked(attempt, value)
        return json_writing.to_json(attempt, value)
    if not isinstance(value, Bytes):
        if target != VARCHAR:
            raise NoShortcut
        if isinstance(value, Int) and source.kind is Kind.ENUM:
            return attempt.kept(label(attempt, value, source))
        output = Output.of(attempt, longest_spelling(source))
        write_scalar(attempt, output, value, source)
        return output.written
    if source == JSON:
        return json_casts.from_json(attempt, value, target)
    if source == VARCHAR and attempt.call.name == "try_cast":
        return _read_unless_word(attempt, value, target)
    if source == VARCHAR:
        return read_scalar(attempt, value, target)
    if source.kind is target.kind is Kind.LIST:
        if target.size:
            attempt.require(Cells(attempt, value, source).count.equals(target.size))
        return _cast_elements(attempt, value, source.element, target.element)
    if source.is_list and target == VARCHAR:
        return _show_numbers(attempt, value, source.element)
    raise NoShortcut


def _read_unless_word(attempt: Attempt, text: Bytes, type: SqlType) -> SqlValue:
    """NULL for an empty text, and one that starts with a letter but not as infinity, nan or epoch."""
    code, done, start = attempt.code, attempt.code.junction(), text.word() & 0xFFFFFF | 0x202020
    is_word = (start & 0xFF) - ord("a") < 26
    for special in (b"inf", b"nan", b"epo"):
        is_word &= ~start.equals(int.from_bytes(special, "little"))
    with code.when(is_word | text.length.equals(0)):
        null = SqlValue.null(code, type)
        done.arrive(null.data, null.valid)
    return merge(done, SqlValue.of(type, read_scalar(attempt, text, type)))


def _output_for(attempt: Attempt, cells: Bytes, type: SqlType, each: int) -> Output:
    """Room for `each` bytes for a cell, and six for a NULL."""
    shortest = 2 if type.form is Form.TEXT else flat_length(type)
    return Output.of(attempt, cells.length * max(-(-each // shortest), 6) + 2)


def _cast_elements(attempt: Attempt, cells: Bytes, source: SqlType, target: SqlType) -> Bytes:
    if any(type.form is Form.TEXT and type != VARCHAR for type in (source, target)):
        raise NoShortcut
    code = attempt.code
    output = _output_for(attempt, cells, source, longest_spelling(source) + 2)
    with each_cell(cells, source) as cell, code.loop() as element:
        value = read_cell(attempt, cell, source)
        with code.when(~value.valid):
            write_null(output)
            element.exit()
        if target == VARCHAR:
            with writing_cell(output):
                write_scalar(attempt, output, value.data, source)
        elif isinstance(value.data, Bytes):
            write_cell(attempt, output, SqlValue.of(target, read_scalar(attempt, value.data, target)))
        else:
            emit = casts.implementation(source, target, try_=False).emit
            assert emit
            with code.catching(attempt.give_up):
                cast = emit(
                    code, Call("cast", (Literal(None, source),), target), [SqlValue.of(source, value.data)]
                )
            write_cell(attempt, output, cast)
        element.exit()
    return output.written


def _show_numbers(attempt: Attempt, cells: Bytes, type: SqlType) -> Bytes:
    """None of them needs quotes."""
    if not type.is_numeric:
        raise NoShortcut
    code, output = attempt.code, _output_for(attempt, cells, type, longest_spelling(type) + 2)
    output.literal("[")
    with each_cell(cells, type) as cell:
        with code.when(output.size.value > 1):
            output.literal(", ")
        value = read_cell(attempt, cell, type)
        with code.choice(value.valid) as (present, absent):
            with present:
                write_scalar(attempt, output, value.data, type)
            with absent:
                output.literal("NULL")
    output.literal("]")
    return output.written
