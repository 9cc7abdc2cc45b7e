"""Casts to and from text, and those of the members of lists and structs."""

from __future__ import annotations

from oncedb.codegen import Bytes, Int, SqlValue, merge
from oncedb.codegen.cells import each_cell, first_cell
from oncedb.codegen.sqlvalue import Data
from oncedb.datatypes.types import JSON, VARCHAR, Form, Kind, SqlType, list_of
from oncedb.functions import casts
from oncedb.functions.nested_casts import sources
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import (
    Cells,
    field_names,
    read_cell,
    write_cell,
    write_null,
    writing_cell,
)
from oncedb.functions.shortcuts.json.casts import checked, elements, from_json
from oncedb.functions.shortcuts.json.writing import to_json
from oncedb.functions.shortcuts.nested_text import NestedReader, write_shown
from oncedb.functions.shortcuts.scalars import label, longest_spelling, read_scalar, write_scalar
from oncedb.functions.shortcuts.writing import Output
from oncedb.plan.expressions import Call, Literal

_LONGEST_MEMBER = 32  # as a cell or as text, for each byte that it had


@shortcut("cast try_cast")
def _cast(attempt: Attempt, value: Data) -> Data | SqlValue:
    source, target = attempt.call.args[0].type, attempt.call.type
    if target == JSON:
        if isinstance(value, Bytes) and source == VARCHAR:
            return checked(attempt, value)
        return to_json(attempt, value)
    if not isinstance(value, Bytes):
        if target != VARCHAR:
            raise NoShortcut
        if isinstance(value, Int) and source.kind is Kind.ENUM:
            return attempt.kept(label(attempt, value, source))
        output = Output.of(attempt, longest_spelling(source))
        write_scalar(attempt, output, value, source)
        return output.written
    if source == JSON:
        return from_json(attempt, value, target)
    if (source, target) == (VARCHAR, list_of(JSON)):
        return elements(attempt, value)
    if source.includes(Kind.MAP) or target.includes(Kind.MAP):
        raise NoShortcut
    if source.is_nested or target.is_nested:
        output = _output_for(attempt, value)
        _write_cast(attempt, output, value, source, target)
        return output.written
    if source != VARCHAR:
        raise NoShortcut
    return (_read_unless_word if attempt.call.name == "try_cast" else read_scalar)(attempt, value, target)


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


def _output_for(attempt: Attempt, value: Bytes) -> Output:
    """Each byte of a value is at most one member, with a name before it or absent fields after it."""
    names = [*field_names(attempt.call.args[0].type), *field_names(attempt.call.type)]
    longest_name = max((2 * len(name.encode()) for name in names), default=0)
    return Output.of(attempt, (value.length + 1) * (_LONGEST_MEMBER + longest_name + len(names)))


def _cast_members(attempt: Attempt, output: Output, cells: Bytes, source: SqlType, target: SqlType) -> None:
    if source.kind is target.kind is Kind.LIST:
        if target.size:
            attempt.require(Cells(attempt, cells, source).count.equals(target.size))
        with each_cell(cells, source.element) as cell:
            _cast_cell(attempt, output, cell, source.element, target.element)
    elif source.kind is target.kind is Kind.STRUCT:
        fields = []
        for _, type in source.members:
            fields.append(first_cell(cells, type))
            cells = cells.slice(fields[-1].length)
        for at, (_, type) in zip(sources(source, target), target.members, strict=True):
            if at is None:
                write_null(output)
            else:
                _cast_cell(attempt, output, fields[at], source.members[at][1], type)
    else:
        raise NoShortcut


def _cast_cell(attempt: Attempt, output: Output, cell: Bytes, source: SqlType, target: SqlType) -> None:
    if source == target or source.kind is Kind.NULL:
        output.text(cell)
        return
    value = read_cell(attempt, cell, source)
    with attempt.code.choice(value.valid) as (present, absent):
        with present:
            if target.form is Form.TEXT:
                with writing_cell(output):
                    _write_cast(attempt, output, value.data, source, target)
            else:
                write_cell(attempt, output, _to_flat(attempt, value.data, source, target))
        with absent:
            write_null(output)


def _write_cast(attempt: Attempt, output: Output, value: Data, source: SqlType, target: SqlType) -> None:
    """To text, a list or a struct."""
    if target == VARCHAR:
        write_shown(attempt, output, value, source)
    elif not isinstance(value, Bytes):
        raise NoShortcut
    elif source == VARCHAR:
        NestedReader(attempt, output, value).read(target)
    else:
        _cast_members(attempt, output, value, source, target)


def _to_flat(attempt: Attempt, value: Data, source: SqlType, target: SqlType) -> SqlValue:
    if isinstance(value, Bytes) and source == VARCHAR:
        return SqlValue.of(target, read_scalar(attempt, value, target))
    emit = casts.implementation(source, target, try_=False).emit
    if isinstance(value, Bytes) or not emit:
        raise NoShortcut
    with attempt.code.catching(attempt.give_up):
        return emit(
            attempt.code, Call("cast", (Literal(None, source),), target), [SqlValue.of(source, value)]
        )
