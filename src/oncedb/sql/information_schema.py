"""The catalog as tables: `information_schema.schemata`, `tables`, `views` and `columns`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from oncedb.columns.tables import Field, TableRef
from oncedb.datatypes.types import INTEGER, VARCHAR, Datum, Kind, SqlType
from oncedb.errors import CatalogError, Error
from oncedb.plan.expressions import Column, new_column
from oncedb.plan.nodes import Query, Scan, Values
from oncedb.plan.traversal import nodes
from oncedb.sql.context import Environment
from oncedb.sql.names import TEMPORARY, Entry, View
from oncedb.sql.queries.views import bind_view
from oncedb.sql.syntax import did_you_mean

T = TypeVar("T")
Rows = Iterator[Sequence[Datum]]


class Declaration(NamedTuple):
    """What CREATE TABLE said of a column, besides its type."""

    nullable: bool = True
    key: str | None = None  # PRI or UNI
    default: str | None = None


def constant_rows(columns: Mapping[str, SqlType], rows: Iterable[Sequence[Datum]]) -> Query:
    outputs = tuple(new_column(name, type) for name, type in columns.items())
    return Query(Values(outputs, tuple(map(tuple, rows))), outputs, tuple(columns))


def _declaration(entry: Entry, field: int) -> Declaration:
    key = (
        "PRI" if field in entry.primary_key else "UNI" if any(field in k for k in entry.unique_keys) else None
    )
    return Declaration(field not in entry.not_null, key, dict(entry.defaults).get(field))


def declarations(query: Query, environment: Environment) -> list[Declaration]:
    """An output that is a table's column, unchanged, has that column's declaration."""
    entries = {entry.content: entry for entry in environment.context.names.entries()}
    declared: dict[Column, Declaration] = {
        column: _declaration(entries[node.table], slot)
        for node in nodes(query.plan)
        if isinstance(node, Scan) and node.table in entries
        for column, slot in node.slots
        if isinstance(slot, int)
    }
    return [declared.get(column, Declaration()) for column in query.outputs]


def sorted_entries(environment: Environment) -> list[Entry]:
    return sorted(environment.context.names.entries(), key=lambda entry: entry.name)


def columns_of_entry(entry: Entry, environment: Environment) -> list[tuple[Field, Declaration]]:
    """A view that no longer binds has none."""
    if not isinstance(entry.content, View):
        fields = environment.context.names.table(entry.content).fields
        return [(field, _declaration(entry, position)) for position, field in enumerate(fields)]
    try:
        query = bind_view(entry.name, entry.content, environment)
    except Error:
        return []
    return [(Field(n, c.type), Declaration()) for n, c in zip(query.names, query.outputs, strict=True)]


def _schemata(environment: Environment) -> Rows:
    yield from sorted(environment.context.names.schemas())


def _tables(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        source = "view" if isinstance(entry.content, View) else entry.content.source
        kind = "LOCAL TEMPORARY" if entry.name.schema == TEMPORARY else "BASE TABLE"
        insertable = "YES" if isinstance(entry.content, TableRef) and entry.content.is_writable else "NO"
        yield (
            *entry.name.schema,
            entry.name.name,
            "VIEW" if source in ("view", "registered") else kind,
            insertable,
        )


def _views(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        if isinstance(entry.content, View):
            yield *entry.name.schema, entry.name.name, entry.content.sql


def _columns(environment: Environment) -> Rows:
    for entry in sorted_entries(environment):
        for position, (field, declared) in enumerate(columns_of_entry(entry, environment), 1):
            place = *entry.name.schema, entry.name.name, field.name, position
            nullable = "YES" if declared.nullable else "NO"
            yield *place, declared.default, nullable, str(field.type), None, *numeric_precision(field.type)


def numeric_precision(type: SqlType) -> tuple[int | None, ...]:
    """The number of digits, their radix, and how many are after the point."""
    if type.kind is Kind.DECIMAL:
        return type.precision, 10, type.scale
    if type.is_integer:
        return (type.bounds[1] - type.bounds[0]).bit_length(), 2, 0
    return (24 if type.kind is Kind.FLOAT else 53, 2, 0) if type.is_numeric else (None, None, None)


def _texts(*names: str) -> dict[str, SqlType]:
    return dict.fromkeys(names, VARCHAR)


_PLACE = "table_catalog", "table_schema", "table_name"
_NUMBERS = "character_maximum_length", "numeric_precision", "numeric_precision_radix", "numeric_scale"
_TABLES: dict[str, tuple[dict[str, SqlType], Callable[[Environment], Rows]]] = {
    "schemata": (_texts("catalog_name", "schema_name"), _schemata),
    "tables": (_texts(*_PLACE, "table_type", "is_insertable_into"), _tables),
    "views": (_texts(*_PLACE, "view_definition"), _views),
    "columns": (
        _texts(*_PLACE, "column_name")
        | {"ordinal_position": INTEGER}
        | _texts("column_default", "is_nullable", "data_type")
        | dict.fromkeys(_NUMBERS, INTEGER),
        _columns,
    ),
}


def table_named(name: str, tables: Mapping[str, T]) -> T:
    if name.lower() not in tables:
        hint = did_you_mean(name, tables) or f"It has {', '.join(tables)}."
        raise CatalogError(f'information_schema has no table "{name}"', hint=hint)
    return tables[name.lower()]


def bind_information_schema(name: str, environment: Environment) -> Query:
    columns, rows = table_named(name, _TABLES)
    return constant_rows(columns, rows(environment))
