"""What the statements that write rows have in common: DEFAULT, SET and RETURNING."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from sqlglot import exp

from oncedb.columns.tables import Field
from oncedb.errors import BindError, Error
from oncedb.functions.text.collations import declare_collations
from oncedb.loading import deferred
from oncedb.plan.expressions import Column, Expr, Literal, new_column, operands
from oncedb.plan.nodes import Plan, Query, Scan
from oncedb.sql.building import presented, project
from oncedb.sql.commands.column_lists import positions
from oncedb.sql.commands.defaults import parse_expression, self_contained
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.scalars import bind_as, bind_condition
from oncedb.sql.expressions.subqueries import filtered
from oncedb.sql.names import Entry, Name
from oncedb.sql.queries.select_list import bind_select_list
from oncedb.sql.queries.values import is_default
from oncedb.sql.scope import Scope, table_scope
from oncedb.sql.statements import AT_HAND
from oncedb.sql.syntax import span_of, unsupported

if TYPE_CHECKING:
    from oncedb.sql.definitions import row_rules
else:
    row_rules = deferred("oncedb.sql.definitions.row_rules")


def default_of(field: Field, sql: str | None, environment: Environment, table: Name | None = None) -> Expr:
    """Its sequences and macros are sought first in the schema of its `table`."""
    if sql is None:
        return Literal(None, field.type)
    try:
        parsed = parse_expression(sql)
        context = environment.context.of_text(parsed.text, parsed.dialect)
        inner = self_contained(Environment(context, views=(table,) if table else ()))
        return bind_as(parsed.tree, field.type, Clause("a DEFAULT", inner))
    except Error as error:
        raise type(error)(f'the DEFAULT of "{field.name}" fails: {error.message}', hint=error.hint) from None


def default_at(entry: Entry, fields: Sequence[Field], position: int, environment: Environment) -> Expr:
    return default_of(fields[position], dict(entry.defaults).get(position), environment, entry.name)


def given_fields(listed: Sequence[exp.Expr], entry: Entry, fields: Sequence[Field]) -> Sequence[int]:
    """Those that a statement has values for: the ones that it lists, or else all that are not generated."""
    generated, found = dict(entry.rules.generated), positions(listed, entry.name.name, fields)
    for node, position in zip(listed, found, strict=True):
        if position in generated:
            raise BindError(
                f'column "{node.name}" is generated, and cannot be given a value', span=span_of(node)
            )
    return found or [position for position in range(len(fields)) if position not in generated]


def completed(
    entry: Entry, fields: Sequence[Field], plan: Plan, values: Sequence[Expr], environment: Environment
) -> Query:
    """Whole rows from a value for each field: with their generated columns, and held to their CHECKs."""
    query = project(plan, values, [field.name for field in fields])
    return row_rules.applied(entry, query, environment) if entry.rules else query


def updated(
    entry: Entry,
    fields: Sequence[Field],
    plan: Plan,
    row: Column,
    stored: Sequence[Column],
    assigned: Mapping[int, Expr],
    environment: Environment,
) -> tuple[tuple[int, ...], Query]:
    """The fields that may change, and for each row its number and their new values."""
    if entry.rules:
        whole = completed(
            entry, fields, plan, [assigned.get(k, old) for k, old in enumerate(stored)], environment
        )
        plan, assigned = whole.plan, {k: whole.outputs[k] for k in (*assigned, *dict(entry.rules.generated))}
    return tuple(assigned), project(
        plan, [row, *assigned.values()], ["row", *(fields[k].name for k in assigned)]
    )


def assigned_values(
    targets: Sequence[int], nodes: Sequence[exp.Expr], entry: Entry, fields: Sequence[Field], clause: Clause
) -> list[Expr]:
    return [
        default_at(entry, fields, k, clause.environment)
        if is_default(node)
        else bind_as(node, fields[k].type, clause)
        for k, node in zip(targets, nodes, strict=True)
    ]


def chosen_rows(node: exp.Expr, scope: Scope, environment: Environment) -> Plan:
    """Those that pass the node's WHERE."""
    if not (where := node.args.get("where")):
        return scope.plan
    clause = Clause("WHERE", environment, scope)
    return filtered(scope.plan, operands("and", bind_condition(where.this, clause)), clause.subqueries)


def bind_assignments(
    node: exp.Expr, entry: Entry, fields: Sequence[Field], scope: Scope, row: Column, environment: Environment
) -> tuple[tuple[int, ...], Query]:
    """What `updated` gives for a node's SET and WHERE. The table's columns are the first of the scope."""
    assigned = given_fields([each.this for each in node.expressions], entry, fields)
    clause = Clause("SET", environment, scope)
    values = assigned_values(assigned, [each.expression for each in node.expressions], entry, fields, clause)
    for position, value in enumerate(values if environment.context.mysql else ()):
        if clause.subqueries.reads([value]) & {scope.star[field].column for field in assigned[:position]}:
            feature = "in the MySQL dialect, a SET that reads a column which it has already assigned"
            raise unsupported(node.expressions[position], feature)
    plan = clause.subqueries.attach(chosen_rows(node, scope, environment), values)
    stored = [binding.column for binding in scope.star[: len(fields)]]
    return updated(entry, fields, plan, row, stored, dict(zip(assigned, values, strict=True)), environment)


def at_hand(fields: Sequence[Field]) -> tuple[Scan, list[Column]]:
    columns = [new_column(field.name, field.type) for field in fields]
    return Scan(AT_HAND, tuple((column, slot) for slot, column in enumerate(columns))), columns


def target_scope(
    target: exp.Expr, entry: Entry, plan: Plan, fields: Sequence[Field], columns: Sequence[Column]
) -> Scope:
    """The table that is written, under the name that the statement gives it."""
    names, schema = [field.name for field in fields], None if target.alias else entry.name.schema
    declare_collations(columns, entry.rules.collations)
    return table_scope(plan, target.alias or target.name, names, columns, schema)


def bind_returning(
    node: exp.Expr, target: exp.Expr, entry: Entry, fields: Sequence[Field], environment: Environment
) -> Query | None:
    if not (returning := node.args.get("returning")):
        return None
    plan, columns = at_hand(fields)
    return returned(returning, target_scope(target, entry, plan, fields, columns), environment)


def returned(returning: exp.Expr, scope: Scope, environment: Environment) -> Query:
    plan, clause = scope.plan, Clause("RETURNING", environment, scope)
    items, _ = bind_select_list(returning.expressions, clause)
    exprs = [item.expr for item in items]
    return presented(project(clause.subqueries.attach(plan, exprs), exprs, [item.name for item in items]))
