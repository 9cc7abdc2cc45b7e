"""What the names of types mean, in SQL and wherever else a user writes one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches

from oncedb.datatypes import types
from oncedb.datatypes.types import LONGEST_ARRAY, MAX_DIGITS, Kind, SqlType
from oncedb.errors import BindError, CatalogError, Error, InvalidInputError, UnsupportedError

_SYNONYMS = {
    Kind.BOOLEAN: "BOOL, LOGICAL",
    Kind.TINYINT: "INT1",
    Kind.SMALLINT: "INT2, INT16, SHORT",
    Kind.INTEGER: "INT, INT4, INT32, SIGNED",
    Kind.BIGINT: "INT8, INT64, LONG",
    Kind.HUGEINT: "INT128",
    Kind.UTINYINT: "UINT8",
    Kind.USMALLINT: "UINT16",
    Kind.UINTEGER: "UINT32",
    Kind.UBIGINT: "UINT64",
    Kind.FLOAT: "FLOAT4, REAL",
    Kind.DOUBLE: "FLOAT8, DOUBLE PRECISION",
    Kind.DECIMAL: "DEC, NUMERIC",
    Kind.VARCHAR: "TEXT, STRING, BPCHAR, NCHAR, NVARCHAR, CHAR, CHAR VARYING, CHARACTER, CHARACTER VARYING",
    Kind.BLOB: "BYTEA, BINARY, VARBINARY",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME WITHOUT TIME ZONE",
    Kind.TIMESTAMP: "DATETIME, TIMESTAMP_US, TIMESTAMP WITHOUT TIME ZONE",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    Kind.INTERVAL: "INTERVAL",
    Kind.BIT: "BITSTRING",
    Kind.TIMETZ: "TIMETZ",
    Kind.JSON: "JSON",
    Kind.UUID: "GUID",
    Kind.TIMESTAMP_S: "TIMESTAMP_S",
    Kind.TIMESTAMP_MS: "TIMESTAMP_MS",
    Kind.TIMESTAMP_NS: "TIMESTAMP_NS",
}
_KINDS = {name: kind for kind, names in _SYNONYMS.items() for name in (kind.value, *names.split(", "))}
_UNSUPPORTED = (
    "BIGNUM",
    "VARINT",
    "UHUGEINT",
    "UINT128",
    "TIME_NS",
    "TUPLE",
    "OID",
)
_LABEL = r"'(?:[^']|'')*+'"
_SIZED = r"([A-Z][A-Z0-9_ ]*?) ?(?:\( ?(\d{1,9}) ?(?:, ?(\d{1,9}) ?)?\))?"


def is_type_name(name: str) -> bool:
    return name.upper() in _KINDS


def named_type(name: str, sizes: Sequence[int] = ()) -> SqlType:
    """A type that has no members, from its name and the numbers in brackets after it."""
    if (kind := _KINDS.get(name.upper())) is None:
        if name.upper() in _UNSUPPORTED:
            raise UnsupportedError(f"the type {name.upper()} is not supported")
        close = get_close_matches(name.upper(), Kind.__members__, n=1)
        raise CatalogError(
            f'type "{name}" does not exist', hint=f'Did you mean "{close[0]}"?' if close else None
        )
    if kind is Kind.DECIMAL:
        precision, scale = (*sizes, 0)[:2] if sizes else (18, 3)
        if len(sizes) > 2 or not 1 <= precision <= MAX_DIGITS or scale > precision:
            raise BindError(f"DECIMAL takes a width from 1 to {MAX_DIGITS}, and a scale no greater than that")
        return types.decimal(precision, scale)
    if kind is Kind.FLOAT and len(sizes) == 1:
        return types.FLOAT if sizes[0] <= 24 else types.DOUBLE  # bits of mantissa
    if kind is Kind.TIMESTAMP and len(sizes) == 1 and sizes[0] <= 9:  # digits of a second
        return (types.TIMESTAMP_S, types.TIMESTAMP_MS, types.TIMESTAMP, types.TIMESTAMP_NS)[
            (sizes[0] + 2) // 3
        ]
    in_micros = list(sizes) == [6] and kind in (Kind.TIMESTAMPTZ, Kind.TIME)
    if sizes and not in_micros and kind is not Kind.VARCHAR:  # whose length DuckDB does not enforce either
        raise UnsupportedError(f"a size or precision for {kind.value} is not supported")
    return SqlType(kind)


def struct_type(fields: Sequence[tuple[str, SqlType]]) -> SqlType:
    if not fields or len({name.lower() for name, _ in fields}) < len(fields):
        raise BindError("a STRUCT needs fields, each with a name of its own")
    return types.struct_of(fields)


def union_type(variants: Sequence[tuple[str, SqlType]]) -> SqlType:
    if not 0 < len({name.lower() for name, _ in variants}) == len(variants) <= 255:
        raise BindError("a UNION needs from 1 to 255 members, each with a name of its own")
    return types.union_of(variants)


def array_type(element: SqlType, size: int) -> SqlType:
    if not 1 <= size <= LONGEST_ARRAY:
        raise BindError(f"an array has from 1 to {LONGEST_ARRAY:,} elements")
    return types.array_of_size(element, size)


def enum_type(labels: Sequence[str]) -> SqlType:
    if not labels or len(set(labels)) < len(labels):
        raise InvalidInputError("an ENUM needs values, all different")
    return types.enum_of(labels)


def parse_type(text: str) -> SqlType:
    """A type outside any statement: 'INTEGER', 'DECIMAL(9,2)', 'VARCHAR[]', 'STRUCT(x INT, y DATE)'."""
    try:
        return _parsed(text)
    except Error as error:
        raise InvalidInputError(
            f"{text!r:.200} is not a type that OnceDB has: {error.message}", hint=error.hint
        ) from None


def _parsed(text: str) -> SqlType:
    text = text.strip()
    if text.endswith("[]") or text.upper().endswith(" ARRAY"):
        return types.list_of(_parsed(text[: -2 if text.endswith("]") else -6]))
    if match := re.fullmatch(r"(.+)\[(\d{1,9})\]", text, re.DOTALL):
        return array_type(_parsed(match[1]), int(match[2]))
    if match := re.fullmatch(r"MAP\s*\((.+)\)", text, re.IGNORECASE | re.DOTALL):
        if len(parts := _split(match[1])) != 2:
            raise InvalidInputError("a MAP needs the type of its keys and that of its values")
        return types.map_of(*map(_parsed, parts))
    if match := re.fullmatch(r"(?:STRUCT|ROW)\s*\((.+)\)", text, re.IGNORECASE | re.DOTALL):
        return struct_type(list(map(_member, _split(match[1]))))
    if match := re.fullmatch(r"UNION\s*\((.+)\)", text, re.IGNORECASE | re.DOTALL):
        return union_type(list(map(_member, _split(match[1]))))
    if re.fullmatch(rf"ENUM\s*\(\s*{_LABEL}(\s*,\s*{_LABEL})*\s*\)", text, re.IGNORECASE):
        return enum_type([label[1:-1].replace("''", "'") for label in re.findall(_LABEL, text)])
    if match := re.fullmatch(_SIZED, " ".join(text.upper().split())):
        name, *sizes = match.groups()
        return named_type(name, [int(size) for size in sizes if size])
    raise InvalidInputError("expected a name, and any sizes in brackets")


def _member(text: str) -> tuple[str, SqlType]:
    if not (match := re.fullmatch(r'\s*(?:"((?:[^"]|"")+)"|(\w+)\s)(.+)', text, re.DOTALL)):
        raise InvalidInputError(f"expected the name and the type of a field, not {text!r}")
    return match[2] or match[1].replace('""', '"'), _parsed(match[3])


def _split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(rf'"[^"]*"|{_LABEL}|.', text, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts
