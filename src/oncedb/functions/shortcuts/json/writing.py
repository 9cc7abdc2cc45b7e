"""Making JSON, of SQL values and of the tokens of other JSON."""

from __future__ import annotations

import json

import numpy as np

from oncedb.codegen import Bool, Bytes, Float, Int, SqlValue
from oncedb.codegen.cells import each_cell, first_cell, payload
from oncedb.codegen.ratios import nearest_ratio
from oncedb.codegen.sqlvalue import Data
from oncedb.datatypes.types import DOUBLE, JSON, VARCHAR, Kind, SqlType
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import field_names, read_cell
from oncedb.functions.shortcuts.doubles import is_signed, write_double
from oncedb.functions.shortcuts.json.tokens import ESCAPES, SPACES, Tokens, code_unit
from oncedb.functions.shortcuts.reading import is_one_of
from oncedb.functions.shortcuts.scalars import MOMENTS, label, longest_spelling, read_scalar, write_scalar
from oncedb.functions.shortcuts.writing import Output

_MOST_KEYS = 64  # of an object that is written out, whose keys are all compared
GROWTH = 5  # `1e15` is written as `1000000000000000.0`
_UNESCAPED = np.frombuffer(bytes(ord(ESCAPES.get(chr(byte), "\0")) for byte in range(256)), np.uint8)
_LETTERS = {character: letter for letter, character in ESCAPES.items() if letter != "/"}
_ESCAPE_LETTERS = np.frombuffer(bytes(ord(_LETTERS.get(chr(byte), "\0")) for byte in range(256)), np.uint8)


def is_integer(number: Bytes) -> Bool:
    plain = number.code.variable(number.code.bool(True))
    with number.code.count(0, number.length) as at:
        plain.value &= ~is_one_of(number[at], ".eE")
    return plain.value


def _write_double(attempt: Attempt, output: Output, value: Float) -> None:
    """Only of the sizes that JSON and CAST both spell without an exponent."""
    attempt.require(value.equals(0.0) | ((abs(value) >= 1e-4) & (abs(value) < 1e16)))
    output.mark_if(is_signed(value), "-")
    write_double(attempt, output, value)


def require_distinct_keys(attempt: Attempt, tokens: Tokens, token: Int) -> None:
    count = attempt.code.counter(0)
    with tokens.members(token, of_object=True) as key:
        count.value = attempt.require_within(count.value + 1, 0, _MOST_KEYS)
        with tokens.members(token, of_object=True) as other, attempt.code.when(other < key):
            attempt.require(~tokens.key(key).equals(tokens.key(other)))


def write_value(attempt: Attempt, output: Output, tokens: Tokens, value: Int) -> None:
    """Without spaces, and with its numbers in their shortest spelling."""
    code, at = attempt.code, attempt.code.counter(tokens.start(value))

    def punctuate(end: Int) -> None:
        with code.count(at.value, end) as position:
            byte = tokens.document[position]
            output.word(byte.word(), (~is_one_of(byte, SPACES)).to_int())
        at.value = end

    with code.count(value, tokens.after(value)) as token, code.loop() as kinds:
        punctuate(tokens.start(token))
        require_distinct_keys(attempt, tokens, token)
        kinds.exit_if(tokens.starts(token, "[{"))
        text, at.value = tokens.text(token), tokens.end(token)
        with code.when(tokens.is_escaped(token)), code.count(0, text.length) as position:
            attempt.require(~(text[position].equals(ord("\\")) & is_one_of(text[position + 1], "u/")))
        with code.when(~tokens.starts(token, '"tfn')):
            with code.when(~is_integer(text)):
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


def write_text(attempt: Attempt, output: Output, tokens: Tokens, token: Int) -> None:
    """A string's own text, and anything else as JSON."""
    code, inner = attempt.code, tokens.text(token).slice(1, tokens.text(token).length - 2)
    with code.loop() as kinds:
        with code.when(~tokens.starts(token, '"')):
            write_value(attempt, output, tokens, token)
            kinds.exit()
        with code.when(tokens.is_escaped(token)):
            _write_unescaped(attempt, output, inner)
            kinds.exit()
        output.text(inner)
        kinds.exit()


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
    if isinstance(value, Int) and type.labels:
        value, type = label(attempt, value, type), VARCHAR
    if isinstance(value, Float):
        _write_double(attempt, output, value.resize(64))
    elif isinstance(value, Int) and type.kind is Kind.DECIMAL and type.precision <= 15:
        _write_double(attempt, output, nearest_ratio(value, 10**type.scale))
    elif isinstance(value, Bytes) and type == JSON:
        write_value(attempt, output, Tokens(attempt, value), attempt.code.int(0))
    elif type.is_integer or isinstance(value, Bool) or type.precision > max(type.scale, 15):
        write_scalar(attempt, output, value, type)
    elif type.kind in (*MOMENTS, Kind.TIME, Kind.VARCHAR, Kind.UUID):
        output.literal('"')
        if isinstance(value, Bytes):
            _write_string(attempt, output, value)
        else:
            write_scalar(attempt, output, value, type)
        output.literal('"')
    elif isinstance(value, Bytes) and type.is_map:
        if type.key != VARCHAR:
            raise NoShortcut
        output.literal("{")
        first = output.size.value
        with each_cell(value, type.element) as entry:
            output.mark_if(output.size.value > first, ",")
            _write_member(attempt, output, key := first_cell(payload(entry), VARCHAR), VARCHAR)
            output.literal(":")
            _write_member(attempt, output, payload(entry).slice(key.length), type.value)
        output.literal("}")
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


def _longest_label(type: SqlType) -> int:
    """In JSON, of any ENUM within the type."""
    own = (2 * len(each.encode()) + 2 for each in type.labels)
    return max((*own, *(_longest_label(member) for _, member in type.members)), default=0)


@shortcut("to_json")
def to_json(attempt: Attempt, value: Data) -> Bytes:
    type = attempt.call.args[0].type
    names = field_names(type)
    if isinstance(value, Bytes):  # no cell is shorter than a byte, and each has at most one name before it
        growth = 6 + _longest_label(type) + max((len(json.dumps(name)) for name in names), default=0)
        output = Output.of(attempt, value.length * growth + 2)
    else:
        output = Output.of(attempt, longest_spelling(type) + _longest_label(type) + 2)
    _write_json(attempt, output, value, type)
    return output.written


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
