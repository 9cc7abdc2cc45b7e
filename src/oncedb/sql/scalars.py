"""Binding expressions. `functions` decides every type; this module only says which function is meant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from oncedb import functions
from oncedb.errors import BindError, Error, ParseError
from oncedb.plan import types
from oncedb.plan.expressions import FALSE, TRUE, Expr, Literal, Parameter, SortKey, all_of, any_of
from oncedb.plan.types import SqlType
from oncedb.sql import subqueries
from oncedb.sql.aggregates import bind_aggregate, bind_grouping
from oncedb.sql.context import Clause, Environment
from oncedb.sql.literals import INTERVAL_UNITS, data_type, number, signed_number
from oncedb.sql.references import bind_column
from oncedb.sql.syntax import (
    is_query,
    only,
    row_items,
    span_of,
    star_of,
    terms,
    too_deep,
    unsupported,
    unwrap,
)

# Later stages recurse over expressions, at a few Python frames a level.
MAX_DEPTH = 150
NULL = Literal(None, types.NULL)

_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
# Operators that are just a call: the function, and the node's arguments in the order that it takes them.
_BINARY = "this", "expression"
_OPERATORS: dict[type[exp.Expr], tuple[str, tuple[str, ...]]] = {
    exp.Add: ("+", _BINARY),
    exp.Sub: ("-", _BINARY),
    exp.Mul: ("*", _BINARY),
    exp.Div: ("/", _BINARY),
    exp.IntDiv: ("//", _BINARY),
    exp.Mod: ("%", _BINARY),
    exp.DPipe: ("||", _BINARY),
    exp.Pow: ("pow", _BINARY),
    exp.BitwiseAnd: ("&", _BINARY),
    exp.BitwiseOr: ("|", _BINARY),
    exp.BitwiseLeftShift: ("<<", _BINARY),
    exp.BitwiseRightShift: (">>", _BINARY),
    exp.BitwiseNot: ("~", ("this",)),
    exp.Abs: ("abs", ("this",)),
    exp.RegexpLike: ("regexp_matches", _BINARY),
    exp.RegexpFullMatch: ("regexp_full_match", _BINARY),
    exp.StartsWith: ("starts_with", _BINARY),
    exp.AtTimeZone: ("timezone", ("zone", "this")),
    exp.CurrentDate: ("current_date", ()),
    exp.CurrentTimestamp: ("now", ()),
}


def bind_expr(node: exp.Expr, clause: Clause) -> Expr:
    context = clause.context
    context.depth += 1
    try:
        if context.depth > MAX_DEPTH:
            raise too_deep(None)
        if (binder := _BINDERS.get(type(node))) is None:
            raise unsupported(node)
        return binder(node, clause)
    except Error as error:
        error.span = error.span or span_of(node)
        raise
    finally:
        context.depth -= 1


def bind_as(node: exp.Expr, type: SqlType, clause: Clause) -> Expr:
    expr = bind_expr(node, clause)
    try:
        return expr if expr.type == type else functions.cast(expr, type)
    except Error as error:
        error.span = span_of(node)
        raise


def bind_condition(node: exp.Expr, clause: Clause) -> Expr:
    return bind_as(node, types.BOOLEAN, clause)


def bind_constant(
    node: exp.Expr, name: str, environment: Environment, type: SqlType | None = None
) -> Literal:
    """The value of an expression in the clause `name`, which must be known before the query runs."""
    clause = Clause(name, environment, constant=True)
    expr = bind_as(node, type, clause) if type else bind_expr(node, clause)
    if expr.columns:
        raise unsupported(node, f"a column or a subquery in {name}")
    return expr if isinstance(expr, Literal) else Literal(environment.context.names.evaluate(expr), expr.type)


def sort_key(node: exp.Expr, expr: Expr) -> SortKey:
    only(node, "this", "desc", "nulls_first")
    return SortKey(expr, bool(node.args.get("desc")), bool(node.args.get("nulls_first")))


def _literal(node: exp.Literal, clause: Clause) -> Expr:
    if node.args["is_string"]:
        return Literal(node.this, types.VARCHAR)
    return number(node)


def _negation(node: exp.Neg, clause: Clause) -> Expr:
    if signed := signed_number(node):
        return number(*signed)
    return clause.context.call("negate", bind_expr(node.this, clause))


def _parameter(node: exp.Placeholder, clause: Clause) -> Expr:
    index = int(node.this)
    value = clause.context.parameters[index]
    if clause.constant or (value.value is None and value.type != types.NULL):
        return clause.context.assume(index)
    return value if value.value is None else Parameter(index, value.type)


def _operator(node: exp.Expr, clause: Clause) -> Expr:
    name, keys = _OPERATORS[type(node)]
    only(node, *keys, "safe")  # `safe` only records the dialect's way with ||
    operands = [bind_expr(node.args[key], clause) for key in keys]
    return clause.context.call(name, *operands)


def _connective(node: exp.And | exp.Or, clause: Clause) -> Expr:
    conditions = [bind_condition(term, clause) for term in terms(node)]
    return all_of(conditions) if isinstance(node, exp.And) else any_of(conditions)


def _negated_if(negate: object, condition: Expr) -> Expr:
    return functions.call("not", [condition]) if negate else condition


def _not(node: exp.Not, clause: Clause) -> Expr:
    test = node.this
    if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null) and not test.args.get("negate"):
        return functions.call("is_not_null", [bind_expr(test.this, clause)])
    return functions.call("not", [bind_condition(test, clause)])


def _is(node: exp.Is, clause: Clause) -> Expr:
    if isinstance(node.expression, exp.Null):
        test = functions.call("is_null", [bind_expr(node.this, clause)])
    elif isinstance(node.expression, exp.Boolean):
        truth = bind_expr(node.expression, clause)
        test = functions.call("is_not_distinct", [bind_condition(node.this, clause), truth])
    else:
        raise ParseError("IS must be followed by NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM")
    return _negated_if(node.args.get("negate"), test)


def _row(node: exp.Expr, clause: Clause) -> list[Expr]:
    """The items of a row value. Anything else is a row of one."""
    return [bind_expr(item, clause) for item in row_items(node) or [node]]


def _same(left: Sequence[Expr], right: Sequence[Expr], clause: Clause) -> Expr:
    """Equality under which NULL equals NULL, as it does inside a row value."""
    if len(left) != len(right):
        raise BindError(f"cannot compare a row of {len(left)} values with one of {len(right)}")
    return all_of(clause.context.call("is_not_distinct", *pair) for pair in zip(left, right, strict=True))


def _null_safe_comparison(node: exp.Expr, clause: Clause) -> Expr:
    same = _same(_row(node.this, clause), _row(node.expression, clause), clause)
    return _negated_if(isinstance(node, exp.NullSafeNEQ | exp.NEQ), same)


def _comparison(node: exp.Expr, clause: Clause) -> Expr:
    operator, right = _COMPARISONS[type(node)], node.expression
    if isinstance(right, exp.Any | exp.All) and is_query(right.this):
        bind = subqueries.bind_any if isinstance(right, exp.Any) else subqueries.bind_all
        return bind(_row(node.this, clause), operator, right.this, clause)
    if operator in ("=", "<>") and row_items(node.this) and row_items(right):
        return _null_safe_comparison(node, clause)
    return clause.context.call(operator, bind_expr(node.this, clause), bind_expr(right, clause))


def _between(node: exp.Between, clause: Clause) -> Expr:
    only(node, "this", "low", "high")
    value, low, high = (bind_expr(node.args[key], clause) for key in ("this", "low", "high"))
    if functions.is_volatile(value):  # two comparisons would see two values
        raise unsupported(node, "BETWEEN on a volatile expression")
    return all_of((clause.context.call(">=", value, low), clause.context.call("<=", value, high)))


def _in(node: exp.In, clause: Clause) -> Expr:
    only(node, "this", "expressions", "query")
    row, candidates = _row(node.this, clause), node.expressions
    if query := node.args.get("query") or (
        len(candidates) == 1 and is_query(candidates[0]) and candidates[0]
    ):
        return subqueries.bind_any(row, "=", query, clause)
    if len(row) > 1 or not candidates:
        return any_of([_same(row, _row(candidate, clause), clause) for candidate in candidates])
    return clause.context.call("in", *row, *[bind_expr(candidate, clause) for candidate in candidates])


def _like(node: exp.Expr, clause: Clause) -> Expr:
    escape = []
    if isinstance(node, exp.Escape):
        node, escape = node.this, [node.expression]
    if not isinstance(node, exp.Like | exp.ILike):
        raise unsupported(node, "ESCAPE without LIKE or ILIKE")
    operands = [bind_expr(operand, clause) for operand in (node.this, node.expression, *escape)]
    return _negated_if(node.args.get("negate"), clause.context.call(node.key, *operands))


def _case(node: exp.Case, clause: Clause) -> Expr:
    subject = bind_expr(node.this, clause) if node.this else None
    operands: list[Expr] = []
    for branch in node.args["ifs"]:
        if subject is None:
            operands.append(bind_condition(branch.this, clause))
        else:
            operands.append(clause.context.call("=", subject, bind_expr(branch.this, clause)))
        operands.append(bind_expr(branch.args["true"], clause))
    default = node.args.get("default")
    return clause.context.call("case", *operands, bind_expr(default, clause) if default else NULL)


def _cast(node: exp.Cast, clause: Clause) -> Expr:
    only(node, "this", "to", "safe")
    value = bind_expr(node.this, clause)
    return functions.cast(value, data_type(node.args["to"]), try_=isinstance(node, exp.TryCast))


def _interval(node: exp.Interval, clause: Clause) -> Expr:
    plural, type = INTERVAL_UNITS[node.text("unit").lower()]
    amount = bind_expr(node.this, clause)
    if isinstance(amount, Literal) and (amount.type == types.VARCHAR or amount.type.is_integer):
        digits = str(amount.value)
        if digits.removeprefix("-").isdecimal():  # the usual case: a literal at once
            return functions.cast(Literal(f"{digits} {plural}", types.VARCHAR), types.INTERVAL)
    if type != types.DOUBLE and not amount.type.is_integer:
        amount = functions.call("trunc", [functions.cast(amount, types.DOUBLE)])
    return functions.call(f"to_{plural}", [functions.cast(amount, type)])


def _adjacent_strings(node: exp.Concat, clause: Clause) -> Expr:
    return Literal("".join(part.name for part in node.expressions), types.VARCHAR)


def _call(node: exp.Anonymous | exp.Filter, clause: Clause) -> Expr:
    call = node.this if isinstance(node, exp.Filter) else node
    if not isinstance(call, exp.Anonymous):
        raise unsupported(call)
    name, arguments = call.name.lower(), call.expressions
    if name == "count_star" or functions.is_aggregate(name):
        return _aggregate(name, arguments, node.expression if node is not call else None, clause)
    if name in ("unnest", "columns", "row"):
        raise unsupported(call, "a row value (STRUCT)" if name == "row" else name.upper())
    if node is not call or any(isinstance(argument, exp.Distinct | exp.Order) for argument in arguments):
        raise BindError(f"DISTINCT, FILTER and ORDER BY need an aggregate function, and {name} is not one")
    if name == "exists" and len(arguments) == 1 and is_query(arguments[0]):
        return subqueries.bind_exists(arguments[0], clause)
    if name == "date" and len(arguments) == 1:
        return bind_as(arguments[0], types.DATE, clause)
    operands = [bind_expr(argument, clause) for argument in arguments]
    if name in ("grouping", "grouping_id"):
        return bind_grouping(operands, clause)
    return clause.context.call(name, *operands)


def _aggregate(name: str, arguments: list[exp.Expr], where: exp.Expr | None, clause: Clause) -> Expr:
    inside = replace(clause, grouped=None, aggregates=None, name="the arguments of an aggregate")
    order: list[SortKey] = []
    if arguments and isinstance(last := arguments[-1], exp.Order):
        order = [sort_key(key, bind_expr(key.this, inside)) for key in last.expressions]
        arguments = [*arguments[:-1], last.this] if last.this else arguments[:-1]
    distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
    if distinct:
        only(arguments[0], "expressions")
        arguments = [*arguments[0].expressions, *arguments[1:]]
    if name == "count" and len(arguments) == 1 and not distinct and star_of(arguments[0]) is arguments[0]:
        only(arguments[0])
        arguments = []
    operands = [bind_expr(argument, inside) for argument in arguments]
    condition = bind_condition(where.this, inside) if where else None
    return bind_aggregate(
        "count" if name == "count_star" else name, operands, distinct, condition, order, clause
    )


_BINDERS: dict[type[exp.Expr], Callable[[Any, Clause], Expr]] = {
    **dict.fromkeys(_OPERATORS, _operator),
    **dict.fromkeys(_COMPARISONS, _comparison),
    **dict.fromkeys((exp.NullSafeEQ, exp.NullSafeNEQ), _null_safe_comparison),
    **dict.fromkeys((exp.And, exp.Or), _connective),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _like),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Anonymous, exp.Filter), _call),
    **dict.fromkeys((exp.RawString, exp.ByteString), lambda node, _: Literal(node.this, types.VARCHAR)),
    exp.Column: bind_column,
    exp.Literal: _literal,
    exp.Concat: _adjacent_strings,
    exp.Null: lambda node, _: NULL,
    exp.Boolean: lambda node, _: TRUE if node.this else FALSE,
    exp.Interval: _interval,
    exp.Placeholder: _parameter,
    exp.Paren: lambda node, clause: bind_expr(unwrap(node), clause),
    exp.Neg: _negation,
    exp.Not: _not,
    exp.Is: _is,
    exp.Between: _between,
    exp.In: _in,
    exp.Case: _case,
    exp.Subquery: subqueries.bind_scalar,
    exp.Exists: lambda node, clause: subqueries.bind_exists(node.this, clause),
}
