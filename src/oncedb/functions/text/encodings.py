"""Digests, and texts that spell bytes or numbers in another alphabet."""

from __future__ import annotations

import base64
import binascii
import re
import urllib.parse

from oncedb.errors import ConversionError, InvalidInputError
from oncedb.functions.batches import by_row
from oncedb.functions.registry import generated

_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def _bytes(string: str | bytes) -> bytes:
    return string.encode() if isinstance(string, str) else string


def _digest(algorithm: str, string: str | bytes) -> bytes:
    import hashlib  # loads OpenSSL

    return hashlib.new(algorithm, _bytes(string), usedforsecurity=False).digest()


def _declare_digest(algorithm: str, name: str) -> None:
    @by_row(algorithm, "string -> VARCHAR", about=f"The {name} digest, in hexadecimal.")
    def digest(string: str | bytes) -> str:
        return _digest(algorithm, string).hex()


_declare_digest("md5", "MD5")
_declare_digest("sha1", "SHA-1")
_declare_digest("sha256", "SHA-256")


@by_row("md5_number_upper", "string -> UBIGINT", about="The first half of the MD5 digest, as a number.")
def _md5_upper(string: str | bytes) -> int:
    return int.from_bytes(_digest("md5", string)[:8], "little")


@by_row("md5_number_lower", "string -> UBIGINT", about="The second half of the MD5 digest, as a number.")
def _md5_lower(string: str | bytes) -> int:
    return int.from_bytes(_digest("md5", string)[8:], "little")


generated("encode", "VARCHAR -> BLOB", about="The bytes of a text, in UTF-8.")(lambda code, call, text: text)


@by_row("decode", "BLOB -> VARCHAR", can_raise=True, about="The text in a blob of UTF-8.")
def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ConversionError(f"the bytes {data[:40]!r} are not UTF-8") from None


@by_row("to_base64 base64", "BLOB -> VARCHAR", about="A blob in Base64.")
def _to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@by_row("from_base64", "VARCHAR -> BLOB", can_raise=True, about="The blob that a text spells in Base64.")
def _from_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        raise ConversionError(f"{text!r} is not Base64") from None


def _radix(names: str, inverse: str, letter: str, bits: int, called: str) -> None:
    width, alphabet = 8 // bits, _DIGITS[: 2**bits]

    @by_row(names, "string -> VARCHAR", about=f"Bytes or an integer in {called}.")
    def spell_bytes(string: str | bytes) -> str:
        data = _bytes(string)
        return f"{int.from_bytes(data):0{len(data) * width}{letter}}" if data else ""

    by_row(names, "BIGINT -> VARCHAR", "UBIGINT -> VARCHAR")(lambda number: f"{number % 2**64:{letter}}")
    by_row(names, "HUGEINT -> VARCHAR")(lambda number: f"{number % 2**128:{letter}}")

    @by_row(inverse, "VARCHAR -> BLOB", can_raise=True, about=f"The bytes that a text spells in {called}.")
    def read(text: str) -> bytes:
        if not re.fullmatch(f"[{alphabet}]*", text, re.IGNORECASE | re.ASCII):
            raise InvalidInputError(f"{text!r} is not {called}")
        return int(text or "0", 2**bits).to_bytes(-(-len(text) // width))


_radix("hex to_hex", "unhex from_hex", "X", 4, "hexadecimal")
_radix("bin to_binary", "unbin from_binary", "b", 1, "binary")


@by_row(
    "to_base",
    "BIGINT, INTEGER -> VARCHAR",
    "BIGINT, INTEGER, INTEGER -> VARCHAR",
    can_raise=True,
    about="A number in a base from 2 to 36, padded with zeros to a length.",
)
def _to_base(number: int, base: int, length: int = 0) -> str:
    if number < 0 or not 2 <= base <= 36 or not 0 <= length <= 64:
        raise InvalidInputError(
            "to_base takes a number from 0 up, a base from 2 to 36 and a length from 0 to 64"
        )
    digits = ""
    while number or not digits:
        number, digit = divmod(number, base)
        digits = _DIGITS[digit] + digits
    return digits.zfill(length)


@by_row("url_encode", "VARCHAR -> VARCHAR", about="With %XX for all but letters, digits and `-._~`.")
def _url_encode(text: str) -> str:
    return urllib.parse.quote(text, safe="")


@by_row(
    "url_decode", "VARCHAR -> VARCHAR", can_raise=True, about="With each %XX made the byte that it spells."
)
def _url_decode(text: str) -> str:
    try:
        return urllib.parse.unquote(text, errors="strict")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{text!r} does not decode to UTF-8") from None
