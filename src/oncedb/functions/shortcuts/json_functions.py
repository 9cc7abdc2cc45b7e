"""Reading JSON by a constant path of keys and indexes, and making it."""

from __future__ import annotations

import json

import numpy as np

from oncedb.codegen import Bool, Bytes, Float, Int, SqlValue, merge
from oncedb.codegen.ratios import nearest_ratio
from oncedb.codegen.sqlvalue import Data
from oncedb.datatypes.types import DOUBLE, JSON, VARCHAR, Form, Kind, SqlType
from oncedb.errors import Error
from oncedb.functions.nested.json_text import Path, parse_path
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import each_cell, first_cell, read_cell, writing_cell
from oncedb.functions.shortcuts.doubles import is_signed, write_double
from oncedb.functions.shortcuts.json_tokens import ESCAPES, SPACES, Tokens, code_unit
from oncedb.functions.shortcuts.reading import is_one_of
from oncedb.functions.shortcuts.scalars import MOMENTS, longest_spelling, read_scalar, write_scalar
from oncedb.functions.shortcuts.writing import Output

_MOST_KEYS = 64  # of an object that is written out, whose keys are all compared
_MOST_FIELDS = 32  # of a struct that is written out, with those of its structs
_GROWTH = 5  # `1e15` is written as `1000000000000000.0`
_TYPES = {"{": "OBJECT", "[": "ARRAY", '"': "VARCHAR", "tf": "BOOLEAN", "n": "NULL"}
_UNESCAPED = np.frombuffer(bytes(ord(ESCAPES.get(chr(byte), "\0")) for byte in range(256)), np.uint8)
_LETTERS = {character: letter for letter, character in ESCAPES.items() if letter != "/"}
_ESCAPE_LETTERS = np.frombuffer(bytes(ord(_LETTERS.get(chr(byte), "\0")) for byte in range(256)), np.uint8)


def _path(attempt: Attempt) -> Path:
    if not isinstance(path := attempt.known(1), str | int):
        raise NoShortcut
    try:
        return parse_path(path)
    except Error:
        raise NoShortcut from None


def _find(attempt: Attempt, text: Bytes) -> tuple[Tokens, Int, Bool]:
    """The token that the path leads to, or else some token; and whether it leads to one."""
    path = _path(attempt)
    code, tokens, done = attempt.code, Tokens(attempt, text), attempt.code.junction()
    token = code.int(0)
    for step in path:
        found = code.junction()
        if isinstance(step, str):
            wanted = attempt.constant_text(step)
            with tokens.members(token, of_object=True) as key, code.when(tokens.key(key).equals(wanted)):
                found.arrive(key + 1)
        elif isinstance(step, int) and abs(step) < 2**31:
            index = code.counter(0, -(2**31))
            if step < 0:
                with tokens.members(token, of_object=False):
                    index.value -= 1
            with tokens.members(token, of_object=False) as element:
                with code.when(index.value.equals(step)):
                    found.arrive(element)
                index.value += 1
        else:
            raise NoShortcut
        done.arrive(code.int(0), code.bool(False))
        token = found.finish(code.int(0))
    token, exists = done.finish_all(token, code.bool(True))
    return tokens, token, exists


def _is_integer(number: Bytes) -> Bool:
    is_integer = number.code.variable(number.code.bool(True))
    with number.code.count(0, number.length) as at:
        is_integer.value &= ~is_one_of(number[at], ".eE")
    return is_integer.value


def _write_double(attempt: Attempt, output: Output, value: Float) -> None:
    """Only of the sizes that JSON and CAST both spell without an exponent."""
    attempt.require(value.equals(0.0) | ((abs(value) >= 1e-4) & (abs(value) < 1e16)))
    output.mark_if(is_signed(value), "-")
    write_double(attempt, output, value)


def _require_distinct_keys(attempt: Attempt, tokens: Tokens, token: Int) -> None:
    count = attempt.code.counter(0)
    with tokens.members(token, of_object=True) as key:
        count.value = attempt.require_within(count.value + 1, 0, _MOST_KEYS)
        with tokens.members(token, of_object=True) as other, attempt.code.when(other < key):
            attempt.require(~tokens.key(key).equals(tokens.key(other)))


def _write_value(attempt: Attempt, output: Output, tokens: Tokens, value: Int) -> None:
    """Without spaces, and with its numbers in their shortest spelling."""
    code, at = attempt.code, attempt.code.counter(tokens.start(value))

    def punctuate(end: Int) -> None:
        with code.count(at.value, end) as position:
            byte = tokens.document[position]
            output.word(byte.word(), (~is_one_of(byte, SPACES)).to_int())
        at.value = end

    with code.count(value, tokens.after(value)) as token, code.loop() as kinds:
        punctuate(tokens.start(token))
        _require_distinct_keys(attempt, tokens, token)
        kinds.exit_if(tokens.starts(token, "[{"))
        text, at.value = tokens.text(token), tokens.end(token)
        with code.when(tokens.is_escaped(token)), code.count(0, text.length) as position:
            attempt.require(~(text[position].equals(ord("\\")) & is_one_of(text[position + 1], "u/")))
        with code.when(~tokens.starts(token, '"tfn')):
            with code.when(~_is_integer(text)):
                _write_json(attempt, output, read_scalar(attempt, text, DOUBLE), DOUBLE)
                kinds.exit()
            attempt.require(~text.word().equals(int.from_bytes(b"-0", "little")))
        output.text(text)
        kinds.exit()
    punctuate(tokens.end(value))


def _write_unescaped(attempt: Attempt, output: Output, string: Bytes) -> None:
    code, at = attempt.code, attempt.code.counter(0)
    with code.loop() as loop:
        loop.exit_if((rest := string.slice(at.value)).length <= 0)
        with code.when(~rest[0].equals(ord("\\"))):
            output.byte(rest[0])
            at.value += 1
            loop.repeat()
        with code.when(rest[1].equals(ord("u"))):
            output.character(code_unit(attempt, rest.slice(2)))
            at.value += len("\\u0000")
            loop.repeat()
        output.byte((attempt.table(_UNESCAPED) + rest[1]).load_int(1))
        at.value += 2


@shortcut("json_extract json_extract_string json_value")
def _extract(attempt: Attempt, text: Bytes, path: Data) -> SqlValue:
    code, name = attempt.code, attempt.call.name
    tokens, token, exists = _find(attempt, text)
    valid = exists & ~tokens.starts(
        token, {"json_extract": "", "json_extract_string": "n", "json_value": "n[{"}[name]
    )
    found = tokens.text(token)
    output = Output.of(attempt, code.select(valid, found.length * _GROWTH, code.int(0)))
    with code.when(valid), code.loop() as kinds:
        if name == "json_extract_string":
            with code.when(tokens.starts(token, '"')):
                with code.choice(tokens.is_escaped(token)) as (escaped, plain):
                    with escaped:
                        _write_unescaped(attempt, output, found.slice(1, found.length - 2))
                    with plain:
                        output.text(found.slice(1, found.length - 2))
                kinds.exit()
        _write_value(attempt, output, tokens, token)
        kinds.exit()
    return SqlValue(attempt.call.type, output.written, valid)


@shortcut("json")
def _minify(attempt: Attempt, text: Bytes) -> Bytes:
    tokens, output = Tokens(attempt, text), Output.of(attempt, text.length * _GROWTH)
    _write_value(attempt, output, tokens, attempt.code.int(0))
    return output.written


@shortcut("json_valid")
def _is_valid(attempt: Attempt, text: Bytes) -> Bool:
    Tokens(attempt, text)
    return attempt.code.bool(True)


@shortcut("json_exists")
def _exists(attempt: Attempt, text: Bytes, path: Data) -> Bool:
    return _find(attempt, text)[2]


@shortcut("json_array_length")
def _length(attempt: Attempt, text: Bytes, path: Data) -> SqlValue:
    (tokens, token, exists), count = _find(attempt, text), attempt.code.counter(0)
    with tokens.members(token, of_object=False):
        count.value += 1
    return SqlValue(attempt.call.type, count.value, exists)


@shortcut("json_keys")
def _keys(attempt: Attempt, text: Bytes, path: Data) -> SqlValue:
    tokens, token, exists = _find(attempt, text)
    _require_distinct_keys(attempt, tokens, token)
    output = Output.of(attempt, text.length)
    with tokens.members(token, of_object=True) as key, writing_cell(output):
        output.text(tokens.key(key))
    return SqlValue(attempt.call.type, output.written, exists)


@shortcut("json_type")
def _type(attempt: Attempt, text: Bytes, path: Data) -> SqlValue:
    tokens, token, exists = _find(attempt, text)
    code, output, number = attempt.code, Output.of(attempt, 8), tokens.text(token)
    with code.loop() as kinds:
        for marks, name in _TYPES.items():
            with code.when(tokens.starts(token, marks)):
                output.literal(name)
                kinds.exit()
        with code.when(~_is_integer(number)):
            output.literal("DOUBLE")
            kinds.exit()
        attempt.require(number.length < len(str(2**63)) + 1)
        output.mark_if(~number[0].equals(ord("-")) | number[1].equals(ord("0")), "U")
        output.literal("BIGINT")
        kinds.exit()
    return SqlValue(VARCHAR, output.written, exists)


def _write_string(attempt: Attempt, output: Output, text: Bytes) -> None:
    code = attempt.code
    with code.count(0, text.length) as at:
        letter = (attempt.table(_ESCAPE_LETTERS) + text[at]).load_int(1, 0, 255)
        attempt.require((letter > 0) | (text[at] >= ord(" ")))
        output.mark_if(letter > 0, "\\")
        output.byte(code.select(letter > 0, letter, text[at]))


def _write_member(attempt: Attempt, output: Output, cell: Bytes, type: SqlType) -> None:
    member = read_cell(attempt, cell, type)
    with attempt.code.choice(member.valid) as (present, absent):
        with present:
            _write_json(attempt, output, member.data, type)
        with absent:
            output.literal("null")


def _write_json(attempt: Attempt, output: Output, value: Data, type: SqlType) -> None:
    if isinstance(value, Float):
        _write_double(attempt, output, value.resize(64))
    elif isinstance(value, Int) and type.kind is Kind.DECIMAL and type.precision <= 15:
        _write_double(attempt, output, nearest_ratio(value, 10**type.scale))
    elif isinstance(value, Bytes) and type == JSON:
        _write_value(attempt, output, Tokens(attempt, value), attempt.code.int(0))
    elif type.is_integer or isinstance(value, Bool) or type.precision > max(type.scale, 15):
        write_scalar(attempt, output, value, type)
    elif type.kind in (*MOMENTS, Kind.TIME, Kind.VARCHAR, Kind.UUID):
        output.literal('"')
        if isinstance(value, Bytes):
            _write_string(attempt, output, value)
        else:
            write_scalar(attempt, output, value, type)
        output.literal('"')
    elif isinstance(value, Bytes) and type.kind is Kind.LIST:
        output.literal("[")
        first = output.size.value
        with each_cell(value, type.element) as cell:
            output.mark_if(output.size.value > first, ",")
            _write_member(attempt, output, cell, type.element)
        output.literal("]")
    elif isinstance(value, Bytes) and type.members and not type.is_unnamed:
        for position, (name, field) in enumerate(type.members):
            if not name.isprintable():
                raise NoShortcut
            output.literal(f"{',' if position else '{'}{json.dumps(name, ensure_ascii=False)}:")
            _write_member(attempt, output, cell := first_cell(value, field), field)
            value = value.slice(cell.length)
        output.literal("}")
    else:
        raise NoShortcut


def _field_names(type: SqlType) -> list[str]:
    return [each for name, member in type.members for each in (name, *_field_names(member))]


@shortcut("to_json")
def to_json(attempt: Attempt, value: Data) -> Bytes:
    type = attempt.call.args[0].type
    if len(names := _field_names(type)) > _MOST_FIELDS:
        raise NoShortcut
    if isinstance(value, Bytes):  # no cell is shorter than a byte, and each has at most one name before it
        growth = 6 + max((len(json.dumps(name)) for name in names), default=0)
        output = Output.of(attempt, value.length * growth + 2)
    else:
        output = Output.of(attempt, longest_spelling(type) + 2)
    _write_json(attempt, output, value, type)
    return output.written


def checked(attempt: Attempt, text: Bytes) -> Bytes:
    """The cast from VARCHAR."""
    Tokens(attempt, text)
    return attempt.kept(text)


def from_json(attempt: Attempt, text: Bytes, type: SqlType) -> SqlValue:
    """The cast of a scalar without spaces around it."""
    code, done = attempt.code, attempt.code.junction()
    with code.when(text.equals(attempt.constant_text("null"))):
        null = SqlValue.null(code, type)
        done.arrive(null.data, null.valid)
    if type.form is Form.BOOL:
        is_true = text.equals(attempt.constant_text("true"))
        attempt.require(is_true | text.equals(attempt.constant_text("false")))
        return merge(done, SqlValue.of(type, is_true))
    attempt.require(text.length > 0)
    is_string = (text.length > 2) & text[0].equals(ord('"')) & text[text.length - 1].equals(ord('"'))
    inner = code.select(is_string, text.slice(1, (text.length - 2).greatest(0)), text)
    if type.is_numeric:  # but not `07`, `-0` or `1.`, which JSON reads otherwise than text is read
        digits = inner.slice(inner[0].equals(ord("-")).to_int())
        attempt.require(~digits[0].equals(ord("0")) | inner.length.equals(1) | digits[1].equals(ord(".")))
        attempt.require(~inner[inner.length - 1].equals(ord(".")))
        if type.is_integer:
            attempt.require(_is_integer(inner))
    else:
        attempt.require(is_string)
    return merge(done, SqlValue.of(type, read_scalar(attempt, inner, type)))


@shortcut("json_array json_object")
def _container(attempt: Attempt, *members: SqlValue) -> Bytes:
    is_object, null = attempt.call.name == "json_object", attempt.constant_text("null")
    texts = [
        attempt.code.select(each.valid, each.data, null) for each in members if isinstance(each.data, Bytes)
    ]
    if len(texts) < len(members):
        raise NoShortcut
    output = Output.of(attempt, sum((text.length + 1 for text in texts), attempt.code.int(2)))
    output.literal("{" if is_object else "[")
    for position, text in enumerate(texts):
        if is_object and position % 2 == 0:
            attempt.require(members[position].valid)
        output.literal(":" if is_object and position % 2 else "," * (position > 0))
        output.text(text)
    output.literal("}" if is_object else "]")
    return output.written
