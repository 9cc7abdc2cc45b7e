"""OnceDB: an embedded analytical database that does each piece of work once."""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType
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
    BinderException,
    BindError,
    CatalogError,
    CatalogException,
    ClosedError,
    ConnectionException,
    ConstraintError,
    ConstraintException,
    ConversionError,
    ConversionException,
    DatabaseError,
    DataError,
    DependencyException,
    Error,
    FatalException,
    FileError,
    HTTPException,
    IntegrityError,
    InterfaceError,
    InternalError,
    InternalException,
    InterruptError,
    InterruptException,
    InvalidInputError,
    InvalidInputException,
    InvalidTypeException,
    IOException,
    NotImplementedException,
    NotSupportedError,
    OperationalError,
    OutOfMemoryError,
    OutOfMemoryException,
    OutOfRangeError,
    OutOfRangeException,
    ParseError,
    ParserException,
    PermissionException,
    ProgrammingError,
    SequenceException,
    SerializationException,
    SyntaxException,
    TransactionError,
    TransactionException,
    TypeMismatchException,
    UnsupportedError,
    Warning,
)
from oncedb.version import __version__ as __version__

# The engine is imported on first use, so that `oncedb --help` does not wait for LLVM and Arrow.
_LAZY = {"connect": "connection", "Connection": "connection", "Cursor": "cursor", "Result": "result"}
_LAZY |= {"Evaluation": "workloads", "Workload": "workloads", "Relation": "relations.relation"}
_LAZY |= {"DuckDBPyConnection": "base_connection", "DuckDBPyRelation": "relations.relation"}
_LAZY |= {"default_connection": "connection", "set_default_connection": "connection"}
_ON_DEFAULT = (
    *("append", "arrow", "begin", "checkpoint", "close", "commit"),
    *("create_function", "cursor", "description", "df", "duplicate", "execute"),
    *("executemany", "fetch_arrow_table", "fetch_df", "fetch_df_chunk", "fetch_record_batch", "fetchall"),
    *("fetchdf", "fetchmany", "fetchnumpy", "fetchone", "from_arrow", "from_csv_auto"),
    *("from_df", "from_parquet", "from_query", "install_extension", "interrupt", "load_extension"),
    *("pl", "query", "query_df", "read_csv", "read_json", "read_parquet"),
    *("register", "remove_function", "rollback", "sql", "table", "table_function"),
    *("to_arrow_reader", "to_arrow_table", "unregister", "values", "view"),
    *("aggregate", "distinct", "filter", "limit", "order", "project", "write_csv"),
)
_LAZY |= dict.fromkeys(_ON_DEFAULT, "default")

if TYPE_CHECKING:
    from oncedb import sqltypes as sqltypes
    from oncedb.base_connection import DuckDBPyConnection
    from oncedb.connection import Connection, connect, default_connection, set_default_connection
    from oncedb.cursor import Cursor
    from oncedb.default import *  # noqa: F403
    from oncedb.relations.relation import DuckDBPyRelation, Relation
    from oncedb.result import Result
    from oncedb.workloads import Evaluation, Workload
else:

    @cache
    def _loaded(module: str) -> ModuleType:
        from oncedb.loading import loading

        with loading():
            return import_module(f"oncedb.{module}")

    def __getattr__(name: str) -> object:
        if name in ("sqltypes", "typing"):
            return _loaded("sqltypes")
        if name not in _LAZY:
            raise AttributeError(f"module 'oncedb' has no attribute {name!r}")
        return globals().setdefault(name, getattr(_loaded(_LAZY[name]), name))

    def __dir__() -> list[str]:
        return list({*globals(), *_LAZY})

    class _Module(ModuleType):
        def __reduce__(self) -> tuple[object, ...]:
            """By name, as cloudpickle sends a plain module along with a function that uses it."""
            return import_module, (self.__name__,)

    class _AlsoAFunction(_Module):
        def __call__(self, *arguments: object, **keywords: object) -> object:
            function = getattr(_loaded("default"), self.__name__.removeprefix("oncedb."))
            return function(*arguments, **keywords)

    class _Package(_Module):
        """`sql` and `cursor` are functions in DuckDB, and importing our modules of those names sets them."""

        def __setattr__(self, name: str, value: object) -> None:
            if name in _ON_DEFAULT and type(value) is ModuleType and value.__name__ == f"oncedb.{name}":
                value.__class__ = _AlsoAFunction
            super().__setattr__(name, value)

    sys.modules[__name__].__class__ = _Package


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
    "BinderException",
    "CatalogError",
    "CatalogException",
    "ClosedError",
    "Connection",
    "ConnectionException",
    "ConstraintError",
    "ConstraintException",
    "ConversionError",
    "ConversionException",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "DependencyException",
    "DuckDBPyConnection",
    "DuckDBPyRelation",
    "Error",
    "Evaluation",
    "FatalException",
    "FileError",
    "HTTPException",
    "IOException",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "InternalException",
    "InterruptError",
    "InterruptException",
    "InvalidInputError",
    "InvalidInputException",
    "InvalidTypeException",
    "NotImplementedException",
    "NotSupportedError",
    "OperationalError",
    "OutOfMemoryError",
    "OutOfMemoryException",
    "OutOfRangeError",
    "OutOfRangeException",
    "ParseError",
    "ParserException",
    "PermissionException",
    "ProgrammingError",
    "Relation",
    "Result",
    "SequenceException",
    "SerializationException",
    "SyntaxException",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "TransactionError",
    "TransactionException",
    "TypeMismatchException",
    "UnsupportedError",
    "Warning",
    "Workload",
    "connect",
    "default_connection",
    "set_default_connection",
]
