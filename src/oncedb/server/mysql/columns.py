"""SQL types as MySQL's clients know them. A column's type comes from the plan, never from its values."""

from __future__ import annotations

from typing import NamedTuple

from mysql_mimic.charset import CharacterSet
from mysql_mimic.packets import make_column_definition_41
from mysql_mimic.types import ColumnDefinition, ColumnType

from oncedb.datatypes.types import Kind, SqlType


class MysqlType(NamedTuple):
    code: ColumnType
    width: int  # in characters
    decimals: int = 0


_ANY_DECIMALS = 31
_TEXT = MysqlType(ColumnType.VAR_STRING, 65_535)
_JSON = MysqlType(ColumnType.JSON, 2**32 - 1)
_TYPES = {
    Kind.NULL: MysqlType(ColumnType.NULL, 0),
    Kind.BOOLEAN: MysqlType(ColumnType.TINY, 1),
    Kind.TINYINT: MysqlType(ColumnType.TINY, 4),
    Kind.SMALLINT: MysqlType(ColumnType.SHORT, 6),
    Kind.INTEGER: MysqlType(ColumnType.LONG, 11),
    Kind.BIGINT: MysqlType(ColumnType.LONGLONG, 20),
    Kind.HUGEINT: MysqlType(ColumnType.NEWDECIMAL, 40),
    Kind.UTINYINT: MysqlType(ColumnType.TINY, 3),
    Kind.USMALLINT: MysqlType(ColumnType.SHORT, 5),
    Kind.UINTEGER: MysqlType(ColumnType.LONG, 10),
    Kind.UBIGINT: MysqlType(ColumnType.LONGLONG, 20),
    Kind.FLOAT: MysqlType(ColumnType.FLOAT, 12, _ANY_DECIMALS),
    Kind.DOUBLE: MysqlType(ColumnType.DOUBLE, 22, _ANY_DECIMALS),
    Kind.VARCHAR: _TEXT,
    Kind.BLOB: MysqlType(ColumnType.BLOB, 2**32 - 1),
    Kind.DATE: MysqlType(ColumnType.DATE, 10),
    Kind.TIME: MysqlType(ColumnType.TIME, 17, 6),
    Kind.TIMESTAMP: MysqlType(ColumnType.DATETIME, 26, 6),
    Kind.TIMESTAMPTZ: MysqlType(ColumnType.TIMESTAMP, 26, 6),
    **dict.fromkeys((Kind.INTERVAL, Kind.BIT, Kind.TIMETZ), _TEXT),
    Kind.JSON: _JSON,
    Kind.LIST: _JSON,
    Kind.STRUCT: _JSON,
}


def mysql_type(type: SqlType) -> MysqlType:
    if type.is_union:
        return _TEXT
    if type.kind is Kind.DECIMAL:
        width = type.precision + 1 + bool(type.scale)
        return MysqlType(ColumnType.NEWDECIMAL, width, type.scale)
    return _TYPES.get(type.kind) or _TYPES[type.base.kind]


def is_text(type: SqlType) -> bool:
    return mysql_type(type) in (_TEXT, _JSON)


def column_definition(name: str, type: SqlType, charset: CharacterSet, table: str = "") -> bytes:
    """`charset` is the client's. Python's latin1 stands in for it here, to carry the encoded names."""
    mysql, flags = mysql_type(type), ColumnDefinition(0)
    if type.is_integer and type.bounds[0] == 0:
        flags |= ColumnDefinition.UNSIGNED_FLAG
    if type.kind is Kind.BLOB:
        flags |= ColumnDefinition.BLOB_FLAG
    if not (is_text(type) or type.is_numeric or type.kind is Kind.BOOLEAN):  # or drivers give bytes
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
