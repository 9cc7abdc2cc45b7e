"""The SQL that would make each thing in the catalog again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from oncedb.columns.tables import Field, TableRef
from oncedb.datatypes.definitions import Definition, Macro
from oncedb.datatypes.names import quoted_if_needed
from oncedb.sql.definitions.row_rules import columns_read
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, NamedIndex, Names, Reference, View


class Constraint(NamedTuple):
    kind: str
    fields: Sequence[int]
    sql: str
    expression: str | None = None
    parent: str | None = None
    parent_columns: Sequence[str] = ()


def text_sql(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def name_sql(name: Name) -> str:
    """Within its catalog."""
    return ".".join(
        map(quoted_if_needed, (name.name,) if name.schema.name == MAIN else (name.schema.name, name.name))
    )


def columns_sql(fields: Sequence[Field], positions: Iterable[int]) -> str:
    return ", ".join(quoted_if_needed(fields[position].name) for position in positions)


def _create(kind: str, name: Name) -> str:
    return f"CREATE {'TEMP ' * (name.schema == TEMPORARY)}{kind} {name_sql(name)}"


def fields_of(entry: Entry, names: Names) -> Sequence[Field]:
    assert isinstance(entry.content, TableRef)
    return names.table(entry.content).fields


def foreign_key(entry: Entry, key: Reference, names: Names) -> Constraint:
    parent = names.find(Name.of_stored(entry.name.schema.catalog, key.parent))
    assert parent
    ours, theirs = fields_of(entry, names), fields_of(parent, names)
    sql = f"FOREIGN KEY ({columns_sql(ours, key.fields)}) REFERENCES {name_sql(parent.name)}"
    sql += f"({columns_sql(theirs, key.parent_fields)})" + " NOT ENFORCED" * (not key.enforced)
    return Constraint(
        "FOREIGN KEY", key.fields, sql, None, parent.name.name, [theirs[k].name for k in key.parent_fields]
    )


def constraints(entry: Entry, names: Names) -> Iterator[Constraint]:
    """All but NOT NULL."""
    fields = fields_of(entry, names)
    for kind, key in (("PRIMARY KEY", entry.primary_key), *(("UNIQUE", key) for key in entry.unique_keys)):
        if key:
            yield Constraint(kind, key, f"{kind}({columns_sql(fields, key)})")
    for sql in entry.rules.checks:
        read = columns_read(sql)
        yield Constraint(
            "CHECK", [k for k, it in enumerate(fields) if it.name.lower() in read], f"CHECK({sql})", sql
        )
    yield from (foreign_key(entry, key, names) for key in entry.foreign_keys)


def entry_sql(entry: Entry, names: Names) -> str:
    if isinstance(view := entry.content, View):
        columns = f" ({', '.join(map(quoted_if_needed, view.columns))})" if view.columns else ""
        return f"{_create('MATERIALIZED ' * view.materialized + 'VIEW', entry.name)}{columns} AS {view.sql};"
    table, defaults, generated = names.table(view), dict(entry.defaults), dict(entry.rules.generated)
    parts = [
        f"{quoted_if_needed(field.name)} {field.type}"
        + "".join(f" COLLATE {name}" for at, name in entry.rules.collations if at == k and k not in generated)
        + (f" GENERATED ALWAYS AS({generated[k]})" if k in generated else "")
        + (f" DEFAULT {defaults[k]}" if k in defaults else "")
        + " NOT NULL" * (k in entry.not_null and k not in entry.primary_key)
        for k, field in enumerate(table.fields)
    ]
    parts += (each.sql for each in constraints(entry, names))
    partitioning = (
        f" PARTITIONED BY ({columns_sql(table.fields, table.partitioned_by)})" if table.partitioned_by else ""
    )
    return f"{_create('TABLE', entry.name)}({', '.join(parts)}){partitioning};"


def index_sql(entry: Entry, index: NamedIndex, names: Names) -> str:
    place = f"{name_sql(entry.name)}({columns_sql(fields_of(entry, names), index.fields)})"
    return f"CREATE {'UNIQUE ' * index.unique}INDEX {quoted_if_needed(index.name)} ON {place};"


def definition_sql(name: Name, definition: Definition) -> str:
    """A sequence starts at its next number, or at its last if it has run out."""
    if isinstance(definition, Macro):
        return f"{_create('MACRO', name)}{definition.sql};"
    if (start := definition.number(definition.drawn)) is None:
        start = definition.number(definition.drawn - 1)
    limits = f"INCREMENT BY {definition.step} MINVALUE {definition.least} MAXVALUE {definition.greatest}"
    return f"{_create('SEQUENCE', name)} {limits} START {start} {'NO ' * (not definition.cycles)}CYCLE;"
