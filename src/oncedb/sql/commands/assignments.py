"""What the statements that write rows have in common: DEFAULT, SET and RETURNING."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb.columns.tables import Field
from oncedb.errors import Error
from oncedb.plan.expressions import Column, Expr, Literal, new_column, operands
from oncedb.plan.nodes import Plan, Query, Scan
from oncedb.sql.building import presented, project
from oncedb.sql.commands.create_drop import positions
from oncedb.sql.commands.defaults import parse_default
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.scalars import bind_as, bind_condition
from oncedb.sql.expressions.subqueries import filtered
from oncedb.sql.names import Entry
from oncedb.sql.queries.select_list import bind_select_list
from oncedb.sql.queries.values import is_default
from oncedb.sql.scope import Scope, table_scope
from oncedb.sql.statements import AT_HAND
from oncedb.sql.syntax import unsupported


def default_of(field: Field, sql: str | None, environment: Environment) -> Expr:
    if sql is None:
        return Literal(None, field.type)
    try:
        parsed = parse_default(sql)
        clause = Clause("a DEFAULT", Environment(environment.context.of_text(parsed.text, parsed.dialect)))
        return bind_as(parsed.tree, field.type, clause)
    except Error as error:
        raise type(error)(f'the DEFAULT of "{field.name}" fails: {error.message}', hint=error.hint) from None


def chosen_rows(node: exp.Expr, scope: Scope, environment: Environment) -> Plan:
    """Those that pass the node's WHERE."""
    if not (where := node.args.get("where")):
        return scope.plan
    clause = Clause("WHERE", environment, scope)
    return filtered(scope.plan, operands("and", bind_condition(where.this, clause)), clause.subqueries)


def bind_assignments(
    node: exp.Expr, entry: Entry, fields: Sequence[Field], scope: Scope, row: Column, environment: Environment
) -> tuple[tuple[int, ...], Query]:
    """The fields that a node's SET names, and for each chosen row its number and their new values."""
    assigned = positions([each.this for each in node.expressions], entry.name.name, fields)
    clause = Clause("SET", environment, scope)
    values = [
        default_of(fields[field], dict(entry.defaults).get(field), environment)
        if is_default(each.expression)
        else bind_as(each.expression, fields[field].type, clause)
        for field, each in zip(assigned, node.expressions, strict=True)
    ]
    for position, value in enumerate(values if environment.context.mysql else ()):
        if clause.subqueries.reads([value]) & {scope.star[field].column for field in assigned[:position]}:
            feature = "in the MySQL dialect, a SET that reads a column which it has already assigned"
            raise unsupported(node.expressions[position], feature)
    plan = clause.subqueries.attach(chosen_rows(node, scope, environment), values)
    return assigned, project(plan, [row, *values], ["row", *(fields[field].name for field in assigned)])


def at_hand(fields: Sequence[Field]) -> tuple[Scan, list[Column]]:
    columns = [new_column(field.name, field.type) for field in fields]
    return Scan(AT_HAND, tuple((column, slot) for slot, column in enumerate(columns))), columns


def target_scope(
    target: exp.Expr, entry: Entry, plan: Plan, fields: Sequence[Field], columns: Sequence[Column]
) -> Scope:
    """The table that is written, under the name that the statement gives it."""
    names, schema = [field.name for field in fields], None if target.alias else entry.name.schema
    return table_scope(plan, target.alias or target.name, names, columns, schema)


def bind_returning(
    node: exp.Expr, target: exp.Expr, entry: Entry, fields: Sequence[Field], environment: Environment
) -> Query | None:
    if not (returning := node.args.get("returning")):
        return None
    plan, columns = at_hand(fields)
    clause = Clause("RETURNING", environment, target_scope(target, entry, plan, fields, columns))
    items, _ = bind_select_list(returning.expressions, clause)
    exprs = [item.expr for item in items]
    return presented(project(clause.subqueries.attach(plan, exprs), exprs, [item.name for item in items]))
