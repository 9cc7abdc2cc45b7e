"""String functions that run on batches."""

from __future__ import annotations

import unicodedata

import pyarrow as pa

from oncedb.codegen.text import MAX_LENGTH
from oncedb.errors import InvalidInputError, OutOfRangeError
from oncedb.functions.batches import by_array, by_row, compute

_UNARY = "VARCHAR -> VARCHAR"
_PADDING = "VARCHAR, INTEGER, VARCHAR -> VARCHAR"
_JOINER = "\u200d"


@by_array("lower lcase", _UNARY, about="In lower case.")
def _lower(texts: pa.Array) -> pa.Array:
    return compute().utf8_lower(texts)


@by_array("upper ucase", _UNARY, about="In upper case.")
def _upper(texts: pa.Array) -> pa.Array:
    return compute().utf8_upper(texts)


@by_array("replace", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR", about="With each of one text made another.")
def _replace(texts: pa.Array, old: str, new: str) -> pa.Array:
    return compute().replace_substring(texts, old, new) if old else texts


@by_row("translate", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR", about="With characters replaced, one for one.")
def _translate(text: str, old: str, new: str) -> str:
    return text.translate({ord(character): new[at : at + 1] for at, character in reversed([*enumerate(old)])})


@by_row(
    "split_part",
    "VARCHAR, VARCHAR, BIGINT -> VARCHAR",
    about="The nth piece between separators, from the end if negative; empty if there is none.",
)
def _split_part(text: str, separator: str, position: int) -> str:
    pieces = text.split(separator) if separator else list(text)
    return pieces[position - (position > 0)] if 0 < abs(position) <= len(pieces) else ""


@by_row("repeat", "VARCHAR, BIGINT -> VARCHAR", can_raise=True, about="A text so many times over.")
def _repeat(text: str, count: int) -> str:
    if len(text.encode()) * count > MAX_LENGTH:
        raise OutOfRangeError("a string would be longer than 2 GB")
    return text * count


def _padding(text: str, length: int, fill: str) -> str:
    missing = length - len(text)
    if missing <= 0:
        return ""
    if not fill:
        raise InvalidInputError(f"cannot pad {text!r} to {length} characters with an empty string")
    return _repeat(fill, missing // len(fill)) + fill[: missing % len(fill)]


@by_row("lpad", _PADDING, can_raise=True, about="Cut to a length, or filled to it on the left.")
def _lpad(text: str, length: int, fill: str) -> str:
    return _padding(text, length, fill) + text[: max(length, 0)]


@by_row("rpad", _PADDING, can_raise=True, about="Cut to a length, or filled to it on the right.")
def _rpad(text: str, length: int, fill: str) -> str:
    return text[: max(length, 0)] + _padding(text, length, fill)


@by_row("reverse", _UNARY, about="Backward; combining marks and joined characters stay together.")
def _reverse(text: str) -> str:
    if text.isascii():
        return text[::-1]
    clusters: list[str] = []
    for character in text:
        attaches = character == _JOINER or unicodedata.category(character).startswith("M")
        if clusters and (attaches or clusters[-1].endswith(_JOINER)):
            clusters[-1] += character
        else:
            clusters.append(character)
    return "".join(reversed(clusters))


def _digest(algorithm: str, about: str) -> None:
    @by_row(algorithm, "string -> VARCHAR", about=f"The {about} digest, in hexadecimal.")
    def digest(text: str | bytes) -> str:
        import hashlib  # loads OpenSSL

        data = text.encode() if isinstance(text, str) else text
        return hashlib.new(algorithm, data, usedforsecurity=False).hexdigest()


_digest("md5", "MD5")
_digest("sha1", "SHA-1")
_digest("sha256", "SHA-256")


@by_row("ascii", "VARCHAR -> INTEGER", about="The code point of the first character, or 0.")
def _ascii(text: str) -> int:
    return ord(text[0]) if text else 0


@by_row("unicode ord", "VARCHAR -> INTEGER", about="The code point of the first character, or -1.")
def _unicode(text: str) -> int:
    return ord(text[0]) if text else -1


@by_row("chr", "INTEGER -> VARCHAR", can_raise=True, about="The character with a code point.")
def _chr(point: int) -> str:
    if not 0 <= point <= 0x10FFFF or 0xD800 <= point <= 0xDFFF:
        raise InvalidInputError(f"{point} is not the code point of a character")
    return chr(point)
