"""ALTER TABLE and ALTER VIEW."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from oncedb.columns.tables import Field, TableRef
from oncedb.errors import BindError, CatalogError
from oncedb.loading import deferred, loading
from oncedb.sql.building import project
from oncedb.sql.commands.assignments import default_of
from oncedb.sql.commands.column_lists import positions
from oncedb.sql.commands.table_elements import at_home, constrained, defined_fields, with_constraints
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.scalars import bind_as
from oncedb.sql.lookup import attached_catalog, find_entry, stored_table, unknown_table
from oncedb.sql.names import TEMPORARY, Entry, View
from oncedb.sql.queries.from_clause import scan
from oncedb.sql.scope import table_scope
from oncedb.sql.statements import AlterTable, CreateTable, DropColumn, NoChange, Rename
from oncedb.sql.syntax import span_of, unsupported
from oncedb.sql.type_names import data_type

if TYPE_CHECKING:
    from oncedb.sql.definitions import row_rules
else:
    row_rules = deferred("oncedb.sql.definitions.row_rules")


def bind_alter(node: exp.Alter, environment: Environment) -> AlterTable | DropColumn | Rename | NoChange:
    [action] = node.args["actions"]
    if (entry := find_entry(node.this, environment)) is None:
        if node.args.get("exists"):
            return NoChange()
        raise unknown_table(node.this, environment, str(node.kind).lower())
    if node.kind == "TABLE":
        table, _ = stored_table(node.this, environment)
    elif not isinstance(entry.content, View):
        raise CatalogError(f'"{node.this.name}" is a table, not a view', span=span_of(node.this))
    elif not isinstance(action, exp.AlterRename):
        raise unsupported(action, "renaming a column of a view")
    if isinstance(action, exp.AlterRename):
        return _rename(entry, action, environment)

    definition = CreateTable(
        table.name,
        environment.context.names.table(table).fields,
        entry.not_null,
        entry.primary_key,
        entry.unique_keys,
        temporary=entry.name.schema == TEMPORARY,
        defaults=entry.defaults,
        rules=entry.rules,
        catalog=attached_catalog(entry.name.schema, environment),
    )
    if rule := action.find(exp.CheckColumnConstraint, exp.ComputedColumnConstraint):
        raise unsupported(rule, "adding a CHECK or a generated column to a table that exists")
    if isinstance(action, exp.AddConstraint):
        return AlterTable(table, with_constraints(definition, action.expressions, environment))
    if action.this.meta.get("path"):
        return _alter_struct(table, definition, action, environment)
    known = any(field.name.lower() == action.name.lower() for field in definition.fields)
    if isinstance(action, exp.ColumnDef):
        if not known:
            return _add_column(table, definition, action, environment)
        if action.meta["if_not_exists"]:
            return NoChange()
        raise CatalogError(f'column "{action.name}" already exists', span=span_of(action.this))
    if not known and action.args.get("exists"):
        return NoChange()
    [position] = positions([action.this], table.name, definition.fields)
    if isinstance(action, exp.Drop):
        return DropColumn(
            table, position, row_rules.checks_without(definition, position) if entry.rules else ()
        )
    if isinstance(action, exp.RenameColumn):
        renamed = Field(action.args["to"].name, definition.fields[position].type)
        if entry.rules:
            definition = row_rules.renamed(definition, position, renamed.name)
        return AlterTable(table, _with_field(definition, position, renamed))
    if action.args.get("dtype"):
        return _retype(table, definition, position, action, environment)
    return AlterTable(table, _alter_column(definition, position, action, environment))


def _rename(entry: Entry, action: exp.Expr, environment: Environment) -> Rename:
    new = entry.name._replace(name=action.name)
    if (taken := environment.context.names.find(new)) and taken.name != entry.name:
        raise CatalogError(f'"{new.name}" already exists', span=span_of(action))
    return Rename(
        entry.name.stored,
        new.stored,
        new.schema == TEMPORARY,
        catalog=attached_catalog(new.schema, environment),
    )


def _with_field(definition: CreateTable, position: int, field: Field) -> CreateTable:
    return replace(
        definition, fields=(*definition.fields[:position], field, *definition.fields[position + 1 :])
    )


def _add_column(
    table: TableRef, definition: CreateTable, node: exp.ColumnDef, environment: Environment
) -> AlterTable:
    [field], position = defined_fields([node], at_home(definition, environment)), len(definition.fields)
    definition = with_constraints(_with_field(definition, position, field), [node], environment)
    home = next(iter(at_home(definition, environment).views), None)
    value = default_of(field, dict(definition.defaults).get(position), environment, home)
    query = project(scan(table, table.name, environment).plan, [value], [field.name])
    return AlterTable(table, definition, position, query)


def _retype(
    table: TableRef, definition: CreateTable, position: int, node: exp.Expr, environment: Environment
) -> AlterTable:
    if definition.rules:
        row_rules.require_unread(definition, position)
    field = Field(definition.fields[position].name, data_type(node.args["dtype"], environment))
    rows = scan(table, table.name, environment)
    if using := node.args.get("using"):
        if using.find(exp.Query):
            raise BindError("USING cannot have a subquery", span=span_of(using))
        scope = table_scope(rows.plan, table.name, rows.names, rows.outputs)
        value = bind_as(using, field.type, Clause("USING", environment, scope))
    else:
        value = environment.context.convert(rows.outputs[position], field.type)
    query = project(rows.plan, [value], [field.name])
    others = tuple(each for each in definition.rules.collations if each[0] != position)
    definition = replace(definition, rules=replace(definition.rules, collations=others))
    definition = _with_field(definition, position, field)
    if name := node.args.get("collate"):
        definition = constrained(definition, exp.CollateColumnConstraint(this=name), [node.this], environment)
    return AlterTable(table, definition, position, query)


def _alter_struct(
    table: TableRef, definition: CreateTable, node: exp.Expr, environment: Environment
) -> AlterTable | NoChange:
    with loading():
        from oncedb.sql.commands.struct_fields import altered_struct

    [position] = positions([node.this], table.name, definition.fields)
    if definition.rules:
        row_rules.require_unread(definition, position)
    if position in dict(definition.defaults):
        raise unsupported(node, "altering a field of a STRUCT column that has a DEFAULT")
    rows = scan(table, table.name, environment)
    if (value := altered_struct(rows.outputs[position], node.this.meta["path"], node, environment)) is None:
        return NoChange()
    field = Field(definition.fields[position].name, value.type)
    return AlterTable(
        table, _with_field(definition, position, field), position, project(rows.plan, [value], [field.name])
    )


def _alter_column(
    definition: CreateTable, position: int, node: exp.Expr, environment: Environment
) -> CreateTable:
    if (allow_null := node.args.get("allow_null")) is None:
        others = replace(
            definition, defaults=tuple(each for each in definition.defaults if each[0] != position)
        )
        default = node.args.get("default")
        return constrained(others, default, [node.this], environment) if default else others
    if allow_null and position in definition.primary_key:
        raise CatalogError(f'column "{node.name}" is in the primary key', span=span_of(node))
    not_null = definition.not_null
    return replace(definition, not_null=not_null - {position} if allow_null else not_null | {position})
