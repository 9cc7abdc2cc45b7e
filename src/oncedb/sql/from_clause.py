"""The FROM clause: tables, files, CTEs and subqueries, and the order in which they are joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from sqlglot import exp

from oncedb.errors import BindError, Error, ParseError
from oncedb.plan.expressions import Column, new_column
from oncedb.plan.nodes import Plan, Scan
from oncedb.plan.tables import TableRef
from oncedb.sql.context import Clause, Environment
from oncedb.sql.joins import bind_join, cross_join
from oncedb.sql.references import table_name, unknown_table
from oncedb.sql.rows import one_row
from oncedb.sql.scope import Binding, Scope, table_scope
from oncedb.sql.syntax import identifier, is_query, only, span_of, unsupported
from oncedb.sql.table_functions import SERIES_FUNCTIONS, bind_series, bind_source
from oncedb.sql.values import bind_values


def bind_from(select: exp.Select, environment: Environment) -> Scope:
    joins = select.args.get("joins") or []
    if source := select.args.get("from_"):
        return _bind_joined(source.this, joins, environment)
    if joins:
        raise BindError("a join needs a FROM clause", span=span_of(joins[0]))
    return Scope(one_row())


def _bind_joined(first: exp.Expr, joins: Sequence[exp.Expr], environment: Environment) -> Scope:
    """A comma binds less tightly than JOIN. Any table may read those to its left, LATERAL or not."""
    before_comma: Scope | None = None
    inner = environment
    scope = _bind_table(first, inner)
    for join in (*(first.args.get("joins") or ()), *joins):
        if any(value for key, value in join.args.items() if key != "this"):
            scope = bind_join(join, scope, _bind_joined(join.this, (), _lateral(scope, inner)), inner)
        else:
            before_comma = cross_join(before_comma, scope) if before_comma else scope
            inner = _lateral(before_comma, environment)
            scope = _bind_joined(join.this, (), inner)
    return cross_join(before_comma, scope) if before_comma else scope


def _lateral(left: Scope, environment: Environment) -> Environment:
    return Clause("FROM", environment, left).inner()


def _bind_table(node: exp.Expr, environment: Environment) -> Scope:
    """Leaves the node's `joins` to the caller."""
    source = node
    if isinstance(node, exp.Lateral):
        only(node, "this", "alias", "joins")
        source = node.this
    elif isinstance(node, exp.Table):
        only(node, "this", "db", "catalog", "alias", "joins")
        if isinstance(node.this, exp.Identifier):
            return _bind_name(node, environment)
        source = node.this
        if node.db:
            raise unsupported(node, "a qualified table function")

    if isinstance(source, exp.Anonymous):
        return _bind_function(node, source, environment)
    if isinstance(source, exp.Values):
        only(source, "expressions", "alias", "joins")
        query = bind_values(source, environment)
        return _aliased(node, query.plan, "valueslist", query.names, query.outputs)
    if isinstance(source, exp.Select | exp.SetOperation):
        raise ParseError("a subquery in FROM needs parentheses", span=span_of(source))
    if not isinstance(source, exp.Subquery):
        raise unsupported(source, "a parameter as a table" if isinstance(source, exp.Placeholder) else None)
    only(source, "this", "alias", "joins")
    if is_query(source.this):
        query = environment.bind_query(source.this)
        return _aliased(node, query.plan, "unnamed_subquery", query.names, query.outputs)
    scope = _bind_joined(source.this, (), environment)
    if not node.args.get("alias"):
        return scope
    return _aliased(node, scope.plan, "", [b.name for b in scope.star], [b.column for b in scope.star])


def _bind_name(node: exp.Table, environment: Environment) -> Scope:
    name = table_name(node)
    if not node.db and (cte := environment.ctes.get(name.lower())):
        if isinstance(cte, Error):
            raise cte
        plan, copies = cte.rows.read()
        return _aliased(node, plan, name, cte.names, [copies[column] for column in cte.outputs])
    names = environment.context.names
    try:
        if table := names.find(name):
            return _scan(node, table, name, environment)
        if "." in name or "/" in name:
            stem = PurePosixPath(name).name.partition(".")[0]
            return _scan(node, names.function("read_file", [name], {}), stem, environment)
    except Error as error:
        error.span = error.span or span_of(node.this)
        raise
    raise unknown_table(node, environment)


def _bind_function(node: exp.Expr, call: exp.Anonymous, environment: Environment) -> Scope:
    name = call.name.lower()
    try:
        if name not in SERIES_FUNCTIONS:
            return _scan(node, bind_source(call, environment), name, environment)
        series = bind_series(call, environment)
    except Error as error:
        error.span = error.span or span_of(call)
        raise
    # The one column takes the table's alias as its name, and still answers to the function's.
    scope = _aliased(node, series, name, [node.alias or name], [series.output])
    if not node.alias or node.alias.lower() == name or node.alias_column_names:
        return scope
    return replace(scope, qualified=(*scope.qualified, Binding(node.alias, name, series.output, hidden=True)))


def _scan(node: exp.Expr, table: TableRef, name: str, environment: Environment) -> Scope:
    fields = environment.context.names.table(table).fields
    columns = [new_column(field.name, field.type) for field in fields]
    scan = Scan(table, tuple((column, slot) for slot, column in enumerate(columns)), node.alias or name)
    return _aliased(node, scan, name, [field.name for field in fields], columns)


def _aliased(node: exp.Expr, plan: Plan, name: str, names: Sequence[str], columns: Sequence[Column]) -> Scope:
    if alias := node.args.get("alias"):
        name = alias.name or name
        given = [identifier(column) for column in alias.columns]
        if len(given) > len(names):
            message = f'table "{name}" has {len(names)} columns, but {len(given)} names are given'
            raise BindError(message, span=span_of(alias))
        names = [*given, *names[len(given) :]]
    return table_scope(plan, name, names, columns)
