"""MySQL's and gitbase's functions of text. Patterns are RE2's."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from functools import partial

from oncedb import functions
from oncedb.datatypes.types import BLOB, BOOLEAN, INTEGER, NULL, VARCHAR
from oncedb.errors import UnsupportedError
from oncedb.plan.expressions import Expr, Literal
from oncedb.sql.mysql.conversions import Conversions, ours
from oncedb.sql.mysql.meanings import as_ours, by_types, constant, means
from oncedb.sql.mysql.number_functions import not_negative

_ALL = 2**32 - 1  # the greatest length that `substring` takes

as_ours("lower lcase upper ucase", "text")
as_ours("md5 sha1", "string")
as_ours("char_length character_length", "bytes")
as_ours("instr position", "bytes, bytes")
as_ours("replace", "bytes, bytes, bytes")
as_ours("repeat", "bytes, integer")
as_ours("concat_ws", "bytes, bytes...")
as_ours("reverse", "bytes", "mysql.")
as_ours("ord", "string", "mysql.")
as_ours("unhex from_base64", "text", "mysql.")
as_ours("to_base64", "blob", "mysql.")
as_ours("substring_index", "text, text, integer", "mysql.")
means("split", "text, text")(partial(ours, "string_split_regex"))


@means("concat", "bytes...")
def _concat(*parts: Expr) -> Expr:
    """NULL if any part is."""
    return functools.reduce(partial(ours, "||"), (functions.cast(part, VARCHAR) for part in parts))


@means("length octet_length", "string")
def _length(value: Expr) -> Expr:
    """In bytes."""
    return ours(
        "length" if value.type.is_nested else "octet_length" if value.type == BLOB else "strlen", value
    )


@means("bit_length", "string")
def _bit_length(value: Expr) -> Expr:
    return ours("*", _length(value), 8)


@means("ascii", "blob")
def _ascii(content: Expr) -> Expr:
    return ours("mysql.ord", content)


@by_types("hex")
def _hex(convert: Conversions, name: str, args: Sequence[Expr]) -> Expr:
    is_number = any(arg.type.is_numeric or arg.type == BOOLEAN for arg in args)
    return ours(name, *map(convert.bits if is_number else convert.string, args))


@means("locate", "bytes, bytes")
def _locate(part: Expr, text: Expr) -> Expr:
    return ours("strpos", text, part)


def _end(name: str, text: Expr, count: Expr) -> Expr:
    return ours(name, text, not_negative(count))


def _padded(name: str, text: Expr, length: Expr, filler: Expr) -> Expr:
    wanted = ours("if", ours(">=", length, 0), length, Literal(None, NULL))
    return ours(name, text, functions.cast(wanted, INTEGER), filler)


def _trimmed(name: str, text: Expr, part: Expr = Literal(" ", VARCHAR)) -> Expr:  # noqa: B008
    """It takes off a whole text, as often as that is there, and not a set of characters."""
    if isinstance(part, Literal) and len(str(part.value)) == 1:
        return ours(name, text, part)
    for side in ("ltrim", "rtrim") if name == "trim" else (name,):
        text = ours(f"mysql.{side}", text, part)
    return text


for _name in ("left", "right"):
    means(_name, "bytes, integer")(partial(_end, _name))
for _name in ("lpad", "rpad"):
    means(_name, "bytes, integer, bytes")(partial(_padded, _name))
for _name in ("trim", "ltrim", "rtrim"):
    means(_name, "bytes, [bytes]")(partial(_trimmed, _name))


@means("substring substr mid", "bytes, integer, [integer]")
def _substring(text: Expr, position: Expr, *length: Expr) -> Expr:
    """Nothing from position 0 or from before the start, and nothing for a negative length."""
    part = ours("substring", text, position, *map(not_negative, length))
    if isinstance(position, Literal) and int(position.value or 0) > 0:
        return part
    is_inside = ours(
        "and", ours("<>", position, 0), ours(">=", position, ours("negate", ours("length", text)))
    )
    return ours("left", part, ours("if", is_inside, _ALL, 0))


@means("like", "text, text, [text]")
def _like(text: Expr, pattern: Expr, *escape: Expr) -> Expr:
    """A backslash escapes, unless something else does."""
    is_plain = isinstance(pattern, Literal) and "\\" not in str(pattern.value)
    return ours("like", text, pattern, *(escape or ["\\"] * (not is_plain)))


def _with_options(pattern: Expr, options: Sequence[Expr]) -> Expr:
    flags = {"c": "(?-i)", "i": "(?i)", "m": "(?m)", "n": "(?s)", "u": ""}
    given = "".join(str(constant(each, "the options of a pattern").value) for each in options)
    if not flags.keys() >= set(given):
        raise UnsupportedError(f"the options of a pattern are c, i, m, n and u, not {given!r}")
    return ours("||", "".join(map(flags.__getitem__, given)), pattern) if given else pattern


@means("regexp_like", "text, text, [text]")
def _regexp_like(text: Expr, pattern: Expr, *options: Expr) -> Expr:
    return ours("regexp_matches", text, _with_options(pattern, options))


@means("regexp_matches", "text, text, [text]")
def _regexp_matches(text: Expr, pattern: Expr, *options: Expr) -> Expr:
    return ours("mysql.regexp_matches", text, _with_options(pattern, options))


@means("regexp_replace", "text, text, text")
def _regexp_replace(text: Expr, pattern: Expr, replacement: Expr) -> Expr:
    return ours("regexp_replace", text, pattern, ours("mysql.replacement", replacement), "g")
