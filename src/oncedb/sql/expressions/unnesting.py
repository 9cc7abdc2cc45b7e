"""UNNEST in a SELECT list: of a list, which gives rows, or of a struct, which gives columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from sqlglot import exp

from oncedb import functions
from oncedb.datatypes import types
from oncedb.datatypes.types import Kind
from oncedb.errors import BindError
from oncedb.plan.expressions import Column, Expr, Literal
from oncedb.plan.nodes import Plan, Unnest
from oncedb.sql.context import Clause, Subqueries, Unnests
from oncedb.sql.syntax import named_argument, span_of

_ANY_DEPTH = 1000
_OPTIONS = {"recursive": types.BOOLEAN, "keep_parent_names": types.BOOLEAN, "max_depth": types.BIGINT}


def bind_unnest(arguments: Sequence[exp.Expr], clause: Clause) -> Expr:
    [(name, expr), *_] = unnested(arguments, clause)
    if name is not None:
        raise BindError("UNNEST of a STRUCT gives several columns, so it must be a whole item of SELECT")
    return expr


def unnested(arguments: Sequence[exp.Expr], clause: Clause) -> list[tuple[str | None, Expr]]:
    """The element of a list, without a name; or the fields of a struct."""
    unnests = clause.unnests
    if unnests is None:
        raise BindError(f"UNNEST is not allowed in {clause.name}")
    if not arguments or named_argument(arguments[0]):
        raise BindError("UNNEST takes a LIST or a STRUCT")
    options = dict(_option(argument, clause) for argument in arguments[1:])
    depth = options.get("max_depth", _ANY_DEPTH if options.get("recursive") else 1)
    if depth < 1:
        raise BindError("the max_depth of UNNEST must be at least 1")
    value = replace(clause, unnests=None, name="the argument of UNNEST").bind(arguments[0])
    if value.type == types.NULL:
        value = Literal(None, types.list_of(types.NULL))
    if not value.type.is_nested or value.type.is_map or value.type.is_union:
        raise BindError(f"UNNEST takes a LIST or a STRUCT, not {value.type}")
    levels, type = 0, value.type
    while levels < depth and type.is_list:
        levels, type = levels + 1, type.element
    for level in reversed(range(levels)):
        value = unnests.define(value, level)
    if levels == depth or type.kind is not Kind.STRUCT or type.is_union:
        return [(None, value)]
    return list(_fields(value, depth - levels, "" if options.get("keep_parent_names") else None))


def _option(node: exp.Expr, clause: Clause) -> tuple[str, int]:
    name, value = named_argument(node) or ("", node)
    if (type := _OPTIONS.get(name.lower())) is None:
        raise BindError(f"after its value, UNNEST takes only {', '.join(_OPTIONS)}", span=span_of(node))
    expr = functions.cast(replace(clause, constant=True).bind(value), type)
    if expr.columns or not isinstance(constant := clause.context.value(expr), int):
        raise BindError(f"{name} must be a constant", span=span_of(node))
    return name.lower(), constant


def struct_fields(struct: Expr) -> Iterator[tuple[str, Expr]]:
    for position, (name, _) in enumerate(struct.type.members, 1):
        if name:
            yield name, functions.struct_field(struct, name)
        else:
            yield (
                f"element{position}",
                functions.call("array_extract", [struct, Literal(position, types.INTEGER)]),
            )


def _fields(struct: Expr, depth: int, prefix: str | None) -> Iterator[tuple[str, Expr]]:
    for name, field in struct_fields(struct):
        name = (prefix or "") + name
        if depth > 1 and field.type.kind is Kind.STRUCT and not field.type.is_union:
            yield from _fields(field, depth - 1, None if prefix is None else f"{name}.")
        else:
            yield name, field


def with_unnests(
    plan: Plan,
    wanted: Iterable[Column],
    unnests: Unnests,
    subqueries: Subqueries,
    translate: Callable[[Expr], Expr],
) -> Plan:
    """Lists at the same depth below the top of their expressions are unnested side by side."""
    lists = {column: expr for (expr, _), column in unnests.columns.items() if column in wanted}

    @cache
    def depth(column: Column) -> int:
        readers = (other for other, expr in lists.items() if column in expr.columns)
        return max((depth(reader) + 1 for reader in readers), default=0)

    for level in sorted(set(map(depth, lists)), reverse=True):
        pairs = tuple((column, translate(expr)) for column, expr in lists.items() if depth(column) == level)
        plan = Unnest(subqueries.attach(plan, (expr for _, expr in pairs)), pairs)
    return plan
