"""MySQL's and gitbase's functions of text and bytes."""

from __future__ import annotations

import base64
import itertools
import re
from contextlib import suppress

from oncedb.columns.nested_datum import pack
from oncedb.datatypes.types import VARCHAR, list_of
from oncedb.errors import UnsupportedError
from oncedb.functions.batches import array_of, by_array, by_row, text_scalar
from oncedb.functions.mysql.folding import folded
from oncedb.loading import pa, pc

_TEXTS = list_of(VARCHAR)
_MOST_GROUPS = 8  # a replacement can name nine, and so tell that there are more


@by_row("mysql.text", "BLOB -> VARCHAR", bind=folded)
def _text(content: bytes) -> str:
    return content.decode(errors="replace")


@by_row("mysql.bytes_as_characters", "BLOB -> VARCHAR", bind=folded)
def _bytes_as_characters(content: bytes) -> str:
    """With which a function of text works on bytes."""
    return content.decode("latin1")


@by_row("mysql.characters_as_bytes", "VARCHAR -> BLOB")
def _characters_as_bytes(text: str) -> bytes:
    return text.encode("latin1")


@by_row("mysql.ord", "string -> BIGINT")
def _ord(text: str | bytes) -> int:
    return int.from_bytes(text[:1].encode() if isinstance(text, str) else text[:1])


@by_array("mysql.reverse", "VARCHAR -> VARCHAR")
def _reverse(texts: pa.Array) -> pa.Array:
    return pc.utf8_reverse(texts)


@by_row("mysql.ltrim", "VARCHAR, VARCHAR -> VARCHAR")
def _ltrim(text: str, part: str) -> str:
    start = 0
    while part and text.startswith(part, start):
        start += len(part)
    return text[start:]


@by_row("mysql.rtrim", "VARCHAR, VARCHAR -> VARCHAR")
def _rtrim(text: str, part: str) -> str:
    return _ltrim(text[::-1], part[::-1])[::-1]


@by_row("mysql.substring_index", "VARCHAR, VARCHAR, BIGINT -> VARCHAR")
def _substring_index(text: str, separator: str, count: int) -> str:
    """What lies before the nth separator; or, for a negative n, after the nth from the end."""
    if not separator:
        return ""
    pieces = text.split(separator, count)[:count] if count >= 0 else text.split(separator)[count:]
    return separator.join(pieces)


@by_row("mysql.unhex", "VARCHAR -> BLOB")
def _unhex(digits: str) -> bytes | None:
    return bytes.fromhex("0" * (len(digits) % 2) + digits) if re.fullmatch("[0-9a-fA-F]*", digits) else None


@by_row("mysql.to_base64", "BLOB -> VARCHAR")
def _to_base64(content: bytes) -> str:
    return base64.encodebytes(content).decode().rstrip()


@by_row("mysql.from_base64", "VARCHAR -> BLOB")
def _from_base64(text: str) -> bytes | None:
    with suppress(ValueError):
        return base64.b64decode("".join(text.split()), validate=True)
    return None


@by_row("mysql.replacement", "VARCHAR -> VARCHAR", bind=folded)
def _replacement(theirs: str) -> str:
    """As RE2 wants it. In MySQL `$1` is a group, and a backslash makes the next character plain."""
    return re.sub(
        r"(?s)\$([0-9])|\\(.?)",
        lambda found: f"\\{found[1]}" if found[1] else found[2] * (1 + (found[2] == "\\")),
        theirs,
    )


@by_array("mysql.regexp_matches", "VARCHAR, VARCHAR -> VARCHAR[]", can_raise=True)
def _regexp_matches(texts: pa.Array, pattern: str) -> pa.Array:
    """Each match followed by its groups, or NULL. Arrow has no such kernel, so they are put between marks."""
    groups = sum(_has_group(pattern, group) for group in range(1, _MOST_GROUPS + 2))
    if groups > _MOST_GROUPS:
        raise UnsupportedError(f"REGEXP_MATCHES with more than {_MOST_GROUPS} groups is not supported")
    unused = (chr(point) for point in itertools.count(0xF0000))
    mark = next(mark for mark in unused if not pc.match_substring(texts, mark).true_count)
    each = "".join(rf"{mark}\{group}{mark}" for group in range(groups + 1))
    marked = pc.replace_substring_regex(texts, pattern, each).to_pylist()
    found = ((text or "").split(mark)[1::2] for text in marked)
    return array_of([pack(parts, _TEXTS) if parts else None for parts in found], _TEXTS)


def _has_group(pattern: str, group: int) -> bool:
    with suppress(pa.ArrowInvalid):
        pc.replace_substring_regex(text_scalar(""), pattern, rf"\{group}")
        return True
    return False
