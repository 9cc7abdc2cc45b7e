"""Resolving the names of columns and tables."""

from __future__ import annotations

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, CatalogError
from oncedb.plan.expressions import Expr
from oncedb.plan.tables import TableRef
from oncedb.sql.context import Clause, Environment
from oncedb.sql.syntax import did_you_mean, only, span_of, unsupported


def enclosing(clause: Clause) -> list[Clause]:
    """`clause` and those around it, innermost first."""
    clauses = [clause]
    while outer := clauses[-1].environment.outer:
        clauses.append(outer)
    return clauses


def bind_column(node: exp.Column, clause: Clause) -> Expr:
    if not isinstance(node.this, exp.Identifier):
        raise unsupported(node.this)
    table, name = node.table, node.name
    if table:
        only(node, "this", "table", "db", "catalog")
        if not _in_default_schema(node):
            raise unsupported(node, "a STRUCT field, or a schema other than main,")
    for level in enclosing(clause):
        binding = level.scope.find(name, table)
        alias = None if table else level.aliases.get(name.lower())
        if binding and (alias is None or level.grouped is None or binding.column in level.grouped):
            if level.aggregates:
                level.aggregates.mentions.setdefault(binding.column, node)
            return binding.column
        if alias is not None:
            if functions.is_volatile(alias):
                raise unsupported(node, f'reusing "{name}", the alias of a volatile expression,')
            return alias
    raise _unknown_column(node, clause)


def _unknown_column(node: exp.Column, clause: Clause) -> Exception:
    table, name = node.table, node.name
    levels = enclosing(clause)
    bindings = [binding for level in levels for binding in level.scope.qualified]
    if not table:
        if any(binding.table.lower() == name.lower() for binding in bindings):
            return unsupported(node, f'reading the whole row "{name}" as a STRUCT')
        names = [binding.name for binding in bindings] + [key for level in levels for key in level.aliases]
        return BindError(f'column "{name}" does not exist', hint=did_you_mean(name, names))
    if names := [binding.name for binding in bindings if binding.table.lower() == table.lower()]:
        return BindError(f'table "{table}" has no column "{name}"', hint=did_you_mean(name, names))
    return table_not_in_from(node, clause)


def table_not_in_from(node: exp.Column, clause: Clause) -> BindError:
    tables = (binding.table for level in enclosing(clause) for binding in level.scope.qualified)
    message = f'table "{node.table}" is not in the FROM clause'
    return BindError(message, span=span_of(node), hint=did_you_mean(node.table, tables))


def _in_default_schema(node: exp.Expr) -> bool:
    path = node.text("catalog").lower(), node.text("db").lower()
    return path in (("", ""), ("", "main"), ("", "memory"), ("memory", "main"))


def table_name(node: exp.Expr) -> str:
    """The name of a table or an index, without its schema."""
    if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
        raise unsupported(node, "anything but a table's name in this place")
    if not _in_default_schema(node):
        raise unsupported(node, "a schema other than main")
    return node.name


def unknown_table(node: exp.Expr, environment: Environment) -> CatalogError:
    hint = did_you_mean(node.name, (*environment.context.names.table_names(), *environment.ctes))
    return CatalogError(f'table "{node.name}" does not exist', span=span_of(node.this), hint=hint)


def stored_table(node: exp.Expr, environment: Environment) -> TableRef:
    """The table that a statement changes, or that a key refers to."""
    name = table_name(node)
    only(node, "this", "db", "catalog", "alias")
    table = environment.context.names.find(name)
    if table is None:
        raise unknown_table(node, environment)
    if table.source != "stored":
        raise CatalogError(f'"{name}" is a {table.source} table, not a stored one', span=span_of(node))
    return table
