"""The names that MySQL would give to our databases, types and keys."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oncedb.columns.tables import Field
from oncedb.datatypes.types import Kind, SqlType
from oncedb.sql.names import MAIN, Entry, Schema

COLLATION = "utf8mb4_bin"

_TYPES = {
    Kind.NULL: "binary(0)",
    Kind.BOOLEAN: "tinyint(1)",
    Kind.TINYINT: "tinyint",
    Kind.SMALLINT: "smallint",
    Kind.INTEGER: "int",
    Kind.BIGINT: "bigint",
    Kind.HUGEINT: "decimal(39,0)",
    Kind.UTINYINT: "tinyint unsigned",
    Kind.USMALLINT: "smallint unsigned",
    Kind.UINTEGER: "int unsigned",
    Kind.UBIGINT: "bigint unsigned",
    Kind.FLOAT: "float",
    Kind.DOUBLE: "double",
    Kind.VARCHAR: "longtext",
    Kind.BLOB: "longblob",
    Kind.DATE: "date",
    Kind.TIME: "time(6)",
    Kind.TIMESTAMP: "datetime(6)",
    Kind.TIMESTAMPTZ: "timestamp(6)",
    **dict.fromkeys((Kind.INTERVAL, Kind.BIT, Kind.TIMETZ), "longtext"),
    Kind.JSON: "json",
    Kind.UUID: "char(36)",
    Kind.TIMESTAMP_S: "datetime",
    Kind.TIMESTAMP_MS: "datetime(3)",
    Kind.TIMESTAMP_NS: "datetime(6)",
    Kind.LIST: "json",
    Kind.STRUCT: "json",
}


def type_name(type: SqlType) -> str:
    """As in CREATE TABLE."""
    if type.kind is Kind.ENUM:
        return "enum(" + ",".join("'" + label.replace("'", "''") + "'" for label in type.labels) + ")"
    return f"decimal({type.precision},{type.scale})" if type.kind is Kind.DECIMAL else _TYPES[type.kind]


def database_name(schema: Schema) -> str:
    """MySQL has only databases. A schema `main` goes by its catalog's name, and any other by its own."""
    return schema.catalog if schema.name == MAIN else schema.name


class Key(NamedTuple):
    name: str
    kind: str  # as in CREATE TABLE
    fields: tuple[int, ...]


def keys(entry: Entry, fields: Sequence[Field]) -> Iterator[Key]:
    if entry.primary_key:
        yield Key("PRIMARY", "PRIMARY KEY", entry.primary_key)
    for unique in entry.unique_keys:
        yield Key("_".join(fields[field].name for field in unique), "UNIQUE KEY", unique)
    yield from (Key(it.name, "UNIQUE KEY" if it.unique else "KEY", it.fields) for it in entry.indexes)


def foreign_key_name(entry: Entry, position: int) -> str:
    return f"{entry.name.name}_ibfk_{position + 1}"


class Description(NamedTuple):
    """Of a column, in the order of SHOW COLUMNS."""

    name: str
    type: str
    nullable: str
    key: str
    default: str | None


def descriptions(entry: Entry, fields: Sequence[Field]) -> Iterator[Description]:
    marks = {
        field: key.kind[:3].replace("KEY", "MUL")
        for key in reversed(list(keys(entry, fields)))
        for field in key.fields
    }
    for position, field in enumerate(fields):
        nullable = "NO" if position in entry.not_null or position in entry.primary_key else "YES"
        default = dict(entry.defaults).get(position)
        if default and (text := re.fullmatch(r"'((?:[^']|'')*)'", default)):
            default = text[1].replace("''", "'")
        yield Description(field.name, type_name(field.type), nullable, marks.get(position, ""), default)
