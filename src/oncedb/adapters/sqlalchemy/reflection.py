"""Reads the catalog, for SQLAlchemy's inspector. Constraints have no names there."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from sqlalchemy import Connection, exc
from sqlalchemy.engine.reflection import cache

from oncedb.adapters.sqlalchemy.column_types import reflected

Facts = dict[str, Any]

_NAME = r'"(?:[^"]|"")*"|[^\s"(),.]+'
_PLACE = "database_name, schema_name, table_name"
_LISTINGS = {  # each starts with a place
    "tables": "SELECT table_catalog, table_schema, table_name, table_type FROM information_schema.tables",
    "views": "SELECT table_catalog, table_schema, table_name, view_definition FROM information_schema.views",
    "sequences": "SELECT database_name, schema_name, sequence_name FROM duckdb_sequences()",
    "table comments": f"SELECT {_PLACE}, comment FROM duckdb_tables()",
    "view comments": "SELECT database_name, schema_name, view_name, comment FROM duckdb_views()",
    "columns": f"""
        SELECT {_PLACE}, column_index, column_name, data_type, is_nullable, column_default, comment
        FROM duckdb_columns()""",
    "constraints": f"""
        SELECT {_PLACE}, constraint_index, constraint_type, constraint_text, constraint_column_names,
            expression, referenced_table, referenced_column_names
        FROM duckdb_constraints()""",
    "indexes": f"SELECT {_PLACE}, index_name, expressions, is_unique FROM duckdb_indexes()",
}


class Place(NamedTuple):
    """In lower case, since case does not count in names."""

    catalog: str
    schema: str
    name: str


class Catalog:
    """For one request of the inspector's, which reads each listing once however many tables it is about."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._listings: dict[str, dict[Place, list[Any]]] = {}
        self._catalog, self._schema = self._rows("SELECT current_database(), current_schema()")[0]

    def _rows(self, sql: str) -> list[Any]:
        return list(self._connection.exec_driver_sql(sql))

    def _listing(self, kind: str) -> dict[Place, list[Any]]:
        if kind not in self._listings:
            self._listings[kind] = listing = defaultdict(list)
            for row in sorted(self._rows(_LISTINGS[kind]), key=lambda row: row[:4]):
                listing[Place(*map(str.lower, row[:3]))].append(row)
        return self._listings[kind]

    def rows(self, kind: str, place: Place) -> list[Any]:
        return self._listing(kind).get(place, [])

    def within(self, kind: str, schema: str | None, *, temporary: bool = False) -> list[Any]:
        wanted = ("temp", "main") if temporary else self.place("", schema)[:2]
        return [rows[0] for place, rows in self._listing(kind).items() if place[:2] == wanted]

    def table_names(self, schema: str | None, *, views: bool, temporary: bool = False) -> list[str]:
        rows = self.within("tables", schema, temporary=temporary)
        return [row.table_name for row in rows if (row.table_type == "VIEW") == views]

    def schema_names(self) -> list[str]:
        rows = self._rows("SELECT catalog_name, schema_name FROM information_schema.schemata")
        return sorted(schema for catalog, schema in rows if catalog == self._catalog)

    def place(self, name: str, schema: str | None) -> Place:
        return Place(self._catalog.lower(), str(schema or self._schema).lower(), str(name).lower())

    def find(self, name: str, schema: str | None) -> Place | None:
        """As in a query, a temporary table hides a stored one of its name."""
        stored = self.place(name, schema)
        places = [stored] if schema else [Place("temp", "main", stored.name), stored]
        return next((place for place in places if self.rows("tables", place)), None)


def of_table(read: Callable[[Catalog, Place, str | None], Any]) -> Any:
    """A method of the dialect, which finds a table and reads something of it."""

    @cache
    @wraps(read, assigned=("__name__",))
    def method(self: object, connection: Connection, name: str, schema: str | None = None, **kw: Any) -> Any:
        catalog = kw.get("catalog") or Catalog(connection)
        if (place := catalog.find(name, schema)) is None:
            raise exc.NoSuchTableError(f"{schema}.{name}" if schema else name)
        return read(catalog, place, schema)

    return method


def view_definition(catalog: Catalog, place: Place, _: str | None) -> str:
    if not (found := catalog.rows("views", place)):
        raise exc.NoSuchTableError(place.name)
    return found[0].view_definition


def columns(catalog: Catalog, place: Place, _: str | None) -> list[Facts]:
    return [
        {
            "name": row.column_name,
            "type": reflected(row.data_type),
            "nullable": row.is_nullable,
            "default": row.column_default,
            "autoincrement": (row.column_default or "").lower().startswith("nextval("),
            "comment": row.comment,
        }
        for row in catalog.rows("columns", place)
    ]


def comment(catalog: Catalog, place: Place, _: str | None) -> Facts:
    rows = catalog.rows("table comments", place) or catalog.rows("view comments", place)
    return {"text": rows[0].comment if rows else None}


def _constraints(catalog: Catalog, place: Place, kind: str) -> list[Any]:
    return [row for row in catalog.rows("constraints", place) if row.constraint_type == kind]


def primary_key(catalog: Catalog, place: Place, _: str | None) -> Facts:
    keys = _constraints(catalog, place, "PRIMARY KEY")
    return {"name": None, "constrained_columns": keys[0].constraint_column_names if keys else []}


def unique_keys(catalog: Catalog, place: Place, _: str | None) -> list[Facts]:
    keys = _constraints(catalog, place, "UNIQUE")
    return [{"name": None, "column_names": key.constraint_column_names} for key in keys]


def foreign_keys(catalog: Catalog, place: Place, schema: str | None) -> list[Facts]:
    return [
        {
            "name": None,
            "constrained_columns": key.constraint_column_names,
            "referred_schema": _parents_schema(key.constraint_text, place, schema),
            "referred_table": key.referenced_table,
            "referred_columns": key.referenced_column_names,
            "options": {},
        }
        for key in _constraints(catalog, place, "FOREIGN KEY")
    ]


def _parents_schema(text: str, child: Place, asked: str | None) -> str | None:
    """Only the constraint's text has it. The child's own is named as the caller named it."""
    match = re.match(rf"FOREIGN KEY \((?:{_NAME})(?:, (?:{_NAME}))*\) REFERENCES ({_NAME})\.", text)
    schema = _unquoted(match[1]) if match else "main"
    return asked if schema.lower() == child.schema else schema


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def checks(catalog: Catalog, place: Place, _: str | None) -> list[Facts]:
    return [{"name": None, "sqltext": each.expression} for each in _constraints(catalog, place, "CHECK")]


def indexes(catalog: Catalog, place: Place, _: str | None) -> list[Facts]:
    return [
        {
            "name": row.index_name,
            "column_names": list(map(_unquoted, re.findall(_NAME, row.expressions[1:-1]))),
            "unique": row.is_unique,
        }
        for row in catalog.rows("indexes", place)
    ]
