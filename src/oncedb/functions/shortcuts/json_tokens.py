"""Checks that a text is strict JSON, and lists its keys and values in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from oncedb.codegen import Bool, Buffer, Bytes, Int
from oncedb.functions.shortcuts.attempts import Attempt
from oncedb.functions.shortcuts.reading import Cursor, hexadecimal_digit, is_one_of

ESCAPES = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))
SPACES = " \t\n\r"

_MOST_TOKENS, _DEEPEST = 1 << 14, 64
# Of a token: where its text starts and ends; the token after it and its members; whether it has an escape.
# Until an array or object is closed, its `_AFTER` is the one that holds it.
_START, _END, _AFTER, _ESCAPED = _FIELDS = range(4)
_GULP = 32


def code_unit(attempt: Attempt, digits: Bytes) -> Int:
    """What follows `\\u`. It gives up on the halves of a surrogate pair."""
    attempt.require(digits.length >= 4)
    unit = sum(
        (hexadecimal_digit(attempt, digits[at]) << 12 - 4 * at for at in range(4)), attempt.code.int(0)
    )
    attempt.require(unit.outside(0xD800, 0xDFFF))
    return unit


class Tokens:
    """The whole document is token 0. An object's members are each a key and then a value."""

    def __init__(self, attempt: Attempt, text: Bytes) -> None:
        self._attempt, self._code, self.document = attempt, attempt.code, text
        self._table, self._cursor = attempt.workspace(4 * len(_FIELDS) * _MOST_TOKENS), Cursor(attempt, text)
        self._read()

    def _fields(self, token: Int) -> Buffer:
        return Buffer(self._table.plus(token, 4 * len(_FIELDS)), 4, -1)

    def start(self, token: Int) -> Int:
        return self._fields(token)[_START]

    def end(self, token: Int) -> Int:
        return self._fields(token)[_END]

    def after(self, token: Int) -> Int:
        return self._fields(token)[_AFTER]

    def is_escaped(self, token: Int) -> Bool:
        return self._fields(token)[_ESCAPED] > 0

    def text(self, token: Int) -> Bytes:
        return self.document.slice(self.start(token), self.end(token) - self.start(token))

    def starts(self, token: Int, marks: str) -> Bool:
        return is_one_of(self.document[self.start(token)], marks)

    def key(self, token: Int) -> Bytes:
        """Without its quotes. It gives up on one that has an escape."""
        self._attempt.require(~self.is_escaped(token))
        return self.text(token).slice(1, self.text(token).length - 2)

    @contextmanager
    def members(self, token: Int, *, of_object: bool) -> Iterator[Int]:
        """Each key of an object, or each element of an array. Anything else has none."""
        member = self._code.counter(token + 1)
        with self._code.when(self.starts(token, "{" if of_object else "[")), self._code.loop() as loop:
            loop.exit_if((current := member.value) >= self.after(token))
            member.value = self.after(current + 1 if of_object else current)
            yield current

    def _read(self) -> None:
        attempt, code, cursor = self._attempt, self._code, self._cursor
        count, parent, depth = code.counter(0), code.counter(-1, -1), code.counter(0)
        wants_key = code.variable(code.bool(False))
        with code.loop() as tokens:
            self._skip_spaces()
            token, is_key, first = count.value, wants_key.value, cursor.peek()
            attempt.require((token < _MOST_TOKENS) & (~is_key | first.equals(ord('"'))))
            count.value, fields = token + 1, self._fields(token)
            fields[_START], fields[_ESCAPED] = cursor.position, code.int(0)
            with code.choice(cursor.skip("[{")) as (container, scalar):
                with container:
                    self._skip_spaces()
                    with code.when(~cursor.peek().equals(first + 2)):  # which is `]` or `}`
                        attempt.require(depth.value < _DEEPEST)
                        fields[_AFTER] = parent.value
                        parent.value, depth.value, wants_key.value = (
                            token,
                            depth.value + 1,
                            first.equals(ord("{")),
                        )
                        tokens.repeat()
                    cursor.advance(1)
                with scalar:
                    self._read_scalar(first, fields)
            fields[_END], fields[_AFTER] = cursor.position, count.value
            with code.loop():
                self._skip_spaces()
                with code.when(is_key):
                    cursor.expect(b":")
                    wants_key.value = code.bool(False)
                    tokens.repeat()
                tokens.exit_if(parent.value < 0)
                opener, outer = self.document[self.start(parent.value)], self._fields(parent.value)
                with code.when(cursor.skip(",")):
                    wants_key.value = opener.equals(ord("{"))
                    tokens.repeat()
                attempt.require(cursor.peek().equals(opener + 2))
                cursor.advance(1)
                parent.value, depth.value = outer[_AFTER], depth.value - 1
                outer[_END], outer[_AFTER] = cursor.position, count.value
        cursor.finish()

    def _skip_spaces(self) -> None:
        with self._code.loop() as loop:
            loop.exit_if(self._cursor.rest[0] > ord(" "))
            loop.exit_unless(self._cursor.skip(SPACES))

    def _read_scalar(self, first: Int, fields: Buffer) -> None:
        code = self._code
        with code.loop() as kinds:
            with code.when(first.equals(ord('"'))):
                self._read_string(fields)
                kinds.exit()
            for word in (b"true", b"false", b"null"):
                with code.when(first.equals(word[0])):
                    self._cursor.expect(word)
                    kinds.exit()
            self._read_number()
            kinds.exit()

    def _read_string(self, fields: Buffer) -> None:
        code, cursor = self._code, self._cursor
        cursor.advance(1)
        with code.loop() as loop:
            lanes = cursor.rest.gulp(0, _GULP)
            special = lanes.equals(ord('"')) | lanes.equals(ord("\\")) | ((lanes >= 0) & (lanes < ord(" ")))
            cursor.advance(plain := special.mask().trailing_zeros().least(_GULP))
            loop.repeat_if(plain.equals(_GULP))
            loop.exit_if(cursor.skip('"'))
            cursor.expect(b"\\")
            fields[_ESCAPED] = code.int(1)
            loop.repeat_if(cursor.skip("".join(ESCAPES)))
            cursor.expect(b"u")
            code_unit(self._attempt, cursor.rest)

    def _read_number(self) -> None:
        code, cursor = self._code, self._cursor
        cursor.skip("-")
        with code.when(~cursor.skip("0")):
            self._read_digits()
        with code.when(cursor.skip(".")):
            self._read_digits()
        with code.when(cursor.skip("eE")):
            cursor.skip("+-")
            self._read_digits()

    def _read_digits(self) -> None:
        """Up to a gulp. Any more are then taken for a mistake."""
        lanes = self._cursor.rest.gulp(0, _GULP)
        count = ((lanes < ord("0")) | (lanes > ord("9"))).mask().trailing_zeros().least(_GULP)
        self._attempt.require((count := count.least(self._cursor.rest.length)) > 0)
        self._cursor.advance(count)
