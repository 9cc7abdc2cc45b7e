"""Reading JSON by constant paths of keys, indexes and wildcards."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oncedb.codegen import Bool, Buffer, Bytes, Int, SqlValue
from oncedb.codegen.sqlvalue import Data
from oncedb.columns.nested_datum import unpack
from oncedb.datatypes.types import UBIGINT, VARCHAR
from oncedb.errors import Error
from oncedb.functions.nested.json_text import Path, Wildcard, parse_path
from oncedb.functions.shortcuts.attempts import Attempt, NoShortcut, shortcut
from oncedb.functions.shortcuts.cells import require_unescaped, write_cell, write_null, writing_cell
from oncedb.functions.shortcuts.json.tokens import Tokens
from oncedb.functions.shortcuts.json.writing import (
    GROWTH,
    is_integer,
    require_distinct_keys,
    write_text,
    write_value,
)
from oncedb.functions.shortcuts.reading import is_alphanumeric
from oncedb.functions.shortcuts.writing import Output, digits_of

_TYPES = {"{": "OBJECT", "[": "ARRAY", '"': "VARCHAR", "tf": "BOOLEAN", "n": "NULL"}
_NULL_FOR = {"json_extract": "", "json_extract_string": "n", "json_value": "n[{"}  # by a token's first byte
_SPREADING = Wildcard.MEMBERS, Wildcard.ELEMENTS
_MOST_PATHS = 32


def _paths(attempt: Attempt) -> list[Path]:
    """One, unless the argument is a list."""
    given, type = attempt.known(1), attempt.call.args[1].type
    paths: list[Path] = []
    for path in unpack(given, type) if isinstance(given, bytes) else [given]:
        if not isinstance(path, str | int) or len(paths) == _MOST_PATHS:
            raise NoShortcut
        try:
            paths.append(parse_path(path))
        except Error:
            raise NoShortcut from None
    return paths


def _find(attempt: Attempt, text: Bytes) -> tuple[Tokens, Int, Bool]:
    """The token that the one path leads to, or else some token; and whether it leads to one."""
    if attempt.call.args[1].type.is_nested:
        raise NoShortcut
    tokens = Tokens(attempt, text)
    return tokens, *_follow(attempt, tokens, attempt.code.int(0), _paths(attempt)[0])


def _follow(attempt: Attempt, tokens: Tokens, token: Int, path: Path) -> tuple[Int, Bool]:
    code, done = attempt.code, attempt.code.junction()
    for step in path:
        found = code.junction()
        if isinstance(step, str):
            value, has_key = tokens.member(token, attempt.constant_text(step))
            with code.when(has_key):
                found.arrive(value)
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
    return token, exists


@contextmanager
def _matches(attempt: Attempt, tokens: Tokens, token: Int, path: Path) -> Iterator[Int]:
    """Each token that a path with wildcards leads to."""
    plain = next((at for at, step in enumerate(path) if step in _SPREADING), len(path))
    token, exists = _follow(attempt, tokens, token, path[:plain])
    with attempt.code.when(exists):
        if plain == len(path):
            yield token
            return
        if of_object := path[plain] is Wildcard.MEMBERS:
            require_distinct_keys(attempt, tokens, token)
        with (
            tokens.members(token, of_object=of_object) as member,
            _matches(attempt, tokens, member + int(of_object), path[plain + 1 :]) as match,
        ):
            yield match


@contextmanager
def _results(attempt: Attempt, tokens: Tokens, paths: list[Path]) -> Iterator[tuple[Int, Bool]]:
    """Each token for a list of results, and whether it exists. One body serves all the paths."""
    code = attempt.code
    if not attempt.call.args[1].type.is_nested:
        with _matches(attempt, tokens, code.int(0), paths[0]) as token:
            yield token, code.bool(True)
        return
    found = Buffer(code.stack(4 * _MOST_PATHS), 4, -1)
    for position, path in enumerate(paths):
        token, exists = _follow(attempt, tokens, code.int(0), path)
        found[position] = code.select(exists, token, code.int(-1))
    with code.count(0, code.int(len(paths))) as at:
        yield found[at].greatest(0), found[at] >= 0


@shortcut("json_extract json_extract_string json_value")
def _extract(attempt: Attempt, text: Bytes, path: Data) -> SqlValue:
    code, null = attempt.code, _NULL_FOR[attempt.call.name]
    write = write_text if attempt.call.name == "json_extract_string" else write_value
    if attempt.call.type.is_nested:
        paths, tokens = _paths(attempt), Tokens(attempt, text)
        output = Output.of(attempt, text.length * ((GROWTH + 2) * len(paths)))
        with (
            _results(attempt, tokens, paths) as (token, exists),
            code.choice(exists & ~tokens.starts(token, null)) as (present, absent),
        ):
            with present, writing_cell(output):
                before = output.size.value
                write(attempt, output, tokens, token)
                require_unescaped(attempt, output.written.slice(before))
            with absent:
                write_null(output)
        return SqlValue.of(attempt.call.type, output.written)
    tokens, token, exists = _find(attempt, text)
    valid = exists & ~tokens.starts(token, null)
    found = tokens.text(token)
    output = Output.of(attempt, code.select(valid, found.length * GROWTH, code.int(0)))
    with code.when(valid):
        write(attempt, output, tokens, token)
    return SqlValue(attempt.call.type, output.written, valid)


@shortcut("json")
def _minify(attempt: Attempt, text: Bytes) -> Bytes:
    tokens, output = Tokens(attempt, text), Output.of(attempt, text.length * GROWTH)
    write_value(attempt, output, tokens, attempt.code.int(0))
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
    require_distinct_keys(attempt, tokens, token)
    output = Output.of(attempt, text.length)
    with tokens.members(token, of_object=True) as key, writing_cell(output):
        output.text(tokens.key(key))
    return SqlValue(attempt.call.type, output.written, exists)


@shortcut("json_type")
def _type(attempt: Attempt, text: Bytes, path: Data) -> SqlValue:
    (tokens, token, exists), output = _find(attempt, text), Output.of(attempt, 8)
    _write_type(attempt, output, tokens, token)
    return SqlValue(VARCHAR, output.written, exists)


def _write_type(attempt: Attempt, output: Output, tokens: Tokens, token: Int) -> None:
    code, number = attempt.code, tokens.text(token)
    with code.loop() as kinds:
        for marks, name in _TYPES.items():
            with code.when(tokens.starts(token, marks)):
                output.literal(name)
                kinds.exit()
        with code.when(~is_integer(number)):
            output.literal("DOUBLE")
            kinds.exit()
        attempt.require(number.length < len(str(2**63)) + 1)
        output.mark_if(~number[0].equals(ord("-")), "U")
        output.literal("BIGINT")
        kinds.exit()


@shortcut("table.json_each")
def _each(attempt: Attempt, text: Bytes, path: Data) -> Bytes:
    """Of an array, or an object whose keys need no quotes in a path. A member's id is its token."""
    code, start = attempt.code, attempt.known_text(1)
    if not start.startswith("$") or not start.isprintable():
        raise NoShortcut
    tokens, token, exists = _find(attempt, text)
    attempt.require(~exists | tokens.starts(token, "[{"))
    require_distinct_keys(attempt, tokens, token)
    output = Output.of(attempt, text.length * (2 * GROWTH + 32 + len(start.encode())))
    index, is_object = code.counter(0), tokens.starts(token, "{")
    member = code.counter(token + 1)
    with code.when(exists), code.loop() as members:
        members.exit_if(member.value >= tokens.after(token))
        value = member.value + is_object.to_int()
        key = code.select(
            is_object,
            tokens.text(member.value).slice(1, tokens.text(member.value).length - 2),
            digits_of(index.value),
        )
        with code.when(is_object):
            attempt.require((key.length > 0) & ((key[0].word() | 0x20) - ord("a") < 26))
            with code.count(0, key.length) as at:
                attempt.require(is_alphanumeric(key[at]) | key[at].equals(ord("_")))
        with writing_cell(output):
            with writing_cell(output):
                output.text(key)
            before = output.size.value
            with writing_cell(output):
                write_value(attempt, output, tokens, value)
            value_cell = output.written.slice(before)
            with writing_cell(output):
                _write_type(attempt, output, tokens, value)
            with code.choice(tokens.starts(value, "[{n")) as (other, atom):
                with other:
                    write_null(output)
                with atom:
                    output.text(value_cell)
            write_cell(attempt, output, SqlValue.of(UBIGINT, value))
            write_null(output)
            with writing_cell(output):
                output.literal(start)
                output.byte(code.select(is_object, code.int(ord(".")), code.int(ord("["))))
                output.text(key)
                output.mark_if(~is_object, "]")
            with writing_cell(output):
                output.literal(start)
        member.value, index.value = tokens.after(value), index.value + 1
    return output.written
