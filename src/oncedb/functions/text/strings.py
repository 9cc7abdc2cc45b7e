"""String functions in generated code. Positions and lengths count code points; the first is at 1."""

from __future__ import annotations

from collections.abc import Sequence

from oncedb.codegen import Bool, Bytes, Code, Int, SqlValue, Word
from oncedb.codegen.text import MAX_LENGTH
from oncedb.datatypes.types import BIGINT, VARCHAR, Kind
from oncedb.errors import BindError, InvalidInputError, OutOfRangeError
from oncedb.functions import resolution
from oncedb.functions.arithmetic import like_first_argument
from oncedb.functions.casts import coerce
from oncedb.functions.registry import emitted, generated, rewritten, shown, typing_only
from oncedb.functions.traits import Traits
from oncedb.loading import loading
from oncedb.plan.expressions import Call, Expr, Literal

_GULP = 32
_SEARCH = Traits(searches_text=True)
_TEST = "VARCHAR, VARCHAR -> BOOLEAN"
# Unicode's space separators.
_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _starts(text: Bytes, at: Int) -> Word:
    """A bit for each byte of a gulp that starts a character: any but 10xxxxxx."""
    return (text.gulp(at, _GULP) >= -64).mask() & text.code.low_bits(text.length - at)


def characters_in(text: Bytes) -> Int:
    total = text.code.counter(0, 0, MAX_LENGTH)
    with text.code.count(0, text.length, _GULP) as at:
        total.value = total.value + _starts(text, at).count_ones()
    return total.value


def _offset(text: Bytes, characters: Int) -> Int:
    """The bytes that so many characters take: none if negative, and all if there are not that many."""
    code, done = text.code, text.code.junction()
    left = code.counter(characters.greatest(0).least(MAX_LENGTH), 0, MAX_LENGTH)
    with code.count(0, text.length, _GULP) as at:
        starts = _starts(text, at)
        with code.when(left.value < starts.count_ones()):
            with code.when((starts & (starts + 1)).equals(0)):  # no gaps: a byte to each character
                done.arrive(at + left.value)
            with code.set_bits(starts) as position:
                with code.when(left.value.equals(0)):
                    done.arrive(at + position)
                left.value = left.value - 1
        left.value = left.value - starts.count_ones()
    return done.finish(text.length).within(0, text.length.high)


def _from_either_end(text: Bytes, index: Int, otherwise: Int) -> Int:
    """A negative `index` counts back from the end; only then are the characters counted."""
    if index.low >= 0:
        return otherwise
    done = text.code.junction()
    with text.code.when(index < 0):
        done.arrive(characters_in(text) + index)
    return done.finish(otherwise)


@generated(
    "length len char_length character_length", "VARCHAR -> BIGINT", guarded=True, about="In characters."
)
def _length(code: Code, call: Call, text: Bytes) -> Int:
    return characters_in(text)


@generated("strlen", "VARCHAR -> BIGINT", about="The length of a text in bytes.")
@generated("octet_length", "BLOB -> BIGINT", about="The length of a blob in bytes.")
def _length_in_bytes(code: Code, call: Call, text: Bytes) -> Int:
    return text.length


@generated("bit_length", "VARCHAR -> BIGINT", about="The length of a text in bits.")
def _length_in_bits(code: Code, call: Call, text: Bytes) -> Int:
    return text.length * 8


@generated(
    "substring substr",
    "VARCHAR, BIGINT -> VARCHAR",
    "VARCHAR, BIGINT, BIGINT -> VARCHAR",
    guarded=True,
    about="From a position, which counts from the end if negative; a negative length reaches backward.",
)
def _substring(code: Code, call: Call, text: Bytes, position: Int, length: Int | None = None) -> Bytes:
    _check_positions(code, call, position, *([] if length is None else [length]))
    return _characters_from(text, position, length)


def _check_positions(code: Code, call: Call, *positions: Int) -> None:
    for position in positions:
        message = f"{call.name} cannot take {{}}: positions and lengths have at most 32 bits"
        code.fail_if(
            position.outside(-(2**32), 2**32 - 1), OutOfRangeError, message, SqlValue.of(BIGINT, position)
        )


def _characters_from(text: Bytes, position: Int, length: Int | None) -> Bytes:
    first = _from_either_end(text, position, position - 1)
    if length is None:
        return text.slice(_offset(text, first))
    start, end = first + length.least(0), first + length.greatest(0)
    rest = text.slice(_offset(text, start))
    return rest.slice(0, _offset(rest, end - start.greatest(0)))


_END = "VARCHAR, BIGINT -> VARCHAR"


@generated("left", _END, guarded=True, about="The first n characters, or all but the last -n.")
def _left(code: Code, call: Call, text: Bytes, count: Int) -> Bytes:
    _check_positions(code, call, count.greatest(0))
    return text.slice(0, _offset(text, _from_either_end(text, count, count)))


@generated("right", _END, guarded=True, about="The last n characters, or all but the first -n.")
def _right(code: Code, call: Call, text: Bytes, count: Int) -> Bytes:
    return text.slice(_offset(text, code.select(count < 0, -count, characters_in(text) - count)))


@generated("list_slice", "VARCHAR, BIGINT, BIGINT -> VARCHAR", guarded=True)
def _slice(code: Code, call: Call, text: Bytes, first: Int, last: Int) -> Bytes:
    start = _offset(text, _from_either_end(text, first, first - 1))
    end = _offset(text, _from_either_end(text, last, last - 1) + 1)
    return text.slice(start, (end - start).greatest(0))


@generated("list_slice", "BLOB, BIGINT, BIGINT -> BLOB")
def _slice_bytes(code: Code, call: Call, data: Bytes, first: Int, last: Int) -> Bytes:
    start, end = (
        (code.select(index < 0, data.length + index, index - 1) + extra).greatest(0).least(data.length)
        for index, extra in ((first, 0), (last, 1))
    )
    return data.slice(start, (end - start).greatest(0))


def _joined(code: Code, parts: Sequence[Bytes]) -> Bytes:
    total = sum((part.length for part in parts), code.int(0))
    start = end = code.scratch(total)
    for part in parts:
        part.copy_to(end)
        end += part.length
    return Bytes(start, total.within(0, MAX_LENGTH))


@typing_only
def _bind_to_text(call: Call) -> Call:
    if call.name == "concat_ws":  # a list stands for its elements
        joined = (
            resolution.call("list_string_agg", (arg, call.args[0])) if arg.type.is_list else arg
            for arg in call.args
        )
        return Call(call.name, tuple(coerce(arg, VARCHAR) for arg in joined), VARCHAR)
    if any(arg.type.is_list for arg in call.args):
        if not all(arg.type.is_list or arg.type.kind is Kind.NULL for arg in call.args):
            raise BindError(f"cannot join {' and '.join(str(arg.type) for arg in call.args)}")
        lists = tuple(resolution.unify([coerce(arg, arg.type.as_list) for arg in call.args]))
        return Call(call.name, lists, lists[0].type)  # their encodings are joined just as texts are
    return Call(call.name, tuple(coerce(arg, VARCHAR) for arg in call.args), VARCHAR)


def _or_empty(value: SqlValue, keep: Bool) -> Bytes:
    assert isinstance(value.data, Bytes)
    return Bytes(value.data.start, value.code.select(keep, value.data.length, value.code.int(0)))


@generated("||", "ANY, ANY -> ?", bind=_bind_to_text, guarded=True, about="Texts, or lists, joined.")
def _concatenate(code: Code, call: Call, *parts: Bytes) -> Bytes:
    return _joined(code, parts)


@emitted("concat", "ANY... -> VARCHAR", bind=_bind_to_text, strict=False, about="All joined; skips NULLs.")
def _concat(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    return SqlValue.of(call.type, _joined(code, [_or_empty(arg, arg.valid) for arg in args]))


@emitted(
    "concat_ws",
    "VARCHAR, ANY... -> VARCHAR",
    bind=_bind_to_text,
    strict=False,
    about="The rest joined by the first; skips NULLs.",
)
def _concat_with_separator(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    separator, *values = args
    parts, started = [], code.bool(False)
    for value in values:
        parts += [_or_empty(separator, started & value.valid), _or_empty(value, value.valid)]
        started |= value.valid
    return SqlValue(call.type, _joined(code, parts[1:]), separator.valid)


def _repeated(code: Code, text: Bytes, size: Int) -> Bytes:
    """The first `size` bytes of the text over and over. It is not empty, unless `size` is 0."""
    start, at = code.scratch(size), code.counter(0)
    size = size.within(0, MAX_LENGTH)
    with code.loop() as loop:
        loop.exit_if(at.value >= size)
        text.slice(0, text.length.least(size - at.value)).copy_to(start + at.value)
        at.value = at.value + text.length
    return Bytes(start, size)


@generated("repeat", "string, BIGINT -> string", guarded=True, can_raise=True, about="So many times over.")
@generated("repeat", "LIST, BIGINT -> ?", guarded=True, can_raise=True, bind=like_first_argument)
def _repeat(code: Code, call: Call, text: Bytes, count: Int) -> Bytes:
    return _repeated(code, text, text.length * count.greatest(0).least(MAX_LENGTH + 1))


_PADDING = "VARCHAR, INTEGER, VARCHAR -> VARCHAR"


@generated(
    "lpad", _PADDING, guarded=True, can_raise=True, about="Cut to a length, or filled to it on the left."
)
@generated(
    "rpad", _PADDING, guarded=True, can_raise=True, about="Cut to a length, or filled to it on the right."
)
def _pad(code: Code, call: Call, text: Bytes, length: Int, fill: Bytes) -> Bytes:
    missing, each = (length - characters_in(text)).greatest(0), characters_in(fill)
    message = "cannot pad {} to {} characters with an empty string"
    code.fail_if((missing > 0) & each.equals(0), InvalidInputError, message, *shown(call, text, length))
    size = missing.quotient(each) * fill.length + _offset(fill, missing.remainder(each))
    parts = [_repeated(code, fill, size), text.slice(0, _offset(text, length))]
    return _joined(code, parts if call.name == "lpad" else parts[::-1])


def _skip_pieces(code: Code, text: Bytes, separator: Bytes, most: Int) -> tuple[Bytes, Int]:
    """What follows so many separators, or all that there are; and how many that was."""
    start, skipped = code.counter(0, 0, MAX_LENGTH), code.counter(0, 0, MAX_LENGTH)
    with code.loop() as loop:
        loop.exit_if(skipped.value >= most)
        found = text.slice(start.value).find(separator)
        loop.exit_if(found < 0)
        start.value, skipped.value = start.value + found + separator.length, skipped.value + 1
    return text.slice(start.value), skipped.value


@generated(
    "split_part",
    "VARCHAR, VARCHAR, BIGINT -> VARCHAR",
    guarded=True,
    about="The nth piece between separators, from the end if negative; empty if there is none.",
)
def _split_part(code: Code, call: Call, text: Bytes, separator: Bytes, position: Int) -> Bytes:
    done, counted = code.junction(), code.junction()
    with code.when(separator.length.equals(0)):
        done.arrive(_characters_from(text, position, code.int(1)))
    with code.when(position < 0):
        counted.arrive(_skip_pieces(code, text, separator, code.int(MAX_LENGTH))[1] + position + 1)
    before = counted.finish(position - 1)
    rest, skipped = _skip_pieces(code, text, separator, before)
    end = rest.find(separator)
    length = code.select(skipped.equals(before), code.select(end < 0, rest.length, end), code.int(0))
    return done.finish(rest.slice(0, length))


@generated(
    "replace",
    "VARCHAR, VARCHAR, VARCHAR -> VARCHAR",
    guarded=True,
    about="With each of one text made another.",
)
def _replace(code: Code, call: Call, text: Bytes, old: Bytes, new: Bytes) -> Bytes:
    most = code.select(old.length > 0, code.int(MAX_LENGTH), code.int(0))
    tail, count = _skip_pieces(code, text, old, most)
    size = text.length + count * (new.length - old.length)
    result, read, written = code.scratch(size), code.counter(0, 0, MAX_LENGTH), code.counter(0, 0, MAX_LENGTH)
    with code.count(0, count):
        rest = text.slice(read.value)
        kept = rest.slice(0, rest.find(old))
        kept.copy_to(result + written.value)
        new.copy_to(result + written.value + kept.length)
        read.value, written.value = (
            read.value + kept.length + old.length,
            written.value + kept.length + new.length,
        )
    tail.copy_to(result + written.value)
    return Bytes(result, size.within(0, MAX_LENGTH))


@rewritten(
    "overlay",
    "VARCHAR, VARCHAR, BIGINT -> VARCHAR",
    "VARCHAR, VARCHAR, BIGINT, BIGINT -> VARCHAR",
    about="With so many characters, from a position on, replaced by the second text.",
)
def _overlay(call: Call) -> Expr:
    text, new, position, *length = call.args
    before = resolution.call(
        "substring", (text, Literal(1, BIGINT), resolution.call("-", (position, Literal(1, BIGINT))))
    )
    end = resolution.call("+", (position, *(length or [resolution.call("length", (new,))])))
    return resolution.call(
        "||", (resolution.call("||", (before, new)), resolution.call("substring", (text, end)))
    )


@generated("starts_with prefix ^@", _TEST, traits=_SEARCH, about="Whether a text starts with another.")
def _starts_with(code: Code, call: Call, text: Bytes, prefix: Bytes) -> Bool:
    return text.starts_with(prefix)


@generated("ends_with suffix", _TEST, traits=_SEARCH, about="Whether a text ends with another.")
def _ends_with(code: Code, call: Call, text: Bytes, suffix: Bytes) -> Bool:
    return text.ends_with(suffix)


@generated("contains", _TEST, guarded=True, traits=_SEARCH, about="Whether a text contains another.")
def _contains(code: Code, call: Call, text: Bytes, needle: Bytes) -> Bool:
    return text.find(needle) >= 0


@generated(
    "position strpos instr",
    "VARCHAR, VARCHAR -> BIGINT",
    guarded=True,
    about="Where the second text first occurs in the first, or 0.",
)
def _position(code: Code, call: Call, text: Bytes, needle: Bytes) -> Int:
    found = text.find(needle)
    return characters_in(text.slice(0, found.greatest(0))) + (found >= 0).to_int()


def _trim_start(code: Code, text: Bytes, unwanted: Bytes) -> Bytes:
    start = code.counter(0, 0, MAX_LENGTH)
    with code.loop() as loop:
        rest = text.slice(start.value)
        loop.exit_if(rest.length.equals(0))
        lead = rest[0]
        width = sum(((lead >= first).to_int() for first in (0xC0, 0xE0, 0xF0)), code.int(1)).least(
            rest.length
        )
        loop.exit_if(unwanted.find(rest.slice(0, width)) < 0)
        start.value = start.value + width
    return text.slice(start.value)


def _trim_end(code: Code, text: Bytes, unwanted: Bytes) -> Bytes:
    end, start = (code.counter(text.length, 0, MAX_LENGTH) for _ in range(2))
    with code.loop() as loop:
        loop.exit_if(start.value.equals(0))
        start.value = at = start.value - 1
        loop.repeat_if((text[at] >> 6).equals(2))
        loop.exit_if(unwanted.find(text.slice(at, end.value - at)) < 0)
        end.value = at
    return text.slice(0, end.value)


def _bind_trim(call: Call) -> Call:
    return (
        call if len(call.args) == 2 else Call(call.name, (*call.args, Literal(_SPACES, VARCHAR)), call.type)
    )


_TRIM = ("VARCHAR -> VARCHAR", "VARCHAR, VARCHAR -> VARCHAR")


@generated("trim", *_TRIM, bind=_bind_trim, guarded=True, about="Without spaces, or these, at either end.")
@generated("ltrim", *_TRIM, bind=_bind_trim, guarded=True, about="Without spaces, or these, at the start.")
@generated("rtrim", *_TRIM, bind=_bind_trim, guarded=True, about="Without spaces, or these, at the end.")
def _trim(code: Code, call: Call, text: Bytes, unwanted: Bytes) -> Bytes:
    if call.name != "rtrim":
        text = _trim_start(code, text, unwanted)
    return text if call.name == "ltrim" else _trim_end(code, text, unwanted)


_ESCAPED = "VARCHAR, VARCHAR, VARCHAR -> BOOLEAN"


@emitted(
    "like ~~ like_escape",
    _TEST,
    traits=Traits(searches_text=True, null_only_from_null=True, total=True),
    about="Whether a text fits a pattern, where % is any characters and _ is one.",
)
@emitted("like", _ESCAPED, can_raise=True)
def _like(code: Code, call: Call, args: Sequence[SqlValue]) -> SqlValue:
    with loading():
        from oncedb.functions.text.like import emit_like

    return emit_like(code, call, args)


@rewritten("ilike ~~* ilike_escape", _TEST, _ESCAPED, about="As like, whatever the case.")
def _ilike(call: Call) -> Expr:
    return resolution.call("like", [resolution.call("lower", (arg,)) for arg in call.args])


@rewritten("not_like_escape !~~", _TEST, _ESCAPED, about="NOT LIKE.")
@rewritten("not_ilike_escape !~~*", _TEST, _ESCAPED, about="NOT ILIKE.")
def _not_like(call: Call) -> Expr:
    return resolution.call("not", [resolution.call(call.name.removeprefix("not_"), call.args)])
