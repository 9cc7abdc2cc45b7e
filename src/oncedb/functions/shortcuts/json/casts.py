"""Casts to and from JSON, and `json_transform`."""

from __future__ import annotations

from oncedb.codegen import Bytes, Int, SqlValue, merge
from oncedb.datatypes.types import JSON, VARCHAR, Form, Kind, SqlType
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import (
    field_names,
    require_unescaped,
    write_cell,
    write_null,
    writing_cell,
)
from oncedb.functions.shortcuts.json.tokens import Tokens
from oncedb.functions.shortcuts.json.writing import GROWTH, is_integer, write_text, write_value
from oncedb.functions.shortcuts.scalars import read_boolean, read_scalar
from oncedb.functions.shortcuts.writing import Output

_LONGEST_CELL = 24  # for each byte of JSON


def checked(attempt: Attempt, text: Bytes) -> Bytes:
    """The cast from VARCHAR."""
    Tokens(attempt, text)
    return attempt.kept(text)


def elements(attempt: Attempt, text: Bytes) -> Bytes:
    """The cast from VARCHAR to a list of JSON, in which `null` is a value."""
    tokens, root = Tokens(attempt, text), attempt.code.int(0)
    attempt.require(tokens.starts(root, "["))
    output = Output.of(attempt, text.length * (GROWTH + 2))
    with tokens.members(root, of_object=False) as element, writing_cell(output):
        write_value(attempt, output, tokens, element)
    return output.written


@shortcut("json_transform json_transform_strict")
def _transform(attempt: Attempt, text: Bytes, structure: Bytes) -> SqlValue:
    if attempt.call.type.form is Form.TEXT and not attempt.call.type.is_nested:
        raise NoShortcut
    return from_json(attempt, text, attempt.call.type)


def from_json(attempt: Attempt, text: Bytes, type: SqlType) -> SqlValue:
    """It gives up on a value that does not fit."""
    if not type.is_nested:
        return _scalar(attempt, text, type)
    if type.includes(Kind.MAP) or type.includes(Kind.ARRAY):
        raise NoShortcut
    fields = len(field_names(type))
    tokens, root = Tokens(attempt, text), attempt.code.int(0)
    output, valid = Output.of(attempt, text.length * (_LONGEST_CELL + fields)), ~tokens.starts(root, "n")
    with attempt.code.when(valid):
        _write_members(attempt, output, tokens, root, type)
    return SqlValue(type, output.written, valid)


def _write_members(attempt: Attempt, output: Output, tokens: Tokens, token: Int, type: SqlType) -> None:
    code, name = attempt.code, attempt.call.name
    attempt.require(tokens.starts(token, "[" if type.kind is Kind.LIST else "{"))
    if type.kind is Kind.LIST:
        with tokens.members(token, of_object=False) as element:
            _write_member(attempt, output, tokens, element, type.element)
        return
    for key, field in type.members:
        value, exists = tokens.member(token, attempt.constant_text(key))
        if name not in ("try_cast", "json_transform"):
            attempt.require(exists)
        with code.choice(exists) as (present, absent):
            with present:
                _write_member(attempt, output, tokens, value, field)
            with absent:
                write_null(output)
    if name == "cast":  # which refuses any other key
        count = code.counter(0)
        with tokens.members(token, of_object=True):
            count.value += 1
        attempt.require(count.value.equals(len(type.members)))


def _write_member(attempt: Attempt, output: Output, tokens: Tokens, token: Int, type: SqlType) -> None:
    if type.form is not Form.TEXT:
        write_cell(attempt, output, _scalar(attempt, tokens.text(token), type))
        return
    with attempt.code.choice(tokens.starts(token, "n")) as (null, other):
        with null:
            write_null(output)
        with other, writing_cell(output):
            if type.is_nested:
                _write_members(attempt, output, tokens, token, type)
            elif type in (VARCHAR, JSON):
                before = output.size.value
                (write_value if type == JSON else write_text)(attempt, output, tokens, token)
                require_unescaped(attempt, output.written.slice(before))
            else:
                raise NoShortcut


def _scalar(attempt: Attempt, text: Bytes, type: SqlType) -> SqlValue:
    """Without spaces around it."""
    code, done = attempt.code, attempt.code.junction()
    with code.when(text.equals(attempt.constant_text("null"))):
        null = SqlValue.null(code, type)
        done.arrive(null.data, null.valid)
    if type.form is Form.BOOL:
        return merge(done, SqlValue.of(type, read_boolean(attempt, text)))
    attempt.require(text.length > 0)
    is_string = (text.length > 2) & text[0].equals(ord('"')) & text[text.length - 1].equals(ord('"'))
    inner = code.select(is_string, text.slice(1, (text.length - 2).greatest(0)), text)
    if type.is_numeric:  # but not `07`, `-0` or `1.`, which JSON reads otherwise than text is read
        digits = inner.slice(inner[0].equals(ord("-")).to_int())
        attempt.require(~digits[0].equals(ord("0")) | inner.length.equals(1) | digits[1].equals(ord(".")))
        attempt.require(~inner[inner.length - 1].equals(ord(".")))
        if type.is_integer:
            attempt.require(is_integer(inner))
    else:
        attempt.require(is_string)
    return merge(done, SqlValue.of(type, read_scalar(attempt, inner, type)))
