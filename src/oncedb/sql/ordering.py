"""ORDER BY, LIMIT and OFFSET."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb.errors import BindError
from oncedb.plan.expressions import SortKey
from oncedb.plan.nodes import Limit, Query, Sort
from oncedb.plan.types import BIGINT
from oncedb.sql.column_names import column_name
from oncedb.sql.context import Clause, Environment
from oncedb.sql.literals import signed_number
from oncedb.sql.scalars import bind_constant, sort_key
from oncedb.sql.scope import table_scope
from oncedb.sql.select_list import Item, bind_or_reuse, item_named, ordinal
from oncedb.sql.syntax import only, span_of, unsupported, unwrap


def bind_order(order: exp.Expr, items: Sequence[Item], clause: Clause) -> list[SortKey]:
    only(order, "expressions")
    return [key for node in order.expressions for key in _bind_key(node, items, clause)]


def _bind_key(key: exp.Expr, items: Sequence[Item], clause: Clause) -> list[SortKey]:
    node = unwrap(key.this)
    if isinstance(node, exp.Var) and node.name == "ALL":
        return [sort_key(key, item.expr) for item in items]
    if (index := ordinal(node, len(items), "ORDER BY")) is not None:
        return [sort_key(key, items[index].expr)]
    if isinstance(node, exp.Literal):
        hint = 'A column name goes in "double quotes".' if node.is_string else None
        raise BindError("ORDER BY a constant has no effect", span=span_of(node), hint=hint)
    if isinstance(node, exp.Placeholder):
        raise unsupported(node, "a parameter as an ORDER BY key")
    item = item_named(node, items)
    return [sort_key(key, item.expr if item else bind_or_reuse(node, items, clause))]


def order_result(
    query: Query, order: exp.Expr, environment: Environment, branches: Sequence[Query] = ()
) -> Query:
    """Sorts a finished query. A set operation's columns also go by their names in any of its `branches`."""
    only(order, "expressions")
    items = [Item(name, column) for name, column in zip(query.names, query.outputs, strict=True)]
    by_name = {
        name.lower(): column
        for named in (*reversed(branches), query)
        for name, column in zip(named.names[::-1], query.outputs[::-1], strict=True)
    }
    scope = table_scope(query.plan, "", query.names, query.outputs)
    clause = Clause("ORDER BY", environment, scope, aliases=by_name)
    keys: list[SortKey] = []
    for key in order.expressions:
        node = unwrap(key.this)
        # A key that repeats an item as it was written, `t.a` or `a + 1`, means that item.
        name = "" if signed_number(node) else column_name(node, environment.context).lower()
        keys += [sort_key(key, by_name[name])] if name in by_name else _bind_key(key, items, clause)
    plan = clause.subqueries.attach(query.plan, (key.expr for key in keys))
    return replace(query, plan=Sort(plan, tuple(keys)))


def limited(query: Query, node: exp.Expr, environment: Environment) -> Query:
    limit, offset = node.args.get("limit"), node.args.get("offset")
    count = skip = None
    if limit:
        only(limit, "expression", "count", "direction", "limit_options")
        if options := limit.args.get("limit_options"):
            only(options, "rows")
        amount = limit.args.get("count") or limit.expression
        if amount is None:  # FETCH FIRST ROW ONLY
            count = 1
        elif not isinstance(amount, exp.Var):  # which is LIMIT ALL
            count = _row_count(amount, "LIMIT", environment)
    if offset:
        only(offset, "expression")
        skip = _row_count(offset.expression, "OFFSET", environment)
    if count is None and not skip:
        return query
    return replace(query, plan=Limit(query.plan, count, skip or 0))


def _row_count(node: exp.Expr, name: str, environment: Environment) -> int | None:
    value = bind_constant(node, name, environment, BIGINT).value
    if not isinstance(value, int):
        return None
    if value < 0:
        raise BindError(f"{name} cannot be negative", span=span_of(node))
    return value
