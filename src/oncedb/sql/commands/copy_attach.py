"""COPY, USE and ATTACH."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from sqlglot import exp

from oncedb.columns.tables import Field
from oncedb.datatypes.names import unique_names
from oncedb.errors import BindError, ParseError
from oncedb.functions.dates.connection_zone import ZONE
from oncedb.plan.nodes import Query
from oncedb.sql.building import presented
from oncedb.sql.commands.assignments import given_fields
from oncedb.sql.commands.column_lists import positions, table_and_list
from oncedb.sql.commands.insert import insert_into
from oncedb.sql.context import Environment
from oncedb.sql.lookup import attached_catalog, schemas_named, stored_table, table_name, unknown_schema
from oncedb.sql.names import MAIN, Schema
from oncedb.sql.queries.from_clause import bind_table, scan
from oncedb.sql.queries.table_functions import python_value
from oncedb.sql.statements import Attach, CopyTo, Insert, Use
from oncedb.sql.syntax import only, span_of, unsupported

_OF_DUCKDB_FILES = "storage_version", "block_size", "row_group_size"  # options that lay out its bytes


def bind_use(node: exp.Use, environment: Environment) -> Use:
    name, catalog = table_name(node.this), node.this.db
    only(node.this, "this", "db")
    schemas = schemas_named(catalog, name, environment)
    if not schemas:
        raise unknown_schema(catalog, name, node, environment)
    if not catalog and name.lower() == MAIN:
        names = environment.context.names
        attached = attached_catalog(names.current_schema(), environment)
        return Use(Schema(attached, MAIN) if attached else names.schemas()[0])
    # A catalog by itself means its main schema, whichever is in use.
    return Use(
        next(
            (schema for schema in schemas if schema.name.lower() == name.lower()),
            schemas[-1]._replace(name=MAIN),
        )
    )


def bind_attach(node: exp.Attach, environment: Environment) -> Attach:
    path = path_value(node.this.unalias(), "ATTACH", environment)
    options = option_values(node.expressions, "ATTACH", environment)
    options = {name: value for name, value in options.items() if name not in _OF_DUCKDB_FILES}
    if (type := str(options.pop("type", "oncedb")).lower()) not in ("git", "oncedb", "duckdb"):
        raise unsupported(node, f"ATTACH with (TYPE {type})")
    if type != "git" and environment.context.mysql:
        raise unsupported(node, "in the MySQL dialect, ATTACH of a database")
    if other := next((name for name in options if name not in ("read_only", "read_write")), None):
        raise unsupported(node, f"the ATTACH option {other}")
    if len(options) > 1 or any(value not in (True, False) for value in options.values()):
        raise BindError("ATTACH takes one of READ_ONLY and READ_WRITE, as true or false", span=span_of(node))
    read_only = next((bool(value) == (name == "read_only") for name, value in options.items()), None)
    stem = "memory" if path == ":memory:" else PurePath(path).name.partition(".")[0]
    name = node.this.alias or stem or ("git" if type == "git" else "database")
    return Attach(path, name, bool(node.args.get("exists")), node.meta["replace"], type == "git", read_only)


def bind_copy(node: exp.Copy, environment: Environment) -> CopyTo | Insert:
    path = path_value(node.args["files"][0], "COPY", environment)
    options = option_values(node.args["params"], "COPY", environment)
    subject, listed = table_and_list(node.this)
    if node.args["kind"]:
        return _copy_from(subject, listed, path, options, environment)
    if isinstance(subject, exp.Table):
        scope = bind_table(subject, environment)
        fields = [Field(binding.name, binding.column.type) for binding in scope.star]
        chosen = [scope.star[k] for k in positions(listed, subject.name, fields)] or scope.star
        query = Query(scope.plan, tuple(b.column for b in chosen), tuple(b.name for b in chosen))
    else:
        query = environment.bind_query(subject)
    return CopyTo(
        presented(Query(query.plan, query.outputs, tuple(unique_names(query.names)))),
        path,
        tuple(options.items()),
    )


def _copy_from(
    target: exp.Expr,
    listed: Sequence[exp.Expr],
    path: str,
    options: dict[str, object],
    environment: Environment,
) -> Insert:
    """JSON is matched to the table's columns by name; CSV and Parquet are matched by position."""
    names = environment.context.names
    table, entry = stored_table(target, environment)
    fields = names.table(table).fields
    targets = given_fields(listed, entry, fields)
    wanted = [Field(fields[k].name, fields[k].type.in_zone(ZONE.get())) for k in targets]
    query = scan(names.file_into(path, wanted, options), path, environment)
    if len(query.outputs) != len(targets):
        message = (
            f'"{path}" has {len(query.outputs)} columns, but COPY into "{table.name}" needs {len(targets)}'
        )
        raise BindError(message, span=span_of(target))
    return insert_into(table, entry, targets, query, environment)


def path_value(node: exp.Expr, statement: str, environment: Environment) -> str:
    path = python_value(node, statement, environment)
    if not isinstance(path, str) or not path:
        raise BindError(f"{statement} needs a path, as text", span=span_of(node))
    return path


def option_values(nodes: Sequence[exp.Expr], statement: str, environment: Environment) -> dict[str, object]:
    options: dict[str, object] = {}
    for node in nodes:
        if node.name in options:
            raise ParseError(f'option "{node.name}" is given twice', span=span_of(node))
        options[node.name] = python_value(node.expression, f"the options of {statement}", environment)
    return options
