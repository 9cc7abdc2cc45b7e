"""OnceDB: an embedded analytical database that does each piece of work once."""

from importlib import import_module
from typing import TYPE_CHECKING

from oncedb.dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)
from oncedb.errors import (
    BindError,
    CatalogError,
    ConstraintError,
    ConversionError,
    DatabaseError,
    DataError,
    Error,
    FileError,
    IntegrityError,
    InterfaceError,
    InternalError,
    InterruptError,
    InvalidInputError,
    NotSupportedError,
    OperationalError,
    OutOfMemoryError,
    OutOfRangeError,
    ParseError,
    ProgrammingError,
    TransactionError,
    UnsupportedError,
    Warning,
)
from oncedb.version import __version__ as __version__

# The engine is imported on first use, so that `oncedb --help` does not wait for LLVM and Arrow.
_LAZY = {"connect": "connection", "Connection": "connection", "Cursor": "cursor", "Result": "result"}
_LAZY |= {"Evaluation": "workloads", "Workload": "workloads"}

if TYPE_CHECKING:
    from oncedb.connection import Connection, connect
    from oncedb.cursor import Cursor
    from oncedb.result import Result
    from oncedb.workloads import Evaluation, Workload
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'oncedb' has no attribute {name!r}")
        from oncedb.loading import loading

        with loading():
            globals()[name] = getattr(import_module(f"oncedb.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list({*globals(), *_LAZY})


# PEP 249
apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "BindError",
    "CatalogError",
    "Connection",
    "ConstraintError",
    "ConversionError",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "Evaluation",
    "FileError",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "InterruptError",
    "InvalidInputError",
    "NotSupportedError",
    "OperationalError",
    "OutOfMemoryError",
    "OutOfRangeError",
    "ParseError",
    "ProgrammingError",
    "Result",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "TransactionError",
    "UnsupportedError",
    "Warning",
    "Workload",
    "connect",
]
