"""Prepared statements. Their values are bound by the engine, and never become part of the SQL."""

from __future__ import annotations

import datetime as dt
import struct
from dataclasses import field
from decimal import Decimal

from mysql_mimic.types import ColumnType

from oncedb.data_classes import dataclass
from oncedb.server.mysql.errors import Breach, Code, Refusal
from oncedb.server.mysql.wire import Fields
from oncedb.sql.mysql.words import Sentence

_INTEGER_SIZES = {
    ColumnType.TINY: 1,
    ColumnType.SHORT: 2,
    ColumnType.YEAR: 2,
    ColumnType.LONG: 4,
    ColumnType.INT24: 4,
    ColumnType.LONGLONG: 8,
}
_BLOBS = ColumnType.TINY_BLOB, ColumnType.MEDIUM_BLOB, ColumnType.LONG_BLOB, ColumnType.BLOB
_TEXTS = ColumnType.VARCHAR, ColumnType.VAR_STRING, ColumnType.STRING, ColumnType.JSON, ColumnType.ENUM
_UNSIGNED = 0x80


@dataclass
class PreparedStatement:
    sentence: Sentence
    count: int  # of parameters
    types: list[tuple[int, int]] = field(default_factory=list)  # a client need only send them once
    long_data: dict[int, bytearray] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.sentence.text) + sum(map(len, self.long_data.values()))

    def read_values(self, fields: Fields, codec: str) -> list[object]:
        """From the rest of COM_STMT_EXECUTE. It uses up the data that was sent ahead."""
        long_data, self.long_data = self.long_data, {}
        if not self.count:
            return []
        nulls = fields.integer((self.count + 7) // 8)
        if fields.integer(1):
            self.types = [(fields.integer(1), fields.integer(1)) for _ in range(self.count)]
        elif not self.types:
            raise Breach(Code.MALFORMED_PACKET, "the parameters have no types")
        values: list[object] = []
        for position, (code, flags) in enumerate(self.types):
            try:
                if position in long_data:
                    values.append(_string(bytes(long_data[position]), code, codec))
                else:
                    values.append(None if nulls >> position & 1 else _value(fields, code, flags, codec))
            except (ValueError, ArithmeticError) as error:
                message = f"parameter {position + 1} has no acceptable value: {error}"
                raise Refusal(Code.WRONG_ARGUMENTS, message) from None
        return values


def _value(fields: Fields, code: int, flags: int, codec: str) -> object:
    if size := _INTEGER_SIZES.get(code):
        return fields.integer(size, signed=not flags & _UNSIGNED)
    if code in _BLOBS + _TEXTS:
        return _string(fields.counted(), code, codec)
    match code:
        case ColumnType.NULL:
            return None
        case ColumnType.FLOAT:
            return struct.unpack("<f", fields.take(4))[0]
        case ColumnType.DOUBLE:
            return struct.unpack("<d", fields.take(8))[0]
        case ColumnType.DECIMAL | ColumnType.NEWDECIMAL:
            return Decimal(fields.counted().decode())
        case ColumnType.DATE | ColumnType.DATETIME | ColumnType.TIMESTAMP:
            moment = dt.datetime(*struct.unpack_from("<HBBBBBI", fields.counted().ljust(11, b"\0")))
            return moment.date() if code == ColumnType.DATE else moment
        case ColumnType.TIME:
            return _time(*struct.unpack_from("<BIBBBI", fields.counted().ljust(12, b"\0")))
    raise ValueError(f"its type, {code}, is not supported")


def _time(negative: int, days: int, hours: int, minutes: int, seconds: int, micros: int) -> object:
    """MySQL's TIME is also its duration."""
    span = dt.timedelta(days, seconds, micros, minutes=minutes, hours=hours)
    return -span if negative else span if span.days else (dt.datetime.min + span).time()


def _string(data: bytes, code: int, codec: str) -> str | bytes:
    """Some clients send bytes as text."""
    try:
        return data if code in _BLOBS else data.decode(codec)
    except UnicodeDecodeError:
        return data
