"""CREATE and DROP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from oncedb import functions
from oncedb.columns.tables import Field
from oncedb.datatypes.names import unique_names
from oncedb.datatypes.types import INTEGER, NULL, Form, Kind, SqlType
from oncedb.errors import BindError, CatalogError, ParseError
from oncedb.functions.text.collations import certain, own_collation
from oncedb.loading import deferred
from oncedb.plan.nodes import Limit, Scan
from oncedb.plan.traversal import expressions, nodes
from oncedb.redaction import redacted
from oncedb.sql.building import project
from oncedb.sql.commands.column_lists import positions, table_and_list
from oncedb.sql.commands.table_elements import at_home, defined_fields, formulas_of, with_constraints
from oncedb.sql.context import Environment
from oncedb.sql.grammar.statements import RefreshSyntax
from oncedb.sql.lookup import (
    attached_catalog,
    find_entry,
    new_name,
    schemas_named,
    stored_table,
    table_name,
    unknown_schema,
    unknown_table,
)
from oncedb.sql.names import MAIN, TEMPORARY, Entry, Name, View
from oncedb.sql.parsing import ParsedStatement
from oncedb.sql.queries.views import bind_view
from oncedb.sql.statements import (
    CreateIndex,
    CreateSchema,
    CreateTable,
    CreateView,
    DropIndex,
    DropSchema,
    DropTable,
    DropView,
    Refresh,
)
from oncedb.sql.syntax import identifier, only, span_of, unsupported

if TYPE_CHECKING:
    from oncedb.sql.definitions import row_rules
else:
    row_rules = deferred("oncedb.sql.definitions.row_rules")


def bind_create(
    node: exp.Create, environment: Environment
) -> CreateTable | CreateView | CreateSchema | CreateIndex:
    if node.kind == "INDEX":
        return _create_index(node, environment)
    if node.kind == "SCHEMA":
        only(node, "this", "kind", "exists", "replace")
        catalog, schema = _schema_name(node.this, environment)
        return CreateSchema(
            schema, bool(node.args.get("exists")), bool(node.args.get("replace")), catalog=catalog
        )
    if node.kind not in ("TABLE", "VIEW"):
        raise unsupported(node, f"CREATE {node.kind}")
    properties = node.args["properties"].expressions if node.args.get("properties") else []
    partitioning = [
        p for p in properties if isinstance(p, exp.PartitionedByProperty) and node.kind == "TABLE"
    ][:1]
    properties = [property for property in properties if not any(property is each for each in partitioning)]
    materialized = node.kind == "VIEW" and any(isinstance(p, exp.MaterializedProperty) for p in properties)
    properties = [p for p in properties if not (materialized and isinstance(p, exp.MaterializedProperty))]
    with_data = [p for p in properties if isinstance(p, exp.WithDataProperty) and node.kind == "TABLE"]
    properties = [property for property in properties if property not in with_data]
    for property in properties:
        if not isinstance(property, exp.TemporaryProperty):
            raise unsupported(property)
    only(node, "this", "kind", "expression", "replace", "exists", "properties")
    target, elements = table_and_list(node.this)
    name = new_name(target, environment, temporary=bool(properties))
    or_replace, if_not_exists = bool(node.args.get("replace")), bool(node.args.get("exists"))
    if or_replace and if_not_exists:
        raise ParseError("OR REPLACE and IF NOT EXISTS exclude each other", span=span_of(target))
    temporary, catalog = name.schema == TEMPORARY, attached_catalog(name.schema, environment)
    known = environment.context.names.find(name)
    if known and not isinstance(known.content, View) and known.content.source == "registered":
        message = f'"{name.name}" is the name of a registered table'
        raise CatalogError(message, span=span_of(target), hint="Unregister it first.")
    if node.kind == "VIEW":
        if materialized and temporary:
            raise unsupported(node, "a temporary materialized view")
        if materialized and catalog:
            raise unsupported(node, "creating a materialized view in an attached database")
        view = _view(node, name, elements, environment, materialized)
        return CreateView(name.stored, view, or_replace, if_not_exists, temporary, catalog=catalog)
    table = CreateTable(
        name.stored,
        (),
        or_replace=or_replace,
        if_not_exists=if_not_exists,
        temporary=temporary,
        catalog=catalog,
    )
    if node.expression:
        table = _table_from_query(table, elements, node.expression, environment)
        if table.query and any(each.args["no"] for each in with_data):
            table = replace(table, query=replace(table.query, plan=Limit(table.query.plan, 0, 0)))
        return _partitioned(table, partitioning)
    table = replace(table, fields=defined_fields(elements, at_home(table, environment)))
    if formulas := formulas_of(elements):
        table = row_rules.with_generated(table, formulas, at_home(table, environment))
        table = replace(table, fields=tuple(replace(it, type=_storable(it.type)) for it in table.fields))
    if not table.fields:
        raise ParseError("a table needs at least one column", span=span_of(target))
    table = with_constraints(table, elements, environment)
    if formulas:
        table = row_rules.with_inherited_collations(table, formulas, at_home(table, environment))
    return _partitioned(table, partitioning)


def _partitioned(table: CreateTable, clauses: Sequence[exp.Expr]) -> CreateTable:
    for clause in clauses:
        listed = clause.this.expressions if isinstance(clause.this, exp.Schema) else [clause.this]
        names = [node.this if isinstance(node, exp.Column) and not node.table else node for node in listed]
        if not names or not all(isinstance(name, exp.Identifier) for name in names):
            raise unsupported(clause, "PARTITIONED BY anything but a list of the table's columns")
        table = replace(table, partitioned_by=positions(names, table.name, table.fields))
        for name, position in zip(names, table.partitioned_by, strict=True):
            type = table.fields[position].type
            if not (type.is_ordinal or type.form is Form.TEXT) or type.includes(Kind.INTERVAL):
                raise BindError(
                    f"a table cannot be partitioned by a column of type {type}", span=span_of(name)
                )
    return table


def _schema_name(node: exp.Expr, environment: Environment) -> tuple[str, str]:
    """With its attached database first, if any. sqlglot puts its name where it would be in a table's."""
    catalog = node.text("catalog")
    if not isinstance(node, exp.Table) or node.this or not node.db:
        raise ParseError("expected the name of a schema", span=span_of(node))
    names = environment.context.names
    places = schemas_named(catalog, MAIN, environment) if catalog else [names.current_schema()]
    if places and (attached := attached_catalog(places[0], environment)):
        return attached, node.db
    if catalog and catalog.lower() != names.schemas()[0].catalog.lower():
        if not schemas_named("", catalog, environment):
            raise unknown_schema(catalog, node.db, node, environment)
        raise CatalogError(f'the schemas of "{catalog}" cannot be changed', span=span_of(node))
    return "", node.db


def _view(
    node: exp.Create, name: Name, columns: Sequence[exp.Expr], environment: Environment, materialized: bool
) -> View:
    """The query is bound now only to check it."""
    context = environment.context
    if not node.expression:
        raise ParseError("CREATE VIEW needs AS and a query", span=span_of(node))
    if context.parameter_keys:
        raise BindError("a view cannot have parameters", span=span_of(node.find(exp.Placeholder) or node))
    query = Environment(context, views=(name,)).bind_query(node.expression)
    if len(columns) > len(query.names):
        message = f"the query has {len(query.names)} columns, but {len(columns)} names are given"
        raise BindError(message, span=span_of(columns[-1]))
    if name.schema != TEMPORARY and redacted(node.meta["query"]) != node.meta["query"]:
        files = [each.table for each in nodes(query.plan) if isinstance(each, Scan) and each.table.is_file]
        if any("***" in file.name for file in files):
            message = "a view that is stored cannot read a URL that has a password or a signature in it"
            raise BindError(message, hint="Use CREATE TEMPORARY VIEW.")
    if materialized and any(functions.draws(e) for each in nodes(query.plan) for e in expressions(each)):
        message = "a materialized view cannot call a volatile function, such as random()"
        raise BindError(message, span=span_of(node.expression), hint="Use CREATE VIEW, or CREATE TABLE AS.")
    return View(node.meta["query"], tuple(map(identifier, columns)), context.dialect, materialized)


def refresh_of(create: ParsedStatement) -> ParsedStatement:
    """REFRESH for the view that a CREATE MATERIALIZED VIEW names."""
    return create.with_tree(RefreshSyntax(this=table_and_list(create.tree.this)[0].copy()))


def bind_refresh(target: exp.Table, environment: Environment) -> Refresh:
    if (entry := find_entry(target, environment)) is None:
        raise unknown_table(target, environment, "view")
    return Refresh(bind_view(entry.name, _materialized(entry, target), environment))


def _materialized(entry: Entry, target: exp.Table) -> View:
    if not (isinstance(entry.content, View) and entry.content.materialized):
        raise CatalogError(f'"{target.name}" is not a materialized view', span=span_of(target))
    return entry.content


def _storable(type: SqlType) -> SqlType:
    """A column of bare NULLs is stored as INTEGER."""
    if type.is_nested:
        return replace(type, members=tuple((name, _storable(member)) for name, member in type.members))
    return INTEGER if type == NULL else type


def _table_from_query(
    table: CreateTable, elements: Sequence[exp.Expr], node: exp.Expr, environment: Environment
) -> CreateTable:
    query = environment.bind_query(node)
    given = [identifier(element) for element in elements]
    if len(given) > len(query.names):
        message = f"the query has {len(query.names)} columns, but {len(given)} names are given"
        raise BindError(message, span=span_of(elements[-1]))
    exprs = [
        column if (type := _storable(column.type)) == column.type else functions.cast(column, type)
        for column in query.outputs
    ]
    query = project(query.plan, exprs, unique_names([*given, *query.names[len(given) :]]))
    fields = tuple(Field(name, column.type) for name, column in zip(query.names, query.outputs, strict=True))
    owns = (certain(own_collation([column])) for column in query.outputs)
    collations = tuple((at, name) for at, name in enumerate(owns) if name)
    return replace(table, fields=fields, query=query, rules=replace(table.rules, collations=collations))


def _create_index(node: exp.Create, environment: Environment) -> CreateIndex:
    only(node, "this", "kind", "exists", "unique")
    index, params = node.this, node.this.args.get("params")
    only(index, "this", "table", "params")
    if not index.name or not index.args.get("table") or not params or not params.args.get("columns"):
        raise ParseError("expected CREATE INDEX name ON table (column)", span=span_of(node))
    for key in ("where", "using"):
        is_usual = (key, params.text(key).lower()) == ("using", "art")  # DuckDB's usual kind
        if params.args.get(key) and not is_usual:
            raise unsupported(params.args[key], f"an index with {key.upper()}")
    only(params, "columns", "using")
    table, _ = stored_table(index.args["table"], environment)
    fields = environment.context.names.table(table).fields
    key_fields = positions([each.this for each in params.args["columns"]], table.name, fields)
    return CreateIndex(
        index.name, table, key_fields, bool(node.args.get("exists")), bool(node.args.get("unique"))
    )


def bind_drop(node: exp.Drop, environment: Environment) -> DropTable | DropView | DropSchema | DropIndex:
    """Nothing depends on a view, and CASCADE drops no table that refers to another, so it is for schemas."""
    if node.kind not in ("TABLE", "VIEW", "SCHEMA", "INDEX"):
        raise unsupported(node, f"DROP {node.kind}")
    only(node, "tables", "kind", "exists", "restrict", "cascade", *["materialized"] * (node.kind == "VIEW"))
    targets = node.args.get("tables") or []
    if len(targets) != 1:
        raise unsupported(node, "dropping anything but one object at a time")
    [target], if_exists = targets, bool(node.args.get("exists"))
    if node.kind == "SCHEMA":
        catalog, schema = _schema_name(target, environment)
        return DropSchema(schema, if_exists, bool(node.args.get("cascade")), catalog=catalog)
    if node.kind == "INDEX":
        places = schemas_named(target.text("catalog"), target.text("db"), environment)
        catalog = attached_catalog(places[-1], environment) if places else ""
        return DropIndex(table_name(target), if_exists, catalog=catalog)
    entry = find_entry(target, environment)
    if entry is None:
        if not if_exists:
            raise unknown_table(target, environment, node.kind.lower())
        name = Name(TEMPORARY, "")  # which nothing is called
    elif node.kind == "TABLE":
        name = stored_table(target, environment)[1].name
    elif isinstance(entry.content, View):
        name = entry.name
        if node.args.get("materialized"):
            _materialized(entry, target)
    else:
        raise CatalogError(f'"{target.name}" is a table, not a view', span=span_of(target))
    drop = DropTable if node.kind == "TABLE" else DropView
    return drop(
        name.stored, if_exists, name.schema == TEMPORARY, catalog=attached_catalog(name.schema, environment)
    )
