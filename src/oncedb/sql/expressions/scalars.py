"""Binding expressions. `functions` decides every type; this module only says which function is meant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes import types
from oncedb.datatypes.types import Datum, SqlType
from oncedb.errors import BindError, Error, ParseError, UnsupportedError
from oncedb.functions.text.collations import collated, collation_named
from oncedb.loading import deferred
from oncedb.plan.expressions import FALSE, TRUE, Expr, Literal, Parameter, all_of, any_of
from oncedb.plan.patterns import MIRRORED
from oncedb.plan.tracing import derived
from oncedb.sql.context import Clause, Environment
from oncedb.sql.conventions import CONVENTIONS
from oncedb.sql.expressions import subqueries
from oncedb.sql.expressions.calls import bind_call, bind_struct
from oncedb.sql.expressions.lambdas import bind_comprehension
from oncedb.sql.expressions.literals import INTERVAL_UNITS, number, signed_number
from oncedb.sql.expressions.references import bind_path, bind_position, path_of
from oncedb.sql.expressions.stars import bind_arguments, bind_star
from oncedb.sql.expressions.traced import traced_comparison, traced_in, traced_literal
from oncedb.sql.limits import MOST_DEPTH
from oncedb.sql.syntax import (
    is_query,
    only,
    pointing_at,
    row_items,
    span_of,
    star_of,
    terms,
    unsupported,
    unwrap,
)
from oncedb.sql.type_names import data_type

if TYPE_CHECKING:
    from oncedb.sql.mysql import conversions as mysql_conversions
    from oncedb.sql.mysql import date_functions as mysql_dates
    from oncedb.sql.mysql import operators as mysql_operators
else:
    mysql_conversions = deferred("oncedb.sql.mysql.conversions")
    mysql_dates = deferred("oncedb.sql.mysql.date_functions")
    mysql_operators = deferred("oncedb.sql.mysql.operators")

_MANY_CANDIDATES = 100  # past this, the parameters of an IN list are taken as literals, and searched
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
    exp.SimilarTo: ("regexp_full_match", _BINARY),
    exp.Glob: ("glob", _BINARY),
    exp.ArrayOverlaps: ("&&", _BINARY),
    exp.ArrayContainsAll: ("@>", _BINARY),
    exp.ArrayContainedBy: ("<@", _BINARY),
    exp.Distance: ("<->", _BINARY),
    exp.CosineDistance: ("<=>", _BINARY),
    exp.JSONExtract: ("json_extract", _BINARY),
    exp.JSONExtractScalar: ("json_extract_string", _BINARY),
    exp.Sqrt: ("sqrt", ("this",)),
    exp.StartsWith: ("starts_with", _BINARY),
    exp.AtTimeZone: ("timezone", ("zone", "this")),
}
_WITHOUT_PARENTHESES: dict[type[exp.Expr], str] = {
    exp.CurrentDate: "current_date",
    exp.CurrentTimestamp: "now",
    exp.Localtimestamp: "localtimestamp",
    exp.Localtime: "localtime",
    exp.CurrentUser: "current_user",
    exp.SessionUser: "session_user",
    exp.CurrentRole: "current_role",
    exp.CurrentCatalog: "current_catalog",
}


def bind_expr(node: exp.Expr, clause: Clause) -> Expr:
    context = clause.context
    context.depth += 1
    try:
        if context.depth > MOST_DEPTH:
            raise UnsupportedError(
                f"the statement is nested too deeply: the limit is {MOST_DEPTH:,} operators"
            )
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
    with pointing_at(node):
        return expr if expr.type == type else clause.context.convert(expr, type)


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
    return Literal(environment.context.value(expr), expr.type)


def _literal(node: exp.Literal, clause: Clause) -> Expr:
    if traced := traced_literal(node, clause.context):
        return traced
    return Literal(node.this, types.VARCHAR) if node.args["is_string"] else number(node.this)


def _blob(node: exp.HexString, clause: Clause) -> Expr:
    if clause.context.text[node.meta.get("start", 0)] == "0":
        raise unsupported(node, "a hexadecimal number")
    try:
        return Literal(bytes.fromhex(node.name), types.BLOB)
    except ValueError:
        raise ParseError("a BLOB is written as pairs of hexadecimal digits") from None


def _negation(node: exp.Neg, clause: Clause) -> Expr:
    if signed := signed_number(node):
        return traced_literal(signed[0], clause.context, signed[1]) or number(signed[0].this, signed[1])
    return clause.context.call("negate", bind_expr(node.this, clause))


def _parameter(node: exp.Placeholder, clause: Clause) -> Expr:
    index = int(node.this)
    value = clause.context.parameters[index]
    if clause.constant or clause.assumes or (value.value is None and value.type != types.NULL):
        return clause.context.assume(index)
    return value if value.value is None else Parameter(index, value.type)


def _operator(node: exp.Expr, clause: Clause) -> Expr:
    name, keys = _OPERATORS[type(node)]
    only(node, *keys, "negate", "safe", "session_zone")  # the last two only record the dialect's ways
    operands = [bind_expr(node.args[key], clause) for key in keys]
    name = "//" if name == "/" and CONVENTIONS.get().integer_division else name
    return _negated_if(node.args.get("negate"), clause.context.call(name, *operands))


def _keyword_call(node: exp.Expr, clause: Clause) -> Expr:
    only(node)
    return bind_call(exp.Anonymous(this=_WITHOUT_PARENTHESES[type(node)], expressions=[]), clause)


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
    return bind_arguments(row_items(node) or [node], clause)


def _same(left: Sequence[Expr], right: Sequence[Expr], clause: Clause) -> Expr:
    """Equality under which NULL equals NULL, as it does inside a row value."""
    if (len(left) == 1) != (len(right) == 1):  # one of them is a struct already
        left, right = (row if len(row) == 1 else [clause.context.call("row", *row)] for row in (left, right))
    if len(left) != len(right):
        raise BindError(f"cannot compare a row of {len(left)} values with one of {len(right)}")
    return all_of(clause.context.call("is_not_distinct", *pair) for pair in zip(left, right, strict=True))


def _null_safe_comparison(node: exp.Expr, clause: Clause) -> Expr:
    same = _same(_row(node.this, clause), _row(node.expression, clause), clause)
    return _negated_if(isinstance(node, exp.NullSafeNEQ | exp.NEQ), same)


def _comparison(node: exp.Expr, clause: Clause) -> Expr:
    operator, right = _COMPARISONS[type(node)], node.expression
    if isinstance(right, exp.Any | exp.All):
        bind = subqueries.bind_any if isinstance(right, exp.Any) else subqueries.bind_all
        return bind(_row(node.this, clause), operator, unwrap(right.this), clause)
    if clause.context.mysql and row_items(node.this) and row_items(right):
        return mysql_operators.compare_rows(
            clause.context.call, operator, _row(node.this, clause), _row(right, clause)
        )
    if operator in ("=", "<>") and row_items(node.this) and row_items(right):
        return _null_safe_comparison(node, clause)
    if signed_number(node.this) and not signed_number(right):
        value = bind_expr(right, clause)
        traced = traced_comparison(value, MIRRORED[operator], node.this, clause.context)
        return traced or clause.context.call(operator, bind_expr(node.this, clause), value)
    return _compare(bind_expr(node.this, clause), operator, right, clause)


def _compare(value: Expr, operator: str, other: exp.Expr, clause: Clause) -> Expr:
    traced = traced_comparison(value, operator, other, clause.context)
    return traced or clause.context.call(operator, value, bind_expr(other, clause))


def _between(node: exp.Between, clause: Clause) -> Expr:
    only(node, "this", "low", "high", "symmetric")
    value, low, high = bind_expr(node.this, clause), node.args["low"], node.args["high"]
    if functions.is_volatile(value):  # two comparisons would see two values
        raise unsupported(node, "BETWEEN on a volatile expression")
    if not node.args.get("symmetric"):
        return all_of((_compare(value, ">=", low, clause), _compare(value, "<=", high, clause)))
    call, ends = clause.context.call, [bind_expr(low, clause), bind_expr(high, clause)]
    return any_of(all_of((call(">=", value, a), call("<=", value, b))) for a, b in (ends, ends[::-1]))


def _in(node: exp.In, clause: Clause) -> Expr:
    only(node, "this", "expressions", "query", "field")
    if container := node.args.get("field"):
        return clause.context.call("contains", bind_expr(container, clause), bind_expr(node.this, clause))
    row, candidates = _row(node.this, clause), node.expressions
    if query := node.args.get("query") or (
        len(candidates) == 1 and is_query(candidates[0]) and candidates[0]
    ):
        return subqueries.bind_any(row, "=", query, clause)
    if len(row) > 1 and clause.context.mysql:
        return any_of(
            [
                mysql_operators.compare_rows(clause.context.call, "=", row, _row(each, clause))
                for each in candidates
            ]
        )
    if len(row) > 1 or not candidates:
        return any_of([_same(row, _row(candidate, clause), clause) for candidate in candidates])
    if traced := traced_in(row[0], node, clause.context):
        return traced
    if len(candidates) > _MANY_CANDIDATES:
        clause = replace(clause, assumes=True)
    return clause.context.call("in", *row, *bind_arguments(candidates, clause))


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
    type = data_type(node.args["to"], clause.environment)
    if (convert := clause.context.mysql) and "whole_seconds" in node.meta:  # `::` is not MySQL's
        value = convert.cast(value, type)
        return mysql_dates.in_whole_seconds(value) if node.meta["whole_seconds"] else value
    if convert and type == types.VARCHAR:
        value = mysql_conversions.as_text(value)
    return functions.cast(value, type, try_=isinstance(node, exp.TryCast))


def _collate(node: exp.Collate, clause: Clause) -> Expr:
    text = bind_expr(node.this, clause)
    if text.type not in (types.VARCHAR, types.NULL):
        raise BindError(f"COLLATE takes VARCHAR, not {text.type}")
    return collated(functions.cast(text, types.VARCHAR), collation_named(node.expression.name))


def _interval(node: exp.Interval, clause: Clause) -> Expr:
    plural, type = INTERVAL_UNITS[node.text("unit").lower()]
    amount = bind_expr(node.this, clause)
    is_spelled = amount.type == types.VARCHAR or amount.type.is_integer
    if is_spelled and isinstance(amount, Literal):  # the usual case
        spelled = derived(_with_unit, amount, plural, type=types.VARCHAR)
        if spelled:
            return functions.cast(spelled, types.INTERVAL)
    if type != types.DOUBLE and not amount.type.is_integer:
        amount = functions.call("trunc", [functions.cast(amount, types.DOUBLE)])
    return functions.call(f"to_{plural}", [functions.cast(amount, type)])


def _with_unit(amount: Datum, unit: str) -> str | None:
    return f"{amount!s} {unit}" if str(amount).removeprefix("-").isdecimal() else None


def _adjacent_strings(node: exp.Concat, clause: Clause) -> Expr:
    return Literal("".join(part.name for part in node.expressions), types.VARCHAR)


def _name(node: exp.Expr, clause: Clause) -> Expr:
    """Names with dots between them; or a field, or a method, of any value."""
    if path := path_of(node):
        return bind_path(path, node, clause)
    if star_of(node):
        return bind_star(node, clause)
    if not isinstance(node, exp.Dot):
        raise unsupported(node, "FILTER or WITHIN GROUP on a chained call")
    if isinstance(node.expression, exp.Identifier):
        return functions.struct_field(bind_expr(node.this, clause), node.expression.name)
    if isinstance(node.expression, exp.Star):
        raise unsupported(node, ".* after anything but a name")
    return bind_call(node, clause)


def _subscript(node: exp.Bracket, clause: Clause) -> Expr:
    if len(node.expressions) != 1:
        raise ParseError("expected one index, or a slice, in the brackets")
    value, [index] = bind_expr(node.this, clause), node.expressions
    if not isinstance(index, exp.Slice):
        key = bind_expr(index, clause)
        if value.type != types.JSON:
            return clause.context.call("array_extract", value, key)
        if isinstance(key, Literal) and isinstance(name := key.value, str):
            if not (name.isascii() and name.isdecimal()):
                return functions.struct_field(value, name)
            key = number(name)
        return clause.context.call("json_extract", value, key)
    start, end, step = (part and bind_expr(part, clause) for part in map(index.args.get, (*_BINARY, "step")))
    first, last = (Literal(position, types.INTEGER) for position in (1, -1))
    if not step:
        return clause.context.call("array_slice", value, start or first, end or last)
    backward = clause.context.call("<", step, Literal(0, types.INTEGER))
    start = start or functions.call("case", [backward, last, first])
    end = end or functions.call("case", [backward, first, last])
    return clause.context.call("array_slice", value, start, end, step)


def _constructor(name: str) -> Callable[[exp.Expr, Clause], Expr]:
    return lambda node, clause: clause.context.call(name, *bind_arguments(node.expressions, clause))


def _list(node: exp.Array, clause: Clause) -> Expr:
    match node.expressions:
        case [exp.Comprehension() as comprehension]:
            return bind_comprehension(comprehension, clause)
    return _constructor("list_value")(node, clause)


def _map(node: exp.ToMap, clause: Clause) -> Expr:
    call, entries = clause.context.call, node.this.expressions
    keys, values = ([bind_expr(entry.expressions[side], clause) for entry in entries] for side in (0, 1))
    return call("map", call("list_value", *keys), call("list_value", *values))


_BINDERS: dict[type[exp.Expr], Callable[[Any, Clause], Expr]] = {
    **dict.fromkeys(_OPERATORS, _operator),
    **dict.fromkeys(_WITHOUT_PARENTHESES, _keyword_call),
    **dict.fromkeys(_COMPARISONS, _comparison),
    **dict.fromkeys((exp.NullSafeEQ, exp.NullSafeNEQ), _null_safe_comparison),
    **dict.fromkeys((exp.And, exp.Or), _connective),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _like),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Anonymous, exp.Filter, exp.Window, exp.WithinGroup), bind_call),
    **dict.fromkeys((exp.IgnoreNulls, exp.RespectNulls), bind_call),
    **dict.fromkeys((exp.Column, exp.Identifier, exp.Dot, exp.Star), _name),
    **dict.fromkeys((exp.RawString, exp.ByteString), lambda node, _: Literal(node.this, types.VARCHAR)),
    exp.PositionalColumn: bind_position,
    exp.Array: _list,
    exp.ToMap: _map,
    exp.Tuple: _constructor("row"),
    exp.Struct: lambda node, clause: bind_struct(node.expressions, clause),
    exp.Bracket: _subscript,
    exp.Literal: _literal,
    exp.HexString: _blob,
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
    exp.Collate: _collate,
    exp.Subquery: subqueries.bind_scalar,
    exp.Exists: lambda node, clause: subqueries.bind_exists(node.this, clause),
}
