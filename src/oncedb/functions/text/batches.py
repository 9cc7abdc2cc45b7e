"""String functions that run on batches."""

from __future__ import annotations

import unicodedata

from oncedb.columns.nested_datum import pack
from oncedb.datatypes.types import VARCHAR, list_of
from oncedb.errors import InvalidInputError
from oncedb.functions import resolution
from oncedb.functions.batches import array_of, by_array, by_row
from oncedb.functions.nested.structs import unless_null
from oncedb.loading import pa, pc
from oncedb.plan.expressions import Call, Expr, Literal, predicate

_UNARY = "VARCHAR -> VARCHAR"
_END = "VARCHAR, BIGINT -> VARCHAR"
_TEXTS = list_of(VARCHAR)


@by_array("lower lcase", _UNARY, about="In lower case.")
def _lower(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(texts)


@by_array("upper ucase", _UNARY, about="In upper case.")
def _upper(texts: pa.Array) -> pa.Array:
    return pc.utf8_upper(texts)


@by_row("translate", "VARCHAR, VARCHAR, VARCHAR -> VARCHAR", about="With characters replaced, one for one.")
def _translate(text: str, old: str, new: str) -> str:
    return text.translate({ord(character): new[at : at + 1] for at, character in reversed([*enumerate(old)])})


def _graphemes(text: str) -> list[str]:
    """What a reader takes for one character each: a letter with its accents, a flag, a joined emoji."""
    if text.isascii():
        return list(text)
    import regex

    clusters: list[str] = regex.findall(r"\X", text)
    return clusters


@by_array("reverse", _UNARY, about="Backward; a letter and its accents, or a joined emoji, stay together.")
def _reverse(texts: pa.Array) -> pa.Array:
    wide = pc.invert(pc.string_is_ascii(texts))
    clustered = ["".join(reversed(_graphemes(text))) for text in texts.filter(wide).to_pylist()]
    return pc.replace_with_mask(pc.utf8_reverse(texts), wide, array_of(clustered, VARCHAR))


@by_row("length_grapheme", "VARCHAR -> BIGINT", about="The length in grapheme clusters.")
def _length_grapheme(text: str) -> int:
    return len(_graphemes(text))


@by_row("left_grapheme", _END, about="As left, in grapheme clusters.")
def _left_grapheme(text: str, count: int) -> str:
    return "".join(_graphemes(text)[:count])


@by_row("right_grapheme", _END, about="As right, in grapheme clusters.")
def _right_grapheme(text: str, count: int) -> str:
    return "".join(_graphemes(text)[-count:]) if count else ""


@by_row(
    "substring_grapheme",
    _END,
    "VARCHAR, BIGINT, BIGINT -> VARCHAR",
    about="As substring, in grapheme clusters.",
)
def _substring_grapheme(text: str, position: int, length: int = 2**63) -> str:
    clusters = _graphemes(text)
    first = position + (len(clusters) if position < 0 else -1)
    return "".join(clusters[max(first + min(length, 0), 0) : max(first + max(length, 0), 0)])


@by_row("nfc_normalize", _UNARY, about="In Unicode's composed normal form.")
def _normalize(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@by_row("strip_accents", _UNARY, about="Without accents and other combining marks.")
def _strip_accents(text: str) -> str:
    bare = (part for part in unicodedata.normalize("NFD", text) if unicodedata.category(part)[0] != "M")
    return text if text.isascii() else unicodedata.normalize("NFC", "".join(bare))


def bind_split(call: Call) -> Expr:
    """A NULL separator splits nothing."""
    text, separator = call.args[:2]
    if isinstance(separator, Literal) and separator.value is not None:
        return call
    whole = unless_null(text, resolution.call("list_value", (text,)))
    return Call("case", (predicate("is_null", separator), whole, call), call.type)


def split_into_characters(texts: pa.Array) -> pa.Array:
    return array_of([text if text is None else pack(text, _TEXTS) for text in texts.to_pylist()], _TEXTS)


@by_array(
    "string_split str_split string_to_array split",
    "VARCHAR, VARCHAR -> VARCHAR[]",
    bind=bind_split,
    about="The pieces between separators; with an empty one, the characters.",
)
def _split(texts: pa.Array, separator: str) -> pa.Array:
    return pc.split_pattern(texts, separator) if separator else split_into_characters(texts)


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
