"""ORDER BY, LIMIT and OFFSET."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes.types import BIGINT, DOUBLE, UBIGINT, SqlType
from oncedb.errors import BindError
from oncedb.plan.expressions import TRUE, Expr, Literal, SortKey, WindowCall, new_column
from oncedb.plan.nodes import Filter, Limit, Plan, Query, Sort, Window
from oncedb.sql.context import Clause, Environment
from oncedb.sql.expressions.column_names import column_name
from oncedb.sql.expressions.literals import signed_number
from oncedb.sql.expressions.scalars import bind_as
from oncedb.sql.expressions.windows import numbered
from oncedb.sql.queries.select_list import Item, bind_or_reuse, item_named, ordinal
from oncedb.sql.scope import table_scope
from oncedb.sql.syntax import only, sort_key, span_of, star_of, unsupported, unwrap


def bind_order(order: exp.Expr, items: Sequence[Item], clause: Clause) -> list[SortKey]:
    only(order, "expressions")
    return [key for node in order.expressions for key in _bind_key(node, items, clause)]


def _bind_key(key: exp.Expr, items: Sequence[Item], clause: Clause) -> list[SortKey]:
    return [sort_key(key, expr) for expr in bind_key(key.this, items, clause, "ORDER BY")]


def bind_key(node: exp.Expr, items: Sequence[Item], clause: Clause, place: str) -> list[Expr]:
    """A key of ORDER BY or DISTINCT ON, where an item's alias comes before a column of that name."""
    node = unwrap(node)
    if (isinstance(node, exp.Var) and node.name == "ALL") or (
        star_of(node) is node and not any(node.args.values())
    ):
        return [item.expr for item in items]
    if (index := ordinal(node, len(items), place)) is not None:
        return [items[index].expr]
    if isinstance(node, exp.Literal | exp.Null | exp.Boolean):
        hint = 'A column name goes in "double quotes".' if node.is_string else None
        raise BindError(f"{place} a constant has no effect", span=span_of(node), hint=hint)
    if isinstance(node, exp.Placeholder):
        raise unsupported(node, f"a parameter as a key of {place}")
    item = item_named(node, items)
    return [item.expr] if item else bind_or_reuse(node, items, clause)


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
    return replace(query, plan=Sort(plan, functions.as_keys(keys)))


def limited(query: Query, node: exp.Expr, environment: Environment) -> Query:
    limit, offset = node.args.get("limit"), node.args.get("offset")
    if not limit and not offset:
        return query
    clause = Clause("LIMIT", environment, constant=True)
    count: Expr = Literal(None, BIGINT)
    skip: Expr = Literal(None, BIGINT)
    percent = False
    if limit:
        only(limit, "expression", "count", "direction", "limit_options")
        if options := limit.args.get("limit_options"):
            only(options, "rows", "percent")
            percent = bool(options.args.get("percent"))
        amount = limit.args.get("count") or limit.expression
        if amount is None:  # FETCH FIRST ROW ONLY
            count = Literal(1, BIGINT)
        elif not isinstance(amount, exp.Var):  # which is LIMIT ALL
            count = _amount(amount, DOUBLE if percent else BIGINT, clause)
    if offset:
        only(offset, "expression")
        skip = _amount(offset.expression, BIGINT, replace(clause, name="OFFSET"))
    if percent or not isinstance(count, Literal) or not isinstance(skip, Literal):
        return replace(query, plan=_by_row_numbers(query.plan, count, skip, percent, clause))
    if count.value is None and not skip.value:
        return query
    assert isinstance(count.value, int | None) and isinstance(skip.value, int | None)
    return replace(query, plan=Limit(query.plan, count.value, skip.value or 0))


def _amount(node: exp.Expr, type: SqlType, clause: Clause) -> Expr:
    """A literal, unless it has a subquery. DOUBLE is the type of a percentage."""
    expr = bind_as(node, type, clause)
    if not clause.subqueries.reads([expr]) <= clause.subqueries.joins.keys():
        raise BindError(f"{clause.name} cannot depend on the columns of an outer query", span=span_of(node))
    if expr.columns:
        if type == DOUBLE:
            raise unsupported(node, "a subquery as the percentage of a LIMIT")
        return functions.cast(expr, UBIGINT)  # which fails if it is negative
    value = clause.context.value(expr)
    if isinstance(value, int | float) and not 0 <= value <= (100 if type == DOUBLE else value):
        problem = "must be from 0 to 100 %" if type == DOUBLE else "cannot be negative"
        raise BindError(f"{clause.name} {problem}", span=span_of(node))
    return Literal(value, type)


def _by_row_numbers(plan: Plan, count: Expr, skip: Expr, percent: bool, clause: Clause) -> Plan:
    """For a limit that is known only as the query runs. NULL is no limit."""
    call = clause.context.call
    plan, number = numbered(plan)
    if percent:
        total = new_column("count", BIGINT)
        plan = Window(plan, (), (), ((total, WindowCall("count", (), BIGINT)),))
        count = call("*", call("/", count, Literal(100.0, DOUBLE)), total)
    position = call("-", number, call("coalesce", skip, Literal(0, BIGINT)))
    conjuncts = call(">", position, Literal(0, BIGINT)), call("coalesce", call("<=", position, count), TRUE)
    return Filter(clause.subqueries.attach(plan, conjuncts), conjuncts)
