"""A second instance of a plan, with columns of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, assert_never

from oncedb.datatypes.types import SqlType
from oncedb.plan.expressions import Column, Literal, Parameter, new_column, substitute
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Exchange,
    Filter,
    Join,
    Limit,
    Panes,
    Plan,
    PreviousRound,
    Query,
    Recursive,
    Resample,
    Scan,
    Series,
    Shared,
    Sort,
    Together,
    UnionAll,
    Unnest,
    Values,
    Window,
)
from oncedb.plan.traversal import map_expressions, map_inputs

_Definition = TypeVar("_Definition")


def copy_plan(plan: Plan) -> tuple[Plan, dict[Column, Column]]:
    """The copy, and its name for each column. Outer columns and shared inputs are read as before."""
    names: dict[Column, Column] = {}

    def visit(node: Plan) -> Plan:
        return redefined(node if isinstance(node, Shared) else map_inputs(node, visit), names)

    return visit(plan), names


def redefined(node: Plan, names: dict[Column, Column]) -> Plan:
    """One node, reading the columns that `names` gives, and defining new ones, which are added there."""

    def rename(column: Column) -> Column:
        names[column] = new_column(column.label, column.type)
        return names[column]

    def renamed(pairs: tuple[tuple[Column, _Definition], ...]) -> tuple[tuple[Column, _Definition], ...]:
        return tuple((rename(column), definition) for column, definition in pairs)

    node = map_expressions(node, lambda expr: substitute(expr, names))
    match node:
        case Scan():
            return replace(node, slots=renamed(node.slots))
        case PreviousRound():
            return replace(node, slots=renamed(node.slots))
        case Values():
            return replace(node, outputs=tuple(map(rename, node.outputs)))
        case Series():
            return replace(node, output=rename(node.output))
        case Filter() | Sort() | Limit() | Exchange() | Together() | Panes():
            return node
        case Compute():
            return replace(node, definitions=renamed(node.definitions))
        case Join():
            return replace(node, mark=rename(node.mark)) if node.mark else node
        case Aggregate():
            return replace(node, keys=renamed(node.keys), aggregates=renamed(node.aggregates))
        case Window():
            return replace(node, calls=renamed(node.calls))
        case Unnest():
            return replace(node, lists=renamed(node.lists))
        case Resample():
            series, step = rename(node.series), rename(node.step)
            return replace(node, series=series, step=step, calls=renamed(node.calls))
        case UnionAll() | Recursive():
            sources = tuple(tuple(names.get(c, c) for c in source) for source in node.sources)
            return replace(node, sources=sources, outputs=tuple(map(rename, node.outputs)))
        case Shared():
            return replace(node, outputs=renamed(node.outputs))
        case _:
            assert_never(node)


def with_parameters(query: Query, indexes: Sequence[int]) -> Query:
    """With `indexes[i]` for each parameter's index `i`."""
    done: dict[int, Any] = {}

    def visit(value: Any) -> Any:
        if isinstance(value, Parameter):
            return Parameter(indexes[value.index], value.type)
        if type(value) is tuple:
            return tuple(map(visit, value))
        if not is_dataclass(value) or isinstance(value, type | Column | Literal | SqlType | Scan | Values):
            return value
        if id(value) not in done:
            done[id(value)] = replace(value, **{f.name: visit(getattr(value, f.name)) for f in fields(value)})
        return done[id(value)]

    renumbered: Query = query if list(indexes) == list(range(len(indexes))) else visit(query)
    return renumbered
