"""Any query: its WITH clause, its body, and the ORDER BY and LIMIT that follow."""

from __future__ import annotations

from sqlglot import exp

from oncedb.errors import ParseError
from oncedb.plan.nodes import Query
from oncedb.sql.context import Environment
from oncedb.sql.queries.ctes import with_ctes
from oncedb.sql.queries.ordering import limited, order_result
from oncedb.sql.queries.select import bind_select
from oncedb.sql.queries.set_operations import bind_set_operation
from oncedb.sql.queries.values import bind_values
from oncedb.sql.syntax import only, span_of, unsupported


def bind_query(node: exp.Expr, environment: Environment) -> Query:
    environment = with_ctes(node, environment)
    if isinstance(node, exp.Select):
        return limited(bind_select(node, environment), node, environment)
    branches: list[Query] = []
    if isinstance(node, exp.SetOperation):
        query, branches = bind_set_operation(node, environment)
    elif isinstance(node, exp.Values):
        only(node, "expressions", "order", "limit", "offset")
        query = bind_values(node, environment)
    elif isinstance(node, exp.Subquery):
        only(node, "this", "with_", "order", "limit", "offset")
        query = bind_query(node.this, environment)
    elif isinstance(node, exp.Condition | exp.Alias | exp.Table | exp.Tuple):
        raise ParseError("syntax error: expected a query", span=span_of(node))
    else:
        raise unsupported(node)
    if order := node.args.get("order"):
        query = order_result(query, order, environment, branches)
    return limited(query, node, environment)
