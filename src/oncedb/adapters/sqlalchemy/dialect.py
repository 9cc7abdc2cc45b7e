"""What OnceDB can do, how to connect to it, and what its catalog holds."""

from __future__ import annotations

from typing import Any

from sqlalchemy import URL, Column, Connection, DefaultClause, Sequence, exc, pool, util
from sqlalchemy.engine import default
from sqlalchemy.engine.reflection import cache

import oncedb
from oncedb.adapters.driver import Driver
from oncedb.adapters.sqlalchemy import column_types, compilers, reflection
from oncedb.adapters.sqlalchemy.reflection import Catalog


class _Context(default.DefaultExecutionContext):
    def fire_sequence(self, seq: Sequence, type_: Any) -> Any:
        return self._execute_scalar(f"SELECT {compilers.next_value(seq, self.identifier_preparer)}", type_)

    def get_insert_default(self, column: Column[Any]) -> Any:
        """A key that is needed before the INSERT, since that has no RETURNING."""
        if column is column.table.autoincrement_column:
            if (counter := compilers.counter_of(column.table)) is not None:
                return self.fire_sequence(counter, column.type)
            if isinstance(given := column.server_default, DefaultClause):
                return self._execute_scalar(f"SELECT {given.arg}", column.type)
        return super().get_insert_default(column)


class Dialect(default.DefaultDialect):
    name = driver = "oncedb"
    statement_compiler = compilers.StatementCompiler
    ddl_compiler = compilers.DefinitionCompiler
    type_compiler_cls = compilers.TypeCompiler
    preparer = compilers.Preparer
    execution_ctx_cls = _Context
    colspecs = column_types.SPECIALISED
    default_paramstyle = "qmark"

    supports_statement_cache = True
    supports_native_boolean = supports_native_decimal = supports_native_uuid = returns_native_bytes = True
    supports_sequences = sequences_optional = preexecute_autoincrement_sequences = True
    supports_comments = True
    supports_default_values = supports_default_metavalue = supports_multivalues_insert = True
    supports_empty_insert = postfetch_lastrowid = div_is_floordiv = False
    insert_returning = update_returning = delete_returning = True
    update_returning_multifrom = delete_returning_multifrom = True
    use_insertmanyvalues = True  # only with RETURNING: a plain `executemany` is faster
    _backslash_escapes = _supports_jsonb_subscripting = False  # which PostgreSQL's compiler asks

    def __init__(self, json_serializer: Any = None, json_deserializer: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self._json_serializer, self._json_deserializer = json_serializer, json_deserializer

    # Connections

    @classmethod
    def import_dbapi(cls) -> Any:
        return oncedb

    @classmethod
    def get_pool_class(cls, url: URL) -> type[pool.Pool]:
        """A database in memory is its connection's own, so each thread keeps one."""
        return pool.SingletonThreadPool if url.database in (None, "", ":memory:") else pool.QueuePool

    def create_connect_args(self, url: URL) -> Any:
        if url.host or url.port or url.username or url.password:
            raise exc.ArgumentError(
                "an OnceDB URL names a folder: oncedb:///relative/path or oncedb:////absolute/path"
            )
        return [url.database], dict(url.query)

    def connect(self, *arguments: Any, read_only: Any = False, **settings: Any) -> Any:
        [path] = arguments
        return Driver(path, settings, read_only=util.asbool(read_only))

    def get_driver_connection(self, connection: Any) -> oncedb.Connection:
        return connection.connection

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        return bool(connection and connection.is_closed)

    def get_isolation_level_values(self, dbapi_conn: Any) -> Any:
        return "READ COMMITTED", "SERIALIZABLE", "AUTOCOMMIT"

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "READ COMMITTED" if dbapi_connection.reads_committed else "SERIALIZABLE"

    def set_isolation_level(self, dbapi_connection: Any, level: Any) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"
        dbapi_connection.reads_committed = level != "SERIALIZABLE"

    def detect_autocommit_setting(self, dbapi_conn: Any) -> bool:
        return dbapi_conn.autocommit

    def _get_server_version_info(self, connection: Connection) -> tuple[int, ...]:
        return tuple(int(part) for part in oncedb.__version__.split(".") if part.isdigit())

    def _get_default_schema_name(self, connection: Connection) -> str:
        return connection.exec_driver_sql("SELECT current_schema()").scalar_one()

    # Reflection

    @cache
    def get_schema_names(self, connection: Connection, **kw: Any) -> list[str]:
        return Catalog(connection).schema_names()

    @cache
    def has_table(self, connection: Connection, table_name: str, schema: Any = None, **kw: Any) -> bool:
        self._ensure_has_table_connection(connection)
        return Catalog(connection).find(table_name, schema) is not None

    @cache
    def has_sequence(self, connection: Connection, sequence_name: str, schema: Any = None, **kw: Any) -> bool:
        return bool((catalog := Catalog(connection)).rows("sequences", catalog.place(sequence_name, schema)))

    @cache
    def get_sequence_names(self, connection: Connection, schema: Any = None, **kw: Any) -> list[str]:
        return [row.sequence_name for row in Catalog(connection).within("sequences", schema)]

    @cache
    def get_table_names(self, connection: Connection, schema: Any = None, **kw: Any) -> list[str]:
        return Catalog(connection).table_names(schema, views=False)

    @cache
    def get_view_names(self, connection: Connection, schema: Any = None, **kw: Any) -> list[str]:
        return Catalog(connection).table_names(schema, views=True)

    @cache
    def get_temp_table_names(self, connection: Connection, schema: Any = None, **kw: Any) -> list[str]:
        return Catalog(connection).table_names(schema, views=False, temporary=True)

    @cache
    def get_temp_view_names(self, connection: Connection, schema: Any = None, **kw: Any) -> list[str]:
        return Catalog(connection).table_names(schema, views=True, temporary=True)

    def _default_multi_reflect(self, read: Any, connection: Connection, **kw: Any) -> Any:  # type: ignore[override]
        return super()._default_multi_reflect(read, connection, catalog=Catalog(connection), **kw)

    get_view_definition = reflection.of_table(reflection.view_definition)
    get_columns = reflection.of_table(reflection.columns)
    get_table_comment = reflection.of_table(reflection.comment)
    get_pk_constraint = reflection.of_table(reflection.primary_key)
    get_unique_constraints = reflection.of_table(reflection.unique_keys)
    get_foreign_keys = reflection.of_table(reflection.foreign_keys)
    get_check_constraints = reflection.of_table(reflection.checks)
    get_indexes = reflection.of_table(reflection.indexes)
