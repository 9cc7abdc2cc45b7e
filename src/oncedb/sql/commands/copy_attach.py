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
from oncedb.sql.commands.create_drop import positions, table_and_list
from oncedb.sql.commands.insert import insert_into
from oncedb.sql.context import Environment
from oncedb.sql.lookup import schemas_named, stored_table, table_name, unknown_schema
from oncedb.sql.names import MAIN
from oncedb.sql.queries.from_clause import bind_table, scan
from oncedb.sql.queries.table_functions import python_value
from oncedb.sql.statements import Attach, CopyTo, Insert, Use
from oncedb.sql.syntax import only, span_of, unsupported


def bind_use(node: exp.Use, environment: Environment) -> Use:
    name, catalog = table_name(node.this), node.this.db
    only(node.this, "this", "db")
    schemas = schemas_named(catalog, name, environment)
    if not schemas:
        raise unknown_schema(catalog, name, node, environment)
    if not catalog and name.lower() == MAIN:
        return Use(environment.context.names.schemas()[0])
    # A catalog by itself means its main schema, whichever is in use.
    return Use(
        next(
            (schema for schema in schemas if schema.name.lower() == name.lower()),
            schemas[-1]._replace(name=MAIN),
        )
    )


def bind_attach(node: exp.Attach, environment: Environment) -> Attach:
    path = _path(node.this.unalias(), "ATTACH", environment)
    options = _options(node.expressions, "ATTACH", environment)
    if str(options.pop("type", "")).lower() != "git":
        raise unsupported(node, "ATTACH of anything but (TYPE git)")
    if other := next((name for name in options if name != "read_only"), None):
        raise unsupported(node, f"the ATTACH option {other}")
    name = node.this.alias or PurePath(path).name.partition(".")[0] or "git"
    return Attach(path, name, bool(node.args.get("exists")))


def bind_copy(node: exp.Copy, environment: Environment) -> CopyTo | Insert:
    path = _path(node.args["files"][0], "COPY", environment)
    options = _options(node.args["params"], "COPY", environment)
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
    targets: Sequence[int] = positions(listed, table.name, fields) or range(len(fields))
    wanted = [Field(fields[k].name, fields[k].type.in_zone(ZONE.get())) for k in targets]
    query = scan(names.file_into(path, wanted, options), path, environment)
    if len(query.outputs) != len(targets):
        message = (
            f'"{path}" has {len(query.outputs)} columns, but COPY into "{table.name}" needs {len(targets)}'
        )
        raise BindError(message, span=span_of(target))
    return insert_into(table, entry, targets, query, environment)


def _path(node: exp.Expr, statement: str, environment: Environment) -> str:
    path = python_value(node, statement, environment)
    if not isinstance(path, str) or not path:
        raise BindError(f"{statement} needs a path, as text", span=span_of(node))
    return path


def _options(nodes: Sequence[exp.Expr], statement: str, environment: Environment) -> dict[str, object]:
    options: dict[str, object] = {}
    for node in nodes:
        if node.name in options:
            raise ParseError(f'option "{node.name}" is given twice', span=span_of(node))
        options[node.name] = python_value(node.expression, f"the options of {statement}", environment)
    return options
