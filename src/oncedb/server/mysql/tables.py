"""Databases and tables as MySQL describes them. Clients parse these texts, so their layout is MySQL's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oncedb.columns.tables import Field, TableRef
from oncedb.server.mysql.columns import is_text
from oncedb.server.mysql.errors import Code, Refusal
from oncedb.server.mysql.variables import Value
from oncedb.session import Session
from oncedb.sql.mysql.catalog import COLLATION, database_name, descriptions, foreign_key_name, keys, type_name
from oncedb.sql.mysql.words import quoted_name
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, Schema, View
from oncedb.storage import TableSchema

Rows = Iterator[Sequence[Value]]


class Catalog:
    """What one client can name, at one moment."""

    def __init__(self, session: Session) -> None:
        dispatcher = session.check_open()
        self._session, self._namespace = session, dispatcher.namespace
        self._snapshot = dispatcher.database.latest()
        self.schemas = [each for each in self._namespace.schemas(self._snapshot) if each != TEMPORARY]

    def schema(self, database: str | None) -> Schema:
        if database is None:
            return self._namespace.current
        for schema in sorted(self.schemas, key=lambda each: each.name == MAIN):  # as the binder prefers
            if database_name(schema).lower() == database.lower():
                return schema
        raise Refusal(Code.UNKNOWN_DATABASE, f'the database "{database}" does not exist')

    def entries(self, schema: Schema) -> list[Entry]:
        names = sorted(
            name for name in self._namespace.names(lambda _: self._snapshot) if name.schema == schema
        )
        return list(filter(None, (self._namespace.find(name, self._snapshot) for name in names)))

    def table(self, database: str | None, name: str) -> Table:
        schema = self.schema(database)
        places = (schema, TEMPORARY) if database else (TEMPORARY, schema, self._namespace.main)
        for place in places:
            if entry := self._namespace.find(Name(place, name), self._snapshot):
                return Table(entry, self._declared(entry))
        raise Refusal(Code.UNKNOWN_TABLE, f'table "{name}" does not exist')

    def parent(self, child: Table, stored: str) -> Table:
        name = Name.of_stored(child.entry.name.schema.catalog, stored)
        return self.table(None if name.schema == TEMPORARY else database_name(name.schema), name.name)

    def _declared(self, entry: Entry) -> TableSchema:
        if isinstance(ref := entry.content, TableRef) and ref.source in ("stored", "blocks", "temporary"):
            snapshot = self._namespace.temporary.latest() if ref.source == "temporary" else self._snapshot
            return snapshot.table(ref.name).schema
        path = ".".join(map(quoted_name, (*entry.name.schema, entry.name.name)))
        empty = self._session.execute(f"SELECT * FROM {path} LIMIT 0")
        return TableSchema(tuple(map(Field, empty.names, (each.type for each in empty.relation.vectors))))


class Table(NamedTuple):
    """Or a view."""

    entry: Entry
    declared: TableSchema

    @property
    def name(self) -> str:
        return self.entry.name.name

    def columns(self, *, full: bool) -> Rows:
        """Of SHOW COLUMNS."""
        fields = self.declared.fields
        for field, (name, type, *rest) in zip(fields, descriptions(self.entry, fields), strict=True):
            collation = COLLATION if is_text(field.type) else None
            yield (name, type, collation, *rest, "", "select", "") if full else (name, type, *rest, "")

    def index_rows(self) -> Rows:
        """Of SHOW INDEX."""
        for key in keys(self.entry, self.declared.fields):
            for place, field in enumerate(key.fields, 1):
                column, nullable = self.declared.fields[field].name, "YES" * self.declared.allows_null(field)
                start = self.name, int(key.kind == "KEY"), key.name, place, column
                yield *start, None, None, None, None, nullable, "HASH", "", ""

    def definition(self, catalog: Catalog) -> str:
        """Of SHOW CREATE TABLE."""
        if isinstance(view := self.entry.content, View):
            columns = f" ({', '.join(map(quoted_name, view.columns))})" if view.columns else ""
            kind = "MATERIALIZED VIEW" if view.materialized else "VIEW"
            return f"CREATE {kind} {quoted_name(self.name)}{columns} AS {view.sql}"
        lines = list(map(self._column_line, range(len(self.declared.fields))))
        for key in keys(self.entry, self.declared.fields):
            name = "" if key.kind == "PRIMARY KEY" else f" {quoted_name(key.name)}"
            lines.append(f"{key.kind}{name} {self._listed(key.fields)}")
        for number, reference in enumerate(self.declared.foreign_keys):
            parent = catalog.parent(self, reference.parent)
            target, schema = quoted_name(parent.name), parent.entry.name.schema
            if schema != self.entry.name.schema:
                target = f"{quoted_name(database_name(schema))}.{target}"
            lines.append(
                f"CONSTRAINT {quoted_name(foreign_key_name(self.entry, number))} "
                f"FOREIGN KEY {self._listed(reference.fields)} "
                f"REFERENCES {target} {parent._listed(reference.parent_fields)}"
            )
        kind = "TEMPORARY TABLE" if self.entry.name.schema == TEMPORARY else "TABLE"
        body = ",\n".join(f"  {line}" for line in lines)
        options = f"ENGINE=OnceDB DEFAULT CHARSET=utf8mb4 COLLATE={COLLATION}"
        return f"CREATE {kind} {quoted_name(self.name)} (\n{body}\n) {options}"

    def _column_line(self, position: int) -> str:
        field, default = self.declared.fields[position], dict(self.declared.defaults).get(position)
        line = f"{quoted_name(field.name)} {type_name(field.type)}"
        line += "" if self.declared.allows_null(position) else " NOT NULL"
        if default is None:
            return line
        is_literal = re.fullmatch(r"'([^']|'')*'|[-\w.]+|\(.*\)", default)
        return f"{line} DEFAULT {default if is_literal else f'({default})'}"

    def _listed(self, fields: Sequence[int]) -> str:
        return f"({','.join(quoted_name(self.declared.fields[field].name) for field in fields)})"
