"""LIKE as generated code."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.codegen import Bool, Bytes, Code, Int, SqlValue, all_valid
from oncedb.datatypes.types import BOOLEAN, Datum
from oncedb.errors import InvalidInputError
from oncedb.plan.expressions import Call, Literal, Parameter

MAX_SEARCHES = 8


def emit_like(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    text, pattern, *escape = (_bytes(arg) for arg in args)
    constant = call.args[1] if isinstance(call.args[1], Literal | Parameter) and not escape else None
    if constant and (present := code.fact_of(constant, plain_pieces)):
        pieces = [code.string_of(constant, piece_of, position=at) for at in range(len(present))]
        matched = match_pieces(code, text, pattern, present, pieces)
    else:
        with code.failing_only_if(all_valid(code, args)):
            matched = _match(code, text, pattern, _escape_byte(code, *escape))
    return SqlValue(BOOLEAN, matched, all_valid(code, args))


def plain_pieces(pattern: Datum) -> tuple[bool, ...] | None:
    """Of a pattern that is plain pieces between `%`: which of them are not empty."""
    if not isinstance(pattern, str) or "_" in pattern or pattern.count("%") > MAX_SEARCHES:
        return None
    return tuple(map(bool, pattern.split("%")))


def piece_of(pattern: str, position: int) -> bytes:
    return pattern.split("%")[position].encode()


def _bytes(value: SqlValue) -> Bytes:
    assert isinstance(value.data, Bytes)
    return value.data


def match_pieces(
    code: Code, text: Bytes, pattern: Bytes, present: Sequence[bool], pieces: Sequence[Bytes]
) -> Bool:
    if len(pieces) == 1:
        return text.equals(pattern)
    done = code.junction()

    def require(condition: Bool) -> None:
        with code.when(~condition):
            done.arrive(code.bool(False))

    if present[0]:
        require(text.starts_with(pieces[0]))
        text = text.slice(pieces[0].length)
    if present[-1]:
        require(text.ends_with(pieces[-1]))
        text = text.slice(0, text.length - pieces[-1].length)
    for piece, wanted in zip(pieces[1:-1], present[1:-1], strict=True):
        if wanted:
            found = text.find(piece)
            require(found >= 0)
            text = text.slice(found + piece.length)
    return done.finish(code.bool(True))


def _escape_byte(code: Code, escape: Bytes | None = None) -> Int:
    if escape is None:
        return code.int(-1)
    code.fail_if(escape.length > 1, InvalidInputError, "the ESCAPE of LIKE must be empty or one character")
    return code.select(escape.length > 0, escape[0], code.int(-1))


def _match(code: Code, text: Bytes, pattern: Bytes, escape: Int) -> Bool:
    """Any pattern. On a mismatch the latest `%` takes one more character; no other need backtrack."""
    at, step = code.counter(0), code.counter(0)
    retry_at, retry_step = code.counter(0), code.counter(-1, -1)
    done = code.junction()

    def next_character(index: Int) -> Int:
        position = code.counter(index + 1)
        with code.loop() as skip:
            skip.exit_if((position.value >= text.length) | ~(text[position.value] & 0xC0).equals(0x80))
            position.value += 1
        return position.value

    with code.loop() as loop:
        i, p = at.value, step.value
        more_text, more_pattern, symbol = i < text.length, p < pattern.length, pattern[p]
        escaped = more_pattern & symbol.equals(escape)
        with code.when(more_pattern & ~escaped & symbol.equals(ord("%"))):
            step.value = retry_step.value = p + 1
            retry_at.value = i
            loop.repeat()
        message = "a LIKE pattern must not end with its escape character"
        code.fail_if(escaped & (p + 1 >= pattern.length), InvalidInputError, message)
        with code.when(~more_text):
            done.arrive(~more_pattern)
        with code.when(more_pattern & ~escaped & symbol.equals(ord("_"))):
            at.value, step.value = next_character(i), p + 1
            loop.repeat()
        literal = p + escaped.to_int()
        with code.when(more_pattern & pattern[literal].equals(text[i])):
            at.value, step.value = i + 1, literal + 1
            loop.repeat()
        loop.exit_if(retry_step.value < 0)
        at.value = retry_at.value = next_character(retry_at.value)
        step.value = retry_step.value
    return done.finish(code.bool(False))
