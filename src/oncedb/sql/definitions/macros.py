"""Calling a macro: its body is bound in the call's place, with the arguments' syntax for its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from sqlglot import exp

from oncedb.datatypes.definitions import MACRO, TABLE_MACRO, Macro
from oncedb.errors import BindError, CatalogError, Error, UnsupportedError
from oncedb.functions.coercion import implicit_cost, operand
from oncedb.plan.expressions import Expr
from oncedb.plan.nodes import Query
from oncedb.sql.commands.defaults import require_self_contained
from oncedb.sql.context import Clause, Environment
from oncedb.sql.definitions.mentions import mentions
from oncedb.sql.expressions.references import path_of, resolve, tie_to_caller
from oncedb.sql.lookup import find_definition, named_by
from oncedb.sql.parsing import ParsedStatement, parse
from oncedb.sql.syntax import named_argument
from oncedb.sql.type_names import data_type

_MOST_NESTED = 100
_MOST_NODES = 10_000  # that one call's arguments may become
_MODIFIERS = exp.Window | exp.Filter | exp.WithinGroup | exp.IgnoreNulls | exp.RespectNulls
_MODIFIERS_WITHIN = exp.Distinct | exp.Order | exp.IgnoreNulls | exp.RespectNulls


def bind_macro(node: exp.Expr, arguments: Sequence[exp.Expr], clause: Clause) -> Expr | None:
    """None unless the call is of a macro. The first of the `arguments` may be what stands before a dot."""
    if not clause.context.calls_macros:
        return None
    call, path = node, list[str]()
    while isinstance(call, _MODIFIERS):
        call = call.this
    is_modified = call is not node
    if isinstance(call, exp.Dot):
        path, call = path_of(call.this) or [], call.expression
        if path and (len(path) > 2 or resolve(path, node, clause)):
            path = []
        arguments = call.expressions if path else arguments
    if not (found := find_definition(MACRO, named_by([*path, call.name]), clause.environment)):
        return None
    if is_modified or any(isinstance(each, _MODIFIERS_WITHIN) for each in call.expressions):
        raise BindError(f'"{call.name}" is a macro, so it takes no OVER, FILTER, DISTINCT or ORDER BY')
    macro = found[1]
    assert isinstance(macro, Macro)
    arguments = [each.copy() for each in arguments]
    for each in arguments:
        for mention, (name, *_) in mentions(each):
            if not mention.find_ancestor(exp.Query):
                tie_to_caller(name, clause)
    with _expansion(macro, arguments, clause) as (body, environment):
        body.parent = node.parent  # for the query's named windows
        return replace(clause, environment=environment).bind(body)


def bind_table_macro(table: exp.Expr, call: exp.Anonymous, environment: Environment) -> Query | None:
    qualifiers = [part for key in ("catalog", "db") if (part := table.text(key))]
    if not (found := find_definition(TABLE_MACRO, named_by([*qualifiers, call.name]), environment)):
        if table.text("db").lower() not in ("", "main", "system"):
            raise CatalogError(f'table function "{".".join([*qualifiers, call.name])}" does not exist')
        return None
    _, macro = found
    assert isinstance(macro, Macro)
    with _expansion(macro, call.expressions, Clause(f"the arguments of {call.name}", environment)) as (
        body,
        inner,
    ):
        return inner.bind_query(body)


@lru_cache(maxsize=256)
def parsed_macro(sql: str) -> ParsedStatement:
    """Its tree's `expressions` are the overloads."""
    statements = parse(f"CREATE MACRO m {sql}")
    if len(statements) != 1 or statements[0].parameters or not sql.startswith("("):
        raise BindError("its definition is not that of one macro")
    return statements[0]


@contextmanager
def _expansion(
    macro: Macro, arguments: Sequence[exp.Expr], clause: Clause
) -> Iterator[tuple[exp.Expr, Environment]]:
    """The body's positions are in a text that has the macro's own after the caller's."""
    context = clause.context
    if context.macros >= _MOST_NESTED:
        raise BindError(f'macro "{macro.name}" calls itself, or macros are nested over {_MOST_NESTED} deep')
    context.rely_on_spelling(*arguments)
    parsed, offset = parsed_macro(macro.sql), len(context.text)
    form, given = _chosen(macro, parsed.tree.expressions, arguments, clause)
    if context.self_contained:
        require_self_contained(form, context.self_contained)
    form = form.copy()
    for part in form.walk():
        if "start" in part.meta:
            part.meta.update(start=part.meta["start"] + offset, end=part.meta["end"] + offset)
    values = {}
    for parameter in form.expressions:
        value = given.get(name := parameter.name.lower()) or parameter.args["default"]
        type = parameter.args.get("kind")
        values[name] = exp.Cast(this=value.copy(), to=type) if type else value
    inner = replace(
        context, text=context.text + parsed.text, dialect=parsed.dialect, macros=context.macros + 1
    )
    try:
        yield substituted(form.this, values), replace(clause.environment, context=inner)
    except Error as error:
        if context.macros or (error.span and error.span.end <= offset):
            raise
        raise error.__class__(f'in macro "{macro.name}": {error.message}', hint=error.hint) from None


def _chosen(
    macro: Macro, forms: Sequence[exp.Expr], arguments: Sequence[exp.Expr], clause: Clause
) -> tuple[exp.Expr, Mapping[str, exp.Expr]]:
    """The overload that takes the arguments with the least casting, and their parameters."""
    fitting = []
    for form in forms:
        if (given := _matched(form.expressions, arguments)) is None:
            continue
        costs = [
            implicit_cost(operand(clause.bind(given[name])), data_type(type, clause.environment).kind)
            if type
            else 1000
            for each in form.expressions
            if (name := each.name.lower()) in given
            for type in [each.args.get("kind")]
        ]
        if None not in costs:
            fitting.append((sum(filter(None, costs)), form, given))
    if not fitting:
        takes = " or ".join(f"({', '.join(map(_shown, form.expressions))})" for form in forms)
        raise BindError(f'macro "{macro.name}" does not take these arguments', hint=f"It takes {takes}.")
    fitting.sort(key=lambda each: each[0])
    if len(fitting) > 1 and fitting[0][0] == fitting[1][0]:
        raise BindError(f'several forms of macro "{macro.name}" take these arguments', hint="Add a cast.")
    return fitting[0][1:]


def _shown(parameter: exp.Expr) -> str:
    type = parameter.args.get("kind")
    return (
        parameter.name
        + (f" {type.sql('duckdb')}" if type else "")
        + " := ..." * bool(parameter.args.get("default"))
    )


def _matched(parameters: Sequence[exp.Expr], arguments: Sequence[exp.Expr]) -> dict[str, exp.Expr] | None:
    names, given = [each.name.lower() for each in parameters], dict[str, exp.Expr]()
    for position, argument in enumerate(arguments):
        if not (named := named_argument(argument)) and any(map(named_argument, arguments[:position])):
            raise BindError("an argument without a name cannot come after one that has one")
        name, value = named or ("".join(names[position : position + 1]), argument)
        if name.lower() not in names or name.lower() in given:
            return None
        given[name.lower()] = value
    return (
        given if all(each.name.lower() in given or each.args.get("default") for each in parameters) else None
    )


def substituted(body: exp.Expr, values: Mapping[str, exp.Expr]) -> exp.Expr:
    """It changes `body`, which has a parent."""
    holder, key = body.parent, body.arg_key
    assert holder and key
    tables = {each.alias_or_name.lower() for each in body.find_all(exp.Table, exp.Subquery, exp.Values)}
    uses = [  # before a dot, a table's name wins
        (node, parts)
        for node, parts in mentions(body)
        if (first := parts[0].name.lower()) in values and (len(parts) == 1 or first not in tables)
    ]
    sizes = {name: sum(1 for _ in value.walk()) for name, value in values.items()}
    if sum(sizes[parts[0].name.lower()] for _, parts in uses) > _MOST_NODES:
        raise UnsupportedError(f"a macro's arguments come to more than {_MOST_NODES:,} words and symbols")
    for node, (name, *fields) in uses:
        value = values[name.name.lower()].copy()
        for part in value.find_all(exp.Literal, exp.In):
            part.meta.pop("slot", None)
        for field in fields:
            value = exp.Dot(this=value, expression=field)
        node.replace(value)
    result: exp.Expr = holder.args[key]
    return result
