"""Calls: reading their arguments and modifiers, and telling scalar, aggregate and window functions apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING

from sqlglot import exp

from oncedb import functions
from oncedb.data_classes import dataclass
from oncedb.datatypes import types
from oncedb.errors import BindError, ParseError, UnsupportedError
from oncedb.functions.git import with_session
from oncedb.functions.nested.structs import with_fields
from oncedb.loading import deferred
from oncedb.plan.expressions import Call, Expr, Literal, SortKey, map_args, walk
from oncedb.sql.context import Clause
from oncedb.sql.conventions import CONVENTIONS, Conventions
from oncedb.sql.expressions import subqueries
from oncedb.sql.expressions.aggregates import bind_aggregate, bind_grouping
from oncedb.sql.expressions.column_names import column_name
from oncedb.sql.expressions.lambdas import TAKING_LAMBDAS, bind_with_lambda
from oncedb.sql.expressions.references import USERS, path_of, resolve
from oncedb.sql.expressions.stars import bind_arguments, bind_star, unpacked
from oncedb.sql.expressions.unnesting import bind_unnest
from oncedb.sql.expressions.windows import bind_over
from oncedb.sql.syntax import is_query, named_argument, only, sort_key, span_of, star_of, unsupported

if TYPE_CHECKING:
    from oncedb.functions.nested import union_casts
    from oncedb.sql.definitions import macros, state
    from oncedb.sql.expressions import named_arguments
    from oncedb.sql.mysql import calls as mysql
    from oncedb.sql.mysql import date_functions as mysql_dates
else:
    union_casts = deferred("oncedb.functions.nested.union_casts")
    named_arguments = deferred("oncedb.sql.expressions.named_arguments")
    macros, state = deferred("oncedb.sql.definitions.macros"), deferred("oncedb.sql.definitions.state")
    mysql = deferred("oncedb.sql.mysql.calls")
    mysql_dates = deferred("oncedb.sql.mysql.date_functions")

_FUNCTION_SCHEMAS = ("main",), ("pg_catalog",), ("system",), ("system", "main")
_ORDERED_SETS = "percentile_cont", "percentile_disc", "mode"
_SORTING = (
    *("list_sort", "array_sort", "list_reverse_sort", "array_reverse_sort"),
    *("list_grade_up", "array_grade_up", "grade_up"),
)
DUCKDB_VERSION = "v2.0.1"  # whose SQL this is
_CLOCKS = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), types.TIMESTAMPTZ),
    "current_timestamp": types.TIMESTAMPTZ,
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), types.TIMESTAMP),
    **dict.fromkeys(("localtime", "current_localtime"), types.TIME),
    **dict.fromkeys(("current_date", "today"), types.DATE),
}


@dataclass
class CallSyntax:
    """A call, with its modifiers taken out from wherever sqlglot puts them."""

    name: str = ""
    arguments: list[exp.Expr] = field(default_factory=list)
    distinct: bool = False
    order: list[exp.Expr] = field(default_factory=list)
    filter: exp.Expr | None = None
    nulls: exp.Expr | None = None  # IGNORE NULLS or RESPECT NULLS
    over: exp.Window | None = None


def bind_call(node: exp.Expr, clause: Clause) -> Expr:
    call = read_call(node, clause)
    name = call.name
    if name in clause.context.names.macro_names() and (
        expanded := macros.bind_macro(node, call.arguments, clause)
    ):
        return expanded
    if call.over:
        return _window(call, call.over, clause)
    if call.nulls:
        raise ParseError("IGNORE NULLS and RESPECT NULLS need a window function")
    if functions.is_aggregate(name):
        return _aggregate(call, clause)
    if functions.is_window(name):
        raise BindError(f"{name} is a window function, and needs OVER")
    if call.distinct or call.order or call.filter:
        raise BindError(f"DISTINCT, FILTER and ORDER BY need an aggregate function, and {name} is not one")
    return _scalar(name, call.arguments, node, clause)


def read_call(node: exp.Expr, clause: Clause) -> CallSyntax:
    call = CallSyntax()
    within = None
    while isinstance(node, exp.Window | exp.Filter | exp.WithinGroup | exp.IgnoreNulls | exp.RespectNulls):
        if isinstance(node, exp.Window):
            if call.over:
                raise ParseError("a function takes only one OVER")
            call.over = node
        elif isinstance(node, exp.Filter):
            call.filter = node.expression.this
        elif isinstance(node, exp.WithinGroup):
            within = node
        else:
            call.nulls = node
        node = node.this
    receiver = []
    if isinstance(node, exp.Dot):  # `x.f(y)` is `f(x, y)`, unless x is a schema
        path = path_of(node.this) or []
        if tuple(map(str.lower, path)) not in _FUNCTION_SCHEMAS or resolve(path, node, clause):
            receiver.append(node.this)
        node = node.expression
    if not isinstance(node, exp.Anonymous):
        raise ParseError("only a function call can have OVER, FILTER or WITHIN GROUP")
    call.name, arguments = node.name.lower(), list(node.expressions)
    if clause.context.mysql:
        call.name = mysql.AGGREGATE_NAMES.get(call.name, call.name)
    while arguments and isinstance(last := arguments[-1], exp.Order | exp.IgnoreNulls | exp.RespectNulls):
        if isinstance(last, exp.Order):
            call.order = last.expressions
        else:
            call.nulls = last
        arguments[-1:] = [last.this] if last.this else []
    if arguments and isinstance(first := arguments[0], exp.Distinct):
        only(first, "expressions")
        call.distinct, arguments[:1] = True, first.expressions
    call.arguments = [*receiver, *arguments]
    if within:
        if call.order or call.distinct or not within.expression:
            raise ParseError("WITHIN GROUP needs an ORDER BY, and excludes DISTINCT and another ORDER BY")
        if call.name not in _ORDERED_SETS:
            raise ParseError(f"WITHIN GROUP is for {', '.join(_ORDERED_SETS)}, not for {call.name}")
        call.order = within.expression.expressions
    if call.name == "count_star" or (call.name == "count" and _counts_rows(call)):
        call.name, call.arguments = "count", call.arguments if call.name == "count_star" else []
    return call


def _counts_rows(call: CallSyntax) -> bool:
    """`count(*)`, or `count(t.*)`, which counts rows too."""
    star = star_of(call.arguments[0]) if len(call.arguments) == 1 else None
    return star is not None and not call.distinct and not any(star.args.values())


def _scalar(name: str, arguments: Sequence[exp.Expr], node: exp.Expr, clause: Clause) -> Expr:
    names = clause.context.names
    match name, arguments:
        case "exists", [query] if is_query(query):
            return subqueries.bind_exists(query, clause)
        case "array", [query] if is_query(query):
            return subqueries.bind_array(query, clause)
        case "date", [value]:
            return clause.context.convert(clause.bind(value), types.DATE)
        case "try", [value]:
            return _try(clause.bind(value))
        case "columns" | "unpack", _:
            return bind_star(node, clause)
        case "unnest" | "unlist", _:
            return bind_unnest(arguments, clause)
        case "struct_pack", _:
            return bind_struct(arguments, clause)
        case "nextval" | "currval" | "getvariable" | "current_setting", _ if not names.python_function(name):
            return state.bind_state_function(name, arguments, clause)
        case "struct_insert" | "struct_update", [struct, *fields] if fields:
            return with_fields(clause.bind(struct), bind_struct(fields, clause), name == "struct_update")
        case "union_value", [member] if named := named_argument(member):
            return union_casts.union_value(named[0], clause.bind(named[1]))
        case "generate_subscripts", [items, dimension]:
            last = exp.Anonymous(this="array_length", expressions=[items.copy(), dimension.copy()])
            positions = exp.Anonymous(this="generate_series", expressions=[exp.Literal.number(1), last])
            return bind_unnest([positions], clause)
        case "regexp_split_to_table", [_, _]:
            parts = exp.Anonymous(this="string_split_regex", expressions=[each.copy() for each in arguments])
            return bind_unnest([parts], clause)
        case "alias", [value]:
            return Literal(_name_of(value, clause), types.VARCHAR)
        case "version", [] if not clause.context.mysql:
            return Literal(DUCKDB_VERSION, types.VARCHAR)
        case _, [] if name in USERS and not clause.context.mysql:
            return Literal("duckdb", types.VARCHAR)
        case "current_schema", []:
            return Literal(names.current_schema().name, types.VARCHAR)
        case "current_database" | "current_catalog", []:
            return Literal(names.current_schema().catalog, types.VARCHAR)
        case _ if name in TAKING_LAMBDAS and not names.python_function(name):
            return bind_with_lambda(name, arguments, clause)
    operands = _operands(name, arguments, clause)
    if name in ("grouping", "grouping_id"):
        return bind_grouping(operands, clause)
    if function := names.python_function(name):
        return function.call(operands)
    if name in _SORTING and operands and (conventions := CONVENTIONS.get()) != Conventions():
        operands = _in_default_order(operands, "reverse" in name, conventions)
        name = name.replace("reverse_", "")
    call = _by_clock(name, operands, clause) or clause.context.call(name, *operands)
    return with_session(call, names.git_budget, names.git_folders, clause.context.now)


def _in_default_order(operands: Sequence[Expr], reverse: bool, conventions: Conventions) -> list[Expr]:
    """All the arguments of `list_sort`."""
    items, *words = operands
    if reverse or not words:
        words.insert(0, Literal("DESC" if conventions.descending != reverse else "ASC", types.VARCHAR))
    if len(words) == 1 and isinstance(words[0], Literal):
        first = conventions.nulls_first[str(words[0].value).strip().upper() == "DESC"]
        words.append(Literal("NULLS FIRST" if first else "NULLS LAST", types.VARCHAR))
    return [items, *words]


def _name_of(node: exp.Expr, clause: Clause) -> str:
    expr = clause.bind(node)
    named = (binding.name for binding in clause.scope.star if binding.column == expr)
    return next(named, None) or column_name(node, clause.context)


def _operands(name: str, arguments: Sequence[exp.Expr], clause: Clause) -> list[Expr]:
    if any(map(named_argument, arguments)):
        arguments = named_arguments.by_position(name, arguments)
    return bind_arguments(arguments, clause)


def _by_clock(name: str, operands: Sequence[Expr], clause: Clause) -> Expr | None:
    """The functions that read the statement's time."""
    now = clause.context.now
    match name, operands:
        case _ if clause.context.mysql and name in mysql_dates.CLOCKS:
            return clause.context.call(name, now(types.TIMESTAMP), *operands)
        case _, [] if name in _CLOCKS:
            return now(_CLOCKS[name])
        case "ago", [interval]:
            return functions.call("-", [now(types.TIMESTAMPTZ), functions.cast(interval, types.INTERVAL)])
        case "age", [moment]:
            return functions.call("age", [functions.cast(now(types.DATE), types.TIMESTAMP), moment])
    return None


def bind_struct(arguments: Sequence[exp.Expr], clause: Clause) -> Expr:
    """A field is named before its value, or else after the column that gives it."""
    names: list[str] = []
    values: list[Expr] = []
    for argument in arguments:
        if (matches := unpacked(argument, clause)) is not None:
            names += (match.name for match in matches)
            values += (match.expr for match in matches)
            continue
        path = path_of(argument)
        name, value = named_argument(argument) or (path[-1] if path else None, argument)
        if name is None:
            raise BindError("each field of a STRUCT needs a name", span=span_of(argument))
        names.append(name)
        values.append(clause.bind(value))
    return functions.pack_struct(names, values)


def _try(expr: Expr) -> Expr:
    """NULL in place of an error. Only a cast can give that, and only strict functions pass it on."""
    if not isinstance(expr, Call):
        return expr
    tried = map_args(expr, _try)
    assert isinstance(tried, Call)
    if tried is not expr and not functions.is_strict(expr):
        raise UnsupportedError(f"TRY around {expr.name} of something that can fail is not supported")
    if tried.name == "cast" and functions.can_raise(tried):
        tried = replace(tried, name="try_cast")
    if functions.can_raise(tried) or any(
        isinstance(p, Call) and functions.traits_of(p).overflows for p in walk(tried)
    ):
        raise UnsupportedError("TRY around anything that can fail, other than a cast, is not supported")
    return tried


def _modifiers(call: CallSyntax, inside: Clause) -> tuple[Expr | None, list[SortKey]]:
    condition = functions.cast(inside.bind(call.filter), types.BOOLEAN) if call.filter else None
    if call.order and isinstance(call.order[0].this, exp.Var):
        raise unsupported(call.order[0], "ORDER BY ALL among a function's arguments")
    return condition, [sort_key(key, inside.bind(key.this)) for key in call.order]


def _aggregate(call: CallSyntax, clause: Clause) -> Expr:
    name = "the arguments of an aggregate"
    inside = replace(clause, grouped=None, aggregates=None, windows=None, unnests=None, name=name)
    operands = _operands(call.name, call.arguments, inside)
    condition, order = _modifiers(call, inside)
    inside.refuse_later_columns([*operands, *filter(None, [condition]), *(key.expr for key in order)], clause)
    return bind_aggregate(call.name, operands, call.distinct, condition, order, clause)


def _window(call: CallSyntax, over: exp.Window, clause: Clause) -> Expr:
    windows = clause.windows
    if windows is None:
        raise BindError(f"window functions are not allowed in {clause.name}")
    inside = replace(clause, windows=None, unnests=None, name="a window")
    operands = _operands(call.name, call.arguments, inside)
    condition, order = _modifiers(call, inside)
    partition, window_order, frame = bind_over(over, inside)
    keys = (key.expr for key in (*order, *window_order))
    inside.refuse_later_columns([*operands, *filter(None, [condition]), *partition, *keys], clause)
    return clause.context.aggregate(
        call.name,
        operands,
        lambda args: functions.window(
            call.name,
            args,
            lambda bound: windows.define(partition, window_order, bound),
            window_order=window_order,
            frame=frame,
            distinct=call.distinct,
            filter=condition,
            order=order,
            ignore_nulls=isinstance(call.nulls, exp.IgnoreNulls),
        ),
    )
