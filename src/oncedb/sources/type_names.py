"""Types as options spell them: 'INTEGER', 'DECIMAL(9,2)', 'VARCHAR[]', 'STRUCT(x INT, y DATE)'.

`sql.type_names` reads the same names within SQL, through sqlglot, which this package may not use.
"""

from __future__ import annotations

import re

from oncedb.errors import InvalidInputError
from oncedb.plan import types
from oncedb.plan.types import Kind, SqlType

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
    Kind.VARCHAR: "TEXT, STRING, JSON, BPCHAR, NCHAR, NVARCHAR, "
    "CHAR, CHAR VARYING, CHARACTER, CHARACTER VARYING",
    Kind.BLOB: "BYTEA, BINARY, VARBINARY",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME WITHOUT TIME ZONE",
    Kind.TIMESTAMP: "DATETIME, TIMESTAMP_US, TIMESTAMP WITHOUT TIME ZONE",
    Kind.TIMESTAMPTZ: "TIMESTAMPTZ",
    Kind.INTERVAL: "INTERVAL",
}
_KINDS = {name: kind for kind, names in _SYNONYMS.items() for name in (kind.value, *names.split(", "))}
_SIZED = r"([A-Z][A-Z0-9_ ]*?) ?(?:\( ?(\d{1,9}) ?(?:, ?(\d{1,9}) ?)?\))?"


def named_type(text: str) -> SqlType:
    text = text.strip()
    if text.endswith("[]"):
        return types.list_of(named_type(text[:-2]))
    if match := re.fullmatch(r"STRUCT\s*\((.+)\)", text, re.IGNORECASE | re.DOTALL):
        members = list(map(_member, _split(match[1])))
        if len({name.lower() for name, _ in members}) < len(members):
            raise InvalidInputError(f"each field of {text!r} needs a name of its own")
        return types.struct_of(members)
    if match := re.fullmatch(_SIZED, " ".join(text.upper().split())):
        name, precision, scale = match.groups()
        if name in ("DECIMAL", "DEC", "NUMERIC"):
            type = types.decimal(int(precision), int(scale or 0)) if precision else types.decimal(18, 3)
            if 0 < type.precision <= 38 and type.scale <= type.precision:
                return type
        elif name in _KINDS and (not precision or _KINDS[name] is Kind.VARCHAR):
            return SqlType(_KINDS[name])
    raise InvalidInputError(f"{text!r} is not a type that a file's column can have")


def _member(text: str) -> tuple[str, SqlType]:
    if not (match := re.fullmatch(r'\s*(?:"((?:[^"]|"")+)"|(\w+)\s)(.+)', text, re.DOTALL)):
        raise InvalidInputError(f"expected the name and the type of a field, not {text!r}")
    return match[2] or match[1].replace('""', '"'), named_type(match[3])


def _split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r'"[^"]*"|.', text, re.DOTALL):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts
