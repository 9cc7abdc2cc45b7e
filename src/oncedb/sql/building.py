"""Building blocks for the plans that the binder makes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from oncedb import functions
from oncedb.caching import cached_property
from oncedb.errors import UnsupportedError
from oncedb.functions.dates.connection_zone import ZONE
from oncedb.functions.text.collations import carry_through
from oncedb.plan.copying import copy_plan
from oncedb.plan.expressions import AggregateCall, Column, Expr, columns_of, fresh, new_column
from oncedb.plan.nodes import (
    Aggregate,
    Compute,
    Plan,
    Query,
    Shared,
    UnionAll,
    Values,
)
from oncedb.plan.traversal import expressions, inputs, nodes


def one_row() -> Values:
    return Values((), ((),))


def is_one_row(plan: Plan) -> bool:
    return isinstance(plan, Values) and plan.rows == ((),)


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
    carry_through(plan := Compute(plan, tuple(definitions)) if definitions else plan)
    return Query(plan, tuple(outputs), tuple(names))


def presented(query: Query) -> Query:
    """For a result: each TIMESTAMPTZ has the connection's zone, in which it is then shown."""
    types = [column.type.in_zone(ZONE.get()) for column in query.outputs]
    if all(type == column.type for type, column in zip(types, query.outputs, strict=True)):
        return query
    return project(query.plan, list(map(functions.cast, query.outputs, types)), query.names)


def grouped(
    plan: Plan, keys: Iterable[tuple[Column, Expr]], calls: Iterable[tuple[Column, AggregateCall]] = ()
) -> Aggregate:
    """A key whose equal values can be spelled differently takes the spelling of one of its rows."""
    carry_through(plan)
    compared, spellings = [], []
    for column, expr in keys:
        if (key := functions.as_key(expr)) is not expr:
            spellings.append((column, AggregateCall("first", (expr,), expr.type)))
        compared.append((column if key is expr else fresh(column), key))
    carry_through(groups := Aggregate(plan, tuple(compared), (*calls, *spellings)))
    return groups


def distinct(query: Query) -> Query:
    outputs = tuple(map(fresh, query.outputs))
    return Query(grouped(query.plan, zip(outputs, query.outputs, strict=True)), outputs, query.names)


def union_all(branches: Sequence[Query]) -> Query:
    """The branches have the same types; the first gives the names."""
    first = branches[0]
    if len(branches) == 1:
        return first
    outputs = tuple(new_column(name, c.type) for name, c in zip(first.names, first.outputs, strict=True))
    plan = UnionAll(tuple(b.plan for b in branches), tuple(b.outputs for b in branches), outputs)
    carry_through(plan)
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


class SharedPlan:
    """A plan that several places read, each through columns of its own."""

    def __init__(self, plan: Plan, columns: Iterable[Column], name: str) -> None:
        self._plan = plan
        self._columns = tuple(columns)
        self._name = name
        self._readings = 0

    @cached_property
    def _correlated(self) -> bool:
        return bool(outer_columns(self._plan))

    def read(self) -> tuple[Plan, dict[Column, Column]]:
        """One more reading, and its column for each of the original's.

        A plan that reads outer columns has no one result to share, so it is copied.
        """
        self._readings += 1
        if self._correlated:
            exprs = (expr for node in nodes(self._plan) for expr in expressions(node))
            if self._readings == 2 and any(map(functions.is_volatile, exprs)):  # copies would differ
                message = (
                    f"reading {self._name} twice is not supported, as it is both correlated and volatile"
                )
                raise UnsupportedError(message)
            return copy_plan(self._plan)
        copies = {column: fresh(column) for column in self._columns}
        return Shared(self._plan, tuple((new, old) for old, new in copies.items()), self._name), copies
