"""Checks that a text is strict JSON, and lists its keys and values in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oncedb.codegen import Bool, Buffer, Bytes, Int, Pointer
from oncedb.functions.shortcuts.attempts import Attempt
from oncedb.functions.shortcuts.json.kept_tokens import table_of
from oncedb.functions.shortcuts.reading import hexadecimal_digit, is_one_of

ESCAPES = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))
SPACES = " \t\n\r"

_MOST_TOKENS, _DEEPEST = 1 << 14, 64
# Of a token: where its text starts and ends; the token after it and its members; whether it has an escape.
# Until an array or object is closed, its `_AFTER` is the one that holds it.
_START, _END, _AFTER, _ESCAPED = _FIELDS = range(4)
_GULP = 64
_TOKEN_BYTES = 4 * len(_FIELDS)


def code_unit(attempt: Attempt, digits: Bytes) -> Int:
    """What follows `\\u`. It gives up on the halves of a surrogate pair."""
    attempt.require(digits.length >= 4)
    unit = sum(
        (hexadecimal_digit(attempt, digits[at]) << 12 - 4 * at for at in range(4)), attempt.code.int(0)
    )
    attempt.require(unit.outside(0xD800, 0xDFFF))
    return unit


class _Marks:
    """Finds the next byte of some sort. One look at a gulp of the text serves all the tokens within it."""

    def __init__(self, attempt: Attempt, text: Bytes, is_mark: Callable[[Int], Bool]) -> None:
        self._attempt, self._text, self._is_mark = attempt, text, is_mark
        self._start, self._mask = (
            attempt.code.counter(-_GULP, -_GULP),
            attempt.code.variable(attempt.code.word(0)),
        )

    def first_from(self, position: Int) -> Int:
        """It may lie past the text's end, within a gulp."""
        code, done = self._attempt.code, self._attempt.code.junction()
        passed = position - self._start.value
        rest = self._mask.value >> (passed & _GULP - 1)
        with code.when((passed < _GULP) & ~rest.equals(0)):
            done.arrive(position + rest.trailing_zeros())
        self._start.value = position
        with code.loop() as loop:
            self._attempt.require(self._start.value < self._text.length)
            self._mask.value = self._is_mark(self._text.gulp(self._start.value, _GULP)).mask()
            loop.exit_unless(self._mask.value.equals(0))
            self._start.value += _GULP
        return done.finish(self._start.value + self._mask.value.trailing_zeros())


def _ends_plain_text(byte: Int) -> Bool:
    return byte.equals(ord('"')) | byte.equals(ord("\\")) | ((byte >= 0) & (byte < ord(" ")))


class Tokens:
    """The whole document is token 0. An object's members are each a key and then a value."""

    def __init__(self, attempt: Attempt, text: Bytes) -> None:
        self._attempt, self._code, self.document = attempt, attempt.code, text
        self._at, self._count = attempt.code.counter(0), attempt.code.counter(0)
        self._string_ends = _Marks(attempt, text, _ends_plain_text)
        self._table = table_of(attempt, text, _TOKEN_BYTES * _MOST_TOKENS, self._read)

    def _fields(self, token: Int) -> Buffer:
        return Buffer(self._table.plus(token, _TOKEN_BYTES), 4, -1)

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

    def member(self, token: Int, wanted: Bytes) -> tuple[Int, Bool]:
        """The value of a key, or else some token; and whether `token` is an object that has the key."""
        code, found = self._code, self._code.junction()
        with (
            self.members(token, of_object=True) as key,
            code.when(self.key(key).length.equals(wanted.length)),
            code.when(self.key(key).equals(wanted)),
        ):
            found.arrive(key + 1, code.bool(True))
        value, exists = found.finish_all(code.int(0), code.bool(False))
        return value, exists

    # The position moves on branches, which are predicted, so that a step need not wait for the last byte.
    # It may pass the end by a few bytes. The next check then gives up.

    def _read(self, table: Pointer) -> Int:
        self._table = table
        attempt, code, at = self._attempt, self._code, self._at
        parent, depth, closer = code.counter(-1, -1), code.counter(0), code.counter(0)
        with code.loop() as tokens:
            with code.when(closer.value.equals(ord("}"))):
                attempt.require(self._next_byte().equals(ord('"')))
                self._read_string(key := self._open())
                self._close(key)
                attempt.require(self._next_byte().equals(ord(":")))
                at.value += 1
            first, token = self._next_byte(), self._count.value
            fields = self._open()
            with code.choice(is_one_of(first, "[{")) as (container, scalar):
                with container:
                    at.value += 1
                    with code.when(~self._next_byte().equals(first + 2)):  # which is `]` or `}`
                        attempt.require(depth.value < _DEEPEST)
                        fields[_AFTER] = parent.value
                        parent.value, depth.value, closer.value = token, depth.value + 1, first + 2
                        tokens.repeat()
                    at.value += 1
                with scalar:
                    self._read_scalar(first, fields)
            self._close(fields)
            with code.loop():
                tokens.exit_if(parent.value < 0)
                mark = self._next_byte()
                at.value += 1
                tokens.repeat_if(mark.equals(ord(",")))
                attempt.require(mark.equals(closer.value))
                outer = self._fields(parent.value)
                parent.value, depth.value = outer[_AFTER], depth.value - 1
                self._close(outer)
                closer.value = self.document[self.start(parent.value.greatest(0))] + 2
        attempt.require(at.value <= self.document.length)
        with code.count(at.value, self.document.length) as position:
            attempt.require(is_one_of(self.document[position], SPACES))
        return self._count.value * _TOKEN_BYTES

    def _open(self) -> Buffer:
        self._attempt.require(self._count.value < _MOST_TOKENS)
        fields = self._fields(self._count.value)
        fields[_START], fields[_ESCAPED] = self._at.value, self._code.int(0)
        self._count.value += 1
        return fields

    def _close(self, fields: Buffer) -> None:
        fields[_END], fields[_AFTER] = self._at.value, self._count.value

    def _byte(self) -> Int:
        """0 at the end."""
        at = self._at.value
        return self._code.select(at < self.document.length, self.document[at], self._code.int(0))

    def _next_byte(self) -> Int:
        """The first that is no space."""
        with self._code.loop() as loop:
            self._attempt.require(self._at.value < self.document.length)
            loop.exit_if((byte := self.document[self._at.value]) > ord(" "))
            self._attempt.require(is_one_of(byte, SPACES))
            self._at.value += 1
        return self.document[self._at.value]

    def _read_scalar(self, first: Int, fields: Buffer) -> None:
        code = self._code
        with code.loop() as kinds:
            with code.when(first.equals(ord('"'))):
                self._read_string(fields)
                kinds.exit()
            with code.when(first <= ord("9")):
                self._read_number(first)
                kinds.exit()
            for word in (b"true", b"false", b"null"):
                found = (self.document.start + self._at.value).load_word() & 256 ** len(word) - 1
                with code.when(found.equals(int.from_bytes(word, "little"))):
                    self._at.value += len(word)
                    kinds.exit()
            self._attempt.give_up()

    def _read_string(self, fields: Buffer) -> None:
        code, at = self._code, self._at
        at.value += 1
        with code.loop() as loop:
            end = self._string_ends.first_from(at.value)
            self._attempt.require(end < self.document.length)
            mark, at.value = self.document[end], end + 1
            loop.exit_if(mark.equals(ord('"')))
            self._attempt.require(mark.equals(ord("\\")))
            fields[_ESCAPED], letter = code.int(1), self._byte()
            at.value += 1
            loop.repeat_if(is_one_of(letter, "".join(ESCAPES)))
            self._attempt.require(letter.equals(ord("u")))
            code_unit(self._attempt, self.document.slice(at.value))

    def _read_number(self, first: Int) -> None:
        code, at = self._code, self._at
        with code.when(first.equals(ord("-"))):
            at.value += 1
        leading = self._byte()
        self._attempt.require(self._read_digits().equals(1) | ~leading.equals(ord("0")))
        with code.when(self._byte().equals(ord("."))):
            at.value += 1
            self._read_digits()
        with code.when(is_one_of(self._byte(), "eE")):
            at.value += 1
            at.value += is_one_of(self._byte(), "+-").to_int()
            self._read_digits()

    def _read_digits(self) -> Int:
        """How many."""
        first = self._at.value
        with self._code.loop() as loop:
            loop.exit_unless(self._byte().word() - ord("0") < 10)
            self._at.value += 1
        self._attempt.require(self._at.value > first)
        return self._at.value - first
