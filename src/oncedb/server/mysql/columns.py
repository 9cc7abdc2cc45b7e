"""SQL types as MySQL's clients know them. A column's type comes from the plan, never from its values."""

from __future__ import annotations

from typing import NamedTuple

from mysql_mimic.charset import CharacterSet
from mysql_mimic.packets import make_column_definition_41
from mysql_mimic.types import ColumnDefinition, ColumnType

from oncedb.plan.types import Kind, SqlType


class MysqlType(NamedTuple):
    name: str  # as in CREATE TABLE
    code: ColumnType
    width: int  # in characters
    decimals: int = 0


_ANY_DECIMALS = 31
_TEXT = MysqlType("longtext", ColumnType.VAR_STRING, 65_535)
_JSON = MysqlType("json", ColumnType.JSON, 2**32 - 1)
_TYPES = {
    Kind.NULL: MysqlType("binary(0)", ColumnType.NULL, 0),
    Kind.BOOLEAN: MysqlType("tinyint(1)", ColumnType.TINY, 1),
    Kind.TINYINT: MysqlType("tinyint", ColumnType.TINY, 4),
    Kind.SMALLINT: MysqlType("smallint", ColumnType.SHORT, 6),
    Kind.INTEGER: MysqlType("int", ColumnType.LONG, 11),
    Kind.BIGINT: MysqlType("bigint", ColumnType.LONGLONG, 20),
    Kind.HUGEINT: MysqlType("decimal(39,0)", ColumnType.NEWDECIMAL, 40),
    Kind.UTINYINT: MysqlType("tinyint unsigned", ColumnType.TINY, 3),
    Kind.USMALLINT: MysqlType("smallint unsigned", ColumnType.SHORT, 5),
    Kind.UINTEGER: MysqlType("int unsigned", ColumnType.LONG, 10),
    Kind.UBIGINT: MysqlType("bigint unsigned", ColumnType.LONGLONG, 20),
    Kind.FLOAT: MysqlType("float", ColumnType.FLOAT, 12, _ANY_DECIMALS),
    Kind.DOUBLE: MysqlType("double", ColumnType.DOUBLE, 22, _ANY_DECIMALS),
    Kind.VARCHAR: _TEXT,
    Kind.BLOB: MysqlType("longblob", ColumnType.BLOB, 2**32 - 1),
    Kind.DATE: MysqlType("date", ColumnType.DATE, 10),
    Kind.TIME: MysqlType("time(6)", ColumnType.TIME, 17, 6),
    Kind.TIMESTAMP: MysqlType("datetime(6)", ColumnType.DATETIME, 26, 6),
    Kind.TIMESTAMPTZ: MysqlType("timestamp(6)", ColumnType.TIMESTAMP, 26, 6),
    Kind.INTERVAL: _TEXT,
    Kind.LIST: _JSON,
    Kind.STRUCT: _JSON,
}


def mysql_type(type: SqlType) -> MysqlType:
    if type.kind is Kind.DECIMAL:
        width = type.precision + 1 + bool(type.scale)
        return MysqlType(f"decimal({type.precision},{type.scale})", ColumnType.NEWDECIMAL, width, type.scale)
    return _TYPES[type.kind]


def is_text(type: SqlType) -> bool:
    return mysql_type(type) in (_TEXT, _JSON)


def column_definition(name: str, type: SqlType, charset: CharacterSet, table: str = "") -> bytes:
    """`charset` is the client's. Python's latin1 stands in for it here, to carry the encoded names."""
    mysql, flags = mysql_type(type), ColumnDefinition(0)
    if mysql.name.endswith("unsigned"):
        flags |= ColumnDefinition.UNSIGNED_FLAG
    if type.kind is Kind.BLOB:
        flags |= ColumnDefinition.BLOB_FLAG
    if not is_text(type):
        flags |= ColumnDefinition.BINARY_FLAG
    name, table = (text.encode(codec_of(charset), "replace").decode("latin1") for text in (name, table))
    definition: bytes = make_column_definition_41(
        CharacterSet.latin1,
        table=table,
        name=name,
        character_set=charset if is_text(type) else CharacterSet.binary,
        column_length=mysql.width,
        column_type=mysql.code,
        flags=flags,
        decimals=mysql.decimals,
    )
    return definition


def codec_of(charset: CharacterSet) -> str:
    """MySQL's latin1 is Windows's."""
    return "cp1252" if charset is CharacterSet.latin1 else "utf-8"
