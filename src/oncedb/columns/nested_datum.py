"""One list or struct to and from its members, in the encoding of `columns.nested`."""

from __future__ import annotations

import itertools
import math
import re
import struct
from collections.abc import Iterable, Iterator

from oncedb.columns.nested import CLOSE, ESCAPE, NULL, OPEN, SHIFT, digit_shifts, word_bits
from oncedb.datatypes.moments import DAY
from oncedb.datatypes.types import Datum, Form, Kind, SqlType, pack_interval, unpack_interval

_MARK = re.compile(b"[%c-%c]" % (CLOSE, NULL))
_RESERVED = re.compile(b"[%c-%c]" % (CLOSE, ESCAPE))
_ESCAPED = re.compile(b"%c." % ESCAPE)
_FLOAT_FORMATS = {32: ">f", 64: ">d"}
_WORD = 2**64 - 1


def member_types(type: SqlType) -> Iterable[SqlType]:
    """Without end, for a LIST."""
    return (
        itertools.repeat(type.element) if type.kind is Kind.LIST else (member for _, member in type.members)
    )


def pack(members: Iterable[Datum], type: SqlType) -> bytes:
    return b"".join(map(_cell, members, member_types(type)))


def unpack(datum: bytes, type: SqlType) -> list[Datum]:
    return list(map(_member, _payloads(datum), member_types(type)))


def entries_of(datum: bytes, type: SqlType) -> list[list[Datum]]:
    """Each key of a map, with its value."""
    return [unpack(entry, type.element) for entry in _payloads(datum) if entry is not None]


def _cell(datum: Datum, type: SqlType) -> bytes:
    if datum is None:
        return bytes((NULL,))
    if isinstance(datum, str | bytes):
        payload = datum.encode() if isinstance(datum, str) else datum
        if not type.is_nested:
            payload = _RESERVED.sub(lambda found: bytes((ESCAPE, found[0][0] + SHIFT)), payload)
    else:
        words = zip(_words(datum, type), word_bits(type), strict=True)
        payload = bytes(word >> shift & 0x7F | 0x80 for word, bits in words for shift in digit_shifts(bits))
    return b"%c%b%c" % (OPEN, payload, CLOSE)


def _words(number: float, type: SqlType) -> tuple[int, ...]:
    bits = sum(word_bits(type))
    sign = 1 << bits - 1
    if type.form is Form.FLOAT:
        word = int.from_bytes(
            struct.pack(_FLOAT_FORMATS[bits], math.nan if math.isnan(number) else number + 0)
        )
        return (2 * sign - 1 - word if word & sign else word | sign,)
    value = int(number)
    if type.kind is Kind.INTERVAL:
        months, days, micros = unpack_interval(value)
        return months * 30 + days + micros // DAY + 2**63, micros % DAY, value & _WORD
    return divmod(value + sign, 2**64) if bits > 64 else (value + sign,)


def _payloads(datum: bytes) -> Iterator[bytes | None]:
    depth = start = 0
    for mark in _MARK.finditer(datum):
        byte = datum[at := mark.start()]
        depth += (byte == OPEN) - (byte == CLOSE)
        if not depth:
            yield None if byte == NULL else datum[start + 1 : at]
            start = at + 1


def _member(payload: bytes | None, type: SqlType) -> Datum:
    if payload is None or type.is_nested:
        return payload
    if type.form is Form.TEXT:
        if ESCAPE in payload:
            payload = _ESCAPED.sub(lambda found: bytes((found[0][1] - SHIFT,)), payload)
        return payload.decode() if type.is_text else payload
    digits, words = iter(payload), []
    for bits in word_bits(type):
        word = 0
        for _ in digit_shifts(bits):
            word = word << 7 | next(digits) & 0x7F
        words.append(word)
    sign = 1 << bits - 1
    if type.form is Form.FLOAT:
        word = word ^ sign if word & sign else 2 * sign - 1 - word
        return float(struct.unpack(_FLOAT_FORMATS[bits], word.to_bytes(bits // 8))[0])
    if type.kind is Kind.INTERVAL:
        months, days, _ = unpack_interval(word)
        return pack_interval(months, days, (words[0] - sign - months * 30 - days) * DAY + words[1])
    value = (words[0] - sign << 64) + word if len(words) == 2 else word - sign
    return bool(value) if type.form is Form.BOOL else value
