"""UPDATE and DELETE. Each is a query for the numbers of its rows."""

from __future__ import annotations

from sqlglot import exp

from oncedb.columns.tables import TableRef
from oncedb.errors import BindError
from oncedb.plan.expressions import Column
from oncedb.plan.nodes import Query
from oncedb.sql.commands.assignments import bind_assignments, bind_returning, chosen_rows
from oncedb.sql.context import Environment
from oncedb.sql.lookup import stored_table
from oncedb.sql.names import Entry
from oncedb.sql.queries.ctes import with_ctes
from oncedb.sql.queries.from_clause import bind_beside, numbered_table
from oncedb.sql.scope import Scope
from oncedb.sql.statements import Delete, Update
from oncedb.sql.syntax import span_of


def bind_update(node: exp.Update, environment: Environment) -> Update:
    table, entry = stored_table(node.this, environment)
    fields, environment = environment.context.names.table(table).fields, with_ctes(node, environment)
    scope, row = _rows(node, "from_", table, entry, environment)
    assigned, query = bind_assignments(node, entry, fields, scope, row, environment)
    return Update(table, query, assigned, bind_returning(node, node.this, entry, fields, environment))


def bind_delete(node: exp.Delete, environment: Environment) -> Delete:
    table, entry = stored_table(node.this, environment)
    fields, environment = environment.context.names.table(table).fields, with_ctes(node, environment)
    scope, row = _rows(node, "using", table, entry, environment)
    query = Query(chosen_rows(node, scope, environment), (row,), ("row",))
    return Delete(table, query, bind_returning(node, node.this, entry, fields, environment))


def _rows(
    node: exp.Expr, others: str, table: TableRef, entry: Entry, environment: Environment
) -> tuple[Scope, Column]:
    if not node.this.db and node.this.name.lower() in environment.ctes:
        raise BindError(
            f'"{node.this.name}" is a CTE here, and only a table can be changed', span=span_of(node.this)
        )
    scope, row = numbered_table(node.this, table, entry.name.schema, environment)
    return bind_beside(scope, node.args[others], environment) if node.args.get(others) else scope, row
