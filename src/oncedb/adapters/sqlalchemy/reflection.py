"""Reads the catalog, for SQLAlchemy's inspector."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from sqlalchemy import Connection, exc
from sqlalchemy.engine.reflection import cache

from oncedb.adapters.sqlalchemy.column_types import reflected

Facts = dict[str, Any]

_IN_SCHEMA = "lower({}) = lower(coalesce(?, current_schema()))"
_OF_TABLE = "WHERE database_name = ? AND schema_name = ? AND table_name = ?"


class Place(NamedTuple):
    """A table or a view, spelled as the catalog spells it."""

    catalog: str
    schema: str
    name: str


def _rows(connection: Connection, sql: str, *parameters: object) -> list[Any]:
    return list(connection.exec_driver_sql(sql, tuple(parameters)))


def schema_names(connection: Connection) -> list[str]:
    sql = "SELECT schema_name FROM information_schema.schemata WHERE catalog_name = current_database()"
    return sorted(name for (name,) in _rows(connection, sql))


def names(connection: Connection, schema: str | None, *, views: bool, temporary: bool = False) -> list[str]:
    sql = f"""
        SELECT table_name FROM information_schema.tables
        WHERE (table_type = 'VIEW') = ? AND table_catalog = {"'temp'" if temporary else "current_database()"}
            AND {_IN_SCHEMA.format("table_schema")}
    """
    return sorted(name for (name,) in _rows(connection, sql, views, "main" if temporary else schema))


def sequence_names(connection: Connection, schema: str | None) -> list[str]:
    sql = f"""
        SELECT sequence_name FROM duckdb_sequences()
        WHERE database_name = current_database() AND {_IN_SCHEMA.format("schema_name")}
    """
    return sorted(name for (name,) in _rows(connection, sql, schema))


def find(connection: Connection, name: str, schema: str | None) -> Place | None:
    """As in a query, a temporary table hides a stored one of its name."""
    sql = f"""
        SELECT table_catalog, table_schema, table_name FROM information_schema.tables
        WHERE lower(table_name) = lower(?) AND if(
            table_catalog = 'temp', ?, table_catalog = current_database() AND {_IN_SCHEMA.format("table_schema")}
        )
        ORDER BY table_catalog = 'temp' DESC
    """
    return next((Place(*row) for row in _rows(connection, sql, name, schema is None, schema)), None)


def of_table(read: Callable[[Connection, Place, str | None], Any]) -> Any:
    """A method of the dialect, which finds a table and reads something of it."""

    @cache
    @wraps(read, assigned=("__name__",))
    def method(self: object, connection: Connection, name: str, schema: str | None = None, **kw: Any) -> Any:
        if (place := find(connection, name, schema)) is None:
            raise exc.NoSuchTableError(f"{schema}.{name}" if schema else name)
        return read(connection, place, schema)

    return method


def view_definition(connection: Connection, place: Place, _: str | None) -> str:
    sql = "SELECT view_definition FROM information_schema.views WHERE (table_catalog, table_schema, table_name)"
    if not (found := _rows(connection, f"{sql} = (?, ?, ?)", *place)):
        raise exc.NoSuchTableError(place.name)
    return found[0][0]


def columns(connection: Connection, place: Place, _: str | None) -> list[Facts]:
    sql = f"FROM duckdb_columns() {_OF_TABLE} ORDER BY column_index"
    return [
        {
            "name": row.column_name,
            "type": reflected(row.data_type),
            "nullable": row.is_nullable,
            "default": row.column_default,
            "autoincrement": (row.column_default or "").lower().startswith("nextval("),
            "comment": row.comment,
        }
        for row in _rows(connection, sql, *place)
    ]


def comment(connection: Connection, place: Place, _: str | None) -> Facts:
    sql = f"""
        SELECT comment FROM (
            SELECT database_name, schema_name, table_name, comment FROM duckdb_tables()
            UNION ALL SELECT database_name, schema_name, view_name, comment FROM duckdb_views()
        ) {_OF_TABLE}
    """
    return {"text": next((text for (text,) in _rows(connection, sql, *place)), None)}


def _constraints(connection: Connection, place: Place, kind: str) -> list[Any]:
    sql = f"FROM duckdb_constraints() {_OF_TABLE} AND constraint_type = ? ORDER BY constraint_index"
    return _rows(connection, sql, *place, kind)


def primary_key(connection: Connection, place: Place, _: str | None) -> Facts:
    keys = _constraints(connection, place, "PRIMARY KEY")
    return {"name": None, "constrained_columns": keys[0].constraint_column_names if keys else []}


def unique_keys(connection: Connection, place: Place, _: str | None) -> list[Facts]:
    keys = _constraints(connection, place, "UNIQUE")
    return [{"name": None, "column_names": key.constraint_column_names} for key in keys]


def foreign_keys(connection: Connection, place: Place, schema: str | None) -> list[Facts]:
    return [
        {
            "name": None,
            "constrained_columns": key.constraint_column_names,
            "referred_schema": schema,
            "referred_table": key.referenced_table,
            "referred_columns": key.referenced_column_names,
            "options": {},
        }
        for key in _constraints(connection, place, "FOREIGN KEY")
    ]


def checks(connection: Connection, place: Place, _: str | None) -> list[Facts]:
    return [{"name": None, "sqltext": each.expression} for each in _constraints(connection, place, "CHECK")]


def indexes(connection: Connection, place: Place, _: str | None) -> list[Facts]:
    sql = f"FROM duckdb_indexes() {_OF_TABLE} ORDER BY index_name"
    return [
        {"name": row.index_name, "column_names": row.expressions, "unique": row.is_unique}
        for row in _rows(connection, sql, *place)
    ]
