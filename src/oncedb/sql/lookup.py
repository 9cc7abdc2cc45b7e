"""Finding the table, view or schema that a name of one, two or three parts stands for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from sqlglot import exp

from oncedb.columns.tables import TableRef
from oncedb.datatypes.definitions import Definition
from oncedb.datatypes.types import SqlType
from oncedb.errors import CatalogError
from oncedb.sql.context import Environment
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, Schema, View
from oncedb.sql.syntax import did_you_mean, only, span_of, unsupported


def search_path(environment: Environment) -> list[Schema]:
    """Where a bare name is sought, in order. Inside a view, its own schema comes before the one in use.

    It leads into only one database, so that a bare name never drops or changes a table of another.
    """
    names = environment.context.names
    current = names.current_schema()
    home = [view.schema for view in environment.views[-1:]]
    path = [*home, current, Schema(current.catalog, MAIN), own := names.schemas()[0]]
    if any(each.catalog != own.catalog for each in path) and (attached := names.attached_databases()):
        first = next(each for each in path if each.catalog == own.catalog or each.catalog in attached)
        if first.catalog in attached or current.catalog in attached:
            path = [*(each for each in path if each.catalog == first.catalog), Schema(first.catalog, MAIN)]
    return list(dict.fromkeys((TEMPORARY, *path)))


def attached_catalog(schema: Schema, environment: Environment) -> str:
    """The schema's catalog if that is an attached database, and else nothing."""
    return schema.catalog if schema.catalog in environment.context.names.attached_databases() else ""


def schemas_named(catalog: str, schema: str, environment: Environment) -> list[Schema]:
    """A qualifier of one part is a schema of a catalog on the search path, or else a catalog."""
    path = search_path(environment)
    if not schema:
        return path
    known = {(s.catalog.lower(), s.name.lower()): s for s in environment.context.names.schemas()}
    if catalog:
        wanted = [(catalog, schema)]
    else:
        wanted = [(s.catalog, schema) for s in path]
        wanted += [(schema, s.name) for s in path if s.catalog.lower() == schema.lower()] + [(schema, MAIN)]
    found = (known.get((catalog.lower(), schema.lower())) for catalog, schema in wanted)
    return list(dict.fromkeys(filter(None, found)))


def table_name(node: exp.Expr) -> str:
    """The last part of the name of a table, a view or an index."""
    if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
        raise unsupported(node, "anything but a table's name in this place")
    return node.name


def find_entry(node: exp.Expr, environment: Environment) -> Entry | None:
    name, names = table_name(node), environment.context.names
    for schema in schemas_named(node.text("catalog"), node.text("db"), environment):
        if entry := names.find(Name(schema, name)):
            return entry
    return None


def find_type(node: exp.Expr, environment: Environment) -> tuple[Name, SqlType] | None:
    """One that CREATE TYPE has made. `node` is its name, in the form of a table's."""
    for schema in schemas_named(node.text("catalog"), node.text("db"), environment):
        if type := environment.context.names.find_type(name := Name(schema, table_name(node))):
            return name, type
    return None


def find_definition(kind: str, node: exp.Expr, environment: Environment) -> tuple[Name, Definition] | None:
    """A macro or a sequence. `node` is its name, in the form of a table's."""
    for schema in schemas_named(node.text("catalog"), node.text("db"), environment):
        if found := environment.context.names.find_definition(kind, name := Name(schema, table_name(node))):
            return name, found
    return None


def named_by(parts: Sequence[str]) -> exp.Table:
    """The node for a name of up to three parts."""
    if not 1 <= len(parts) <= 3:
        raise CatalogError(f'"{".".join(parts)}" is not a name of one, two or three parts')
    keys = zip(("this", "db", "catalog"), reversed(parts), strict=False)
    return exp.Table(**{key: exp.Identifier(this=part, quoted=True) for key, part in keys})


def named_in(text: str) -> exp.Table:
    """For a name that is given as a string, such as 'sales."net price"'."""
    parts = re.findall(r'"((?:[^"]|"")+)"|([^.]+)', text)
    return named_by([plain or quoted.replace('""', '"') for quoted, plain in parts])


def unknown_table(node: exp.Expr, environment: Environment, kind: str = "table") -> CatalogError:
    if not schemas_named(node.text("catalog"), node.text("db"), environment):
        error = unknown_schema(node.text("catalog"), node.text("db"), node, environment)
        if node.name.lower() in ("csv", "tsv", "json", "jsonl", "parquet", "gz"):
            error.hint = "A file's name takes quotes, as in FROM 'sales.csv'."
        return error
    path = search_path(environment)
    spellings = {
        name.name: name.name if name.schema in path else _qualified(name, environment)
        for name in environment.context.names.names()
    }
    hint = did_you_mean(node.name, (*spellings, *environment.ctes))
    for name, qualified in spellings.items():
        hint = hint and hint.replace(f'"{name}"', f'"{qualified}"')
    return CatalogError(f'{kind} "{node.name}" does not exist', span=span_of(node.this), hint=hint)


def _qualified(name: Name, environment: Environment) -> str:
    own = name.schema.catalog == environment.context.names.schemas()[0].catalog
    return f"{name.schema.name if own else name.schema.catalog}.{name.name}"


def unknown_schema(catalog: str, schema: str, node: exp.Expr, environment: Environment) -> CatalogError:
    known: Iterable[str] = (part for each in environment.context.names.schemas() for part in each)
    message = (
        f'schema "{catalog}.{schema}" does not exist' if catalog else f'schema "{schema}" does not exist'
    )
    return CatalogError(message, span=span_of(node), hint=did_you_mean(schema, known))


def new_name(node: exp.Expr, environment: Environment, temporary: bool) -> Name:
    """Where CREATE puts something. While git's tables are in use, that is the database's `main`."""
    name, names = table_name(node), environment.context.names
    only(node, "this", "db", "catalog")
    database, current = names.schemas()[0], names.current_schema()
    if not node.text("db"):
        writable = current.catalog in (database.catalog, TEMPORARY.catalog) or attached_catalog(
            current, environment
        )
        return Name(TEMPORARY if temporary else current if writable else database, name)
    schemas = schemas_named(node.text("catalog"), node.text("db"), environment)
    if not schemas:
        raise unknown_schema(node.text("catalog"), node.text("db"), node, environment)
    if temporary and TEMPORARY not in schemas:
        raise CatalogError("a temporary table or view cannot be in another schema", span=span_of(node))
    if temporary or schemas == [TEMPORARY]:
        return Name(TEMPORARY, name)
    for schema in schemas:
        if schema.catalog == database.catalog or attached_catalog(schema, environment):
            return Name(schema, name)
    raise CatalogError(f'"{schemas[0].catalog}" is read-only', span=span_of(node))


def stored_table(node: exp.Expr, environment: Environment) -> tuple[TableRef, Entry]:
    """The table that a statement changes, or that a key refers to."""
    entry = find_entry(node, environment)
    only(node, "this", "db", "catalog", "alias")
    if entry is None:
        raise unknown_table(node, environment)
    table = entry.content
    if isinstance(table, View):
        raise CatalogError(f'"{node.name}" is a view, not a table', span=span_of(node))
    if not table.is_writable:
        raise CatalogError(
            f'"{node.name}" is a {table.source} table, not a stored one',
            span=span_of(node),
            hint="Copy it into the database with CREATE TABLE ... AS.",
        )
    return table, entry
