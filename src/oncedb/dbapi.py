"""The constructors and type objects that PEP 249 asks of a module."""

from __future__ import annotations

import datetime as dt

Date, Time, Timestamp, Binary = dt.date, dt.time, dt.datetime, bytes


def DateFromTicks(ticks: float) -> dt.date:
    return TimestampFromTicks(ticks).date()


def TimeFromTicks(ticks: float) -> dt.time:
    return TimestampFromTicks(ticks).time()


def TimestampFromTicks(ticks: float) -> dt.datetime:
    return dt.datetime.fromtimestamp(ticks)


class _TypeGroup:
    """Equal to the type codes of its group. A code in `Cursor.description` is the name of a SQL type."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return NotImplemented
        return not other.endswith("]") and other.partition("(")[0] in self._names

    def __hash__(self) -> int:
        return hash(self._names)


_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")

STRING = _TypeGroup("VARCHAR")
BINARY = _TypeGroup("BLOB")
NUMBER = _TypeGroup(*_INTEGERS, *(f"U{name}" for name in _INTEGERS), "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
DATETIME = _TypeGroup("DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")
ROWID = _TypeGroup()
