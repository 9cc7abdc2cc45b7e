"""The definitions of columns and constraints, in CREATE TABLE and ALTER TABLE."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlglot import exp

from oncedb import functions
from oncedb.columns.tables import Field
from oncedb.datatypes.types import NULL, Kind
from oncedb.errors import BindError, CatalogError, ParseError
from oncedb.functions.text.collations import collation_named
from oncedb.loading import deferred
from oncedb.sql.commands.column_lists import positions, table_and_list
from oncedb.sql.commands.defaults import require_self_contained, self_contained
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.scalars import bind_expr
from oncedb.sql.lookup import attached_catalog, schemas_named, stored_table, table_name
from oncedb.sql.names import Name
from oncedb.sql.statements import CreateTable, ForeignKey
from oncedb.sql.syntax import identifier, only, span_of, unsupported
from oncedb.sql.type_names import data_type

if TYPE_CHECKING:
    from oncedb.sql.definitions import row_rules
else:
    row_rules = deferred("oncedb.sql.definitions.row_rules")

# What an enforced key does anyway, since no row is deleted or given another key from under it.
_DEFAULT_KEY_OPTIONS = [
    f"ON {event} {action}" for event in ("DELETE", "UPDATE") for action in ("NO ACTION", "RESTRICT")
]


def at_home(table: CreateTable, environment: Environment) -> Environment:
    """In which types, sequences and macros are sought first in the table's own schema."""
    if table.temporary:
        return environment
    catalog = table.catalog or environment.context.names.schemas()[0].catalog
    return replace(environment, views=(Name.of_stored(catalog, table.name),))


def formulas_of(elements: Sequence[exp.Expr]) -> dict[int, exp.Expr]:
    """Of the generated columns, by position."""
    columns = (node for node in elements if isinstance(node, exp.Identifier | exp.ColumnDef))
    return {
        at: found
        for at, node in enumerate(columns)
        if (found := node.find(exp.ComputedColumnConstraint)) and "sql" in found.meta
    }


def defined_fields(elements: Sequence[exp.Expr], environment: Environment) -> tuple[Field, ...]:
    fields: dict[str, Field] = {}
    for node in elements:
        if isinstance(node, exp.Identifier | exp.ColumnDef):
            if not (type := node.args.get("kind")) and not formulas_of([node]):
                if node.find(exp.ComputedColumnConstraint):
                    raise unsupported(node, "a generated column")
                raise ParseError(f'column "{node.name}" needs a type', span=span_of(node))
            only(node, "this", "kind", "constraints")
            if node.name.lower() in fields:
                raise CatalogError(f'column "{node.name}" is defined twice', span=span_of(node.this))
            fields[node.name.lower()] = Field(
                identifier(node.this), data_type(type, environment) if type else NULL
            )
    return tuple(fields.values())


def with_constraints(
    table: CreateTable, elements: Sequence[exp.Expr], environment: Environment
) -> CreateTable:
    """Foreign keys come last, as they may refer to this table's own primary key."""
    for constraint, own in sorted(
        _constraints(elements), key=lambda c: isinstance(c[0], exp.Reference | exp.ForeignKey)
    ):
        table = constrained(table, constraint, own, environment)
    return table


def _constraints(elements: Sequence[exp.Expr]) -> Iterator[tuple[exp.Expr, list[exp.Expr]]]:
    """Each constraint, with the name of the column on which it is written, if any."""
    for node in elements:
        if isinstance(node, exp.ColumnDef):
            yield from (
                (constraint.args.get("kind") or constraint, [node.this]) for constraint in node.constraints
            )
        elif isinstance(node, exp.Constraint):
            yield from _constraints(node.expressions)
        else:
            yield node, []


def constrained(
    table: CreateTable, node: exp.Expr, own: list[exp.Expr], environment: Environment
) -> CreateTable:
    def key(names: Sequence[exp.Expr]) -> tuple[int, ...]:
        if not names:
            raise ParseError("a constraint needs at least one column", span=span_of(node))
        return positions(names, table.name, table.fields)

    match node:
        case exp.NotNullColumnConstraint():
            return (
                table
                if node.args.get("allow_null")
                else replace(table, not_null=table.not_null.union(key(own)))
            )
        case exp.PrimaryKeyColumnConstraint() | exp.PrimaryKey():
            only(node, "expressions", "include")
            if include := node.args.get("include"):
                only(include)
            if table.primary_key:
                raise BindError(f'table "{table.name}" has more than one primary key', span=span_of(node))
            fields = key(own or node.expressions)
            return replace(table, primary_key=fields, not_null=table.not_null.union(fields))
        case exp.DefaultColumnConstraint():
            [field] = key(own)
            require_self_contained(node)
            if field in dict(table.defaults):
                raise ParseError("a column can have only one DEFAULT", span=span_of(node))
            if field in dict(table.rules.generated):
                raise BindError("a generated column cannot have a DEFAULT", span=span_of(node))
            value = bind_expr(node.this, Clause("a DEFAULT", self_contained(at_home(table, environment))))
            functions.cast(value, table.fields[field].type, try_=True)  # raises if there is no such cast
            return replace(table, defaults=(*table.defaults, (field, node.meta["sql"])))
        case exp.CheckColumnConstraint() if "sql" in node.meta:
            return row_rules.with_check(table, node, at_home(table, environment))
        case exp.ComputedColumnConstraint() if "sql" in node.meta:
            return table  # its fields have been made with it
        case exp.CollateColumnConstraint():
            [field] = key(own)
            if not table.fields[field].type.includes(Kind.VARCHAR):
                raise BindError(f"COLLATE takes VARCHAR, not {table.fields[field].type}", span=span_of(node))
            if field in dict(table.rules.generated):
                raise BindError("a generated column takes the collation of its formula", span=span_of(node))
            collations = (*table.rules.collations, (field, collation_named(node.this.name)))
            return replace(table, rules=replace(table.rules, collations=collations))
        case exp.UniqueColumnConstraint():
            only(node, "this")
            fields = key(node.this.expressions if node.this else own)
            return replace(table, unique_keys=(*table.unique_keys, fields))
        case exp.Reference() | exp.ForeignKey():
            foreign = _foreign_key(node, key(own or node.expressions), table.fields, environment, table)
            return replace(table, foreign_keys=(*table.foreign_keys, foreign))
    raise unsupported(node)


def _foreign_key(
    node: exp.Expr,
    key: tuple[int, ...],
    fields: Sequence[Field],
    environment: Environment,
    child: CreateTable,
) -> ForeignKey:
    if isinstance(node, exp.ForeignKey):
        only(node, "expressions", "reference")
        if not node.args.get("reference"):
            raise ParseError("FOREIGN KEY needs REFERENCES", span=span_of(node))
        node = node.args["reference"]
    only(node, "this", "options")
    options = [option.upper() for option in node.args.get("options") or ()]
    for option in options:
        if option not in (*_DEFAULT_KEY_OPTIONS, "NOT ENFORCED"):
            raise unsupported(node, f"{option} on a foreign key")

    target, names = table_and_list(node.this)
    if _is_named(child, target, environment):
        parent, parent_fields, parent_key = child.name, child.fields, child.primary_key
    else:
        ref, entry = stored_table(target, environment)
        if child.catalog != attached_catalog(entry.name.schema, environment):
            raise BindError("a foreign key cannot join the tables of two databases", span=span_of(node))
        if child.temporary != (ref.source == "temporary"):
            raise BindError(
                "a foreign key cannot join a temporary table and a stored one", span=span_of(node)
            )
        table = environment.context.names.table(ref)
        parent, parent_fields, parent_key = ref.name, table.fields, next(iter(table.unique_keys), ())
    if not (parent_key := positions(names, parent, parent_fields) or parent_key):
        raise BindError(f'table "{parent}" has no primary key to refer to', span=span_of(node))
    if len(parent_key) != len(key):
        message = f"the foreign key has {len(key)} columns, but refers to {len(parent_key)}"
        raise BindError(message, span=span_of(node))
    for ours, theirs in ((fields[a], parent_fields[b]) for a, b in zip(key, parent_key, strict=True)):
        if ours.type != theirs.type and not (ours.type.is_integer and theirs.type.is_integer):
            message = f'"{ours.name}" is {ours.type}, but refers to "{theirs.name}", which is {theirs.type}'
            raise BindError(message, span=span_of(node))
    return ForeignKey(key, parent, parent_key, enforced="NOT ENFORCED" not in options)


def _is_named(table: CreateTable, node: exp.Expr, environment: Environment) -> bool:
    own = Name.of_stored("", table.name.lower())
    schemas = schemas_named(node.text("catalog"), node.text("db"), environment)
    here = not node.text("db") or any(
        schema.name.lower() == own.schema.name and attached_catalog(schema, environment) == table.catalog
        for schema in schemas
    )
    return here and table_name(node).lower() == own.name
