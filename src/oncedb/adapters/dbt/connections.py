"""A profile's target, and a connection to it for each of dbt's threads."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.exceptions import FailedToConnectError
from dbt.adapters.sql import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError, DbtRuntimeError

from oncedb.adapters.driver import Driver, DriverCursor
from oncedb.errors import Error
from oncedb.session.catalog.namespace import catalog_name

_DEFAULTS = {"lock_timeout": 24 * 60 * 60}  # a model waits for those of all other threads
_COMMIT = re.compile(r"\s*commit\s*;?\s*", re.IGNORECASE)


@dataclass
class OnceDBCredentials(Credentials):
    database: str = ""
    schema: str = "main"
    path: str = ""
    read_only: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.path in ("", ":memory:"):
            raise DbtRuntimeError("a target of type oncedb needs `path`, the folder of its database")
        name = catalog_name(os.path.abspath(os.path.expanduser(self.path)))
        if self.database not in ("", name):
            raise DbtRuntimeError(f'the database in {self.path} is named "{name}": leave `database` out')
        self.database = name

    @property
    def type(self) -> str:
        return "oncedb"

    @property
    def unique_field(self) -> str:
        return self.path

    def _connection_keys(self) -> tuple[str, ...]:
        return "path", "database", "schema", "read_only"


class OnceDBConnectionManager(SQLConnectionManager):
    TYPE = "oncedb"

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state != ConnectionState.OPEN:
            target = connection.credentials
            try:
                driver = Driver(target.path, _DEFAULTS | target.settings, read_only=target.read_only)
            except Error as error:
                connection.handle, connection.state = None, ConnectionState.FAIL
                raise FailedToConnectError(str(error)) from error
            driver.autocommit = True  # dbt says when to begin
            connection.handle, connection.state = driver, ConnectionState.OPEN
        return connection

    def cancel(self, connection: Connection) -> None:
        connection.handle.connection.interrupt()

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.rollback_if_open()
            raise DbtDatabaseError(f"{type(error).__name__}: {error}") from error

    def execute(self, sql: str, *args: Any, **options: Any) -> Any:
        """Hooks and macros say `commit;` whether or not a transaction is open."""
        if _COMMIT.fullmatch(sql):
            self.add_commit_query()
            sql = ""
        return super().execute(sql, *args, **options)

    def add_query(self, sql: str, auto_begin: bool = True, *args: Any, **options: Any) -> Any:
        """dbt does not know of such a commit, and would run the rest of the model outside a transaction."""
        if auto_begin and self.get_thread_connection().transaction_open:
            self.add_begin_query()
        return super().add_query(sql, auto_begin, *args, **options)

    def add_begin_query(self) -> None:
        with self.exception_handler("BEGIN"):
            self.get_thread_connection().handle.begin()

    def add_commit_query(self) -> None:
        with self.exception_handler("COMMIT"):
            self.get_thread_connection().handle.commit()

    @classmethod
    def get_response(cls, cursor: DriverCursor) -> AdapterResponse:
        rows = cursor.rowcount if cursor.rowcount >= 0 else None
        return AdapterResponse(_message="OK" if rows is None else f"OK {rows}", code="OK", rows_affected=rows)

    @classmethod
    def data_type_code_to_name(cls, type_code: str) -> str:
        return type_code
