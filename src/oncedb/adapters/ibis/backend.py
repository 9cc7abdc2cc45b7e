"""Runs Ibis's expressions. Its compiler for DuckDB writes their SQL, and needs no DuckDB for that."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

import ibis
import pyarrow as pa
from ibis import backends
from ibis.backends.sql import SQLBackend
from ibis.backends.sql.compilers.duckdb import DuckDBCompiler
from ibis.common.exceptions import IbisInputError, TableNotFound
from ibis.expr import operations

import oncedb
from oncedb.adapters.ibis import conversion
from oncedb.adapters.ibis.names import Location, located, qualified, quoted

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Backend(
    backends.SupportsTempTables,
    SQLBackend,
    backends.CanCreateDatabase,
    backends.CanListCatalog,
    backends.HasCurrentCatalog,
    backends.HasCurrentDatabase,
    backends.UrlFromPath,
    backends.DirectExampleLoader,
):
    """What Ibis calls a database is a schema in SQL."""

    name = "oncedb"
    compiler = DuckDBCompiler()
    con: oncedb.Connection

    def do_connect(
        self, database: str | os.PathLike[str] | None = None, read_only: bool = False, **settings: Any
    ) -> None:
        """Opens the database in a folder, or one in memory. Any of OnceDB's settings can be a keyword."""
        self.con = oncedb.connect(database, read_only=read_only, **settings)
        self._memtables.clear()

    @classmethod
    def from_connection(cls, con: oncedb.Connection, /, **_: Any) -> Backend:
        backend = cls(con)
        backend._can_reconnect, backend.con = False, con
        return backend

    @staticmethod
    def _convert_kwargs(kwargs: MutableMapping[str, Any]) -> None:
        """Those of a URL, which are text."""
        if isinstance(given := kwargs.get("read_only"), str):
            kwargs["read_only"] = given.lower() not in ("false", "0", "")

    @property
    def version(self) -> str:
        return oncedb.__version__

    def raw_sql(self, query: Any, parameters: Any = None) -> oncedb.Result:
        return self.con.execute(query if isinstance(query, str) else query.sql(self.dialect), parameters)

    @contextmanager
    def _safe_raw_sql(self, query: Any) -> Iterator[oncedb.Result]:
        yield self.raw_sql(query)

    # The catalog

    def _names(self, sql: str, *parameters: object, like: str | None = None) -> Any:
        return self._filter_with_like({name for (name,) in self.raw_sql(sql, parameters).fetchall()}, like)

    @property
    def current_catalog(self) -> Any:
        return self._names("SELECT current_database()")[0]

    @property
    def current_database(self) -> Any:
        return self._names("SELECT current_schema()")[0]

    def list_catalogs(self, *, like: str | None = None) -> Any:
        return self._names("SELECT catalog_name FROM information_schema.schemata", like=like)

    def list_databases(self, *, like: str | None = None, catalog: str | None = None) -> Any:
        sql = "SELECT schema_name FROM information_schema.schemata WHERE lower(catalog_name) = lower(?)"
        return self._names(sql, catalog or self.current_catalog, like=like)

    def list_tables(self, *, like: str | None = None, database: Location = None) -> Any:
        catalog, schema = located(database)
        sql = """
            SELECT table_name FROM information_schema.tables
            WHERE table_catalog = 'temp' AND ?
                OR lower(table_catalog) = lower(?) AND lower(table_schema) = lower(?)
        """
        place = catalog or self.current_catalog, schema or self.current_database
        return self._names(sql, database is None, *place, like=like)

    def get_schema(self, name: str, *, catalog: str | None = None, database: str | None = None) -> Any:
        table = qualified(name, (catalog, database))
        try:
            return self._described(table)
        except oncedb.CatalogError as error:
            raise TableNotFound(f"{table}: {error}") from error

    def _get_schema_using_query(self, query: str) -> Any:
        return self._described(query, nullable=True)

    def _described(self, subject: str, *, nullable: bool = False) -> Any:
        read = self.compiler.type_mapper.from_string
        rows = self.raw_sql(f"DESCRIBE {subject}").fetchall()
        return ibis.Schema({name: read(type, nullable or null == "YES") for name, type, null, *_ in rows})

    # Definitions

    def create_database(self, name: str, /, *, catalog: str | None = None, force: bool = False) -> None:
        self.raw_sql(f"CREATE SCHEMA {_if(force, 'IF NOT EXISTS')} {quoted(catalog, name)}")

    def drop_database(self, name: str, /, *, catalog: str | None = None, force: bool = False) -> None:
        self._drop("SCHEMA", quoted(catalog, name), force)

    def create_table(
        self,
        name: str,
        /,
        obj: Any = None,
        *,
        schema: Any = None,
        database: Location = None,
        temp: bool = False,
        overwrite: bool = False,
    ) -> Any:
        """Makes a table of an expression, a frame or a schema. If that fails, an earlier one stays."""
        if obj is None and schema is None:
            raise ValueError("Either `obj` or `schema` must be specified")
        if temp and database is not None:
            raise IbisInputError("a temporary table is in no database")
        rows: Any = obj if obj is None or isinstance(obj, ibis.Table) else ibis.memtable(obj)
        schema = rows.schema() if schema is None else ibis.schema(schema)
        table, spell = qualified(name, database), self.compiler.type_mapper.to_string
        create = f"CREATE {_if(overwrite, 'OR REPLACE')} {_if(temp, 'TEMP')} TABLE {table}"
        if rows is None:
            columns = (f"{quoted(c)} {spell(t)} {_if(not t.nullable, 'NOT NULL')}" for c, t in schema.items())
            self.raw_sql(f"{create} ({', '.join(columns)})")
            return self.table(name, database=database)
        self._run_pre_execute_hooks(rows)
        sources = schema.names if set(schema.names) <= set(rows.columns) else rows.columns
        if len(sources) != len(schema):
            raise IbisInputError(f"the schema has {len(schema)} columns, and the data {len(sources)}")
        casts = (
            f"CAST({quoted(source)} AS {spell(type)}) AS {quoted(column)}"
            for source, (column, type) in zip(sources, schema.items(), strict=True)
        )
        statements = [f"{create} AS SELECT {', '.join(casts)} FROM ({self.compile(rows)})"]
        statements += [
            f"ALTER TABLE {table} ALTER {quoted(c)} SET NOT NULL" for c, t in schema.items() if not t.nullable
        ]
        self._all_or_none(statements)
        return self.table(name, database=database)

    def _all_or_none(self, statements: Sequence[str]) -> None:
        if len(statements) == 1:
            self.raw_sql(statements[0])
            return
        self.con.begin()
        try:
            self.raw_sql(";".join(statements))
        except BaseException:
            self.con.rollback()
            raise
        self.con.commit()

    def insert(self, name: str, /, obj: Any, *, database: Location = None, overwrite: bool = False) -> None:
        """Columns go by name if the table has them all, and otherwise by position."""
        rows = obj if isinstance(obj, ibis.Table) else ibis.memtable(obj)
        self._run_pre_execute_hooks(rows)
        table, source = qualified(name, database), f"({self.compile(rows)})"
        by_name = set(rows.columns) <= set(self.table(name, database=database).columns)
        into = f"INSERT INTO {table} {_if(by_name, 'BY NAME')} FROM"
        if not overwrite:
            self.raw_sql(f"{into} {source}")
            return
        held = ibis.util.gen_name("new_rows")  # they may be computed from the old ones
        hold, drop = f"CREATE TEMP TABLE {held} AS FROM {source}", f"DROP TABLE {held}"
        self._all_or_none([hold, f"DELETE FROM {table}", f"{into} {held}", drop])

    def create_view(
        self, name: str, /, obj: Any, *, database: Location = None, overwrite: bool = False
    ) -> Any:
        self._run_pre_execute_hooks(obj)
        self.raw_sql(
            f"CREATE {_if(overwrite, 'OR REPLACE')} VIEW {qualified(name, database)} AS {self.compile(obj)}"
        )
        return self.table(name, database=database)

    def rename_table(self, old_name: str, new_name: str) -> None:
        self.raw_sql(f"ALTER TABLE {quoted(old_name)} RENAME TO {quoted(new_name)}")

    def drop_table(self, name: str, /, *, database: Location = None, force: bool = False) -> None:
        self._drop("TABLE", qualified(name, database), force)

    def drop_view(self, name: str, /, *, database: Location = None, force: bool = False) -> None:
        self._drop("VIEW", qualified(name, database), force)

    def _drop(self, kind: str, name: str, force: bool) -> None:
        self.raw_sql(f"DROP {kind} {_if(force, 'IF EXISTS')} {name}")

    # Files, frames and functions

    def read_csv(self, path: Paths, /, *, table_name: str | None = None, **options: Any) -> Any:
        """A temporary view of files. The options are those of the SQL function of this name."""
        return self._read("read_csv", path, table_name, options)

    def read_json(self, path: Paths, /, *, table_name: str | None = None, **options: Any) -> Any:
        """As `read_csv`."""
        return self._read("read_json", path, table_name, options)

    def read_parquet(self, path: Paths, /, *, table_name: str | None = None, **options: Any) -> Any:
        """As `read_csv`."""
        return self._read("read_parquet", path, table_name, options)

    def _read(self, reader: str, paths: Paths, name: str | None, options: Mapping[str, Any]) -> Any:
        name = name or ibis.util.gen_name(reader)
        arguments = [conversion.literal(list(ibis.util.normalize_filenames(paths)))]
        arguments += [f"{quoted(option)} = {conversion.literal(value)}" for option, value in options.items()]
        self.raw_sql(f"CREATE OR REPLACE TEMP VIEW {quoted(name)} AS FROM {reader}({', '.join(arguments)})")
        return self.table(name)

    def _register_in_memory_table(self, op: Any) -> None:
        self.con.register(op.name, op.data.to_pyarrow(op.schema))

    def _register_udfs(self, expr: Any) -> None:
        spell = self.compiler.type_mapper.to_string
        for call in expr.op().find(operations.ScalarUDF):
            if (kind := call.__input_type__.name) == "PANDAS":
                self._register_pandas_udf(call)  # which refuses
            elif kind != "BUILTIN":
                parameters = [spell(argument.dtype) for argument in call.args]
                options = {"type": "arrow" if kind == "PYARROW" else "native", **call.__config__}
                name = type(call).__name__
                self.con.create_function(name, call.__func__, parameters, spell(call.dtype), **options)

    # Results

    def _arrow(self, expr: Any, params: Any, limit: Any, **options: Any) -> pa.Table:
        self._run_pre_execute_hooks(expr)
        table = expr.as_table()
        result = self.raw_sql(self.compile(table, params=params, limit=limit, **options))
        return conversion.conformed(result.to_arrow(), table.schema())

    def execute(self, expr: Any, /, *, params: Any = None, limit: Any = None, **options: Any) -> Any:
        frame = conversion.frame(self._arrow(expr, params, limit, **options), expr.as_table().schema())
        return expr.__pandas_result__(frame)

    def to_pyarrow(self, expr: Any, /, *, params: Any = None, limit: Any = None, **options: Any) -> Any:
        return expr.__pyarrow_result__(self._arrow(expr, params, limit, **options))

    def to_pyarrow_batches(
        self,
        expr: Any,
        /,
        *,
        params: Any = None,
        limit: Any = None,
        chunk_size: int = 1_000_000,
        **options: Any,
    ) -> pa.RecordBatchReader:
        return self._arrow(expr, params, limit, **options).to_reader(max_chunksize=chunk_size)


def _if(condition: object, words: str) -> str:
    return words if condition else ""
