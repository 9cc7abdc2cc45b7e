"""Any query: its WITH clause, its body, and the ORDER BY and LIMIT that follow."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from oncedb.errors import BindError, Error, ParseError
from oncedb.plan.nodes import Query
from oncedb.sql.context import Cte, Environment
from oncedb.sql.ordering import limited, order_result
from oncedb.sql.rows import Reusable
from oncedb.sql.select import bind_select
from oncedb.sql.set_operations import bind_set_operation
from oncedb.sql.syntax import identifier, only, span_of, unsupported
from oncedb.sql.values import bind_values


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


def with_ctes(node: exp.Expr, environment: Environment) -> Environment:
    """`environment` with the CTEs of `node`, each of which sees those before it."""
    if not (with_ := node.args.get("with_")):
        return environment
    only(with_, "expressions", "recursive")
    seen = set()
    for cte in with_.expressions:
        only(cte, "this", "alias", "materialized")  # either way, a CTE is evaluated at most once
        key = cte.alias.lower()
        if key in seen:
            raise BindError(f'two CTEs are named "{cte.alias}"', span=span_of(cte.args["alias"]))
        seen.add(key)
        inner = environment
        if with_.args.get("recursive"):
            inner = _with(environment, key, unsupported(cte.args["alias"], "a recursive CTE"))
        environment = _with(environment, key, _bind_cte(cte, inner))
    return environment


def _with(environment: Environment, key: str, cte: Cte | Error) -> Environment:
    return replace(environment, ctes={**environment.ctes, key: cte})


def _bind_cte(node: exp.CTE, environment: Environment) -> Cte | Error:
    try:
        query = bind_query(node.this, environment)
    except Error as error:
        return error
    given = [identifier(name) for name in node.args["alias"].columns][: len(query.names)]
    names = (*given, *query.names[len(given) :])
    return Cte(Reusable(query.plan, query.outputs, node.alias), query.outputs, names)
