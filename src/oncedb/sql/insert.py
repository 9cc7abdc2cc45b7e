"""INSERT."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, Error, ParseError
from oncedb.plan.expressions import Expr, Literal
from oncedb.plan.nodes import Query
from oncedb.plan.tables import Field, TableRef
from oncedb.sql.context import Clause, Environment
from oncedb.sql.ctes import with_ctes
from oncedb.sql.defaults import parse_default
from oncedb.sql.definitions import positions, table_and_list
from oncedb.sql.lookup import stored_table
from oncedb.sql.names import Entry
from oncedb.sql.rows import one_row, project
from oncedb.sql.scalars import bind_as
from oncedb.sql.statements import Insert
from oncedb.sql.syntax import only, span_of
from oncedb.sql.values import bind_values


def bind_insert(node: exp.Insert, environment: Environment) -> Insert:
    only(node, "this", "expression", "with_", "by_name", "default")
    target, listed = table_and_list(node.this)
    table, entry = stored_table(target, environment)
    fields = environment.context.names.table(table).fields
    environment = with_ctes(node, environment)
    targets: Sequence[int] = positions(listed, table.name, fields) or range(len(fields))
    source = node.expression

    if bool(source) == bool(node.args.get("default")):
        raise ParseError("INSERT needs one of VALUES, a query and DEFAULT VALUES", span=span_of(node))
    if not source:
        query, targets = Query(one_row(), (), ()), ()
    elif node.args.get("by_name"):
        if listed:
            raise BindError("INSERT BY NAME takes no column list", span=span_of(node.this))
        query = environment.bind_query(source)
        targets = positions([exp.to_identifier(name) for name in query.names], table.name, fields)
    elif isinstance(source, exp.Values) and not any(v for k, v in source.args.items() if k != "expressions"):
        columns = [(fields[k].type, partial(_default, entry, fields, k, environment)) for k in targets]
        query = bind_values(source, environment, columns)
    else:
        query = environment.bind_query(source)
    if len(query.outputs) != len(targets):
        message = (
            f'INSERT into "{table.name}" needs {len(targets)} columns, but is given {len(query.outputs)}'
        )
        raise BindError(message, span=span_of(source))
    return insert_into(table, entry, targets, query, environment)


def insert_into(
    table: TableRef, entry: Entry, targets: Sequence[int], query: Query, environment: Environment
) -> Insert:
    """The query's outputs go to the fields at `targets`, and the other fields get their defaults."""
    fields = environment.context.names.table(table).fields
    given = dict(zip(targets, query.outputs, strict=True))
    exprs = [
        functions.cast(given[k], field.type) if k in given else _default(entry, fields, k, environment)
        for k, field in enumerate(fields)
    ]
    return Insert(table, project(query.plan, exprs, [field.name for field in fields]))


def _default(entry: Entry, fields: Sequence[Field], position: int, environment: Environment) -> Expr:
    field, sql = fields[position], dict(entry.defaults).get(position)
    if sql is None:
        return Literal(None, field.type)
    try:
        parsed = parse_default(sql)
        clause = Clause("a DEFAULT", Environment(environment.context.of_text(parsed.text, parsed.dialect)))
        return bind_as(parsed.tree, field.type, clause)
    except Error as error:
        raise type(error)(f'the DEFAULT of "{field.name}" fails: {error.message}', hint=error.hint) from None
