"""INSERT."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, ParseError
from oncedb.plan.expressions import Literal
from oncedb.plan.nodes import Query
from oncedb.sql.context import Environment
from oncedb.sql.definitions import positions, table_and_list
from oncedb.sql.queries import with_ctes
from oncedb.sql.references import stored_table
from oncedb.sql.rows import one_row, project
from oncedb.sql.statements import Insert
from oncedb.sql.syntax import only, span_of
from oncedb.sql.values import bind_values


def bind_insert(node: exp.Insert, environment: Environment) -> Insert:
    """A field that is left out is NULL."""
    only(node, "this", "expression", "with_", "by_name", "default")
    target, listed = table_and_list(node.this)
    table = stored_table(target, environment)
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
        query = bind_values(source, environment, [fields[position].type for position in targets])
    else:
        query = environment.bind_query(source)
    if len(query.outputs) != len(targets):
        message = (
            f'INSERT into "{table.name}" needs {len(targets)} columns, but is given {len(query.outputs)}'
        )
        raise BindError(message, span=span_of(source))

    given = dict(zip(targets, query.outputs, strict=True))
    exprs = [
        functions.cast(given[position], field.type) if position in given else Literal(None, field.type)
        for position, field in enumerate(fields)
    ]
    return Insert(table, project(query.plan, exprs, [field.name for field in fields]))
