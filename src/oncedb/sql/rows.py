"""Building blocks for the plans that the binder makes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import assert_never

from oncedb.plan.expressions import Column, Expr, columns_of, new_column, substitute
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Filter,
    Join,
    Limit,
    Plan,
    Query,
    Scan,
    Series,
    Shared,
    Sort,
    UnionAll,
    Values,
)
from oncedb.plan.traversal import expressions, inputs, map_expressions, map_inputs


def one_row() -> Values:
    return Values((), ((),))


def fresh(column: Column) -> Column:
    return new_column(column.label, column.type)


def project(plan: Plan, exprs: Sequence[Expr], names: Sequence[str]) -> Query:
    """A query whose outputs all differ, and are all columns of its plan: never of an outer query."""
    outputs: dict[Column, None] = {}
    definitions = []
    for expr, name in zip(exprs, names, strict=True):
        if isinstance(expr, Column) and expr in plan.columns and expr not in outputs:
            outputs[expr] = None
        else:
            column = new_column(name, expr.type)
            outputs[column] = None
            definitions.append((column, expr))
    return Query(Compute(plan, tuple(definitions)) if definitions else plan, tuple(outputs), tuple(names))


def distinct(query: Query) -> Query:
    outputs = tuple(map(fresh, query.outputs))
    return Query(Aggregate(query.plan, tuple(zip(outputs, query.outputs, strict=True))), outputs, query.names)


def union_all(branches: Sequence[Query]) -> Query:
    """The branches have the same types; the first gives the names."""
    first = branches[0]
    if len(branches) == 1:
        return first
    outputs = tuple(new_column(name, c.type) for name, c in zip(first.names, first.outputs, strict=True))
    plan = UnionAll(tuple(b.plan for b in branches), tuple(b.outputs for b in branches), outputs)
    return Query(plan, outputs, first.names)


def outer_columns(plan: Plan) -> frozenset[Column]:
    """The columns that `plan` reads but does not define."""
    read: list[Expr] = []
    defined: set[Column] = set()
    pending = [plan]
    while pending:
        node = pending.pop()
        defined |= node.columns
        if not isinstance(node, Shared):  # whose input never reads one
            read += expressions(node)
            pending += inputs(node)
    return columns_of(read) - defined


def duplicate(plan: Plan, copies: dict[Column, Column]) -> Plan:
    """A copy that defines new columns, which it adds to `copies`. Outer columns are read as before."""

    def new(column: Column) -> Column:
        return copies.setdefault(column, fresh(column))

    if isinstance(plan, Shared):
        return replace(plan, outputs=tuple((new(column), source) for column, source in plan.outputs))
    plan = map_inputs(plan, lambda child: duplicate(child, copies))
    plan = map_expressions(plan, lambda expr: substitute(expr, copies))
    match plan:
        case Scan():
            return replace(plan, slots=tuple((new(column), slot) for column, slot in plan.slots))
        case Values():
            return replace(plan, outputs=tuple(map(new, plan.outputs)))
        case Series():
            return replace(plan, output=new(plan.output))
        case Compute():
            return replace(plan, definitions=tuple((new(column), expr) for column, expr in plan.definitions))
        case Join():
            return replace(plan, mark=plan.mark and new(plan.mark))
        case Aggregate():
            keys = tuple((new(column), expr) for column, expr in plan.keys)
            return Aggregate(plan.input, keys, tuple((new(column), call) for column, call in plan.aggregates))
        case UnionAll():
            sources = tuple(tuple(copies[column] for column in source) for source in plan.sources)
            return UnionAll(plan.inputs, sources, tuple(map(new, plan.outputs)))
        case Filter() | Sort() | Limit() | Shared():
            return plan
        case _:
            assert_never(plan)


class Reusable:
    """A plan that several places read, each through columns of its own."""

    def __init__(self, plan: Plan, columns: Iterable[Column], name: str) -> None:
        self._plan = plan
        self._columns = tuple(columns)
        self._name = name

    @cached_property
    def _correlated(self) -> bool:
        return bool(outer_columns(self._plan))

    def read(self) -> tuple[Plan, dict[Column, Column]]:
        """One more reading, and its column for each of the original's.

        A plan that reads outer columns has no one result to share, so it is copied.
        """
        copies: dict[Column, Column] = {}
        if self._correlated:
            return duplicate(self._plan, copies), copies
        copies = {column: fresh(column) for column in self._columns}
        return Shared(self._plan, tuple((new, old) for old, new in copies.items()), self._name), copies
